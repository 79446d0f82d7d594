"""Says what is in a model's file, and checks a loaded model against the reference."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native, hub
from .hub import resnet
from .model import Model
from .ports import Port, to_ports


@dataclass(frozen=True)
class Description:
    """A model's file. It can be loaded if `unsupported` is empty."""

    format: str
    inputs: list[Port]
    outputs: list[Port]
    operators: Mapping[str, int]
    parameters: int
    parameter_bytes: int
    unsupported: list[str]
    metadata: Mapping[str, str]


class Departure(NamedTuple):
    """A layer whose result is too far from the reference's."""

    operator: str
    name: str
    error: float


class Comparison(NamedTuple):
    """Each output's ‖y − ref‖ / ‖ref‖ and, if one is past the tolerance, the first layer that is."""

    errors: list[float]
    departure: Departure | None


def operators() -> list[str]:
    """The operators that `Graph.add` takes. A file may also use If, Loop, Scan and some on sequences."""
    return _native.operator_names()


def _describe_resnet(file: Path) -> Description:
    graph, arrays = resnet.assemble(file), resnet.read_safetensors(file).values()
    model = graph.build("cpu")
    parameters, size = sum(each.size for each in arrays), sum(each.nbytes for each in arrays)
    return Description("safetensors", model.inputs, model.outputs, graph.operators(), parameters, size, [], {})


def describe(path: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None) -> Description:
    """Reads a model's file without preparing it to run, so unsupported operators are no error."""
    file = hub.locate(path)
    if hub.is_resnet(file):
        return _describe_resnet(file)
    kind, inputs, outputs, *rest = _native.describe(file, None if weights is None else Path(weights))
    return Description(kind, to_ports(inputs), to_ports(outputs), *rest)


def compare(model: Model, inputs: Any, tolerance: float) -> Comparison:
    """Runs `model` and the plain reference of each operator on `inputs`, which are as for `Model.run`."""
    arrays = [np.asarray(tensor) for tensor in model.arrange(inputs, None)[0]]
    errors, departure = _native.compare(model.handle, arrays, tolerance)
    return Comparison(errors, None if departure is None else Departure(*departure))

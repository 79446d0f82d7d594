"""Operators written in Python."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._native import Tensor


class TensorType(NamedTuple):
    """What a shape rule takes and gives."""

    dtype: np.dtype[Any] | str
    shape: tuple[int, ...]


def _infer(rule: Callable[..., Any], inputs: list[Any], attributes: dict[str, Any]) -> list[TensorType]:
    results = rule(*(None if each is None else TensorType(*each) for each in inputs), **attributes)
    return [results] if isinstance(results, TensorType) else list(results)


def _compute(
    function: Callable[..., Any], inputs: list[Tensor | None], outputs: list[Tensor], attributes: dict[str, Any]
) -> None:
    # Arrays are copies, since the function may keep them past the run.
    arguments = [np.array(each) if each is not None and each.device == "cpu" else each for each in inputs]
    results = function(*arguments, **attributes)
    for output, result in zip(outputs, results if isinstance(results, (list, tuple)) else [results], strict=True):
        output.copy_from(result)


def register_operator(
    name: str,
    shape_rule: Callable[..., Any],
    *,
    cpu: Callable[..., Any] | None = None,
    cuda: Callable[..., Any] | None = None,
) -> None:
    """Makes layers that are loaded or added from now on use this operator, in place of any other of that name.

    Each function takes the layer's inputs, with None for one that is left out, and its attributes as keywords. It
    returns one result for each output.

    Args:
        name: In an ONNX file, "domain.Type".
        shape_rule: From `TensorType`s to `TensorType`s.
        cpu: From NumPy arrays to NumPy arrays.
        cuda: From `Tensor`s, which are good for that call only, to DLPack tensors.
    """
    _native.register_operator(
        name, partial(_infer, shape_rule), cpu and partial(_compute, cpu), cuda and partial(_compute, cuda)
    )


def unregister_operator(name: str) -> None:
    """Models and graphs that already use the operator keep it."""
    _native.unregister_operator(name)

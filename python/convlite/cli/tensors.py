"""A model's inputs, from NumPy files or seeded at random."""

import argparse
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import FileError, InvalidArgumentError, Model, Port
from .arguments import positive
from .report import shape_text


def add_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="*", metavar="[NAME=]FILE", help=".npy files, or an .npz by name; the rest are random")
    add("--shape", action="append", default=[], metavar="[NAME=]1,3,H,W", help="of a random input that is left open")
    add("--batch", type=positive, metavar="N", help="the first size of random inputs; by default 1 where it is open")


def _named(texts: Sequence[str], ports: Sequence[Port]) -> list[tuple[str, str]]:
    """Each text with the input that it names, or else with the one at its own position."""
    pairs = []
    for position, text in enumerate(texts):
        name = next((port.name for port in ports if text.startswith(f"{port.name}=")), None)
        if name is None and position >= len(ports):
            raise InvalidArgumentError(f'"{text}" is one too many: the model has {len(ports)} inputs')
        pairs.append((ports[position].name, text) if name is None else (name, text.removeprefix(f"{name}=")))
    return pairs


def input_files(args: argparse.Namespace, model: Model) -> list[str]:
    return [path for _, path in _named(args.inputs, model.inputs)]


def _read(name: str, path: str) -> dict[str, NDArray[Any]]:
    try:
        loaded = np.load(path)
        return {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FileError(f'cannot read "{path}": it is not a whole .npy or .npz file of numbers') from error


def _shape(port: Port, given: str | None, batch: int | None) -> list[int]:
    if given is not None:
        sizes = given.replace("x", ",").split(",")
        if not all(size.strip().isdecimal() for size in sizes):
            raise InvalidArgumentError(f'"{given}" is not a shape such as 1,3,224,224, nor one after an input\'s name')
        return [int(size) for size in sizes]
    if port.shape is None or None in port.shape[1:]:
        raise InvalidArgumentError(f'input "{port.name}" is {shape_text(port.shape)}: give a file or --shape for it')
    shape = [1 if size is None else size for size in port.shape]
    return [batch, *shape[1:]] if batch and shape else shape


def make_inputs(args: argparse.Namespace, model: Model) -> dict[str, NDArray[Any]]:
    """Random floats lie between 0 and 1; other types are zeros, which suit any index."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, path in _named(args.inputs, model.inputs):
        arrays |= _read(name, path)
    shapes = dict(_named(args.shape, model.inputs))
    generator = np.random.default_rng(0)
    for port in model.inputs:
        if port.name in arrays:
            continue
        if isinstance(port.dtype, str):
            raise InvalidArgumentError(f'input "{port.name}" is {port.dtype}, which NumPy cannot hold')
        values = generator.random(_shape(port, shapes.get(port.name), args.batch), np.float32)
        arrays[port.name] = np.asarray(values if port.dtype.kind == "f" else values * 0, port.dtype)
    return arrays

"""Runs a model once on tensors, and summarises or saves its outputs."""

import argparse
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InvalidArgumentError
from ..files import refuse_overwriting, writing
from ..records import rounded
from . import arguments, tensors
from .report import complain, emit, printable, shape_text

_LONGEST_NAME = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    tensors.add_inputs(parser)
    arguments.add_device(parser)
    parser.add_argument("--save", type=Path, metavar="FILE.npz", help="write the outputs, by name")


def _member_name(name: str) -> str:
    """The name as it is, unless an archive cannot hold it, or unpacking it would climb out of a folder."""
    return printable(name)[:_LONGEST_NAME].replace("../", "__/").replace("..\\", "__\\")


def _save(path: Path, outputs: dict[str, NDArray[Any]]) -> None:
    if len(set(map(_member_name, outputs))) < len(outputs):
        raise InvalidArgumentError("two outputs' names differ only in what an .npz file cannot hold")
    # As numpy.savez, which would take an output called "file" for its own argument.
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{_member_name(name)}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def _statistics(array: NDArray[Any]) -> dict[str, float]:
    values = array.astype(np.float64)
    with np.errstate(all="ignore"):
        return {name: float(getattr(values, name)()) for name in ("min", "mean", "max") if values.size > 0}


def run(args: argparse.Namespace) -> int:
    model = arguments.load_model(args)
    files = tensors.input_files(args, model)
    if args.save:
        refuse_overwriting(args.save, [*arguments.model_files(args), *files])
    if len(files) < len(model.inputs) and not any(file.endswith(".npz") for file in files):
        complain("inputs without a file are filled at random")
    results = model.run(tensors.make_inputs(args, model))
    outputs = {port.name: np.asarray(result) for port, result in zip(model.outputs, results, strict=True)}
    if args.save:
        _save(args.save, outputs)
    for name, array in outputs.items():
        statistics = _statistics(array)
        record = {"output": name, "dtype": str(array.dtype), "shape": array.shape}
        summary = "".join(f"  {key} {value:.6g}" for key, value in statistics.items())
        emit(
            args.json,
            record | {key: rounded(value, 9) for key, value in statistics.items()},
            [f"{name}  {array.dtype}{shape_text(array.shape)}{summary}"],
        )
    return 0

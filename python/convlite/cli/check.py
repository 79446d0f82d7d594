"""Compares a device and precision with the reference, and names the first layer that departs."""

import argparse

from .. import Model, compare
from ..records import rounded
from . import arguments, tensors
from .report import emit, table

_TOLERANCES = {"fp32": 2e-5, "fp16": 5e-3, "bf16": 4e-2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    tensors.add_inputs(parser)
    arguments.add_device(parser)
    defaults = ", ".join(f"{tolerance:g} in {precision}" for precision, tolerance in _TOLERANCES.items())
    parser.add_argument("--tolerance", type=float, metavar="ERROR", help=f"the relative error allowed: {defaults}")


def _default_tolerance(model: Model, precision: str | None) -> float:
    """That of the narrowest float type, of the one asked for and those of the inputs and outputs."""
    types = {str(port.dtype) for port in [*model.inputs, *model.outputs]}
    own = "bf16" if "bfloat16" in types else "fp16" if "float16" in types else "fp32"
    return max(_TOLERANCES[own], _TOLERANCES[precision or own])


def run(args: argparse.Namespace) -> int:
    model = arguments.load_model(args)
    tolerance = _default_tolerance(model, args.precision) if args.tolerance is None else args.tolerance
    errors, departure = compare(model, tensors.make_inputs(args, model), tolerance)
    by_name = {port.name: error for port, error in zip(model.outputs, errors, strict=True)}
    passed = max(errors) <= tolerance
    lines = table([("output", "error"), *((name, f"{error:.1e}") for name, error in by_name.items())], "<>")
    lines.append(f"{model.device} is {'within' if passed else 'not within'} {tolerance:g} of the reference")
    if departure:
        lines.append(f'the first layer past that is {departure.operator} "{departure.name}", at {departure.error:.1e}')
    record = {
        "device": model.device,
        "tolerance": tolerance,
        "passed": passed,
        "errors": {name: rounded(error, 12) for name, error in by_name.items()},
        "departure": departure and departure._asdict() | {"error": rounded(departure.error, 12)},
    }
    emit(args.json, record, lines)
    return 0 if passed else 1

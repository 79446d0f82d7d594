"""Shows a model's inputs, outputs, operators and size, and what it needs that is not supported."""

import argparse
import dataclasses
import textwrap

from .. import Port, describe
from . import arguments
from .report import emit, shape_text, table

_LONGEST_NOTE = 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)


def _ports(ports: list[Port]) -> list[str]:
    return table([(port.name, f"{port.dtype}{shape_text(port.shape)}") for port in ports], "<<")


def run(args: argparse.Namespace) -> int:
    model = describe(args.model, args.weights)
    operators = sorted(model.operators.items(), key=lambda item: -item[1])
    notes = [
        (key, textwrap.shorten(value[: 2 * _LONGEST_NOTE], _LONGEST_NOTE)) for key, value in model.metadata.items()
    ]
    sections = {
        "Inputs": _ports(model.inputs),
        "Outputs": _ports(model.outputs),
        "Operators": table(operators, "<>"),
        "Metadata": table(notes, "<<"),
        "Unsupported": model.unsupported,
    }
    lines = [f"{args.model}: {model.format}, {model.parameters:,} parameters in {model.parameter_bytes / 1e6:.1f} MB"]
    for title, rows in sections.items():
        lines += [title, *(f"  {row}" for row in rows)] if rows else []
    record = {"model": args.model, **dataclasses.asdict(model)}
    for role in ("inputs", "outputs"):
        record[role] = [port._asdict() | {"dtype": str(port.dtype)} for port in getattr(model, role)]
    emit(args.json, record, lines)
    return 1 if model.unsupported else 0

"""Calibrates a model on pictures, and writes it as an 8-bit ONNX file."""

import argparse
from pathlib import Path

from .. import quantisation
from ..records import rounded
from . import arguments
from .report import emit, with_progress
from .vision.arguments import add_settings, given_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    add = parser.add_argument
    add("pictures", nargs="+", metavar="PICTURE", help="pictures, folders or quoted patterns")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    add(
        "--method",
        choices=quantisation.METHODS,
        default=quantisation.DEFAULT_METHOD,
        help="how ranges are chosen; by default %(default)s",
    )
    add(
        "--tolerance",
        type=float,
        default=quantisation.DEFAULT_TOLERANCE,
        metavar="ERROR",
        help="a layer whose error alone is past this stays in floating point; by default %(default)s",
    )
    add("--keep", action="append", default=[], metavar="LAYER", help="another to keep so, by name or quoted pattern")
    add(
        "--limit",
        type=arguments.positive,
        default=quantisation.DEFAULT_LIMIT,
        metavar="N",
        help="the most pictures to use, taken evenly from all; by default %(default)s",
    )
    add_settings(parser)
    arguments.add_device(parser, precision=False)


def run(args: argparse.Namespace) -> int:
    options = {
        key: getattr(args, key) for key in ("method", "tolerance", "keep", "limit", "weights", "device", "threads")
    }
    report = quantisation.quantize(
        args.model, args.pictures, args.output, progress=with_progress, **options | given_settings(args)
    )
    size, agreement = args.output.stat().st_size, report.agreement
    record = {
        "output": str(args.output),
        "bytes": size,
        "pictures": report.samples,
        "quantised": len(report.quantised),
        "floating": {name: rounded(error, 4) for name, error in report.floating.items()},
        "error": rounded(report.error, 4),
        "agreement": agreement and agreement._asdict(),
    }
    lines = [
        f"wrote {args.output}, {size / 1e6:.1f} MB, from {report.samples} pictures",
        f"{len(report.quantised)} of {len(report.quantised) + len(report.floating)} layers are in 8 bits",
        *(f"  kept in floating point: {name} (error {error:.1%})" for name, error in report.floating.items()),
        f"the last layers' error is {report.error:.1%} of their deviation",
    ]
    if agreement is not None and agreement.total > 0:
        share = agreement.same / agreement.total
        lines.append(f"{agreement.same} of {agreement.total} {agreement.of} agree with the original's ({share:.1%})")
    emit(args.json, record, lines)
    return 0

"""The arguments that give a task its settings and its pictures."""

import argparse
import inspect
from pathlib import Path
from typing import Any

from ... import presets, quantize
from .. import arguments
from . import cluster

# The keywords beside which the settings are passed on.
_NOT_SETTINGS = {"self", "precision", *inspect.signature(quantize).parameters}


def _setting(text: str) -> tuple[str, str | list[str]]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} is not KEY=VALUE")
    if key in _NOT_SETTINGS:
        raise argparse.ArgumentTypeError(f"{key} is not a task's setting")
    return key, value.split(",") if key == "names" else value


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", metavar="NAME", help=f"for a model whose files do not say how to use it: {', '.join(presets())}")
    add("--names", metavar="FILE", help="the classes' names, one a line")
    add("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help="any other setting")


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {"preset": args.preset, "names": args.names} | dict(args.set)


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_device(parser)
    add_settings(parser)
    add = parser.add_argument
    add("--batch", type=arguments.positive, default=1, metavar="N", help="pictures in one run; by default 1")
    add("--ray", nargs="?", const=cluster.LOCAL, metavar="ADDRESS", help="run on a Ray cluster, or start one here")


def add_picture_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("pictures", nargs="+", metavar="PICTURE", help="pictures, videos, folders or quoted patterns")
    parser.add_argument("--save", type=Path, metavar="DIR", help="draw the results into new files there")

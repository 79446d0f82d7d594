"""The arguments that name a model and say where it runs."""

import argparse
from pathlib import Path
from typing import Any

from .. import Model, load
from ..files import weights_file


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return int(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX file, a Darknet cfg, or hf:OWNER/NAME[/FILE]")
    parser.add_argument("--weights", metavar="FILE", help="for a cfg; by default the .weights file beside it")


def add_device(parser: argparse.ArgumentParser, *, precision: bool = True) -> None:
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N, or auto (the default)")
    if precision:
        parser.add_argument("--precision", choices=["fp32", "fp16", "bf16"], help="by default the model's own")
    parser.add_argument("--threads", type=positive, metavar="N", help="on the CPU; by default all")


def device_options(args: argparse.Namespace) -> dict[str, Any]:
    return {"device": args.device, "precision": args.precision, "threads": args.threads}


def load_model(args: argparse.Namespace) -> Model:
    return load(args.model, weights=args.weights, **device_options(args))


def model_files(args: argparse.Namespace) -> list[str | Path]:
    return [args.model, weights_file(args.model, args.weights)]

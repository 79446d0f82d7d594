"""Gives each pixel of pictures and video frames its class."""

import argparse
from pathlib import Path
from typing import Any

from .. import Segmenter
from .vision import drawing, session
from .vision.arguments import add_picture_arguments
from .vision.saving import Folder
from .vision.sources import list_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_picture_arguments(parser)
    parser.add_argument("--masks", type=Path, metavar="DIR", help="write PNG files whose values are the classes")


def describe(record: dict[str, Any]) -> list[str]:
    return [f"  {each['share']:6.1%}  {session.class_text(each)}" for each in record["segments"]]


def run(args: argparse.Namespace) -> int:
    with session.Session(Segmenter, args, list_files(args.pictures)) as pictures:
        masks = Folder(args.masks) if args.masks else None
        for picture in pictures:
            written = {"mask": masks.save_png(picture, drawing.paint_mask(picture.result))} if masks else {}
            pictures.report(picture, describe, drawing.draw_mask, **written)
    return pictures.status

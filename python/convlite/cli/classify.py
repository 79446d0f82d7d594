"""Names the likeliest classes of pictures and video frames."""

import argparse
from typing import Any

from .. import Classifier
from .arguments import positive
from .vision import drawing, session
from .vision.arguments import add_picture_arguments
from .vision.sources import list_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_picture_arguments(parser)
    parser.add_argument("--top", type=positive, metavar="N", help="how many classes to give; by default 5")


def describe(record: dict[str, Any]) -> list[str]:
    return [f"  {each['score']:6.1%}  {session.class_text(each)}" for each in record["classes"]]


def run(args: argparse.Namespace) -> int:
    with session.Session(Classifier, args, list_files(args.pictures), top=args.top) as pictures:
        for picture in pictures:
            pictures.report(picture, describe, drawing.draw_predictions)
    return pictures.status

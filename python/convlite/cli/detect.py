"""Finds the objects in pictures and video frames."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from .. import Detector, InvalidArgumentError
from ..files import refuse_overwriting, writing
from . import arguments
from .vision import drawing, session
from .vision.arguments import add_picture_arguments
from .vision.coco import Annotations, ResultsFile, coco_results
from .vision.sources import is_video, list_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_picture_arguments(parser)
    add = parser.add_argument
    add("--threshold", type=float, metavar="SCORE", help="keep the scores above this; by default 0.25")
    add("--overlap", type=float, metavar="IOU", help="suppress boxes that overlap more; by default 0.45")
    add("--coco", type=Path, metavar="FILE", help="write COCO results too")
    add("--annotations", type=Path, metavar="FILE", help="the COCO file whose ids those results use")


def describe(record: dict[str, Any]) -> list[str]:
    lines = [f"  {each['score']:.2f}  {session.class_text(each)}  {each['box']}" for each in record["detections"]]
    return lines or ["  nothing found"]


def run(args: argparse.Namespace) -> int:
    with ExitStack() as stack:
        pictures = stack.enter_context(
            session.Session(Detector, args, list_files(args.pictures), threshold=args.threshold, overlap=args.overlap)
        )
        annotations = Annotations(args.annotations, pictures.task.names) if args.annotations else None
        results = None
        if args.coco:
            paths = [file.path for file in pictures.files]
            if any(map(is_video, paths)):
                raise InvalidArgumentError("COCO results are for pictures: use --json for videos")
            refuse_overwriting(args.coco, [*arguments.model_files(args), args.names, args.annotations, *paths])
            results = stack.enter_context(closing(ResultsFile(stack.enter_context(writing(args.coco)))))
        for picture in pictures:
            pictures.report(picture, describe, drawing.draw_detections)
            if results is not None:
                results.extend(coco_results(picture.path, picture.result, annotations))
    return pictures.status

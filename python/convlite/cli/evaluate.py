"""Measures a classifier's top-1 and top-5 accuracy, or a detector's COCO mAP."""

import argparse
import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import Classifier, Detector, FileError, InvalidArgumentError
from ..extras import import_extra
from ..files import read_lines
from .report import emit, table
from .vision import session
from .vision.arguments import add_task_arguments
from .vision.coco import Annotations, coco_results
from .vision.sources import Picture, is_video

_COCO_MEASURES = ("mAP", "mAP50", "mAP75", "mAP_small", "mAP_medium", "mAP_large")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    add = parser.add_argument
    add("truth", type=Path, help="lines of a picture's path, a tab and its class; or COCO annotations, ending in .json")
    add("--pictures", type=Path, metavar="DIR", help="where those paths start; by default that file's folder")
    add("--threshold", type=float, default=0.001, metavar="SCORE", help="for a detector; by default 0.001")


def _read_labels(path: Path) -> list[tuple[str, str]]:
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        fields = [field.strip() for field in line.strip().split("\t")]
        if len(fields) == 2 and not is_video(fields[0]):
            rows.append((fields[0], fields[1]))
        elif line.strip():
            raise FileError(f'line {number} of "{path}" is not a picture\'s path, a tab and its class: {line[:80]!r}')
    return rows


def _class_of(text: str, names: Sequence[str], path: Path) -> int:
    if text.isdecimal() and (not names or int(text) < len(names)):
        return int(text)
    if names.count(text) != 1:
        raise InvalidArgumentError(f'"{path}" has the class "{text}", which is not the number or name of one class')
    return names.index(text)


def _accuracy(args: argparse.Namespace, folder: Path) -> tuple[dict[str, Any], int]:
    rows = _read_labels(args.truth)
    with session.Session(Classifier, args, [Picture(str(folder / name)) for name, _ in rows], top=5) as pictures:
        classes = [_class_of(label, pictures.task.names, args.truth) for _, label in rows]
        count = first = among = 0
        for picture in pictures:
            labels = [prediction.label for prediction in picture.result]
            truth = classes[count + pictures.failures]
            count, first, among = count + 1, first + (truth == labels[0]), among + (truth in labels)
    if count == 0:
        raise FileError(f'"{args.truth}" lists no picture that can be read')
    return {"pictures": count, "top1": round(first / count, 6), "top5": round(among / count, 6)}, pictures.status


def _coco_measures(dataset: dict[str, Any], found: list[dict[str, Any]], image_ids: list[int]) -> list[float]:
    if not found:
        return [0] * len(_COCO_MEASURES)
    with contextlib.redirect_stdout(io.StringIO()):  # The evaluator narrates every step.
        truth = import_extra("pycocotools.coco", "eval").COCO()
        truth.dataset = {"info": {}, **dataset}
        truth.createIndex()
        evaluator = import_extra("pycocotools.cocoeval", "eval").COCOeval(truth, truth.loadRes(found), "bbox")
        evaluator.params.imgIds = image_ids
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return [float(value) for value in evaluator.stats]


def _mean_average_precision(args: argparse.Namespace, folder: Path) -> tuple[dict[str, Any], int]:
    import_extra("pycocotools", "eval")
    with session.Session(Detector, args, [], threshold=args.threshold) as pictures:
        annotations = Annotations(args.truth, pictures.task.names)
        pictures.files += [Picture(str(folder / name)) for name in annotations.image_ids]
        found: list[dict[str, Any]] = []
        image_ids = []
        for picture in pictures:
            image_ids.append(annotations.image_id(picture.path))
            found += coco_results(picture.path, picture.result, annotations)
    if not image_ids:
        raise FileError(f'"{args.truth}" lists no picture that can be read: say where they are with --pictures')
    try:
        values = _coco_measures(annotations.dataset, found, image_ids)
    except KeyError as error:
        raise FileError(f'"{args.truth}" lacks the field {error}') from error
    # The evaluator gives -1 for a size that no object has.
    measures = {
        name: round(value, 6) if value >= 0 else None for name, value in zip(_COCO_MEASURES, values, strict=False)
    }
    return {"pictures": len(image_ids), **measures}, pictures.status


def run(args: argparse.Namespace) -> int:
    measure = _mean_average_precision if args.truth.suffix.lower() == ".json" else _accuracy
    record, status = measure(args, args.pictures or args.truth.parent)
    rows = [
        (name, value if name == "pictures" else f"{value:.2%}") for name, value in record.items() if value is not None
    ]
    emit(args.json, record, table(rows, "<>"))
    return status

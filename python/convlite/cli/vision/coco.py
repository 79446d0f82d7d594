"""Detections in COCO's results format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ... import Error
from ...records import rounded
from ...tasks import Detection


class Annotations:
    """A COCO annotations file, with its categories matched to a model's classes."""

    def __init__(self, path: Path, class_names: Sequence[str]) -> None:
        try:
            self.dataset = json.loads(path.read_bytes())
            self.image_ids: dict[str, int] = {image["file_name"]: image["id"] for image in self.dataset["images"]}
            categories: dict[str, int] = {each["name"]: each["id"] for each in self.dataset["categories"]}
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f'"{path}" is not a COCO annotations file: {error!r}') from error
        self._path = path
        if categories.keys() <= set(class_names):
            self._category_ids = [categories.get(name) for name in class_names]
        elif not class_names or len(class_names) == len(categories):
            self._category_ids = [*sorted(categories.values())]
        else:
            missing = ", ".join(sorted(categories.keys() - set(class_names)))
            raise Error(f'the model has no class for these categories of "{path}": {missing}')

    def image_id(self, picture: str) -> int:
        """Of the longest ending of the path that the file lists."""
        parts = Path(picture).parts
        for name in ("/".join(parts[first:]) for first in range(len(parts))):
            if name in self.image_ids:
                return self.image_ids[name]
        raise Error(f'"{self._path}" does not list "{picture}"')

    def category_id(self, label: int) -> int | None:
        """None for a class that is not annotated."""
        if label >= len(self._category_ids):
            raise Error(f'the model has more classes than "{self._path}" has categories: match them with --names')
        return self._category_ids[label]


class ResultsFile:
    """Writes the JSON list as it grows, so that its length costs no memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"
        self._file.write(b"[")

    def extend(self, results: Iterable[dict[str, Any]]) -> None:
        for result in results:
            self._file.write(self._separator + json.dumps(result).encode())
            self._separator = b",\n"

    def close(self) -> None:
        self._file.write(b"\n]\n")


def coco_results(
    picture: str, detections: Sequence[Detection], annotations: Annotations | None
) -> Iterator[dict[str, Any]]:
    """Without annotations, the ids are the class, and the picture's name if that is a number or else its path."""
    stem = Path(picture).stem
    image_id = annotations.image_id(picture) if annotations else int(stem) if stem.isdecimal() else picture
    for (x1, y1, x2, y2), score, label, _ in detections:
        category_id = annotations.category_id(label) if annotations else label
        if category_id is not None:
            box = [rounded(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            yield {"image_id": image_id, "category_id": category_id, "bbox": box, "score": rounded(score, 5)}

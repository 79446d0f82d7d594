"""One command's pass over its pictures: the task, the progress bar, the failures and the report."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any, Self

from PIL import Image

from ...pictures import Pixels
from ...records import to_record
from ...tasks import Task
from .. import arguments
from ..report import complain, emit, with_progress
from . import cluster
from .arguments import given_settings
from .running import run_here
from .saving import Folder
from .sources import Picture, is_video, pictures_in


def class_text(entry: dict[str, Any]) -> str:
    return f"class {entry['class']}" if entry["name"] is None else str(entry["name"])


class Session:
    """Iterates over the pictures that have a result, in order, and names the others on standard error."""

    def __init__(self, kind: type[Task[Any]], args: argparse.Namespace, files: list[Picture], **settings: Any) -> None:
        self.files = files
        self.failures = 0
        self._args = args
        self._options = {"model": args.model, "weights": args.weights, **arguments.device_options(args)}
        given = settings | given_settings(args)
        # Beside a cluster this task only checks the settings and knows the names.
        self.task = kind(**self._options | given | ({"device": "cpu"} if args.ray else {}))
        self._open = ExitStack()
        save = getattr(args, "save", None)
        self._folder = self._open.enter_context(closing(Folder(save))) if save else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def status(self) -> int:
        return 1 if self.failures else 0

    def __iter__(self) -> Iterator[Picture]:
        args, pictures = self._args, pictures_in(self.files)
        if args.ray:
            results = cluster.run_on_cluster(args.ray, self.task, self._options, pictures, args.batch)
        else:
            results = run_here(self.task, pictures, args.batch)
        total = None if any(is_video(file.path) for file in self.files) else len(self.files)
        for picture in with_progress(self._open.enter_context(closing(results)), total):
            if picture.error is None:
                yield picture
            else:
                self.failures += 1
                complain(picture.error)

    def report(
        self,
        picture: Picture,
        describe: Callable[[dict[str, Any]], list[str]],
        draw: Callable[[Pixels, Any], Image.Image],
        **written: str,
    ) -> None:
        """Prints a result, with the names of the files `written` for it, and draws it if that was asked for."""
        if self._folder is not None:
            written["saved"] = self._folder.save(picture, draw(picture.load(), picture.result))
        record: dict[str, Any] = {"picture": picture.path}
        title = picture.path
        if picture.frame is not None:
            record |= {"frame": picture.frame.number, "seconds": round(picture.frame.seconds, 3)}
            title += f", frame {picture.frame.number}"
        record |= to_record(self.task, picture.result) | written
        emit(self._args.json, record, [title, *describe(record), *(f"  wrote {path}" for path in written.values())])

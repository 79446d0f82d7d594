"""A vision task as a callable class for Ray Data. It does not import Ray itself."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import FileError, InvalidArgumentError
from .model import Source
from .records import to_record
from .tasks import Task

_PICTURE_COLUMNS = ("image", "bytes", "path")


class Predictor:
    """For `Dataset.map_batches`, which makes one in each worker:

    >>> arguments = {"task": convlite.Detector, "model": "net.cfg", "names": "coco.names"}
    >>> dataset.map_batches(Predictor, fn_constructor_kwargs=arguments, compute=ray.data.ActorPoolStrategy(size=4))

    It reads the first of the columns "image", "bytes" and "path" that a batch has. The pixels or bytes give way to a
    column "result", of JSON text, and a column "error", which is empty unless that picture could not be read.

    Args:
        task: `Classifier`, `Detector` or `Segmenter`.
        model: Anything that `load` takes. A path must exist on every worker.
        options: The task's keywords. `threads` is by default 1, which is the share that Ray gives a worker.
    """

    def __init__(self, task: type[Task[Any]], model: Source, **options: Any) -> None:
        self._task = task(model, **{"threads": 1, **options})

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        column = next((name for name in _PICTURE_COLUMNS if name in batch), None)
        if column is None:
            raise InvalidArgumentError(f"the batch has the columns {list(batch)}, but needs one of {_PICTURE_COLUMNS}")
        outcomes = np.array([self._run(picture) for picture in batch[column]], dtype=object).reshape(-1, 2)
        kept = {name: values for name, values in batch.items() if name != column or name == "path"}
        return {**kept, "result": outcomes[:, 0], "error": outcomes[:, 1]}

    def _run(self, picture: object) -> tuple[str, str]:
        try:
            return json.dumps(to_record(self._task, self._task.run(picture))), ""
        except (FileError, InvalidArgumentError) as error:
            return "", str(error)

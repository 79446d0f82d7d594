"""A task's results as plain data for JSON."""

import math
from typing import Any

import numpy as np

from .tasks import Classifier, Detection, Detector, Prediction, Task


def rounded(value: float, digits: int) -> float | None:
    """None for what JSON has no number for."""
    return round(value, digits) if math.isfinite(value) else None


def _scored(result: Detection | Prediction) -> dict[str, Any]:
    return {"score": rounded(result.score, 4), "class": result.label, "name": result.name}


def to_record(task: Task[Any], result: Any) -> dict[str, Any]:
    """A classifier's "classes", a detector's "detections", or the share of a mask that each of its "segments" has."""
    if isinstance(task, Classifier):
        return {"classes": [_scored(each) for each in result]}
    if isinstance(task, Detector):
        return {"detections": [{"box": [rounded(side, 1) for side in each.box], **_scored(each)} for each in result]}
    counts = np.bincount(result.ravel())
    labels = sorted(np.flatnonzero(counts).tolist(), key=lambda label: -counts[label])
    shares = (counts / result.size).round(6).tolist()
    return {"segments": [{"share": shares[label], "class": label, "name": task.name_of(label)} for label in labels]}

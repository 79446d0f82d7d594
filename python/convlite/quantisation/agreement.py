"""How often a quantised model gives the answers of its original."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InvalidArgumentError
from ..model import Model
from ..tasks import Classifier, Detection, Detector, Preprocessor, Segmenter, Task
from .samples import model_inputs

_LEAST_OVERLAP = 0.5


class Agreement(NamedTuple):
    """`same` of the `total` "classes", "detections" or "pixels" are alike in both models."""

    of: str
    same: int
    total: int


def task_of(preprocessor: Preprocessor, picture: Any) -> Task[Any] | None:
    """None for a model that is none of the three."""
    model, settings = preprocessor.model, preprocessor.settings
    if "head" in preprocessor.settings_in_force():
        return Detector(model, **settings)
    outputs = model.run(model_inputs(preprocessor, picture))
    if len(outputs) == 1 and outputs[0].ndim > 0 and np.squeeze(outputs[0][0]).ndim <= 1:
        return Classifier(model, **settings)
    try:
        return Segmenter(model, **settings)
    except InvalidArgumentError:
        return None


def _overlap(a: Detection, b: Detection) -> float:
    corners = np.array([a.box, b.box]).reshape(2, 2, 2)
    shared = (corners[:, 1].min(0) - corners[:, 0].max(0)).clip(0).prod()
    return float(shared and shared / ((corners[:, 1] - corners[:, 0]).prod(1).sum() - shared))


def _count_pairs(original: Sequence[Detection], quantised: Sequence[Detection]) -> int:
    unpaired = list(quantised)
    for each in original:
        overlaps = {other: _overlap(each, other) for other in unpaired if other.label == each.label}
        if overlaps and max(overlaps.values()) >= _LEAST_OVERLAP:
            unpaired.remove(max(overlaps, key=overlaps.__getitem__))
    return len(quantised) - len(unpaired)


def compare(original: Task[Any], model: Model, pictures: Iterable[Any]) -> Agreement:
    """A detection that only one of the models makes counts against them, whichever that is."""
    quantised = type(original)(model, pictures=original.settings.get("pictures"))
    same = total = 0
    for picture in pictures:
        wanted, got = original.run(picture), quantised.run(picture)
        if isinstance(original, Classifier):
            same, total = same + (wanted[0].label == got[0].label), total + 1
        elif isinstance(original, Detector):
            pairs = _count_pairs(wanted, got)
            same, total = same + pairs, total + len(wanted) + len(got) - pairs
        else:
            same, total = same + int(np.count_nonzero(wanted == got)), total + wanted.size
    kinds: dict[type, str] = {Classifier: "classes", Detector: "detections", Segmenter: "pixels"}
    return Agreement(kinds[type(original)], same, total)

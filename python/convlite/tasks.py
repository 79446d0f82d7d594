"""Pictures in, answers out: the classifier, the detector and the segmenter."""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InvalidArgumentError
from .files import read_lines
from .hub.configs import stated_settings
from .model import Model, Source, load

_Result = TypeVar("_Result")
_LOAD_KEYWORDS = ("device", "precision", "threads", "weights")


class Prediction(NamedTuple):
    """A class and its probability. `name` is None if the names are not known."""

    score: float
    label: int
    name: str | None


class Detection(NamedTuple):
    """`box` is (x1, y1, x2, y2) in the picture's own pixels, and is not clipped to it."""

    box: tuple[float, float, float, float]
    score: float
    label: int
    name: str | None


def presets() -> list[str]:
    """The names that a task's `preset` may have."""
    return _native.presets()


def _encode(key: str, value: Any) -> bytes:
    if isinstance(value, (list, tuple, np.ndarray)):
        value = ("\n" if key == "names" else ",").join(map(str, value))
    return str(value).encode(errors="surrogateescape")


def _settings(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    stated = stated_settings(model.path) if model.path is not None else {}
    if given.get("preset") is not None:
        stated = {key: value for key, value in stated.items() if key in ("names", "size")}
    chosen = stated | {key: value for key, value in given.items() if value is not None}
    if "names" in chosen:
        names: Any = chosen["names"]
        chosen["names"] = read_lines(names) if isinstance(names, (str, os.PathLike)) else list(names)
    return chosen


def _pixels(picture: Any) -> Any:
    if hasattr(picture, "__dlpack__"):
        return picture
    from . import pictures  # Pillow is slow to import, and arrays do not need it.

    return pictures.from_any(picture)


class Task(Generic[_Result]):
    """A model with the steps around it. Threads may share one, and take turns; make several to run side by side.

    Args:
        model: A `Model`, or anything that `load` takes, with its keywords `device`, `precision`, `threads`, `weights`.
        preset: The conventions of a family of models, for one whose files do not state them. See `presets`.
        names: The classes' names, or the path of a file with one a line.
        settings: Any other setting, such as `threshold=0.4`, `mean=(104, 117, 123)` or `pictures="bgr"`.
    """

    _native_type: ClassVar["type[_native.Task]"]

    def __init__(
        self,
        model: Model | Source,
        *,
        preset: str | None = None,
        names: Sequence[str] | str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        options = {key: settings.pop(key) for key in _LOAD_KEYWORDS if key in settings}
        if isinstance(model, Model) and options:
            raise InvalidArgumentError(f"the model is loaded already, so it is too late for {', '.join(options)}")
        self.model = model if isinstance(model, Model) else load(model, **options)
        self._open(_settings(self.model, {"preset": preset, "names": names, **settings}))

    def _open(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self._handle = self._native_type(self.model.handle, {key: _encode(key, settings[key]) for key in settings})
        self._turn = threading.Lock()
        self.names = self._class_names()

    def _class_names(self) -> list[str]:
        return [name.decode(errors="replace") for name in self._handle.class_names()]

    @overload
    def run(self, pictures: list[Any] | tuple[Any, ...], /) -> list[_Result]: ...
    @overload
    def run(self, picture: object, /) -> _Result: ...
    def run(self, pictures: Any, /) -> _Result | list[_Result]:
        """The result for one picture, or a list of results for a list of pictures of any sizes.

        A picture is a file's path or bytes, a Pillow image, or a uint8 array or DLPack tensor of [height, width] or
        [height, width, channels], on the host or on the model's device.
        """
        is_batch = isinstance(pictures, (list, tuple))
        pixels = [_pixels(picture) for picture in (pictures if is_batch else [pictures])]
        with self._turn:
            results = self._handle.run(pixels)
        return [self._wrap(result) for result in results] if is_batch else self._wrap(results[0])

    __call__ = run

    def name_of(self, label: int) -> str | None:
        """None if it is not known."""
        return self.names[label] if label < len(self.names) else None

    def _wrap(self, result: Any) -> _Result:
        raise NotImplementedError

    def __getstate__(self) -> tuple[Model, dict[str, Any]]:
        return self.model, self.settings

    def __setstate__(self, state: tuple[Model, dict[str, Any]]) -> None:
        self.model, settings = state
        self._open(settings)

    def __repr__(self) -> str:
        return f"convlite.{type(self).__name__}({self.model!r})"


class Classifier(Task[list[Prediction]]):
    """Gives each picture's `top` likeliest classes, by default five. The arguments are those of `Task`."""

    _native_type = _native.Classifier

    def _wrap(self, result: list[tuple[float, int]]) -> list[Prediction]:
        return [Prediction(score, label, self.name_of(label)) for score, label in result]


class Detector(Task[list[Detection]]):
    """Gives each picture's detections, by falling score. The arguments are those of `Task`."""

    _native_type = _native.Detector

    def _wrap(self, result: list[tuple[tuple[float, float, float, float], float, int]]) -> list[Detection]:
        return [Detection(box, score, label, self.name_of(label)) for box, score, label in result]


class Segmenter(Task[NDArray[np.uint8]]):
    """Gives an array of each picture's height and width with each pixel's class. The arguments are those of `Task`."""

    _native_type = _native.Segmenter

    def _wrap(self, result: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return result


class Preprocessor(Task[NDArray[Any]]):
    """Gives each picture as the model's input, in a batch of one. The arguments are those of `Task`."""

    _native_type = _native.Preprocessor
    _handle: _native.Preprocessor

    def settings_in_force(self) -> dict[str, str]:
        """Those that were given, the preset's and the model's own."""
        return {key: value.decode(errors="replace") for key, value in self._handle.settings().items()}

    def _class_names(self) -> list[str]:
        return []

    def _wrap(self, result: NDArray[Any]) -> NDArray[Any]:
        return result

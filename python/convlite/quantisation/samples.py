"""The pictures that a model is calibrated on, as its inputs."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import FileError, InvalidArgumentError
from ..files import PICTURE_SUFFIXES, expand
from ..tasks import Preprocessor

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]


def spread(total: int, most: int) -> list[int]:
    """At most that many indices, evenly spaced."""
    count = min(total, most)
    return [index * total // count for index in range(count)]


def list_pictures(pictures: Any) -> list[Any]:
    """Each folder or pattern stands for the pictures in it."""
    if isinstance(pictures, np.ndarray) and pictures.ndim < 4:
        raise InvalidArgumentError("give a list of pictures, not one array")
    found: list[Any] = []
    for each in [pictures] if isinstance(pictures, (str, bytes, os.PathLike)) else pictures:
        inside = expand(os.fspath(each), PICTURE_SUFFIXES) if isinstance(each, (str, os.PathLike)) else [each]
        if not inside:
            raise FileError(f'found no pictures in "{each!s}"')
        found += inside
    return found


def model_inputs(preprocessor: Preprocessor, picture: Any) -> list[Any]:
    """The picture fills a fixed batch. A second input is a mask of the pixels that count, which are all."""
    port, *masks = preprocessor.model.inputs
    pixels = preprocessor.run(picture).repeat((port.shape and port.shape[0]) or 1, 0)
    sizes = (len(pixels), *pixels.shape[2:])
    shapes = ([own or size for own, size in zip(mask.shape or sizes, sizes, strict=True)] for mask in masks)
    return [pixels, *(np.ones(shape, mask.dtype) for mask, shape in zip(masks, shapes, strict=True))]


class PictureSamples(Sequence[Any]):
    """Decodes a picture each time that it is read, so that memory does not grow with their number."""

    def __init__(self, preprocessor: Preprocessor, pictures: list[Any]) -> None:
        self._preprocessor = preprocessor
        self._pictures = pictures

    def __len__(self) -> int:
        return len(self._pictures)

    def __getitem__(self, index: Any) -> Any:
        return model_inputs(self._preprocessor, self._pictures[index])

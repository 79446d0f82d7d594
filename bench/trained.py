"""Inputs for the trained float models of the data folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from . import zoo
from .results import Arrays

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def normalised(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((x / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION)


# For each model: a picture, what makes its input of RGB planes from 0 to 255, and some batch sizes, heights and widths.
TRAINED: dict[str, tuple[str, Callable[[NDArray[Any]], NDArray[Any]], list[tuple[int, int, int]]]] = {
    "fastestdet": ("dog.jpg", lambda x: x[:, ::-1] / 255, [(1, 352, 352)]),
    "yolox_nano": ("dog.jpg", lambda x: x[:, ::-1], [(1, 416, 416)]),
    "ultraface_rfb_320": ("astronaut.png", lambda x: (x - 127) / 128, [(1, 240, 320)]),
    "yunet_n_dynamic": ("astronaut.png", lambda x: x[:, ::-1], [(1, 512, 512), (3, 96, 160), (2, 256, 192)]),
    "deeplabv3_257_nhwc": ("chelsea.png", lambda x: x.transpose(0, 2, 3, 1) / 127.5 - 1, [(1, 257, 257)]),
    "squeezenet_fp16": ("chelsea.png", lambda x: (x[:, ::-1] - 115).astype(np.float16), [(1, 224, 224)]),
    "ppocrv3_text_det": ("text_en.jpg", lambda x: normalised(x[:, ::-1]), [(1, 128, 704), (1, 96, 512)]),
    "super_resolution_10": ("astronaut.png", lambda x: x[:, 1:2] / 255, [(1, 224, 224), (2, 224, 224)]),
    "mnist_8": ("text_en.jpg", lambda x: 255 - x[:, :1], [(1, 28, 28)]),
}


def pictures(path: Path, batch: int, height: int, width: int) -> NDArray[Any]:
    """Each is a little darker than the one before."""
    planes = np.asarray(Image.open(path).convert("RGB").resize((width, height)), np.float32).transpose(2, 0, 1)
    return np.stack([planes * (1 - i / 8) for i in range(batch)])


def trained_feeds(data: Path, name: str) -> list[dict[str, NDArray[Any]]]:
    import convlite

    picture, prepare, sizes = TRAINED[name]
    input_name = convlite.describe(data / "onnx" / f"{name}.onnx").inputs[0].name
    return [{input_name: np.ascontiguousarray(prepare(pictures(data / "images" / picture, *size)))} for size in sizes]


def input_for(name: str, path: Path, batch: int = 1) -> NDArray[Any]:
    """A trained model's picture, or for any other network seeded noise."""
    if name in TRAINED:
        (picture,) = trained_feeds(zoo.data_folder(), name)[0].values()
        return picture.repeat(batch, 0)
    return np.random.default_rng(0).random((batch, *zoo.input_shape(path)[1:]), dtype=np.float32)


def by_head(name: str, outputs: Arrays) -> Arrays:
    """Joins each of YuNet's heads over its three strides.

    A stride that sees no face has only tiny scores, of which ONNX Runtime's sigmoid gets few digits right.
    """
    return [np.concatenate(outputs[i : i + 3], 1) for i in range(0, 12, 3)] if name.startswith("yunet") else outputs

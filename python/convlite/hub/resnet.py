"""Assembles a Transformers ResNet classifier from its safetensors file and its config."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InvalidModelError, UnsupportedError
from ..files import read_bytes
from ..graph import Graph, Value
from .configs import CONFIG, read_config

Weights = dict[str, NDArray[np.float32]]

_FLOAT_TYPES = {"F32": "<f4", "F16": "<f2"}


def read_safetensors(path: Path) -> Weights:
    """The float32 and float16 tensors. The file is a length, a JSON index of that length, then the data."""
    contents = read_bytes(path)
    (length,) = struct.unpack_from("<Q", contents)
    data = memoryview(contents)[8 + length :]
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], _FLOAT_TYPES[entry["dtype"]])
        .reshape(entry["shape"])
        .astype(np.float32, copy=False)
        for name, entry in json.loads(contents[8 : 8 + length]).items()
        if entry.get("dtype") in _FLOAT_TYPES
    }


class _Builder:
    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        self.graph = Graph()
        self._weights = weights
        self._config = config

    def network(self) -> None:
        graph = self.graph
        x = graph.input("pixel_values", (None, self._config.get("num_channels", 3), None, None))
        x = graph.add("Relu", self._convolution("resnet.embedder.embedder", x, stride=2))
        x = graph.add("MaxPool", x, name="pooler", kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
        for stage, depth in enumerate(self._config["depths"]):
            for layer in range(depth):
                shrinks = layer == 0 and (stage > 0 or self._config.get("downsample_in_first_stage", False))
                x = self._block(f"resnet.encoder.stages.{stage}.layers.{layer}", x, stride=2 if shrinks else 1)
        x = graph.add("Flatten", graph.add("GlobalAveragePool", x, name="average"))
        weight, bias = self._weights["classifier.1.weight"], self._weights["classifier.1.bias"]
        graph.output("logits", graph.add("Gemm", x, weight, bias, name="classifier", transB=1))

    def _block(self, name: str, x: Value, stride: int) -> Value:
        is_bottleneck = self._config.get("layer_type", "bottleneck") == "bottleneck"
        strided = 1 if is_bottleneck and not self._config.get("downsample_in_bottleneck", False) else 0
        y = x
        for i in range(3 if is_bottleneck else 2):
            y = self.graph.add("Relu", y) if i > 0 else y
            y = self._convolution(f"{name}.layer.{i}", y, stride if i == strided else 1)
        if f"{name}.shortcut.convolution.weight" in self._weights:
            x = self._convolution(f"{name}.shortcut", x, stride)
        return self.graph.add("Relu", self.graph.add("Add", y, x))

    def _convolution(self, name: str, x: Value, stride: int) -> Value:
        weight = self._weights[f"{name}.convolution.weight"]
        y = self.graph.add("Conv", x, weight, name=name, strides=(stride, stride), pads=[weight.shape[-1] // 2] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.graph.add("BatchNormalization", y, *(self._weights[f"{name}.normalization.{p}"] for p in parts))


def assemble(path: Path) -> Graph:
    """The graph from "pixel_values" of any batch and picture size to "logits"."""
    config = read_config(path.with_name(CONFIG))
    if config.get("hidden_act", "relu") != "relu":
        raise UnsupportedError(f"{path}: a ResNet with the activation {config['hidden_act']} is not supported")
    try:
        builder = _Builder(read_safetensors(path), config)
        builder.network()
    except (KeyError, TypeError, ValueError, struct.error) as error:
        raise InvalidModelError(f"{path} is damaged, or is not a ResNet classifier's weights: {error!r}") from error
    return builder.graph

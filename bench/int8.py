"""The quantised networks: their files, and the check of their outputs."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import trained, zoo
from .results import Arrays, WrongOutputError, relative_errors

ROWS = ("resnet50", "mobilenet_v2", "yolov4-tiny", "yolox_nano")
# How much farther from the float model than the quantised file's own arithmetic an output may be.
ALLOWANCE = 1.25


def quantised_file(name: str) -> Path:
    """`zoo.onnx_file(name)` after `convlite.quantize`, with its defaults. It is made on first need."""
    import convlite

    path = zoo.cache_folder() / f"{name}.qdq.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        source, samples = zoo.onnx_file(name), _samples(name)
        convlite.quantize(source, samples, path, tensors=True, device="cpu")
    return path


def checked_error(name: str, x: NDArray[Any], outputs: Arrays) -> float:
    """The worst output's relative error against the float model.

    One rounding that falls the other way changes many after it, so two right engines differ by about as much as
    quantising itself costs. Each output is therefore held to that cost, as ONNX Runtime has it with its rewrites off.
    """
    exact = _run_as_written(zoo.onnx_file(name), x)
    errors = relative_errors(outputs, exact)
    for error, cost in zip(errors, relative_errors(_run_as_written(quantised_file(name), x), exact), strict=True):
        if not error <= ALLOWANCE * cost:
            raise WrongOutputError(f"the error is {error:.2g}, and that of the quantised file only {cost:.2g}")
    return max(errors)


def _samples(name: str) -> list[NDArray[Any]]:
    """Pictures for a trained model. A seeded one's statistics were fitted to random input."""
    if name in trained.TRAINED:
        _, prepare, sizes = trained.TRAINED[name]
        files = sorted((zoo.data_folder() / "images").iterdir())
        return [np.ascontiguousarray(prepare(trained.pictures(file, *sizes[0]))) for file in files]
    shape = zoo.input_shape(zoo.onnx_file(name))
    return [np.random.default_rng(seed).random(shape, np.float32) for seed in range(1, 5)]


def _run_as_written(path: Path, x: NDArray[Any]) -> Arrays:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    outputs: Arrays = session.run(None, {session.get_inputs()[0].name: x})
    return outputs

"""Each engine as its users call it for the lowest latency. Imports are local, so that a process holds only one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .results import Arrays

Run = Callable[[NDArray[Any]], Arrays]


class RefusedError(Exception):
    """A peer cannot run this network, or not in this precision."""


def open_convlite(path: Path, threads: int, precision: str) -> Run:
    import convlite

    return convlite.load(path, device="cpu", threads=threads, precision=precision).run


def open_onnxruntime(path: Path, threads: int, precision: str) -> Run:
    import onnxruntime

    if precision != "fp32":
        raise RefusedError(f"ONNX Runtime has no {precision} mode")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})


def open_openvino(path: Path, threads: int, precision: str, shape: tuple[int, ...]) -> Run:
    """The shape is fixed before compiling, and no input or output is copied: both make it faster."""
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
        "INFERENCE_NUM_THREADS": threads,
    }
    core = openvino.Core()
    try:
        model = core.read_model(path)
        model.reshape(shape)
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    except Exception as error:
        raise RefusedError(str(error)) from error
    return lambda x: request.infer(x, share_inputs=True, share_outputs=True).to_tuple()


def open_engine(name: str, path: Path, threads: int, precision: str, shape: tuple[int, ...]) -> Run:
    if precision == "int8":
        precision = "fp32"  # The file says what is quantised, and this is for the rest.
    if name == "openvino":
        return open_openvino(path, threads, precision, shape)
    return {"convlite": open_convlite, "onnxruntime": open_onnxruntime}[name](path, threads, precision)

"""Times convlite and its peers on the CPU, taking turns in one process."""

import contextlib
import functools
import importlib
import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import int8, trained, zoo
from .cpu_engines import RefusedError, Run, open_engine, open_onnxruntime
from .results import Result, Row, checked_error

PEERS = ("onnxruntime", "openvino")
ROWS = (
    *("resnet50", "resnet18", "mobilenet_v2", "efficientnet_b0", "yolov4", "yolov4-tiny", "centernet_dcn"),
    *("yolox_nano", "fastestdet", "ultraface_rfb_320", "deeplabv3_257_nhwc", "super_resolution_10"),
)
# Every other float network that the tests hold.
WIDE_ROWS = (
    *("convnext_tiny", "vit_b_16", "yunet_n_dynamic", "ppocrv3_text_det", "squeezenet_fp16", "mnist_8"),
    *zoo.EXPORTS,
)
TURN_SECONDS = 0.1
PAUSE_SECONDS = 0.06  # Lets the last engine's threads stop spinning.


def processor() -> str:
    with contextlib.suppress(OSError):
        fields = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
        if "model name" in fields:
            return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    return platform.machine()


def measure(row: Row, peers: Sequence[str], threads: int, rounds: int) -> list[Result]:
    """Median milliseconds a run, after a check against ONNX Runtime."""
    path, x = _problem(row)
    engines = {}
    for name in ("convlite", *peers):
        with contextlib.suppress(RefusedError):
            engines[name] = open_engine(name, path, threads, row.precision, x.shape)
    if row.precision == "int8":
        error = int8.checked_error(row.network, x, engines["convlite"](x))
    else:
        reference = _reference(row.network, path, threads, engines)
        outputs = (trained.by_head(row.network, run(x)) for run in (engines["convlite"], reference))
        error = checked_error(row._replace(precision="fp16") if x.dtype == np.float16 else row, *outputs)
    samples: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, run in engines.items():
            samples[name] += _turn(run, x)
    medians = {name: 1e3 * statistics.median(times) for name, times in samples.items()}
    return [Result(str(row), medians.pop("convlite"), medians, error)]


def measure_start(row: Row, peers: Sequence[str], threads: int, rounds: int) -> list[Result]:
    """Milliseconds from file to first result, imports aside, and peak megabytes, each in a fresh process."""
    path, x = _problem(row)
    samples: dict[str, list[tuple[float, float]]] = {}
    for _ in range(rounds):
        for name in ("convlite", *peers):
            context = multiprocessing.get_context("spawn")
            with ProcessPoolExecutor(1, context) as process, contextlib.suppress(RefusedError):
                sample = process.submit(_start, name, path, threads, row.precision, x).result()
                samples.setdefault(name, []).append(sample)
    results = []
    for index, unit in enumerate(("ms", "MB")):
        medians = {name: statistics.median(sample[index] for sample in each) for name, each in samples.items()}
        results.append(Result(f"{row} {unit}", medians.pop("convlite"), medians))
    return results


def _reference(network: str, path: Path, threads: int, engines: Mapping[str, Run]) -> Run:
    if network not in zoo.HELD_TO_FLOAT64:
        return engines.get("onnxruntime") or open_onnxruntime(path, threads, "fp32")
    from . import exports

    return functools.partial(exports.outputs_in_float64, path.parent.name)


def _problem(row: Row) -> tuple[Path, NDArray[Any]]:
    path = int8.quantised_file(row.network) if row.precision == "int8" else zoo.onnx_file(row.network)
    return path, trained.input_for(row.network, path, row.batch)


def _turn(run: Run, x: NDArray[Any]) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    run(x)
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run(x)
        times.append(time.perf_counter() - start)
    return times


def _start(name: str, path: Path, threads: int, precision: str, x: NDArray[Any]) -> tuple[float, float]:
    importlib.import_module(name)
    start = time.perf_counter()
    open_engine(name, path, threads, precision, x.shape)(x)
    milliseconds = 1e3 * (time.perf_counter() - start)
    # Unlike getrusage's figure, this one does not start from the parent's.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return milliseconds, int(kilobytes) / 1024

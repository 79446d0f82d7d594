"""Times the steps around a detector for a 1080p frame: `python -m bench.vision [--device cuda]`.

The network is replaced by a copy of a trained model's outputs, which have the shapes of yolov4-tiny's. The copy, and
the call from Python, are counted against convlite.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import convlite

from . import zoo
from .cpu import PAUSE_SECONDS, processor
from .results import Arrays, WrongOutputError

SIDE = 416
THRESHOLD = 0.25
OVERLAP = 0.45
ROUNDS = 7
CALLS = 100


def _medians(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Microseconds, with the calls taking turns."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(PAUSE_SECONDS)
            for _ in range(CALLS):
                start = time.perf_counter()
                call()
                samples[name].append(1e6 * (time.perf_counter() - start))
    return {name: statistics.median(times) for name, times in samples.items()}


def _blob(frame: NDArray[Any]) -> NDArray[Any]:
    return cv2.dnn.blobFromImage(frame, 1 / 255, (SIDE, SIDE), swapRB=True)


def _resize_and_scale(frame: NDArray[Any]) -> NDArray[Any]:
    planes = cv2.resize(frame, (SIDE, SIDE)).transpose(2, 0, 1)[::-1]
    return np.multiply(np.ascontiguousarray(planes), np.float32(1 / 255))[None]


def _numpy_boxes(heads: Arrays, anchors: Arrays, size: NDArray[Any]) -> NDArray[Any]:
    """Rows of x, y, width, height, score and class. Only boxes whose objectness passes are decoded."""
    found = []
    for head, own in zip(heads, anchors, strict=True):
        raw = head.reshape(len(own), -1, *head.shape[2:])
        anchor, row, column = np.nonzero(raw[:, 4] > np.log(THRESHOLD / (1 - THRESHOLD)))
        numbers = raw[anchor, :, row, column]
        squashed = 1 / (1 + np.exp(-numbers))
        centres = (np.stack([column, row], 1) + squashed[:, :2]) / head.shape[3] * size
        sizes = np.exp(numbers[:, 2:4]) * own[anchor] / SIDE * size
        scores = squashed[:, 4:5] * squashed[:, 5:]
        box, label = np.nonzero(scores > THRESHOLD)
        found.append(np.column_stack([centres[box] - sizes[box] / 2, sizes[box], scores[box, label], label]))
    rows = np.concatenate(found)
    kept = cv2.dnn.NMSBoxesBatched(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32), THRESHOLD, OVERLAP)  # type: ignore[arg-type]
    return np.asarray(rows[np.asarray(kept)])


def _stand_in(heads: Arrays, device: str, threads: int) -> convlite.Model:
    graph = convlite.Graph()
    x = graph.input("x", (1, 3, SIDE, SIDE))
    zero = graph.add("Floor", graph.add("Slice", x, np.zeros(4, np.int64), np.ones(4, np.int64)))
    for number, head in enumerate(heads):
        channels_last = graph.add("Add", zero, head.transpose(0, 2, 3, 1).copy())
        graph.output(f"y{number}", graph.add("Transpose", channels_last, perm=(0, 3, 1, 2)))
    return graph.build(device, threads=threads)


def _kernel_span(call: Callable[[], object]) -> float:
    """Microseconds from the start of a call's first kernel to the end of its last."""
    import torch

    spans = []
    torch.cuda.init()
    for _ in range(ROUNDS):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(10):
                call()
        kernels = sorted(
            (event.time_range for event in profile.events() if "convlite" in event.name), key=lambda each: each.start
        )
        last_call = kernels[-len(kernels) // 10 :]
        spans.append(max(each.end for each in last_call) - last_call[0].start)
    return float(statistics.median(spans))


def _whole_job(frame: NDArray[Any], steps: convlite.Detector) -> dict[str, float]:
    pinned = convlite.Tensor.empty(frame.shape, "uint8", device="cuda", pinned=True)
    pinned.copy_from(frame)
    model = convlite.load(zoo.cfg_file("yolov4-tiny"), "cuda", "fp16", weights=zoo.weights_file("yolov4-tiny"))
    # Seeded weights score every box alike, so the threshold is set to leave as many as a photograph does.
    crowd = convlite.Detector(model, pictures="bgr").run(pinned)
    detector = convlite.Detector(model, pictures="bgr", threshold=crowd[len(steps.run(pinned))].score)
    times = _medians({"yolov4-tiny in fp16, from a pinned frame to boxes": lambda: detector.run(pinned)})
    return times | {"of which the kernels around the network": _kernel_span(lambda: steps.run(pinned))}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.vision", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2, help="for convlite and OpenCV")
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)

    data = zoo.data_folder()
    photograph: Any = cv2.imread(str(data / "images/kite.jpg"))
    frame = cv2.resize(photograph, (1920, 1080)).clip(0, 254)  # The stand-in needs its input to be below one.
    cfg = re.sub(r"(width|height)=\d+", rf"\1={SIDE}", (data / "darknet/yolo-fastest-1.1.cfg").read_text())
    trained = convlite.load(cfg.encode(), "cpu", weights=data / "darknet/yolo-fastest-1.1.weights")
    heads = trained.run(_blob(frame))
    settings: dict[str, Any] = {key.removeprefix("convlite."): value for key, value in trained.metadata.items()}
    anchors = [np.array(settings[f"anchors.{i}"].split(","), np.float32).reshape(-1, 2) for i in range(len(heads))]
    size = np.array(frame.shape[1::-1])
    steps = convlite.Detector(
        _stand_in(heads, options.device, options.threads), **settings | {"suppression": "iou", "pictures": "bgr"}
    )

    expected = _numpy_boxes(heads, anchors, size)
    expected[:, 2:4] += expected[:, :2]
    found = np.array([[*each.box, each.score, each.label] for each in steps.run(frame)])
    if found.shape != expected.shape or not np.allclose(found, expected, atol=0.01):
        raise WrongOutputError("convlite and NumPy find different boxes")

    if options.device == "cuda":
        title, times = convlite.devices()[1].product, _whole_job(frame, steps)
    else:
        title = f"{options.threads} threads of {processor()}"
        times = _medians(
            {
                "convlite": lambda: steps.run(frame),
                "blobFromImage and NumPy": lambda: (_blob(frame), _numpy_boxes(heads, anchors, size)),
                "resize and NumPy": lambda: (_resize_and_scale(frame), _numpy_boxes(heads, anchors, size)),
            }
        )
    print(f"Microseconds on {title}, with {len(found)} detections")
    for name, microseconds in times.items():
        print(f"{microseconds:8.1f}  {name}")


if __name__ == "__main__":
    main()

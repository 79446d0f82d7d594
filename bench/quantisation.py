"""Measures how well quantised models keep their answers: `python -m bench.quantisation [NAME ...] [--peer]`.

Each is calibrated on every third picture of the ImageNet sample, and tested on the other 200.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization

import convlite
from convlite.quantisation import DEFAULT_METHOD, DEFAULT_TOLERANCE, METHODS
from convlite.quantisation.agreement import compare, task_of
from convlite.quantisation.preparation import prepare
from convlite.quantisation.source import read_source

from . import zoo

DATA = zoo.data_folder()
MODELS: dict[str, tuple[str | Path, dict[str, Any]]] = {
    "resnet50": ("hf:microsoft/resnet-50", {}),
    "squeezenet": (DATA / "onnx/squeezenet_fp16.onnx", {"preset": "caffe"}),
    "yolox_nano": (DATA / "onnx/yolox_nano.onnx", {"preset": "yolox"}),
    "yolo-fastest-1.1": (DATA / "darknet/yolo-fastest-1.1.cfg", {}),
    "deeplabv3": (DATA / "onnx/deeplabv3_257_nhwc.onnx", {"preset": "deeplab"}),
}
PEER_METHODS = {"minmax": "MinMax", "percentile": "Percentile", "entropy": "Entropy"}


class _Reader:
    """ONNX Runtime's calibration data. It reads a few at a time, since it keeps every tensor of those."""

    def __init__(self, inputs: list[dict[str, Any]]) -> None:
        self._inputs = inputs
        self._left: Iterator[dict[str, Any]] = iter(inputs)

    def __len__(self) -> int:
        return len(self._inputs)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._left = iter(self._inputs[start_index:end_index])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._left, None)


def _quantise_with_peer(preprocessor: convlite.Preprocessor, pictures: list[Path], method: str, output: Path) -> None:
    """Its settings match convlite's form. It gets the model with the batch norms folded, and the same tensors."""
    network = prepare(read_source(preprocessor.model, None)[0])
    network.state(preprocessor.settings_in_force())
    source = output.with_name("float.onnx")
    source.write_bytes(network.to_bytes())
    quantization.quantize_static(
        source,
        output,
        _Reader([{preprocessor.model.inputs[0].name: x} for x in preprocessor.run(pictures)]),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[PEER_METHODS[method]],
        extra_options={"CalibStridedMinMax": 5},
    )


def _peer_agreement(preprocessor: convlite.Preprocessor, file: Path, pictures: list[Path]) -> int:
    """How many top classes are the original's when ONNX Runtime runs the file."""
    session, model = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]), preprocessor.model
    inputs = ({model.inputs[0].name: preprocessor.run(picture)} for picture in pictures)
    return sum(int(np.argmax(session.run(None, x)[0]) == np.argmax(model.run(x)[0])) for x in inputs)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.quantisation", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(MODELS)}")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[DEFAULT_METHOD])
    parser.add_argument("--tolerance", type=float, default=DEFAULT_TOLERANCE)
    parser.add_argument("--peer", action="store_true", help="use ONNX Runtime's quantiser")
    options = parser.parse_args()
    pictures = sorted((DATA / "imagenet/images").iterdir())
    calibration, test = pictures[::3], [picture for index, picture in enumerate(pictures) if index % 3]

    for name in options.names or MODELS:
        source, settings = MODELS[name]
        preprocessor = convlite.Preprocessor(source, **settings)
        task = task_of(preprocessor, test[0])
        assert task is not None
        for method in options.methods:
            with tempfile.TemporaryDirectory() as folder:
                file, notes = Path(folder, "int8.onnx"), ""
                if options.peer:
                    _quantise_with_peer(preprocessor, calibration, method, file)
                else:
                    report = convlite.quantize(
                        source, calibration, file, method=method, tolerance=options.tolerance, **settings
                    )
                    layers = len(report.quantised) + len(report.floating)
                    notes = f"; {len(report.quantised)} of {layers} layers, error {report.error:.1%}"
                of, same, total = compare(task, convlite.load(file), test)
                if isinstance(task, convlite.Classifier):
                    notes += f"; {_peer_agreement(preprocessor, file, test)} when ONNX Runtime runs it"
                print(f"{name}, {method}: {same} of {total} {of} agree ({same / total:.1%}){notes}", flush=True)


if __name__ == "__main__":
    main()

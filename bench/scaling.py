"""How the time and memory from a file to its first result grow when a model has ten times as many of something.

Usage: python -m bench.scaling [FAMILY]...
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

USUAL = 2000
"""About as many nodes as a large exported network has."""

_PROGRAM = """
import json, resource, sys
import numpy as np
import convlite

def used():
    status = dict(line.split(":") for line in open("/proc/self/status"))
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2]), int(status["VmHWM"].split()[0]) / 1000

before = used()
model = convlite.load(sys.argv[1], "cpu", threads=1)
model.run([np.ones([size or 1 for size in port.shape], port.dtype) for port in model.inputs])
print(json.dumps([after - start for start, after in zip(before, used())]))
"""
_PICTURE = "float[1,8,8,8]"


def _model(nodes: str, inputs: str = f"{_PICTURE} t0", outputs: str = "float[] y", constants: str = "") -> bytes:
    text = f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => ({outputs}) <{constants}> {{ {nodes} }}'
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def _each(count: int, pattern: str, separator: str = " ") -> str:
    return separator.join(pattern.format(i=i, next=i + 1) for i in range(count))


def _chain(count: int, layer: str, constants: str = "") -> bytes:
    return _model(f"{_each(count, layer)} y = Identity(t{count})", constants=constants)


def _convolutions(count: int) -> bytes:
    weights = _each(count // 3, "float[8,8,1,1] w{i} = {{{i}" + ", 0" * 63 + "}}", ", ")
    return _chain(count // 3, "a{i} = Conv(t{i}, w{i}) b{i} = Relu(a{i}) t{next} = Add(b{i}, t{i})", weights)


def _branches(count: int) -> bytes:
    return _model(f"{_each(count, 'a{i} = Softmax(t0)')} y = Concat<axis=1>({_each(count, 'a{i}', ',')})")


def _ports(count: int) -> bytes:
    inputs, outputs = _each(count, _PICTURE + " x{i}", ","), _each(count, "float[] y{i}", ",")
    return _model(_each(count, "y{i} = Relu(x{i})"), inputs, outputs)


def _notes(count: int) -> bytes:
    model = onnx.load_from_string(_model("y = Relu(t0)"))
    onnx.helper.set_model_props(model, {str(i): "" for i in range(count)})
    return bytes(model.SerializeToString())


def _loop(count: int, condition: str) -> bytes:
    ports = "(int64 i, bool go, float[] v) => (bool on, float[] u, float[] u)"
    body = f"b {ports} {{ u = Abs(v) on = Cast<to=9>({condition}) }}"
    nodes = f"last, y = Loop(n, yes, x) <body = {body}>"
    return _model(nodes, "float[1] x", constants=f"int64 n = {{{count // 5}}}, bool yes = {{1}}")


FAMILIES: dict[str, Callable[[int], bytes]] = {
    "convolutions": _convolutions,
    "elementwise": lambda count: _chain(count, "t{next} = Max(t{i}, t0)"),
    "views": lambda count: _chain(count, "t{next} = Transpose<perm=[0,2,3,1]>(t{i})"),
    "branches": _branches,
    "ports": _ports,
    "notes": _notes,
    "trips": lambda count: _loop(count, "yes"),
    "segments": lambda count: _loop(count, "u"),
    "darknet": lambda count: (
        b"[net]\nchannels=8\nheight=8\nwidth=8\n" + b"[maxpool]\nsize=3\n[shortcut]\nfrom=0\n" * (count // 2)
    ),
}


def measure(file: bytes) -> tuple[float, float]:
    """Processor seconds, and the growth of peak memory in MB, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net")
        path.write_bytes(file)
        path.with_suffix(".weights").write_bytes(bytes(16))
        seconds, megabytes = json.loads(subprocess.check_output([sys.executable, "-c", _PROGRAM, path]))
    return seconds, megabytes


def main(names: list[str]) -> None:
    for name in names or FAMILIES:
        results = (measure(FAMILIES[name](count)) for count in (USUAL, 10 * USUAL))
        print(
            f"{name:14}",
            *(f"{1000 * seconds:6.0f} ms {megabytes:5.0f} MB" for seconds, megabytes in results),
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])

"""Prints what one run of a tiny model costs the host from each language. `make bench-calls` builds the programs.

Usage: python -m bench.calls [PROGRAM]...
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from onnx import parser

import convlite

ROUNDS, CALLS = 50, 2000


def _chain(count: int) -> bytes:
    """A chain of layers on eight floats. Each softmax is a launch of its own."""
    body = " ".join(f"v{index + 1} = Softmax(v{index})" for index in range(count))
    text = f'<ir_version: 9, opset_import: ["": 18]> net (float[8] v0) => (float[8] v{count}) {{ {body} }}'
    return bytes(parser.parse_model(text).SerializeToString())


def _time_pytorch_on_the_gpu() -> float:
    import torch

    model, x = convlite.load(_chain(8), device="cuda"), torch.zeros(8, device="cuda")
    # Few enough calls that the queue never fills, so that only the host is timed.
    calls = 50
    return 1e6 * min(timeit.repeat(lambda: model.run(x), torch.cuda.synchronize, repeat=ROUNDS, number=calls)) / calls


def main(programs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "net.onnx").write_bytes(_chain(1))
        for program in programs:
            print(f"{float(subprocess.check_output(Path(program).resolve(), cwd=folder)):6.2f} µs  {program}")
    model, x = convlite.load(_chain(1), device="cpu"), np.zeros(8, np.float32)
    print(f"{1e6 * min(timeit.repeat(lambda: model.run(x), repeat=ROUNDS, number=CALLS)) / CALLS:6.2f} µs  Python")
    if len(convlite.devices()) > 1:
        print(f"{_time_pytorch_on_the_gpu():6.2f} µs  Python, with PyTorch's tensors and eight layers on the GPU")


if __name__ == "__main__":
    main(sys.argv[1:])

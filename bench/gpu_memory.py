"""Measures the device memory that a model takes, by `cudaMemGetInfo`. Nothing else may be using the GPU.

The bound is the packed weights plus 1.2 times the arena, which is the peak of live activations. The driver counts in
pages of 2 MiB, so the verdict rounds the bound up to a whole page.
"""

import argparse
import gc
import math
import re
import sys
from collections.abc import Sequence

import torch

import convlite

from . import zoo

PAGE_BYTES = 2 << 20


class CountingAllocator:
    """Lends PyTorch's memory, and knows how much was asked for."""

    def __init__(self) -> None:
        self.blocks: dict[int, torch.Tensor] = {}

    def allocate(self, size: int, alignment: int) -> int:
        block = torch.empty(size, dtype=torch.uint8, device="cuda")
        self.blocks[block.data_ptr()] = block
        return int(block.data_ptr())

    def deallocate(self, address: int, size: int) -> None:
        torch.cuda.synchronize()
        del self.blocks[address]


def _used_bytes() -> int:
    gc.collect()
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return int(total - free)


def measure(name: str, precision: str) -> bool:
    """Prints a line, and says whether the model is within its bound and gave everything back."""
    path = zoo.onnx_file(name)
    x = torch.rand(zoo.input_shape(path), device="cuda")

    def started(**options: object) -> convlite.Model:
        model = convlite.load(path, "cuda", precision, **options)  # type: ignore[arg-type]
        model.run(x)
        return model

    # The first model also brings its kernels' code, which stays for the rest of the process.
    at_first = _used_bytes()
    started()
    with_code = _used_bytes()
    model = started()
    taken = _used_bytes() - with_code
    del model
    kept = _used_bytes() - with_code

    allocator, log = CountingAllocator(), list[str]()
    model = started(allocator=allocator, log=lambda _, message: log.append(message))
    arena = int(re.findall(r"an arena of (\d+) bytes", " ".join(log))[-1])
    weights = sum(block.nbytes for block in allocator.blocks.values()) - arena
    del model
    bound = weights + 1.2 * arena
    figures = {"weights and outputs": weights, "arena": arena, "bound": bound, "taken": taken, "kept": kept}
    figures["code"] = with_code - at_first
    print(f"{name}:", ", ".join(f"{label} {size / 1e6:.1f} MB" for label, size in figures.items()), flush=True)
    return taken <= PAGE_BYTES * math.ceil(bound / PAGE_BYTES) and kept <= 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.gpu_memory", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", default=["resnet50"])
    parser.add_argument("--precision", choices=["fp32", "fp16", "bf16"], default="fp16")
    options = parser.parse_args(arguments)
    verdicts = [measure(name, options.precision) for name in options.networks]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

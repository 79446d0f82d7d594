"""Checks the kernel library's outputs, times it beside PyTorch and torchvision in the same run, and prints the ratios.

Each side takes its faster layout. fp32 is full precision: TF32 is off. A percentage is the operator's share of the
bandwidth of `Tensor.copy_`, counting each of its inputs and outputs once.
"""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from convlite import ops

from . import cpu, gpu, results
from .results import Result, Row

# Batch, channels, side, filters, size and stride. On the CPU, nothing was tuned to the later half of each.
CONVOLUTIONS = [
    *[(128, 3, 224, 64, 11, 4), (128, 64, 27, 192, 5, 1), (128, 384, 13, 256, 3, 1), (64, 64, 56, 64, 3, 1)],
    *[(32, 256, 28, 512, 1, 1), (32, 128, 56, 128, 3, 2), (64, 512, 7, 512, 3, 1), (16, 48, 90, 96, 3, 1)],
    *[(64, 3, 224, 64, 7, 2), (32, 96, 35, 96, 3, 1), (64, 256, 14, 256, 3, 1), (64, 512, 14, 128, 1, 1)],
    *[(48, 160, 30, 320, 3, 2), (8, 128, 80, 128, 3, 1), (96, 32, 32, 64, 5, 1), (24, 192, 17, 384, 3, 1)],
]
LOCAL_LAYERS = [
    *[(128, 64, 14, 64, 3, 1), (128, 16, 63, 16, 9, 1), (64, 32, 24, 32, 5, 1), (256, 128, 9, 96, 3, 2)],
    *[(128, 32, 18, 48, 3, 1), (96, 24, 30, 16, 7, 1), (32, 64, 20, 64, 5, 2), (192, 96, 8, 128, 3, 1)],
]
DEFORMABLE = [
    (1, 64, 128, 64, 3, 1),
    (1, 512, 16, 256, 3, 1),
    (16, 256, 64, 256, 3, 1),
    (4, 128, 40, 128, 3, 1),
    (2, 96, 57, 160, 3, 1),
]
# Nothing was tuned to these on either device.
UNTUNED = {
    "convolution": [
        *[(40, 384, 19, 96, 1, 1), (16, 1024, 16, 512, 1, 1), (48, 64, 38, 128, 1, 1)],
        *[(20, 80, 33, 112, 5, 1), (56, 224, 12, 288, 3, 1), (12, 64, 72, 96, 3, 2)],
    ],
    "local": [(64, 48, 16, 64, 3, 1), (160, 32, 13, 32, 5, 1), (96, 80, 11, 80, 3, 2)],
    "deformable": [(8, 64, 52, 64, 3, 1), (2, 256, 38, 256, 3, 1), (3, 192, 29, 96, 3, 1), (1, 128, 100, 128, 3, 1)],
}
CPU_BATCH_DIVISOR = 16

Way = Callable[[], Any]
Function = Callable[..., Any]
Random = Callable[..., Tensor]


class Case(NamedTuple):
    """Ways to one result, of which the first on each side must agree."""

    label: str
    ours: Sequence[Way]
    theirs: Sequence[Way]
    bytes_read: int = 0
    capturable: bool = True
    exact: Way | None = None
    """What ours must agree with instead, where PyTorch's fastest way is itself past the tolerance."""


def _both_layouts(call: Function, *tensors: Tensor) -> list[Way]:
    formats = torch.channels_last, torch.contiguous_format
    return [functools.partial(call, *(each.contiguous(memory_format=order) for each in tensors)) for order in formats]


def _in_float64(call: Function, *tensors: Tensor) -> Any:
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):
        return call(*(each.double() for each in tensors))


def _label(name: str, shape: Sequence[int]) -> str:
    return f"{name} {','.join(map(str, shape))}"


def convolution(random: Random, *shape: int) -> Iterator[Case]:
    n, channels, side, filters, size, stride = shape
    pad = size // 2
    x, w = random(n, channels, side, side), random(filters, channels, size, size) / (size * channels**0.5)
    dy = random(*F.conv2d(x, w, None, stride, pad).shape) / side
    dw = torch.empty_like(w, memory_format=torch.channels_last)

    @functools.cache
    def result_like(tensor: Tensor) -> Tensor | None:
        """In a CUDA graph PyTorch's calls all write one block, while each of ours without `out` would get its own."""
        return torch.empty_like(tensor) if tensor.is_cuda else None

    def backward(which: int, *tensors: Tensor) -> Tensor:
        wanted = [which == index for index in range(3)]
        return torch.ops.aten.convolution_backward(
            *tensors, None, [stride] * 2, [pad] * 2, [1, 1], False, [0, 0], 1, wanted
        )[which]

    passes: list[tuple[str, Function, Function]] = [
        (
            "forward",
            lambda dy, x, w: ops.conv2d(x, w, None, stride, pad, out=result_like(dy)),
            lambda dy, x, w: F.conv2d(x, w, None, stride, pad),
        ),
        (
            "input",
            lambda dy, x, w: ops.conv2d_grad_input(dy, w, side, stride, pad, out=result_like(x)),
            functools.partial(backward, 0),
        ),
        (
            "filter",
            lambda dy, x, w: ops.conv2d_grad_weight(x, dy, size, stride, pad, out=dw),
            functools.partial(backward, 1),
        ),
    ]
    for name, ours, theirs in passes:
        yield Case(
            _label(name, shape),
            _both_layouts(ours, dy, x, w),
            _both_layouts(theirs, dy, x, w),
            exact=functools.partial(_in_float64, theirs, dy, x, w),
        )


def local(random: Random, *shape: int) -> Iterator[Case]:
    """PyTorch gathers patches of channels-height-width-batch tensors, and takes one batched product."""
    n, channels, side, filters, size, stride = shape
    out = (side - size) // stride + 1
    x, w = random(channels, side, side, n), random(out, out, channels, size, size, filters) / (size * channels**0.5)
    dy = random(out, out, filters, n)
    banks, upstream = w.view(out * out, -1, filters), dy.flatten(0, 1)
    window: dict[str, Any] = {"stride": stride, "layout": "chwn", "output_order": "module_filter_image"}

    def patches() -> Tensor:
        return x.unfold(1, size, stride).unfold(2, size, stride).permute(1, 2, 0, 4, 5, 3).reshape(out * out, -1, n)

    def input_gradient() -> Tensor:
        return F.fold(torch.bmm(banks, upstream).permute(2, 1, 0), side, size, stride=stride).permute(1, 2, 3, 0)

    yield Case(
        _label("forward", shape), [lambda: ops.local2d(x, w, **window)], [lambda: torch.bmm(banks.mT, patches())]
    )
    yield Case(_label("input", shape), [lambda: ops.local2d_grad_input(dy, w, side, **window)], [input_gradient])
    yield Case(
        _label("filter", shape),
        [lambda: ops.local2d_grad_weight(x, dy, size, **window)],
        [lambda: torch.bmm(patches(), upstream.mT)],
    )


def deformable(random: Random, *shape: int) -> Iterator[Case]:
    n, channels, side, filters, size, _ = shape
    x, w = random(n, channels, side, side), random(filters, channels, size, size) / (size * channels**0.5)
    # torchvision adds positions in the tensors' type, in which eighths of a pixel stay exact.
    offset, mask = (8 * random(n, 2 * size**2, side, side)).round() / 8, random(n, size**2, side, side).sigmoid()
    ours, theirs = [
        _both_layouts(
            lambda x, offset, w, mask, call=call: call(x, offset, w, padding=size // 2, mask=mask), x, offset, w, mask
        )
        for call in (ops.deform_conv2d, torchvision.ops.deform_conv2d)
    ]
    yield Case(_label("forward", shape), ours, theirs, capturable=False)


def memory_bound(random: Random, n: int) -> Iterator[Case]:
    x, small, bias = random(n, 64, 224, 224), random(n, 64, 112, 112), random(64)
    other = torch.float32 if x.dtype != torch.float32 else torch.float16
    rows: list[tuple[Any, ...]] = [
        ("relu", ops.relu, F.relu, x),
        ("mish", ops.mish, F.mish, x),
        ("add", ops.add, torch.add, x, -x.flip(0)),
        (
            "bias and relu",
            lambda x: ops.bias_activation(x, bias, "relu"),
            lambda x: (x + bias[:, None, None]).relu_(),
            x,
        ),
        ("cast", lambda x: ops.cast(x, other), lambda x: x.to(other), x),
        ("max pool 3, stride 2", lambda x: ops.max_pool2d(x, 3, 2, 1), lambda x: F.max_pool2d(x, 3, 2, 1), x),
        ("softmax of channels", lambda x: ops.softmax(x, 1), lambda x: x.softmax(1), x),
        ("upsample", lambda x: ops.upsample(x, 2), lambda x: F.interpolate(x, 224), small),
        (
            "bilinear resize",
            lambda x: ops.resize(x, 224, "bilinear"),
            lambda x: F.interpolate(x, 224, mode="bilinear"),
            small,
        ),
    ]
    for name, ours, theirs, *tensors in rows:
        yield Case(
            name, _both_layouts(ours, *tensors), _both_layouts(theirs, *tensors), sum(each.nbytes for each in tensors)
        )

    pixels, q = x.permute(0, 2, 3, 1), (30 * x).to(torch.int8)
    blocks, quarter = q.unflatten(1, (16, 4)).permute(0, 1, 3, 4, 2), small[:, :16].contiguous()
    columns = F.unfold(quarter, 3, padding=1)
    yield Case(
        "nchw to nhwc",
        [lambda: ops.cast(pixels, x.dtype)],
        [pixels.contiguous],
        x.nbytes,
    )
    yield Case("nchw to nchw4, int8", [lambda: ops.relayout(q, "nchw", "nchw4")], [blocks.contiguous], q.nbytes)
    yield Case(
        "im2col", [lambda: ops.im2col(quarter, 3, padding=1)], [lambda: F.unfold(quarter, 3, padding=1)], quarter.nbytes
    )
    yield Case(
        "col2im",
        [lambda: ops.col2im(columns, 112, 3, padding=1)],
        [lambda: F.fold(columns, 112, 3, padding=1)],
        columns.nbytes,
    )


def tiny(random: Random) -> Iterator[Case]:
    x, w, out = random(1, 8, 4, 4), random(8, 8, 3, 3), random(1, 8, 4, 4)
    yield Case("relu", [lambda: ops.relu(x)], [lambda: F.relu(x)])
    yield Case("add, into out", [lambda: ops.add(x, x, out=out)], [lambda: torch.add(x, x, out=out)])
    yield Case("max_pool2d", [lambda: ops.max_pool2d(x, 2)], [lambda: F.max_pool2d(x, 2)])
    yield Case("conv2d", [lambda: ops.conv2d(x, w)], [lambda: F.conv2d(x, w)])


def _cases(group: str, random: Random, batch_divisor: int, untuned: bool) -> Iterator[Case]:
    if group == "tiny":
        yield from tiny(random)
    elif group == "memory":
        yield from memory_bound(random, 64 // batch_divisor)
    else:
        make, shapes = {
            "convolution": (convolution, CONVOLUTIONS),
            "local": (local, LOCAL_LAYERS),
            "deformable": (deformable, DEFORMABLE),
        }[group]
        for batch, *rest in UNTUNED[group] if untuned else shapes:
            yield from make(random, max(batch // batch_divisor, 1), *rest)


def _host_microseconds(way: Way) -> float:
    """The median of enough batches of calls to fill a turn. A GPU's work is not waited for."""
    time.sleep(cpu.PAUSE_SECONDS)
    way()
    samples: list[float] = []
    calls, end = 1, time.perf_counter() + cpu.TURN_SECONDS
    while len(samples) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(calls):
            way()
        samples.append((time.perf_counter() - start) / calls)
        calls = max(1, min(100, int(1e-3 / samples[-1])))
    return 1e6 * statistics.median(samples)


def _measure(case: Case, precision: str, on_host: bool) -> Result:
    def fastest(ways: Sequence[Way], capturable: bool = True) -> float:
        return min(_host_microseconds(way) if on_host else gpu.device_microseconds(way, capturable) for way in ways)

    expected = (case.exact or case.theirs[0])()
    step = max(expected.numel() // 100_003, 1)
    ours, theirs = (
        each.flatten()[::step].double().cpu().numpy() for each in (torch.from_dlpack(case.ours[0]()), expected)
    )
    error = results.checked_error(Row(case.label, 0, precision), [ours], [theirs])
    result = Result(case.label, fastest(case.ours), {"pytorch": fastest(case.theirs, case.capturable)}, error)
    if case.bytes_read:
        source, target = torch.ones(2, (case.bytes_read + expected.nbytes) // 8, device=expected.device)
        result.label += f" ({fastest([lambda: target.copy_(source)]) / result.convlite:.0%})"
    return result


def main(arguments: Sequence[str] | None = None) -> int:
    groups = ["convolution", "local", "deformable", "memory", "tiny"]
    parser = argparse.ArgumentParser("python -m bench.operators", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"among {', '.join(groups)}; by default all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=list(gpu.DTYPES), help="by default fp32 on the CPU, fp16 on the GPU")
    parser.add_argument("--untuned", action="store_true", help="take other layers, which nothing was tuned to")
    options = parser.parse_args(arguments)
    if not set(options.groups) <= set(groups):
        parser.error(f"the groups are {', '.join(groups)}")
    on_cpu = options.device == "cpu"
    precision = options.precision or ("fp32" if on_cpu else "fp16")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.randn(shape, device=options.device).to(gpu.DTYPES[precision])

    print(f"Microseconds in {precision} on {cpu.processor() if on_cpu else gpu.processor()}")
    failed = False
    for group in options.groups or groups:
        print(f"\n{group}\n\n{results.table_head(['pytorch'])}", flush=True)
        measured = []
        for case in _cases(group, random, CPU_BATCH_DIVISOR if on_cpu else 1, options.untuned):
            try:
                measured.append(_measure(case, precision, on_cpu or group == "tiny"))
                print(results.table_row(measured[-1], ["pytorch"]), flush=True)
            except results.WrongOutputError as error:
                print(f"FAILED {case.label}: {error}", flush=True)
                failed = True
        print(f"\n{results.summary(measured)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

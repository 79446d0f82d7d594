"""Pools, resizes and the other layers of detectors. Pictures are [N, C, H, W], with any strides."""

from typing import Literal

from .._native import kernels
from ..errors import InvalidArgumentError
from .arguments import Array, Sizes, choose, integers, positive, positive_or_zero, window

_MODES = {"nearest": 0, "edge": 1, "bilinear": 2}


def max_pool2d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    out: Array | None = None,
) -> Array:
    """As in PyTorch. `padding` may also be top, left, bottom, right, of any size."""
    sliding = window(kernel_size if stride is None else stride, padding, dilation)
    return kernels.max_pool2d(x, *positive("kernel_size", kernel_size), sliding, bool(ceil_mode), out)


def resize(
    x: Array,
    size: Sizes,
    mode: Literal["nearest", "edge", "bilinear"] = "nearest",
    align_corners: bool = False,
    *,
    out: Array | None = None,
) -> Array:
    """Resizes to (height, width) or (channels, height, width). "edge" crops, or repeats the last along each axis."""
    *channels, height, width = integers("size", size, 2, 3)
    if align_corners and mode != "bilinear":
        raise InvalidArgumentError('align_corners needs the mode "bilinear"')
    kept = positive_or_zero("size", channels[0] if channels else None)
    return kernels.resize(x, kept, height, width, choose("mode", mode, _MODES) + bool(align_corners), out)


def upsample(x: Array, stride: int, *, out: Array | None = None, alpha: float = 1.0, beta: float = 0.0) -> Array:
    """Repeats each pixel `stride` times each way."""
    return kernels.upsample(x, stride, alpha, beta, out)


def upsample_grad(dy: Array, stride: int, *, out: Array | None = None, alpha: float = 1.0, beta: float = 0.0) -> Array:
    """The gradient of `upsample`: the sum of each square of `stride` pixels a side."""
    return kernels.upsample_grad(dy, stride, alpha, beta, out)


def reorg(x: Array, stride: int, *, out: Array | None = None) -> Array:
    """YOLOv2's move from space to depth, whose order is not `pixel_unshuffle`'s."""
    return kernels.reorg(x, stride, out)


def shortcut(x: Array, out: Array, *, alpha: float = 1.0, beta: float = 1.0) -> Array:
    """Adds `x` into `out`, over the channels that both have. The larger is stepped through by the ratio of their sides.

    The elements of `out` that nothing meets stay as they are, whatever `beta` is.
    """
    return kernels.shortcut(x, alpha, beta, out)


def softmax(x: Array, axis: int, temperature: float = 1.0, *, out: Array | None = None) -> Array:
    """The softmax of x / temperature. `out` may be `x`."""
    return kernels.softmax(x, axis, temperature, out)

"""Columns, quantised layouts and casts."""

from typing import Any, Literal

from .._native import kernels
from ..errors import InvalidArgumentError
from .arguments import Array, Sizes, choose, integers, positive, positive_or_zero, window

Packing = Literal["nchw", "nhwc", "nchw4", "nchw64"]
QuantisedType = Literal["s8", "a8", "u8", "s4", "a4", "s32"]

_PACKINGS = {"nchw": 0, "nhwc": 1, "nchw4": 2, "nchw64": 3}
_TYPES = {None: None, "s8": "int8", "a8": "uint8", "u8": "uint8", "s4": "int4", "a4": "uint4", "s32": "int32"}
_U8_ZERO_POINT = 128


def im2col(
    x: Array,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
    *,
    out: Array | None = None,
) -> Array:
    """PyTorch's `unfold`, in any type: from [N, C, H, W] to [N, C·Kh·Kw, Ho·Wo]. N may be left out."""
    return kernels.im2col(x, *positive("kernel_size", kernel_size), window(stride, padding, dilation), out)


def col2im(
    columns: Array,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
    *,
    flip: bool = False,
    out: Array | None = None,
    beta: float = 0.0,
) -> Array:
    """PyTorch's `fold`, in any number type. A `beta` of 1 adds to `out`, and `flip` turns the window by half a circle.

    As [N, C, Kh, Kw, Ho, Wo], the columns may have any Ho and Wo, and what falls outside is dropped.
    """
    sizes = integers("output_size", output_size, 2) + positive("kernel_size", kernel_size)
    return kernels.col2im(columns, *sizes, window(stride, padding, dilation), bool(flip), beta, out)


def deform_im2col(
    x: Array,
    offset: Array,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    mask: Array | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """What `deform_conv2d` multiplies, as [C·Kh·Kw, N, Ho, Wo]."""
    return kernels.deform_im2col(
        x, offset, mask, *positive("kernel_size", kernel_size), window(stride, padding, dilation), out
    )


def _quantised(side: str, layout: Packing, kind: QuantisedType | None, scale: float, zero_point: int) -> Any:
    if kind == "u8":
        scale, zero_point = 1.0, _U8_ZERO_POINT
    if not scale > 0:
        raise InvalidArgumentError(f"{side}_scale is {scale}, but must be positive")
    return kernels.Quantised(
        choose(f"{side}_layout", layout, _PACKINGS), choose(f"{side}_type", kind, _TYPES), scale, zero_point
    )


def relayout(
    x: Array,
    src_layout: Packing,
    dst_layout: Packing,
    *,
    src_type: QuantisedType | None = None,
    dst_type: QuantisedType | None = None,
    src_scale: float = 1.0,
    dst_scale: float = 1.0,
    src_zero_point: int = 0,
    dst_zero_point: int = 0,
    groups: int = 1,
    channels: int | None = None,
    width: int | None = None,
    batch: int | None = None,
    out: Array | None = None,
) -> Array:
    """Moves quantised pictures between "nchw" and another layout, and between scales.

    `src_type` is by default that of `x`, and `dst_type` the source's, or "s8" for "u8". The 4-bit types lie in pairs in
    uint8. `channels` and `width` are the source's, where its storage has room for more, and `batch` pads the result.
    """
    source = _quantised("src", src_layout, src_type, src_scale, src_zero_point)
    target = _quantised("dst", dst_layout, dst_type or ("s8" if src_type == "u8" else None), dst_scale, dst_zero_point)
    extents = positive_or_zero("channels", channels), positive_or_zero("width", width), positive_or_zero("batch", batch)
    return kernels.relayout(x, source, target, groups, *extents, out)


def relayout_weight(w: Array, *, out: Array | None = None) -> Array:
    """From [O, I, Kh, Kw] to [O, I/4, Kh, Kw, 4], with O and I padded to multiples of 4. Groups may come first."""
    return kernels.relayout_weight(w, out)


def cast(x: Array, dtype: Any, *, out: Array | None = None) -> Array:
    """Converts to a type of NumPy or PyTorch, or to the type of that name."""
    is_torch = type(dtype).__module__ == "torch"
    return kernels.cast(x, kernels.dtype_number(str(dtype).removeprefix("torch.") if is_torch else dtype), out)

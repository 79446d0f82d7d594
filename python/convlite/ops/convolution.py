"""Convolutions and locally connected layers, with their gradients.

Pictures are [N, C, H, W], [N, H, W, C] or [C, H, W, N], as `layout` says. Filters follow, with O in the place of N and
I/G in that of C. `padding` is a number, a pair, or top, left, bottom, right; negative padding crops.
"""

from .._native import kernels
from .arguments import Array, Layout, OutputOrder, Sizes, integers, positive, positive_or_zero, window


def conv2d(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Array:
    """Cross-correlation with zero padding."""
    sliding = window(stride, padding, dilation, groups, layout, output_order)
    return kernels.conv2d(x, w, bias, sliding, alpha, beta, out)


def conv2d_grad_input(
    dy: Array,
    w: Array,
    input_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Array:
    """The gradient of `conv2d` for an input whose height and width are `input_size`."""
    sliding = window(stride, padding, dilation, groups, layout, output_order)
    return kernels.conv2d_grad_input(dy, w, *integers("input_size", input_size, 2), sliding, alpha, beta, out)


def conv2d_grad_weight(
    x: Array,
    dy: Array,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    sum_width: int | None = None,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Array:
    """The gradient of `conv2d` for its filters.

    With `sum_width`, each square of that many output positions a side gets its own, and the squares' rows and columns
    are two more axes in front.
    """
    sliding = window(stride, padding, dilation, groups, layout, output_order)
    width = positive_or_zero("sum_width", sum_width)
    return kernels.conv2d_grad_weight(x, dy, *positive("kernel_size", kernel_size), width, sliding, alpha, beta, out)


def local2d(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Array:
    """As `conv2d`, with filters for each output position: `w` has the output's height and width in front."""
    sliding = window(stride, padding, dilation, groups, layout, output_order)
    return kernels.local2d(x, w, bias, sliding, alpha, beta, out)


def local2d_grad_input(
    dy: Array,
    w: Array,
    input_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Array:
    """The gradient of `local2d` for an input whose height and width are `input_size`."""
    sliding = window(stride, padding, dilation, groups, layout, output_order)
    return kernels.local2d_grad_input(dy, w, *integers("input_size", input_size, 2), sliding, alpha, beta, out)


def local2d_grad_weight(
    x: Array,
    dy: Array,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Array:
    """The gradient of `local2d` for its filters."""
    sliding = window(stride, padding, dilation, groups, layout, output_order)
    return kernels.local2d_grad_weight(x, dy, *positive("kernel_size", kernel_size), sliding, alpha, beta, out)


def deform_conv2d(
    input: Array,
    offset: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    mask: Array | None = None,
    *,
    layout: Layout = "nchw",
    out: Array | None = None,
) -> Array:
    """Deformable convolution, as in torchvision. `offset` and `mask` follow the layout too."""
    return kernels.deform_conv2d(input, offset, weight, bias, mask, window(stride, padding, dilation, 1, layout), out)

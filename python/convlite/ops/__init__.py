"""The kernels, on your own tensors.

Each function runs where its arguments live: NumPy arrays on the CPU, and DLPack tensors on their own device and
current stream. It returns `out` where that is given; otherwise a NumPy array if all its arguments are, and else a
`convlite.Tensor`. Sizes are (height, width). `alpha` and `beta` give out = beta·out + alpha·result.
"""

from .convolution import (
    conv2d,
    conv2d_grad_input,
    conv2d_grad_weight,
    deform_conv2d,
    local2d,
    local2d_grad_input,
    local2d_grad_weight,
)
from .elementwise import add, bias_activation, clip, elu, exp, fill, leaky_relu, mish, relu, sigmoid, silu, tanh
from .layouts import cast, col2im, deform_im2col, im2col, relayout, relayout_weight
from .spatial import max_pool2d, reorg, resize, shortcut, softmax, upsample, upsample_grad

__all__ = [
    "add",
    "bias_activation",
    "cast",
    "clip",
    "col2im",
    "conv2d",
    "conv2d_grad_input",
    "conv2d_grad_weight",
    "deform_conv2d",
    "deform_im2col",
    "elu",
    "exp",
    "fill",
    "im2col",
    "leaky_relu",
    "local2d",
    "local2d_grad_input",
    "local2d_grad_weight",
    "max_pool2d",
    "mish",
    "relayout",
    "relayout_weight",
    "relu",
    "reorg",
    "resize",
    "shortcut",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
    "upsample",
    "upsample_grad",
]

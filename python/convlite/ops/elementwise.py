"""Fills, sums and activations. `out` may be an argument itself."""

import math
from typing import Literal

import numpy as np

from .._native import kernels
from .arguments import Array, choose

_ACTIVATIONS = {None: 0, "relu": 1, "sigmoid": 2, "tanh": 3, "silu": 4, "mish": 5}
_NUMBERS = (int, float, np.integer, np.floating)


def fill(out: Array, value: float | Array) -> Array:
    """Sets every element to a number, or each position of axis 1 to its value in a vector."""
    return kernels.fill(value, out) if isinstance(value, _NUMBERS) else kernels.fill_channels(value, out)


def add(x: Array, y: float | Array, *, alpha: float = 1.0, out: Array | None = None) -> Array:
    """x + alpha·y, broadcast as in NumPy."""
    # Comparing the types spares the usual call a slow `isinstance`.
    if type(y) is not type(x) and isinstance(y, _NUMBERS):
        return kernels.add_scalar(x, alpha * float(y), out)
    return kernels.add(x, y, alpha, out)


def bias_activation(
    x: Array,
    bias: Array,
    activation: Literal["relu", "sigmoid", "tanh", "silu", "mish"] | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """The activation of x plus one value for each position of axis 1."""
    return kernels.bias_activation(x, bias, choose("activation", activation, _ACTIVATIONS), out)


def relu(x: Array, *, out: Array | None = None) -> Array:
    """max(x, 0)."""
    return kernels.relu(x, out)


def leaky_relu(x: Array, negative_slope: float = 0.01, *, out: Array | None = None) -> Array:
    """x, times the slope below zero."""
    return kernels.leaky_relu(x, negative_slope, out)


def elu(x: Array, alpha: float = 1.0, *, out: Array | None = None) -> Array:
    """x, and alpha·(eˣ − 1) below zero."""
    return kernels.elu(x, alpha, out)


def clip(x: Array, min: float | None = None, max: float | None = None, *, out: Array | None = None) -> Array:
    """x, held between the bounds."""
    return kernels.clip(x, -math.inf if min is None else min, math.inf if max is None else max, out)


def sigmoid(x: Array, *, out: Array | None = None) -> Array:
    """1 / (1 + e⁻ˣ)."""
    return kernels.sigmoid(x, out)


def tanh(x: Array, *, out: Array | None = None) -> Array:
    """The hyperbolic tangent."""
    return kernels.tanh(x, out)


def exp(x: Array, *, out: Array | None = None) -> Array:
    """eˣ."""
    return kernels.exp(x, out)


def silu(x: Array, *, out: Array | None = None) -> Array:
    """x·sigmoid(x), and 0 at minus infinity."""
    return kernels.silu(x, out)


def mish(x: Array, *, out: Array | None = None) -> Array:
    """x·tanh(ln(1 + eˣ)), and 0 at minus infinity."""
    return kernels.mish(x, out)

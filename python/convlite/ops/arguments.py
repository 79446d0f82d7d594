"""Turns keywords into what the C functions take."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from .._native import kernels
from ..errors import InvalidArgumentError

Array = Any
"""A NumPy array, a `convlite.Tensor`, or any tensor with `__dlpack__`."""
Sizes = int | Sequence[int]
Layout = Literal["nchw", "nhwc", "chwn"]
OutputOrder = Literal["filter_module_image", "module_filter_image"]

_Choice = TypeVar("_Choice")
_LAYOUTS = {"nchw": 0, "nhwc": 1, "chwn": 2}
_OUTPUT_ORDERS = {"filter_module_image": 0, "module_filter_image": 1}


def choose(name: str, given: Any, choices: Mapping[Any, _Choice]) -> _Choice:
    if given not in choices:
        raise InvalidArgumentError(f"{name} is {given!r}, but must be one of {', '.join(map(repr, choices))}")
    return choices[given]


def integers(name: str, given: Sizes, *lengths: int) -> tuple[int, ...]:
    """One of `lengths` integers. A single number stands for the first of those."""
    try:
        values = (
            tuple(map(operator.index, given)) if isinstance(given, Sequence) else (operator.index(given),) * lengths[0]
        )
    except TypeError:
        values = ()
    if len(values) not in lengths:
        raise InvalidArgumentError(
            f"{name} is {given!r}, but must be an integer, or {' or '.join(map(str, lengths))} of them"
        )
    return values


def positive(name: str, given: Sizes, count: int = 2) -> tuple[int, ...]:
    values = integers(name, given, count)
    if min(values) < 1:
        raise InvalidArgumentError(f"{name} is {given!r}, but must be positive")
    return values


def positive_or_zero(name: str, given: int | None) -> int:
    """Zero, which C takes for a default, only for None."""
    return 0 if given is None else positive(name, given, 1)[0]


@functools.lru_cache(maxsize=256, typed=True)
def _window(stride: Sizes, padding: Sizes, dilation: Sizes, groups: int, layout: str, output_order: str) -> Any:
    order = choose("output_order", output_order, _OUTPUT_ORDERS)
    if order and layout != "chwn":
        raise InvalidArgumentError(f'output_order {output_order!r} needs the layout "chwn"')
    sides = (integers("padding", padding, 2, 4) * 2)[:4]
    steps = positive("stride", stride) + positive("dilation", dilation)
    return kernels.Window(*steps, *sides, *positive("groups", groups, 1), choose("layout", layout, _LAYOUTS) + order)


def window(
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int = 1,
    layout: Layout = "nchw",
    output_order: OutputOrder = "filter_module_image",
) -> Any:
    try:
        return _window(stride, padding, dilation, groups, layout, output_order)
    except TypeError:  # Lists cannot be keys of the cache.
        return _window.__wrapped__(stride, padding, dilation, groups, layout, output_order)

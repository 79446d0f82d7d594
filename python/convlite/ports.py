"""A model's inputs and outputs, and the tensors that are given for them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .errors import InvalidArgumentError


class Port(NamedTuple):
    """An input or output. A size that is left open is None, and so is the shape if even its rank is."""

    name: str
    dtype: np.dtype[Any] | str
    shape: tuple[int | None, ...] | None


def to_ports(described: list[tuple[str, np.dtype[Any] | str, tuple[int, ...] | None]]) -> list[Port]:
    return [
        Port(name, dtype, None if shape is None else tuple(None if size < 0 else size for size in shape))
        for name, dtype, shape in described
    ]


def in_order(tensors: Any, ports: list[Port], find: Callable[[str], int]) -> Sequence[Any]:
    """One tensor, a list or a mapping, in the order of the ports. `find` refuses a name that none of them has."""
    if isinstance(tensors, (list, tuple)):
        return tensors
    if not hasattr(tensors, "keys"):
        return (tensors,)
    for name in tensors:
        find(name)
    if missing := [f'"{port.name}"' for port in ports if port.name not in tensors]:
        raise InvalidArgumentError(f"no tensor was given for {', '.join(missing)}")
    return [tensors[port.name] for port in ports]

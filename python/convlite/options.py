"""Where and how a model runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import _native
from .errors import InvalidArgumentError

_PRECISIONS = {None: None, "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


class Device(NamedTuple):
    """A usable device: its `name`, such as "cuda:0", and its `product` name."""

    name: str
    product: str


def devices() -> list[Device]:
    """The CPU, then each GPU that this build can run on."""
    return [Device(*described) for described in _native.devices()]


@dataclass(frozen=True)
class Options:
    """The keywords that `load` and `Graph.build` share."""

    device: str = "auto"
    precision: str | None = None
    threads: int | None = None
    affinity: Sequence[int] = ()

    def native(self) -> _native.Options:
        if self.precision not in _PRECISIONS:
            raise InvalidArgumentError(f'unknown precision {self.precision!r}: use "fp32", "fp16", "bf16" or None')
        return _native.Options(str(self.device), _PRECISIONS[self.precision], self.threads or 0, self.affinity)

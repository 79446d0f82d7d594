"""Where and how a model runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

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


class Allocator(Protocol):
    """A source of memory on a model's device. Many threads may call it at once."""

    def allocate(self, size: int, alignment: int, /) -> int:
        """Returns the address of `size` bytes, which is a multiple of `alignment`."""

    def deallocate(self, address: int, size: int, /) -> None:
        """On a GPU, queued work may still be using the memory: wait for it, as `cudaFree` does."""


Log = Callable[[int, str], object]


@dataclass(frozen=True)
class Options:
    """The keywords that `load` and `Graph.build` share."""

    device: str = "auto"
    precision: str | None = None
    threads: int | None = None
    affinity: Sequence[int] = ()
    allocator: Allocator | None = None
    log: Log | None = None

    def native(self) -> _native.Options:
        if self.precision not in _PRECISIONS:
            raise InvalidArgumentError(f'unknown precision {self.precision!r}: use "fp32", "fp16", "bf16" or None')
        return _native.Options(
            str(self.device), _PRECISIONS[self.precision], self.threads or 0, self.affinity, self.allocator, self.log
        )

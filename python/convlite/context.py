"""Bound buffers, runs in the background, shared arenas, timings and dumps."""

import atexit
import contextlib
import threading
import weakref
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from . import _native
from .errors import Error, InvalidArgumentError
from .model import Model


class Batch:
    """An input that each run gathers from separate tensors, along their first axis."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self.parts = tuple(parts)


class Timing(NamedTuple):
    """One kernel launch. Layers that were fused make one, and those that move no data make none."""

    layer: str
    kernel: str
    detail: str
    microseconds: float
    arithmetic_microseconds: float
    """The least time that its multiplies take at a GPU's rated peak. Zero on the CPU."""
    memory_microseconds: float
    """Likewise for its bytes."""


class Intermediate(NamedTuple):
    """A copy of what one kernel launch wrote, in the shape that the plan gave it."""

    layer: str
    kernel: str
    detail: str
    output: Any


class Context:
    """The state of running a model, one run at a time. A model's contexts share its weights.

    Args:
        model: What it runs.
        stream: A CUDA stream that outlives the context, on which runs of GPU tensors are only queued.
        share_arena: A context, of any model on the same device, with which this one takes turns in one arena.
    """

    def __init__(self, model: Model, *, stream: int | None = None, share_arena: "Context | None" = None) -> None:
        self.model = model
        arena_owner = None if share_arena is None else share_arena._handle
        self._handle: _native.Context = _native.Context(model.handle, stream, arena_owner)
        self._lock = threading.Lock()
        self._inputs: Any = ()
        self._out: Any = None
        self._in_flight = False

    def bind(self, inputs: Any, *, out: Any = None) -> None:
        """Sets the tensors of the runs that are given none. They are as for `Model.run`; an input may be a `Batch`."""
        self._inputs, self._out = inputs, out

    def run(self, inputs: Any = None, *, out: Any = None) -> list[Any]:
        """As `Model.run`."""
        with self._lock:
            return self._handle.run(*self._arguments(inputs, out))

    def run_async(self, inputs: Any = None, *, out: Any = None) -> Future[list[Any]]:
        """Starts a run and returns at once. Leave its tensors alone until the future is done."""
        future: Future[list[Any]] = Future()
        future.set_running_or_notify_cancel()

        def finish(outputs: list[Any], error: Error | None) -> None:
            self._in_flight = False
            future.set_exception(error) if error else future.set_result(outputs)

        with self._lock:
            arguments = self._arguments(inputs, out)
            self._in_flight = True
            try:
                self._handle.run_async(*arguments, finish)
            except BaseException:
                self._in_flight = False
                raise
        _started.add(self)
        return future

    def wait(self) -> None:
        """Waits for the run in flight, its future's callbacks and the context's stream."""
        self._handle.wait()

    def profile(self, inputs: Any = None) -> list[Timing]:
        """Runs several times, and returns each step's typical time."""
        with self._lock:
            return [Timing(*row) for row in self._handle.steps(self._arguments(inputs, None)[0], False)]

    def dump(self, inputs: Any = None) -> list[Intermediate]:
        """Runs step by step, and returns each step's outputs."""
        with self._lock:
            return [Intermediate(*row) for row in self._handle.steps(self._arguments(inputs, None)[0], True)]

    def _arguments(self, inputs: Any, out: Any) -> tuple[Sequence[Any], Sequence[Any] | None]:
        # The library's context is free a moment before the future has its outputs.
        if self._in_flight:
            raise InvalidArgumentError("the context is busy: wait for its run first")
        inputs, out = self.model.arrange(self._inputs if inputs is None else inputs, self._out if out is None else out)
        return [tensor.parts if isinstance(tensor, Batch) else tensor for tensor in inputs], out


_started: weakref.WeakSet[Context] = weakref.WeakSet()


@atexit.register
def _wait_for_all() -> None:
    """A run must not call back into an interpreter that is shutting down."""
    for context in list(_started):
        with contextlib.suppress(Error):
            context.wait()

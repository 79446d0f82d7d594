"""Builds a network layer by layer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from .errors import InvalidArgumentError
from .model import Model
from .options import Allocator, Log, Options

_NO_VALUE = -1
_OPEN = -1

# A method of the native graph, and its arguments. A model is pickled as the calls that built it.
_Call = tuple[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Value:
    """A tensor of one graph."""

    graph: "Graph" = field(repr=False)
    number: int


def _replay(calls: Sequence[_Call], options: _native.Options) -> _native.Model:
    graph = _native.Graph()
    for method, arguments in calls:
        getattr(graph, method)(*arguments)
    return graph.build(options)


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, (list, tuple, range)):
        return [_plain(item) for item in attribute]
    if isinstance(attribute, np.generic):
        return attribute.item()
    return attribute if isinstance(attribute, (int, float, str)) else np.array(attribute)


class Graph:
    """A network of ONNX's operators, as its newest opset defines them.

    >>> graph = Graph()
    >>> x = graph.input("x", (None, 3, 224, 224))
    >>> y = graph.add("Conv", x, np.ones((8, 3, 3, 3), np.float32), strides=(2, 2))
    >>> graph.output("y", graph.add("Relu", y))
    >>> model = graph.build(device="cpu")
    """

    def __init__(self) -> None:
        self._handle = _native.Graph()
        self._calls: list[_Call] = []

    def input(self, name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32") -> Value:
        """Adds an input. A size of None is left open."""
        return Value(self, self._call("add_input", name, dtype, [_OPEN if size is None else size for size in shape]))

    def constant(self, array: Any) -> Value:
        """Adds a copy of an array."""
        return Value(self, self._call("add_constant", np.asarray(array).copy()))

    def add(self, op: str, /, *inputs: Any, name: str = "", **attributes: Any) -> Value:
        """Adds a layer. An input is a `Value`, an array, or None for one that is left out."""
        return self.add_many(op, 1, *inputs, name=name, **attributes)[0]

    def add_many(self, op: str, output_count: int, /, *inputs: Any, name: str = "", **attributes: Any) -> list[Value]:
        """Adds a layer with several outputs."""
        numbers = [_NO_VALUE if value is None else self._number(value) for value in inputs]
        plain = {key: _plain(value) for key, value in attributes.items()}
        return [Value(self, number) for number in self._call("add_layer", op, name, numbers, output_count, plain)]

    def output(self, name: str, value: Value) -> None:
        """Makes a value the next output."""
        self._call("add_output", name, self._number(value))

    def operators(self) -> dict[str, int]:
        """How many layers there are of each kind."""
        return dict(Counter(arguments[0] for method, arguments in self._calls if method == "add_layer"))

    def build(
        self,
        device: str = "auto",
        precision: str | None = None,
        threads: int | None = None,
        *,
        affinity: Sequence[int] = (),
        allocator: Allocator | None = None,
        log: Log | None = None,
    ) -> Model:
        """A model of the graph as it is now. The arguments are those of `load`."""
        options = Options(device, precision, threads, tuple(affinity), allocator, log)
        return Model(partial(_replay, tuple(self._calls)), options, handle=self.open(options.native()))

    def open(self, options: _native.Options) -> _native.Model:
        """The library's own handle, for a `Model` to hold."""
        return self._handle.build(options)

    def _number(self, value: Any) -> int:
        if not isinstance(value, Value):
            return self.constant(value).number
        if value.graph is not self:
            raise InvalidArgumentError(f"{value} belongs to another graph")
        return value.number

    def _call(self, method: str, *arguments: Any) -> Any:
        result = getattr(self._handle, method)(*arguments)
        self._calls.append((method, arguments))
        return result

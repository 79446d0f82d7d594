"""An ONNX graph in a form that is easy to search and to change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from ..errors import UnsupportedError

Array = NDArray[Any]

_LARGEST_FILE = 2**31 - 2**24


def subgraphs(node: NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def names_read(node: NodeProto) -> Iterator[str]:
    """Its inputs, and whatever its branches or its body read."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        yield from (port.name for port in graph.output)
        for inner in graph.node:
            yield from names_read(inner)


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def kind_of(node: NodeProto) -> str:
    """The operator's name, which is qualified if it is not one of ONNX's own."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def rewired(node: NodeProto, inputs: Sequence[str], outputs: Sequence[str] | None = None) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = inputs
    copy.output[:] = node.output if outputs is None else outputs
    return copy


def connected(tensors: Iterable[str], links: Iterable[Iterable[str]]) -> list[set[str]]:
    """The sets that the links join the tensors into, with whatever else they reach."""
    tensors = list(tensors)
    sets = {name: {name} for name in tensors}
    for link in links:
        joined = set[str]().union(*(sets.get(name, {name}) for name in link))
        sets.update(dict.fromkeys(joined, joined))
    return list({id(sets[name]): sets[name] for name in tensors}.values())


class Names:
    """Makes names that a network does not use yet."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def new(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


@dataclass(frozen=True)
class Network:
    """`shell` has the ports, opsets and metadata, and neither nodes nor initializers. Nodes are in running order."""

    shell: onnx.ModelProto
    nodes: list[NodeProto]
    constants: dict[str, Array]

    @cached_property
    def outputs(self) -> list[str]:
        return [port.name for port in self.shell.graph.output]

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        """The positions of the nodes that read each tensor."""
        readers = defaultdict(list)
        for position, node in enumerate(self.nodes):
            for name in set(names_read(node)):
                readers[name].append(position)
        return readers

    def names(self) -> Names:
        ports = [port.name for port in self.shell.graph.input]
        used = (name for node in self.nodes for name in (node.name, *node.output, *names_read(node)))
        return Names([*ports, *self.constants, *used])

    def state(self, settings: Mapping[str, str]) -> None:
        """Notes a task's settings in the metadata, but for the channel order of one caller's pictures."""
        notes = {each.key: each.value for each in self.shell.metadata_props}
        notes |= {f"convlite.{key}": value for key, value in settings.items() if key != "pictures"}
        helper.set_model_props(self.shell, notes)

    def pruned(self) -> "Network":
        """Without what no output needs."""
        needed = set(self.outputs)
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(names_read(node))
        return Network(self.shell, nodes[::-1], {name: each for name, each in self.constants.items() if name in needed})

    def giving(self, tensors: Iterable[str]) -> "Network":
        """With these float32 tensors as its outputs."""
        shell = onnx.ModelProto()
        shell.CopyFrom(self.shell)
        del shell.graph.output[:]
        shell.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in tensors)
        return replace(self, shell=shell).pruned()

    def to_bytes(self) -> bytes:
        if sum(each.nbytes for each in self.constants.values()) > _LARGEST_FILE:
            raise UnsupportedError("the model has more than 2 GB of weights in float32")
        model = onnx.ModelProto()
        model.CopyFrom(self.shell)
        model.graph.node.extend(self.nodes)
        model.graph.initializer.extend(numpy_helper.from_array(each, name) for name, each in self.constants.items())
        return bytes(model.SerializeToString())

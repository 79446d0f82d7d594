"""Decides which tensors are held in 8 bits, and which of them share a scale."""

from collections.abc import Collection
from dataclasses import dataclass

from onnx import NodeProto

from .network import Network, attribute, connected, kind_of, names_read
from .parameters import has_plain_parameters

# Any activation is made of these, however it is written.
_ELEMENTWISE = frozenset({
    "Add", "BatchNormalization", "Celu", "Clip", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish",
    "LeakyRelu", "Log", "Max", "Min", "Mish", "Mul", "Pow", "PRelu", "Relu", "Selu", "Sigmoid", "Softplus", "Sub",
    "Swish", "Tanh",
})  # fmt: skip
_MOVERS = frozenset({
    "Concat", "DepthToSpace", "Flatten", "Gather", "MaxPool", "Pad", "Reshape", "Resize", "Slice", "SpaceToDepth",
    "Split", "Squeeze", "Transpose", "Unsqueeze",
})  # fmt: skip
_SELECTORS = frozenset({"Compress", "NonMaxSuppression", "NonZero", "TopK", "Unique"})


@dataclass(frozen=True)
class Layer:
    """A convolution or a product with constant weights."""

    position: int
    name: str
    end: str
    """Its result after the activations and the residual sum that a kernel applies before it stores anything."""


def _after_selection(network: Network) -> set[str]:
    tensors: set[str] = set()
    for node in network.nodes:
        if kind_of(node) in _SELECTORS or not tensors.isdisjoint(names_read(node)):
            tensors.update(filter(None, node.output))
    return tensors


class Placement:
    """A network's `layers`, and its `ends`: the results of those that no other layer follows.

    A second stage, which works on what the first one selects, is left out. Rounding changes the selection, so its
    results could not be compared, and the samples may select nothing.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._fused: set[int] = set()
        second_stage = _after_selection(network)
        self.layers = [
            Layer(position, node.name or node.output[0], self._end_of(node))
            for position, node in enumerate(network.nodes)
            if has_plain_parameters(node, network.constants) and node.input[0] not in second_stage
        ]
        self._positions = {layer.position for layer in self.layers}
        self._before_layers: set[str] = set()
        for position, node in reversed(list(enumerate(network.nodes))):
            if position in self._positions or self._feeds_layer(node):
                self._before_layers.update(node.input)
        results = (network.nodes[layer.position].output[0] for layer in self.layers)
        self.ends = [name for name in results if name not in self._before_layers]

    def groups(self, quantised: Collection[Layer]) -> dict[str, frozenset[str]]:
        """Each tensor that is held in 8 bits if only those layers are quantised, with those that set its range."""
        nodes = self._network.nodes
        read = self._read_as_bytes(quantised)
        held = {nodes[layer.position].input[0] for layer in quantised}
        held |= {layer.end for layer in quantised if nodes[layer.position].op_type == "Conv" and layer.end in read}
        movers = [
            (parts, node.output[: None if node.op_type == "Split" else 1])
            for node in nodes
            if (parts := self._moved(node))
        ]
        for parts, results in reversed(movers):
            if held.intersection(results):
                held.update(parts)
        for parts, results in movers:
            if held.issuperset(parts):
                held.update(read.intersection(results))

        links = [(parts, kept) for parts, results in movers if (kept := held.intersection(results))]
        moved = {name for _, kept in links for name in kept}
        groups = connected(held, ([*parts, *kept] for parts, kept in links))
        return {name: frozenset(group - moved) for group in groups for name in group}

    def _moved(self, node: NodeProto) -> list[str]:
        """The inputs whose elements `node` only picks or rearranges."""
        kind, constants = kind_of(node), self._network.constants
        parts = list(node.input if kind == "Concat" else node.input[:1])
        blends = kind == "Resize" and attribute(node, "mode", b"nearest") != b"nearest"
        fills = kind == "Pad" and any(
            name not in constants or constants[name].any() for name in node.input[2:3] if name
        )
        return [] if kind not in _MOVERS or blends or fills or constants.keys() & parts else parts

    def _feeds_layer(self, node: NodeProto) -> bool:
        return kind_of(node) not in ("Shape", "Size") and not self._before_layers.isdisjoint(node.output)

    def _read_as_bytes(self, quantised: Collection[Layer]) -> set[str]:
        """The tensors that do not only go to layers in floating point, or to the outputs."""
        positions = {layer.position for layer in quantised}
        read: set[str] = set()
        for position, node in reversed(list(enumerate(self._network.nodes))):
            if position in self._positions:
                read.update(node.input[:1] if position in positions else ())
            elif parts := self._moved(node):
                read.update(parts if read.intersection(node.output) else ())
            elif self._feeds_layer(node):
                read.update(node.input)
        return read

    def _end_of(self, layer: NodeProto) -> str:
        """Follows element-wise nodes for as long as they lead back to a single tensor. One may add a residual."""
        network = self._network
        end: str = layer.output[0]
        inside, taken, has_residual = {end}, set[int](), False
        waiting = set(network.readers[end])
        while waiting and inside.isdisjoint(network.outputs):
            position = min(waiting)
            node = network.nodes[position]
            outside = {name for name in node.input if name} - inside - network.constants.keys()
            adds_residual = kind_of(node) == "Add" and not has_residual and position not in self._fused
            if kind_of(node) not in _ELEMENTWISE or (outside and not adds_residual):
                break
            has_residual |= bool(outside)
            taken.add(position)
            waiting.remove(position)
            if not waiting:
                end = node.output[0]
                self._fused |= taken
            inside.add(node.output[0])
            waiting.update(network.readers[node.output[0]])
        return end

"""Writes quantise and dequantise pairs, and integer weights, into a network."""

from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np
from onnx import NodeProto, helper

from .network import Array, Network, rewired
from .parameters import along, bias_of, by_group, output_axis
from .placement import Layer, Placement
from .ranges import LEVELS, Range

_LARGEST_WEIGHT = 127
# Half of int32, which leaves the rest for the sum that it is added to.
_LARGEST_BIAS = 2**30
# Any two of these multiply to a normal float32.
_LEAST_SCALE = 2.0**-60


def _scale_and_zero_point(covered: Range) -> tuple[np.float32, np.uint8]:
    scale = max((covered.high - covered.low) / (LEVELS - 1), _LEAST_SCALE) if covered.high > covered.low else 1
    return np.float32(scale), np.uint8(round(-covered.low / scale))


class _Rewriter:
    def __init__(self, network: Network, ranges: Mapping[str, Range]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = dict(network.constants)
        self.rounded: dict[str, str] = {}
        self._ranges = ranges
        self._names = network.names()

    def add_pair(self, tensor: str) -> None:
        if tensor in self._ranges:
            parameters = self._parameters(tensor, *_scale_and_zero_point(self._ranges[tensor]))
            held = self._add("QuantizeLinear", f"{tensor}_quantized", [tensor, *parameters])
            self.rounded[tensor] = self._add("DequantizeLinear", f"{tensor}_dequantized", [held, *parameters])

    def add_layer(self, node: NodeProto, name: str, means: Array) -> None:
        """Rounding the weights shifts the mean of each result, given those of the inputs. The bias makes up for it."""
        weight, bias, axis = self.constants[node.input[1]], bias_of(node, self.constants), output_axis(node)
        input_scale, _ = _scale_and_zero_point(self._ranges[node.input[0]])
        largest = np.abs(weight).max(tuple(each for each in range(weight.ndim) if each != axis))
        scale = np.maximum(largest / _LARGEST_WEIGHT, np.abs(bias) / _LARGEST_BIAS / input_scale).clip(_LEAST_SCALE)
        scale = np.where(largest + np.abs(bias) > 0, scale, 1).astype(np.float32)
        steps = np.rint(weight / along(axis, scale, weight))
        if node.op_type != "MatMul":
            lost = by_group(node, weight - steps * along(axis, scale, weight)).sum(3)
            bias = bias + (lost * means.reshape(len(lost), 1, -1)).sum(2, np.float64).ravel()
        inputs = [self.rounded[node.input[0]], self._add_integers(f"{name}.weight", steps.astype(np.int8), scale, axis)]
        if bias.any():
            unit = scale * input_scale
            inputs.append(self._add_integers(f"{name}.bias", np.rint(bias / unit).astype(np.int32), unit, 0))
        self.nodes.append(rewired(node, inputs))

    def _add_integers(self, name: str, values: Array, scale: Array, axis: int) -> str:
        parameters = self._parameters(name, scale, np.zeros(scale.shape, values.dtype))
        held = self._constant(f"{name}_quantized", values)
        return self._add("DequantizeLinear", f"{name}_dequantized", [held, *parameters], axis)

    def _parameters(self, name: str, scale: Array | np.generic, zero_point: Array | np.generic) -> list[str]:
        return [self._constant(f"{name}_scale", scale), self._constant(f"{name}_zero_point", zero_point)]

    def _constant(self, name: str, value: Array | np.generic) -> str:
        name = self._names.new(name)
        self.constants[name] = np.asarray(value)
        return name

    def _add(self, kind: str, name: str, inputs: list[str], axis: int | None = None) -> str:
        name = self._names.new(name)
        self.nodes.append(helper.make_node(kind, inputs, [name], name, axis=axis))
        return name


def quantised(
    network: Network,
    placement: Placement,
    layers: Collection[Layer],
    ranges: Mapping[str, Range],
    means: Mapping[Layer, Array],
) -> Network:
    """Those layers work on integers. The other layers, and the outputs, get their tensors before any rounding."""
    groups = placement.groups(layers)
    shared = {name: reduce(Range.union, (ranges[each] for each in group)) for name, group in groups.items()}
    rewriter = _Rewriter(network, shared)
    chosen = {layer.position: layer for layer in layers}
    floating = {layer.position for layer in placement.layers} - chosen.keys()
    for port in network.shell.graph.input:
        rewriter.add_pair(port.name)
    for position, node in enumerate(network.nodes):
        if position in chosen:
            rewriter.add_layer(node, chosen[position].name, means[chosen[position]])
        elif position in floating:
            rewriter.nodes.append(node)
        else:
            rewriter.nodes.append(rewired(node, [rewriter.rounded.get(name, name) for name in node.input]))
        for name in node.output:
            rewriter.add_pair(name)
    return Network(network.shell, rewriter.nodes, rewriter.constants).pruned()

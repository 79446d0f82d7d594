"""The weights and biases of convolutions and products."""

import numpy as np
from onnx import NodeProto

from .network import Array, Names, attribute, kind_of, rewired


def output_axis(layer: NodeProto) -> int:
    """The axis of a Conv's, Gemm's or MatMul's weights that counts its output channels."""
    return 0 if layer.op_type == "Conv" or attribute(layer, "transB", 0) else 1


def along(axis: int, vector: Array, like: Array) -> Array:
    """`vector`, shaped to broadcast along one axis of `like`."""
    return vector.reshape([-1 if each == axis else 1 for each in range(like.ndim)])


def has_plain_parameters(node: NodeProto, constants: dict[str, Array]) -> bool:
    """Whether it is x·weight + bias, with float32 constants and at most one bias for each channel."""
    if kind_of(node) not in ("Conv", "Gemm", "MatMul") or node.input[0] in constants:
        return False
    if attribute(node, "alpha", 1) != 1 or attribute(node, "beta", 1) != 1 or attribute(node, "transA", 0):
        return False
    if not all(name in constants and constants[name].dtype == np.float32 for name in node.input[1:] if name):
        return False
    weight, *bias = (constants[name] for name in node.input[1:] if name)
    is_matrix = node.op_type == "Conv" or weight.ndim == 2
    return is_matrix and weight.size > 0 and all(each.shape == (weight.shape[output_axis(node)],) for each in bias)


def bias_of(layer: NodeProto, constants: dict[str, Array]) -> Array:
    """Zeros if it has none."""
    if len(layer.input) > 2 and layer.input[2]:
        return constants[layer.input[2]]
    return np.zeros(constants[layer.input[1]].shape[output_axis(layer)], np.float32)


def by_group(layer: NodeProto, weight: Array) -> Array:
    """The weights as [groups, outputs of a group, inputs of a group, taps]."""
    filters, groups = np.moveaxis(weight, output_axis(layer), 0), attribute(layer, "group", 1)
    return filters.reshape(groups, len(filters) // groups, filters.shape[1], -1)


def by_channel(layer: NodeProto, x: Array) -> Array:
    """The layer's input as [channels, everything else]."""
    channels = np.moveaxis(x, 1 if layer.op_type == "Conv" else -1, 0)
    return channels.reshape(len(channels), -1)


def with_parameters(
    layer: NodeProto, weight: Array, bias: Array, constants: dict[str, Array], names: Names
) -> NodeProto:
    """Adds them to `constants` under new names, since other layers may share the old ones."""
    roles = {"weight": weight, "bias": bias}
    parameters = {names.new(f"{layer.output[0]}.{role}"): each.astype(np.float32) for role, each in roles.items()}
    constants.update(parameters)
    return rewired(layer, [layer.input[0], *parameters])

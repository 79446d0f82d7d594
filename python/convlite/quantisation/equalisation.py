"""Evens out the channels of tensors, so that the narrow ones are not lost under one scale.

Where only functions with f(s·x) = s·f(x) lie between convolutions, a channel can be scaled in the filters that make it
and scaled back in those that read it. The network computes the same, at the same cost.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .network import Array, Network, connected, kind_of
from .parameters import along, bias_of, by_group, has_plain_parameters, with_parameters

_HOMOGENEOUS = frozenset({"AveragePool", "GlobalAveragePool", "LeakyRelu", "MaxPool", "PRelu", "Relu"})
# A channel that the samples barely excite may be wide for other pictures.
_LEAST_SHARE = 1 / 32


@dataclass(frozen=True)
class Bundle:
    """Tensors that must be scaled alike, and the positions of the convolutions that write and read them."""

    tensors: set[str]
    writers: list[int]
    readers: list[int]


def find_bundles(network: Network) -> list[Bundle]:
    nodes, constants = network.nodes, network.constants
    convolutions = {
        i for i, node in enumerate(nodes) if node.op_type == "Conv" and has_plain_parameters(node, constants)
    }
    links = {}
    for position, node in enumerate(nodes):
        if kind_of(node) in _HOMOGENEOUS and constants.keys() >= set(node.input[1:]):
            links[position] = [node.input[0], node.output[0]]
        elif kind_of(node) == "Add":
            links[position] = [*node.input, node.output[0]]
    writer_of = {node.output[0]: position for position, node in enumerate(nodes)}

    bundles = []
    for tensors in connected((nodes[position].output[0] for position in sorted(convolutions)), links.values()):
        writers = {writer_of.get(name, -1) for name in tensors} - links.keys()
        readers = {position for name in tensors for position in network.readers[name]} - links.keys()
        is_closed = readers and writers | readers <= convolutions and tensors.isdisjoint(network.outputs)
        if is_closed and len({len(constants[nodes[position].input[1]]) for position in writers}) == 1:
            bundles.append(Bundle(tensors, sorted(writers), sorted(readers)))
    return bundles


def _divisors(network: Network, bundle: Bundle, peaks: Mapping[str, Array]) -> Array:
    """A depthwise filter has a scale of its own, and absorbs any factor. Other filters share the unevenness."""
    readers = [network.nodes[position] for position in bundle.readers]
    widths = np.max([_shares(peaks[name]) for name in bundle.tensors & peaks.keys()], 0)
    filters = [np.abs(by_group(node, network.constants[node.input[1]])).max(3) for node in readers]
    uses = [_shares(_shares(each).mean(1).ravel()) for each in filters if each.shape[2] > 1]
    return np.asarray(np.sqrt(widths / np.max(uses, 0))) if uses else widths


def _shares(sizes: Array) -> Array:
    """Of the largest along the last axis."""
    largest = sizes.max(-1, keepdims=True)
    return np.maximum(sizes / np.where(largest > 0, largest, 1), _LEAST_SHARE)


def equalised(network: Network, bundles: list[Bundle], peaks: Mapping[str, Array]) -> Network:
    """`peaks` has the largest magnitude in each channel of the tensors that are to be held in 8 bits."""
    nodes, constants, names = list(network.nodes), dict(network.constants), network.names()

    for bundle in bundles:
        divisors = _divisors(network, bundle, peaks).astype(np.float32)
        for position in bundle.writers:
            weight, bias = constants[nodes[position].input[1]], bias_of(nodes[position], constants)
            weight = weight / along(0, divisors, weight)
            nodes[position] = with_parameters(nodes[position], weight, bias / divisors, constants, names)
        for position in bundle.readers:
            weight, bias = constants[nodes[position].input[1]], bias_of(nodes[position], constants)
            grouped = by_group(nodes[position], weight)
            weight = (grouped * divisors.reshape(len(grouped), 1, -1, 1)).reshape(weight.shape)
            nodes[position] = with_parameters(nodes[position], weight, bias, constants, names)
    return Network(network.shell, nodes, constants).pruned()

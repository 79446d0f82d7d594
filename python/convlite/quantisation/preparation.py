"""Brings a model into the one form that is quantised: float32, a recent opset, and plain weights."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, inliner, numpy_helper, version_converter

from ..errors import InvalidArgumentError, UnsupportedError
from ..model import load
from .network import Array, Network, attribute, kind_of, rewired, subgraphs
from .parameters import along, bias_of, has_plain_parameters, output_axis, with_parameters

# The first with a scale for each channel.
_LEAST_OPSET = 13
_PARAMETRIC = frozenset({"BatchNormalization", "Conv", "Gemm", "MatMul"})
_QUANTISED = frozenset({"ConvInteger", "DequantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"})


def prepare(model: onnx.ModelProto) -> Network:
    """Uses up `model`. The result computes the same, and has the same ports."""
    if any(node.op_type in _QUANTISED for node in model.graph.node):
        raise InvalidArgumentError("the model is quantised already")
    network = _without_identities(_take_apart(_upgraded(model)))
    return _with_affines_folded(_with_plain_parameters(_widened(network))).pruned()


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    if model.functions:
        model = inliner.inline_local_functions(model)
    version = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if version >= _LEAST_OPSET:
        return model
    try:
        return version_converter.convert_version(model, _LEAST_OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise UnsupportedError(f"cannot raise opset {version} to {_LEAST_OPSET}: export it anew ({error})") from error


def _take_apart(model: onnx.ModelProto) -> Network:
    graph = model.graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    nodes = []
    for node in graph.node:
        if kind_of(node) == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        else:
            nodes.append(rewired(node, node.input))
    inputs = [port for port in graph.input if port.name not in constants]
    opsets = [helper.make_opsetid(*each) for each in {each.domain: each.version for each in model.opset_import}.items()]
    shell = helper.make_model(
        helper.make_graph([], graph.name or "main", inputs, graph.output),
        opset_imports=opsets,
        ir_version=max(model.ir_version, helper.find_min_ir_version_for(opsets, ignore_unknown=True)),
        producer_name="convlite",
        doc_string=model.doc_string,
    )
    shell.metadata_props.extend(model.metadata_props)
    return Network(shell, nodes, constants)


def _without_identities(network: Network) -> Network:
    """Readers skip each Identity. It stays where an output or a subgraph needs its name."""
    sources: dict[str, str] = {}
    nodes = []
    for node in network.nodes:
        nodes.append(rewired(node, [sources.get(name, name) for name in node.input]))
        if kind_of(node) in ("Identity", "Dropout"):
            sources[node.output[0]] = nodes[-1].input[0]
    return replace(network, nodes=nodes).pruned()


def _widened(network: Network) -> Network:
    """A float16 model computes in float32, between casts that keep its ports' types."""
    if not any(each.dtype == np.float16 for each in network.constants.values()):
        return network
    if any(subgraphs(node) for node in network.nodes):
        raise UnsupportedError("a float16 model with branches or loops cannot be quantised: export it in float32")
    graph, names = network.shell.graph, network.names()
    is_half = {
        port.name: port.type.tensor_type.elem_type == TensorProto.FLOAT16 for port in (*graph.input, *graph.output)
    }
    wide = {name: names.new(f"{name}_float32") for name in is_half if is_half[name]}
    inputs = {port.name for port in graph.input}
    nodes = [helper.make_node("Cast", [name], [wide[name]], to=TensorProto.FLOAT) for name in wide if name in inputs]
    for node in network.nodes:
        nodes.append(rewired(node, *([wide.get(name, name) for name in each] for each in (node.input, node.output))))
        for each in nodes[-1].attribute:
            if each.name in ("to", "dtype") and each.i == TensorProto.FLOAT16:
                each.i = TensorProto.FLOAT
            elif each.t.data_type == TensorProto.FLOAT16:
                each.t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(each.t).astype(np.float32)))
    nodes += [
        helper.make_node("Cast", [wide[name]], [name], to=TensorProto.FLOAT16) for name in wide if name not in inputs
    ]
    constants = {
        wide.get(name, name): each.astype(np.float32) if each.dtype == np.float16 else each
        for name, each in network.constants.items()
    }
    return Network(network.shell, nodes, constants)


def _with_plain_parameters(network: Network) -> Network:
    """Computes the weights that the file only derives from constants, as by a transpose or a cast."""
    fixed = {"", *network.constants}
    for node in network.nodes:
        if fixed.issuperset(node.input) and not subgraphs(node):
            fixed.update(node.output)
    wanted = (name for node in network.nodes if kind_of(node) in _PARAMETRIC for name in node.input[1:])
    derived = sorted(fixed.intersection(wanted) - {"", *network.constants})
    if not derived:
        return network
    probe = network.giving(derived)
    del probe.shell.graph.input[:]
    values = dict(zip(derived, load(probe.to_bytes(), "cpu").run([]), strict=True))
    names = network.names()
    nodes = [
        rewired(node, node.input, [names.new(name) if name in values else name for name in node.output])
        for node in network.nodes
    ]
    return Network(network.shell, nodes, network.constants | values).pruned()


def _as_affine(node: NodeProto, source: str, weight: Array, constants: dict[str, Array]) -> tuple[Array, Array] | None:
    """The factor and the offset of each channel, if that is all that `node` does to a layer's result `source`."""
    others = [constants.get(name) for name in node.input if name != source]
    parameters = [each.astype(np.float64) for each in others if each is not None]
    if not parameters or len(parameters) != len(others) or len(node.output) > 1:
        return None
    if kind_of(node) == "BatchNormalization":
        gain, shift, mean, variance = parameters
        factor = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        return factor, shift - factor * mean
    shape = (1,) * (weight.ndim - parameters[0].ndim) + parameters[0].shape
    if kind_of(node) not in ("Add", "Mul") or len(shape) != weight.ndim or shape[1] != parameters[0].size:
        return None
    vector = parameters[0].ravel()
    return (np.ones(1), vector) if kind_of(node) == "Add" else (vector, np.zeros(1))


def _with_affines_folded(network: Network) -> Network:
    """Batch norms, and scales and shifts by channel, go into the layer before them."""
    constants, names = dict(network.constants), network.names()
    nodes, folded = [], set()
    for position, node in enumerate(network.nodes):
        while kind_of(node) != "MatMul" and has_plain_parameters(node, constants):
            result, weight, bias = node.output[0], constants[node.input[1]], bias_of(node, constants)
            readers = network.readers[result]
            is_private = len(readers) == 1 and result not in network.outputs
            affine = _as_affine(network.nodes[readers[0]], result, weight, constants) if is_private else None
            if affine is None or any(each.size not in (1, bias.size) for each in affine):
                break
            factor, offset = affine
            weight = weight * along(output_axis(node), factor, weight)
            node = with_parameters(node, weight, bias * factor + offset, constants, names)
            node.output[0] = network.nodes[readers[0]].output[0]
            folded.add(readers[0])
        if position not in folded:
            nodes.append(node)
    return Network(network.shell, nodes, constants)

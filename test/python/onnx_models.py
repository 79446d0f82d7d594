"""Makes small ONNX models, and runs them on ONNX Runtime and on convlite."""

from typing import NamedTuple

import numpy as np
import pytest

import convlite

onnx = pytest.importorskip("onnx", reason="needs onnx")
ort = pytest.importorskip("onnxruntime", reason="needs ONNX Runtime")

TOLERANCES = {"fp32": 2e-5, "fp16": 5e-3, "bf16": 4e-2}


def random(*shape, low=-1, high=1, dtype=np.float32):
    return np.random.default_rng([1, *shape]).uniform(low, high, shape).astype(dtype)


def relative_error(actual, expected):
    assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return difference and difference / np.linalg.norm(expected.astype(np.float64))


def port(name, array):
    """An input or output of the array's type and rank, whose sizes are open."""
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
    )


def make_model(nodes, inputs, outputs, constants=None, opset=21):
    """`inputs` and `constants` map names to arrays, and `outputs` maps names to types."""
    results = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
        for name, dtype in outputs.items()
    ]
    initializers = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = onnx.helper.make_graph(nodes, "test", [port(*item) for item in inputs.items()], results, initializers)
    opsets = [("", opset), *((domain, 1) for domain in {node.domain for node in nodes} - {""})]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid(*o) for o in opsets])


def one_node(op, *arrays, fed=1, outputs=None, opset=21, **attributes):
    """A model of one operator, and its inputs: the first `fed` arrays. The other arrays are constants."""
    named = [("" if array is None else f"x{i}", array) for i, array in enumerate(arrays)]
    inputs = {name: np.asarray(array) for name, array in named[:fed] if name}
    results = {f"y{i}": dtype for i, dtype in enumerate(outputs or [arrays[0].dtype])}
    domain, _, name = op.rpartition(".")
    node = onnx.helper.make_node(name, [name for name, _ in named], list(results), domain=domain, **attributes)
    return make_model([node], inputs, results, {name: array for name, array in named[fed:] if name}, opset), inputs


def parse(text, opset=21, functions=""):
    """A model from a graph in ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text} {functions}')


def source_of(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def open_peer(model):
    """ONNX Runtime, without the rewrites that could hide what the file says."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return ort.InferenceSession(source_of(model), options, providers=["CPUExecutionProvider"])


class Target(NamedTuple):
    device: str
    precision: str

    def load(self, model):
        return convlite.load(source_of(model), self.device, self.precision)

    def assert_close(self, actual, expected):
        for got, wanted in zip(actual, expected, strict=True):
            assert got.dtype == wanted.dtype
            if wanted.dtype.kind == "f":
                precision = "fp16" if wanted.dtype == np.float16 else self.precision
                error = relative_error(got, wanted)
                assert error <= TOLERANCES[precision], f"the error is {error:.1e}"
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)

    def assert_agrees(self, model, *feeds):
        """Holds one load of the model to ONNX Runtime's results, for each of `feeds`."""
        ours, peer = self.load(model), open_peer(model)
        for inputs in feeds:
            self.assert_close(ours.run(inputs), peer.run(None, inputs))


def targets(*names):
    """A fixture of `Target`s, from names such as "cuda-fp16". The "reference" device fuses nothing."""

    @pytest.fixture(scope="module", params=names)
    def fixture(request):
        device, precision = request.param.split("-")
        return Target(request.getfixturevalue("cuda") if device == "cuda" else device, precision)

    return fixture

"""Operators that the user registers."""

import numpy as np
import pytest
from onnx import parser

import convlite
from convlite import TensorType

X = np.arange(-6, 6, dtype=np.float32).reshape(1, 3, 2, 2)


@pytest.fixture
def register():
    """Registers a NumPy function for both devices, until the test ends."""
    names = []

    def add(name, shape_rule, function):
        def through_host(*tensors, **attributes):
            return function(*(tensor and tensor.numpy() for tensor in tensors), **attributes)

        convlite.register_operator(name, shape_rule, cpu=function, cuda=through_host)
        names.append(name)

    yield add
    for name in names:
        convlite.unregister_operator(name)


def single(op, device="cpu"):
    graph = convlite.Graph()
    graph.output("y", graph.add(op, graph.input("x", X.shape), name="mine"))
    return graph.build(device=device)


def test_serves_an_onnx_file_with_its_attributes(register, device):
    def shapes(x, absent, **attributes):
        return [TensorType(x.dtype, x.shape[:2]), TensorType("int64", ())]

    def total(x, absent, axes, gain, mode):
        assert (absent, mode) == (None, "sum")
        return x.sum(tuple(axes)) * np.float32(gain), np.int64(x.size)

    register("acme.Total", shapes, total)
    source = parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "acme": 1]>
        net (float[N, 3, 2, 2] x) => (float[N, 3] y, int64 count) {
            positive = Relu(x)
            sums, count = acme.Total<axes = [2, 3], gain = 0.5, mode = "sum">(positive, "")
            y = Neg(sums)
        }
    """)
    model = convlite.load(source.SerializeToString(), device=device)
    assert [output.tolist() for output in model.run(X)] == [[[0, -0.5, -7]], 12]
    assert model.run(np.concatenate([X, X]))[1] == 24


@pytest.mark.parametrize(("dtype", "precision"), [("float32", "fp16"), ("float16", "fp32")])
def test_gets_the_declared_type_and_layout_between_convolutions(register, device, dtype, precision):
    def mirror(x):
        assert x.dtype == dtype
        return x[..., ::-1]

    register("Mirror", lambda x: x, mirror)
    double = 2 * np.eye(3, dtype=dtype).reshape(3, 3, 1, 1)
    graph = convlite.Graph()
    mirrored = graph.add("Mirror", graph.add("Conv", graph.input("x", X.shape, dtype), double))
    graph.output("y", graph.add("Conv", mirrored, double))
    np.testing.assert_array_equal(graph.build(device, precision).run(X.astype(dtype))[0], 4 * X[..., ::-1])


def test_constant_inputs_are_folded(register, device):
    calls = []
    register("Square", lambda x: x, lambda x: calls.append(1) or x * x)
    graph = convlite.Graph()
    graph.output("y", graph.add("Add", graph.input("x", X.shape), graph.add("Square", X)))
    model = graph.build(device=device)
    calls.clear()
    np.testing.assert_array_equal(model.run(X)[0], X + X * X)
    assert not calls


def test_a_model_keeps_an_operator_that_replaced_a_built_in_one():
    convlite.register_operator("Relu", lambda x: x, cpu=np.negative)
    replaced = single("Relu")
    convlite.unregister_operator("Relu")
    np.testing.assert_array_equal(replaced.run(X)[0], -X)
    np.testing.assert_array_equal(single("Relu").run(X)[0], X.clip(0))
    with pytest.raises(convlite.InvalidArgumentError, match='no operator is registered as "Relu"'):
        convlite.unregister_operator("Relu")


@pytest.mark.parametrize(
    ("shape_rule", "function", "cause"),
    [
        (lambda x: 1 / 0, np.abs, 'Bad "mine": ZeroDivisionError'),
        (lambda x: [x, x], np.abs, "gives 2 outputs, but the layer has 1"),
        (lambda x: TensorType("float32", (-2,)), np.abs, "negative size"),
        (lambda x: x, lambda x: {}["key"], "Bad: KeyError"),
        (lambda x: x, lambda x: x[0], r"cannot copy float32\[3,2,2\] to float32\[1,3,2,2\]"),
    ],
)
def test_a_failing_callback_is_an_error(register, shape_rule, function, cause):
    register("Bad", shape_rule, function)
    with pytest.raises(convlite.Error, match=cause):
        single("Bad").run(X)


def test_a_missing_function_is_named(device):
    convlite.register_operator("Elsewhere", lambda x: x, **{"cuda" if device == "cpu" else "cpu": np.abs})
    with pytest.raises(convlite.UnsupportedError, match=f"Elsewhere has no function for {device}"):
        single("Elsewhere", device)
    convlite.unregister_operator("Elsewhere")


def test_pytorch_computes_on_the_gpu(cuda, torch):
    convlite.register_operator("Cube", lambda x: x, cuda=lambda x: torch.from_dlpack(x) ** 3)
    model = single("Cube", cuda)
    convlite.unregister_operator("Cube")
    np.testing.assert_array_equal(model.run(X)[0], X**3)

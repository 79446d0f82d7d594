"""Quantised operators with constant weights and scales, which run on the integer units."""

import numpy as np
import pytest
from onnx_models import Target, make_model, one_node, onnx, open_peer, random

import convlite

TYPES = [np.uint8, np.int8]


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng([2, *shape]).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def middle(dtype, offset=0):
    return dtype(np.iinfo(dtype).min + 128 + offset)


def powers_of_two(exponent, count=None):
    """Scales with which float32 makes no error, so that every engine must give the same integers."""
    return np.exp2(exponent - (0 if count is None else np.arange(count) % 2)).astype(np.float32)


def assert_exact(device, model, inputs):
    """ONNX's reference adds a result's zero point before it rounds, so only even ones give its ties."""
    from onnx.reference import ReferenceEvaluator

    expected = ReferenceEvaluator(model).run(None, inputs)
    for precision in ("fp32", "fp16"):
        for got, wanted in zip(Target(device, precision).load(model).run(inputs), expected, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def kernels(model, inputs):
    context = convlite.Context(convlite.load(model.SerializeToString(), "cpu"))
    return [step.kernel for step in context.profile(inputs) if step.kernel != "copy"]


@pytest.mark.parametrize("weight_type", TYPES)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("groups", "per_channel"), [(1, False), (1, True), (2, True), (16, True)])
def test_qlinear_conv(device, dtype, weight_type, groups, per_channel):
    count = 16 if per_channel else None
    weight = (integers(weight_type, 16, 16 // groups, 3, 3), powers_of_two(-9, count))
    weight_zero = np.full(weight[1].shape, middle(weight_type))
    grid = (powers_of_two(-4), middle(dtype, -10))
    bias = 20 * integers(np.int8, 16).astype(np.int32)
    operands = (integers(dtype, 2, 16, 6, 7), *grid, *weight, weight_zero, *grid, bias)
    model, inputs = one_node("QLinearConv", *operands, group=groups, pads=[1, 1, 0, 2])
    assert_exact(device, model, inputs)
    assert set(kernels(model, inputs)) <= {"convolution", "depthwise", "lookup", "chain"}


def test_a_profile_rates_bytes_at_twice_the_speed_of_halves(cuda):
    def least_microseconds(model, inputs):
        steps = convlite.Context(Target(cuda, "fp16").load(model)).profile(inputs)
        return sum(step.arithmetic_microseconds for step in steps)

    x, weight, grid = integers(np.uint8, 1, 64, 8, 8), integers(np.int8, 64, 64, 1, 1), (powers_of_two(-4), np.uint8(0))
    in_bytes = least_microseconds(*one_node("QLinearConv", x, *grid, weight, powers_of_two(-9), np.int8(0), *grid))
    in_halves = least_microseconds(*one_node("Conv", x.astype(np.float16), weight.astype(np.float16)))
    assert in_bytes > 0
    assert in_halves == pytest.approx(2 * in_bytes)


@pytest.mark.parametrize("weight_type", TYPES)
@pytest.mark.parametrize("dtype", TYPES)
def test_qlinear_mat_mul(device, dtype, weight_type):
    grid = (powers_of_two(-4), middle(dtype, 6))
    weight = (integers(weight_type, 40, 24), powers_of_two(-9), middle(weight_type))
    model, inputs = one_node("QLinearMatMul", integers(dtype, 2, 5, 40), *grid, *weight, *grid)
    assert_exact(device, model, inputs)
    assert set(kernels(model, inputs)) <= {"convolution", "lookup", "chain"}


def integer_product(op, x, weight, weight_zero, zero_is_fed, **attributes):
    node = onnx.helper.make_node(op, ["x", "w", "x_zero", "w_zero"], ["y"], **attributes)
    inputs, constants = {"x": x}, {"w": weight, "w_zero": weight_zero}
    (inputs if zero_is_fed else constants)["x_zero"] = np.asarray(middle(x.dtype.type, -70))
    return make_model([node], inputs, {"y": np.int32}, constants), inputs


@pytest.mark.parametrize("zero_is_fed", [False, True])
@pytest.mark.parametrize("weight_offset", [0, 31])
@pytest.mark.parametrize(("dtype", "weight_type"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
class TestIntegerProducts:
    @pytest.mark.parametrize(("channels", "groups", "size"), [(3, 1, 3), (72, 1, 3), (40, 1, 1), (8, 2, 3), (8, 8, 3)])
    def test_conv(self, device, dtype, weight_type, weight_offset, zero_is_fed, channels, groups, size):
        x, weight = integers(dtype, 2, channels, 5, 6), integers(weight_type, 8, channels // groups, size, size)
        zero = middle(weight_type, weight_offset)
        model, inputs = integer_product("ConvInteger", x, weight, zero, zero_is_fed, group=groups, pads=[size // 2] * 4)
        assert_exact(device, model, inputs)
        assert "reference" not in kernels(model, inputs)

    def test_sums_past_the_integers_of_float32(self, device, dtype, weight_type, weight_offset, zero_is_fed):
        x, weight = integers(dtype, 2, 3, 2001) | 0x70, integers(weight_type, 2001, 9) | 0x70
        x, weight = (each & 0x7F if each.dtype == np.int8 else each | 0x80 for each in (x, weight))
        zero = middle(weight_type, weight_offset) + np.arange(9, dtype=weight_type)
        model, inputs = integer_product("MatMulInteger", x, weight, zero, zero_is_fed)
        assert_exact(device, model, inputs)
        assert "reference" not in kernels(model, inputs)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("dilation", [1, 2])
def test_max_pool(device, dtype, dilation):
    attributes = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2], "dilations": [dilation] * 2}
    Target(device, "fp32").assert_agrees(*one_node("MaxPool", integers(dtype, 2, 20, 9, 8), **attributes))


@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax(device, opset):
    """ONNX Runtime takes its exponentials from a table, and so may be a step off."""
    operands = (integers(np.uint8, 2, 5, 3), powers_of_two(-5), np.uint8(99), powers_of_two(-8), np.uint8(0))
    model, inputs = one_node("com.microsoft.QLinearSoftmax", *operands, axis=1)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    (ours,), (theirs,) = Target(device, "fp32").load(model).run(inputs), open_peer(model).run(None, inputs)
    np.testing.assert_allclose(ours.astype(int), theirs, atol=1)


def test_weights_stay_integers_past_a_size_that_depends_on_the_data(device):
    """Exporters put the weights' nodes first, and so in another segment than the layer that reads them."""
    make = onnx.helper.make_node
    nodes = [
        make("DequantizeLinear", ["w", "scale"], ["weight"]),
        make("Compress", ["x", "keep"], ["kept"], axis=0),
        make("QuantizeLinear", ["kept", "scale", "zero"], ["bytes"]),
        make("DequantizeLinear", ["bytes", "scale", "zero"], ["rounded"]),
        make("MatMul", ["rounded", "weight"], ["y"]),
    ]
    inputs = {"x": random(4, 32), "keep": np.array([True, False, True, True])}
    constants = {"w": integers(np.int8, 32, 8), "scale": powers_of_two(-6), "zero": np.uint8(99)}
    model = make_model(nodes, inputs, {"y": np.float32}, constants)
    Target(device, "fp32").assert_agrees(model, inputs)
    assert not {"dequantise", "matmul"} & set(kernels(model, inputs))

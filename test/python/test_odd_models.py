"""Models at the edge of what is valid, of the kinds that have caused faults."""

import numpy as np
import pytest
from onnx_models import one_node, parse, random, targets

import convlite

target = targets("reference-fp32", "cpu-fp32", "cuda-fp32")


@pytest.mark.parametrize("shapes", [[(5,), (5,)], [(5,), (2, 5, 3)], [(2, 3, 5), (5,)]], ids=str)
def test_products_of_vectors(shapes, target):
    model, inputs = one_node("MatMul", *(random(*shape) for shape in shapes), fed=2)
    target.assert_agrees(model, inputs)


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_pool_far_larger_than_its_input(is_constant, target):
    x, size = random(1, 2, 4, 4), 2**24
    window = {"kernel_shape": [size] * 2, "pads": [size - 2] * 4, "strides": [size] * 2}
    for op, reduce in [("MaxPool", np.max), ("AveragePool", np.mean)]:
        model, inputs = one_node(op, x, fed=0 if is_constant else 1, **window)
        target.assert_close(target.load(model).run(inputs), [reduce(x.reshape(1, 2, 2, 2, 2, 2), (3, 5))])


def test_a_count_of_boxes_that_is_no_number(target):
    model, inputs = one_node(
        "NonMaxSuppression", random(1, 3, 4), random(1, 1, 3), np.float32("nan"), fed=2, outputs=[np.int64]
    )
    assert target.load(model).run(inputs)[0].shape == (0, 3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("shift", range(4))
def test_weights_at_any_byte_of_the_file(dtype, shift, target):
    model, inputs = one_node("Conv", *(random(*shape, dtype=dtype) for shape in [(1, 3, 5, 5), (7, 3, 3, 3), (7,)]))
    model.producer_name = "x" * shift
    target.assert_agrees(model, inputs)


@pytest.mark.parametrize(
    ("ports", "node"),
    [
        (f"float[{2**24},{2**24},{2**24}] x", "Neg(x)"),
        ("float[1,1,1] x", "Col2Im(x, huge, ones)"),
    ],
)
def test_sizes_that_would_overflow(ports, node):
    constants = f"int64[2] huge = {{{2**63 - 1}, 1}}, int64[2] ones = {{1, 1}}"
    with pytest.raises(convlite.Error, match="has too many elements"):
        convlite.load(parse(f"g ({ports}) => (float[] y) <{constants}> {{ y = {node} }}").SerializeToString())


@pytest.mark.parametrize("channels", [5, 17])
def test_bytes_that_end_inside_a_word_are_not_read_in_place(channels):
    x, weights = (
        random(1, channels, low=0, high=255, dtype=np.uint8),
        random(channels, 9, low=-99, high=99, dtype=np.int8),
    )
    model, inputs = one_node("MatMulInteger", x, weights, outputs=[np.int32])
    loaded = convlite.load(model.SerializeToString(), "cpu")
    np.testing.assert_array_equal(loaded.run(inputs)[0], x.astype(np.int32) @ weights)
    first = convlite.Context(loaded).profile(inputs)[0]
    assert first.kernel == "copy" or "band of bytes" in first.detail

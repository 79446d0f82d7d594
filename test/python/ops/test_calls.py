"""What all the functions share: errors, empty tensors, layouts of results, and the cache of plans."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convlite
from convlite import ops


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


X, W, DY, BYTES = ones(2, 4, 6, 6), ones(8, 4, 3, 3), ones(2, 8, 4, 4), ones(1, 6, 2, 2, dtype=np.int8)
MISTAKES = [
    ("conv2d", (X, ones(8, 3, 3, 3)), {}, "x has 4 channels, but w expects 3"),
    ("conv2d", (X[0], W), {}, "x has shape"),
    ("conv2d", (X, W.astype(np.float16)), {}, "w is float16, but x is float32"),
    ("conv2d", (X.astype(np.int32), W), {}, "x is int32"),
    ("conv2d", (X, W, ones(7)), {}, "bias"),
    ("conv2d", (X, W), {}, r"out is float32\[2,4,6,6\], but the result is float32\[2,8,4,4\]"),
    ("conv2d", (X, W), {"beta": 1}, "out has shape"),
    ("conv2d", (X, W), {"stride": 0}, "stride"),
    ("conv2d", (X, W), {"stride": 1.5}, "stride"),
    ("conv2d", (X, W), {"padding": [1, 2, 3]}, "padding"),
    ("conv2d", (X, W), {"groups": 0}, "groups"),
    ("conv2d", (X, W), {"layout": "hwcn"}, "layout"),
    ("conv2d", (X, W), {"output_order": "module_filter_image"}, "output_order"),
    ("conv2d", (X, [1.0]), {}, "w is a list"),
    ("conv2d_grad_input", (DY, W, 7), {}, "dy has"),
    ("conv2d_grad_input", (DY, W[:7], 6), {}, "w has 7 filters"),
    ("conv2d_grad_weight", (X, DY, 3), {"sum_width": 0}, "sum_width"),
    ("conv2d_grad_weight", (X, DY, 3), {"groups": 3}, "channels of x"),
    ("local2d", (X, ones(4, 5, 8, 4, 3, 3)), {}, "w has banks"),
    ("local2d_grad_weight", (X, DY, 2), {}, "dy has"),
    ("deform_conv2d", (X, ones(2, 17, 4, 4), W), {}, "offset"),
    ("deform_im2col", (X, ones(2, 18, 4, 4), 3), {"mask": ones(2, 8, 4, 4)}, "mask"),
    ("col2im", (ones(2, 36, 15), 6, 3), {}, "columns"),
    ("relayout", (BYTES, "nchw", "nchw4"), {"groups": 4}, "groups"),
    ("relayout", (BYTES, "nchw", "nchw4"), {"dst_scale": 0.0}, "dst_scale"),
    ("relayout", (BYTES, "nchw", "nchw4"), {"src_zero_point": 1}, "src_zero_point"),
    ("relayout", (BYTES, "nchw", "nchw4"), {"channels": 7}, "x is"),
    ("relayout", (BYTES, "nchw", "nchw"), {}, "layouts"),
    ("add", (X, DY), {}, "x and y"),
    ("bias_activation", (X, ones(6)), {}, "bias"),
    ("resize", (X, (5, 6, 6)), {}, "size"),
    ("reorg", (X, 3), {}, "stride"),
    ("upsample", (X, 0), {}, "stride"),
    ("upsample_grad", (X, 4), {}, "stride"),
    ("shortcut", (X[:1],), {}, "same batch"),
    ("softmax", (X, 4), {}, "axis"),
    ("softmax", (X, 1, 0.0), {}, "temperature"),
]


@pytest.mark.parametrize(("name", "arguments", "keywords", "message"), MISTAKES)
def test_mistakes_are_named_and_leave_out_alone(run, name, arguments, keywords, message):
    out = run.put(7 * X)
    with pytest.raises(convlite.InvalidArgumentError, match=message):
        getattr(run, name)(*arguments, **keywords, out=out)
    np.testing.assert_array_equal(out.numpy(), 7 * X)


def test_forbidden_overlaps(run):
    values = np.arange(288, dtype=np.float32).reshape(X.shape)
    x = run.put(values)
    for call in [
        lambda: ops.conv2d(x, run.put(W[:4]), padding=1, out=x),
        lambda: ops.reorg(x, 2, out=x.reshape(2, 16, 3, 3)),
        lambda: ops.relu(x.reshape(-1)[1:], out=x.reshape(-1)[:-1]),
        lambda: ops.relu(x.transpose(0, 1, 3, 2), out=x),
        lambda: ops.add(x[0], x[0, 0], out=x[0]),
    ]:
        with pytest.raises(convlite.InvalidArgumentError, match=r"out overlaps [xy]"):
            call()
    np.testing.assert_array_equal(x.numpy(), values)


def test_out_must_be_writable_and_distinct():
    with pytest.raises(convlite.InvalidArgumentError, match="out is read-only"):
        ops.relu(X, out=np.broadcast_to(X.copy(), X.shape))
    with pytest.raises(convlite.InvalidArgumentError, match="out has strides"):
        ops.relu(ones(3, 3), out=np.lib.stride_tricks.as_strided(ones(5), (3, 3), (4, 4)))
    with pytest.raises(convlite.InvalidArgumentError, match="no out"):
        ops.upsample(X, 2, beta=1)


def test_mixed_devices(cuda):
    x = convlite.Tensor(X).to(cuda)
    with pytest.raises(convlite.InvalidArgumentError, match="w is on cpu, but x is on cuda:0"):
        ops.conv2d(x, W)
    with pytest.raises(convlite.InvalidArgumentError, match="out is on cpu"):
        ops.relu(x, out=X.copy())


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("im2col", (X[:0], 3), (0, 36, 16)),
        ("col2im", (ones(0, 36, 16), 6, 3), (0, 4, 6, 6)),
        ("deform_conv2d", (X[:0], ones(0, 18, 4, 4), W), (0, 8, 4, 4)),
        ("deform_im2col", (X[:0], ones(0, 18, 4, 4), 3), (36, 0, 4, 4)),
        ("relayout", (BYTES[:0], "nchw", "nchw4"), (0, 2, 2, 2, 4)),
        ("relayout", (BYTES[:, :0], "nchw", "nhwc"), (1, 2, 2, 0)),
        ("max_pool2d", (X[:, :0], 2), (2, 0, 3, 3)),
        ("resize", (X[:0], 3), (0, 4, 3, 3)),
        ("upsample", (X[:, :, :0], 2), (2, 4, 0, 12)),
        ("reorg", (X[:0], 2), (0, 16, 3, 3)),
        ("shortcut", (X[:, :0], X), X.shape),
        ("softmax", (X[:, :0], 1), (2, 0, 6, 6)),
        ("fill", (X[:0], 1), (0, 4, 6, 6)),
    ],
)
def test_empty_tensors(run, name, arguments, shape):
    assert getattr(run, name)(*arguments).shape == shape


def test_results_follow_a_channels_last_input():
    x = np.arange(96, dtype=np.float32).reshape(1, 4, 6, 4).transpose(0, 3, 1, 2)
    y = ops.max_pool2d(x, 2)
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous
    np.testing.assert_array_equal(y, x[:, :, 1::2, 1::2])


def test_a_result_outlives_later_calls(run):
    x = run.put(X)
    results = [ops.add(x, value) for value in range(4)]
    assert [result.numpy().max() for result in results] == [1, 2, 3, 4]


def test_many_threads_and_more_plans_than_are_kept(run):
    def work(number):
        return run.add(np.full(1 + number % 300, number, np.float32), 0.5)

    with ThreadPoolExecutor(4) as pool:
        for number, result in enumerate(pool.map(work, range(700))):
            assert result.tolist() == [number + 0.5] * (1 + number % 300)

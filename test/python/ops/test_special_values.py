"""An infinity or NaN in a layer's pictures or gradients reaches the results that depend on it, and no others."""

import numpy as np
import pytest
from test_convolution import Layer, laid_out

LAYERS = {
    "odd_width": Layer((4, 16, 9, 11), 24, (3, 3), padding=(1, 1, 1, 1)),
    "many_pixels": Layer((4, 8, 40, 41), 8, (3, 5), padding=(1, 2, 1, 2)),
    "stem": Layer((4, 3, 30, 33), 16, (7, 7), (2, 2), (3, 3, 3, 3)),
    "wide_stem": Layer((4, 3, 39, 42), 16, (11, 11), (4, 4), (2, 2, 2, 2)),
    "halving": Layer((4, 40, 11, 14), 32, (3, 3), (2, 2), (1, 1, 1, 1)),
    "halving_groups": Layer((4, 12, 11, 14), 6, (3, 3), (2, 2), (1, 1, 1, 1), groups=3),
    "depthwise": Layer((4, 8, 9, 10), 8, (3, 3), (2, 2), (1, 1, 1, 1), groups=8),
    "dilated": Layer((4, 5, 12, 13), 7, (2, 3), (2, 3), (0, 1, 1, 0), (2, 2)),
    "stride_past_the_filter": Layer((4, 8, 9, 10), 8, (1, 2), (2, 3)),
}


def special_values(shape):
    """Zeros, but for one such value in each image: in the last column, in the middle, and in two corners."""
    marks = np.zeros(shape)
    rows, columns = shape[2:]
    marks[0, 0, rows // 2, -1] = np.inf
    marks[1, 1, rows // 2, columns // 2] = -np.inf
    marks[2, 2, -1, -1] = np.nan
    marks[3, -1, 0, 0] = np.inf
    return marks


def with_special_values(linear, finite, marks, factor):
    """`linear(finite + marks, factor)`, for an oracle that multiplies by zeros itself."""

    def reached(where, sign):
        return linear(where, sign * factor > 0) > 0

    rises = reached(marks > 0, 1) | reached(marks < 0, -1)
    falls = reached(marks > 0, -1) | reached(marks < 0, 1)
    is_nan = rises & falls | reached(np.isnan(marks), 1) | reached(np.isnan(marks), -1)
    return np.select([is_nan, rises, falls], [np.nan, np.inf, -np.inf], linear(finite, factor))


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize("name", ["conv2d", "local2d"])
def test_three_passes(run, rng, assert_close, dtype, name, layer):
    x, w, dy = layer.operands(rng, dtype, name == "local2d")
    x_marks, dy_marks = special_values(x.shape), special_values(dy.shape)

    def filter_gradient(x, dy):
        each = layer.passes(x, w, dy)[2]
        return each if name == "local2d" else each.sum((0, 1))

    y = with_special_values(lambda x, w: layer.passes(x, w, dy)[0], x, x_marks, w)
    dx = with_special_values(lambda dy, w: layer.passes(x, w, dy)[1], dy, dy_marks, w)
    dw = with_special_values(filter_gradient, x, x_marks, dy)
    for layout in ("nchw", "nhwc"):
        marked_x, marked_dy, filters, gradient = (
            laid_out(each.astype(dtype), layout) for each in (x + x_marks, dy + dy_marks, w, dy)
        )
        for suffix, arguments, expected in [
            ("", (marked_x, filters), y),
            ("_grad_input", (marked_dy, filters, x.shape[2:]), dx),
            ("_grad_weight", (marked_x, gradient, layer.kernel), dw),
        ]:
            actual = getattr(run, name + suffix)(*arguments, **layer.window, layout=layout, alpha=0.5)
            assert_close(actual, laid_out(0.5 * expected, layout))


def test_the_neighbours_of_a_nan_get_their_bias_and_what_out_held(run, rng, assert_close):
    layer = LAYERS["wide_stem"]
    x, w, old = layer.operands(rng, np.float32, False)
    marks, bias = special_values(x.shape), rng.standard_normal(layer.filters, np.float32)
    y = with_special_values(lambda x, w: layer.passes(x, w, old)[0], x, marks, w)
    actual = run.conv2d((x + marks).astype(np.float32), w, bias, **layer.window, out=old, alpha=2, beta=3)
    assert_close(actual, 3 * old + 2 * (y + bias[:, None, None]))


@pytest.mark.parametrize("infinite", ["input", "weight"])
def test_deformable_keeps_an_infinity(run, dtype, infinite):
    x, w = np.ones((1, 16, 6, 6), dtype), np.full((8, 16, 1, 1), -0.5, dtype)
    expected = np.full((1, 8, 5, 5), -8.0)
    if infinite == "input":
        x[0, 3, 2, 2], expected[:, :, 1:3, 1:3] = np.inf, -np.inf
    else:
        w[5, 3], expected[:, 5] = np.inf, np.inf
    actual = run.deform_conv2d(x, np.full((1, 2, 5, 5), 0.5, dtype), w, padding=(0, 0, -1, -1))
    np.testing.assert_array_equal(actual.astype(np.float64), expected)

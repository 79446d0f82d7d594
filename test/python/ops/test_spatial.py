"""Pools, resizes, reorg, softmax, shortcut and upsampling."""

import numpy as np
import pytest

from convlite import ops


@pytest.mark.parametrize(
    ("kernel", "stride", "total"), [((2, 2), (1, 1), 1), ((3, 3), (2, 2), 2), ((2, 5), (3, 1), 3), ((2, 2), (1, 1), 7)]
)
def test_max_pool_with_darknet_padding(run, rng, dtype, kernel, stride, total):
    x = rng.standard_normal((2, 3, 9, 8)).astype(dtype)
    x[0, 0, 4, 4] = np.nan
    before, after = total // 2, total - total // 2
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (before, after), (before, after)], constant_values=-np.inf)
    expected = np.lib.stride_tricks.sliding_window_view(padded, kernel, (2, 3))[:, :, :: stride[0], :: stride[1]].max(
        (4, 5)
    )
    np.testing.assert_array_equal(
        run.max_pool2d(x, kernel, stride, (before, before, after, after)).astype(np.float64), expected
    )


def test_max_pool_keeps_very_low_values(run):
    assert run.max_pool2d(np.float32([[[[-3e8, -2e8], [-4e8, -5e8]]]]), 2).item() == -2e8


@pytest.mark.parametrize("size", [(6, 8), (3, 6, 8), (7, 9, 4), (1, 2, 3)])
def test_resize_edge(run, rng, dtype, size):
    x = rng.standard_normal((2, 3, 5, 7)).astype(dtype)
    channels, height, width = (3, *size)[-3:]
    np.testing.assert_array_equal(
        run.resize(x, size, "edge"), np.pad(x, [(0, 0)] + [(0, 9)] * 3, "edge")[:, :channels, :height, :width]
    )


@pytest.mark.parametrize("size", [(3, 82, 14), (2, 3, 10), (3, 1, 4)])
def test_resize_nearest_follows_the_integer_formula(run, rng, dtype, size):
    x = rng.standard_normal((2, 3, 2, 7)).astype(dtype)
    channels, height, width = size
    expected = x[:, :channels, (np.arange(height) * 2 // height)[:, None], np.arange(width) * 7 // width]
    np.testing.assert_array_equal(run.resize(x, size), expected)


@pytest.mark.parametrize("align_corners", [False, True])
def test_resize_bilinear(run, rng, assert_close, dtype, align_corners):
    x = rng.standard_normal((2, 3, 5, 12)).astype(dtype)
    expected = x.astype(np.float64)
    for axis, new in [(2, 11), (3, 7)]:
        old = x.shape[axis]
        at = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        expected = np.apply_along_axis(lambda line, at=at: np.interp(at, np.arange(len(line)), line), axis, expected)
    assert_close(run.resize(x, (11, 7), "bilinear", align_corners), expected)


def test_reorg(run, rng, dtype):
    example = run.reorg(np.arange(32).astype(dtype).reshape(1, 4, 2, 4), 2)
    assert example.shape == (1, 16, 1, 2)
    assert example.ravel()[:16].tolist() == [0, 2, 4, 6, 16, 18, 20, 22, 1, 3, 5, 7, 17, 19, 21, 23]
    assert example.ravel()[16:].tolist() == [8, 10, 12, 14, 24, 26, 28, 30, 9, 11, 13, 15, 25, 27, 29, 31]
    x = rng.standard_normal((2, 18, 6, 9)).astype(dtype)
    np.testing.assert_array_equal(
        run.reorg(x, 3), x.reshape(2, 2, 6, 3, 9, 3).transpose(0, 3, 5, 1, 2, 4).reshape(2, 162, 2, 3)
    )


def softmax(x, axis, temperature):
    shares = np.exp((x.astype(np.float64) - x.max(axis, keepdims=True).astype(np.float64)) / temperature)
    return shares / shares.sum(axis, keepdims=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(run, rng, assert_close, dtype, axis):
    x = rng.standard_normal((3, 21, 5, 8)).astype(dtype)
    assert_close(run.softmax(x, axis, 2.5), softmax(x, axis, 2.5))


@pytest.mark.parametrize(
    ("values", "temperature"), [([0.9, 0.5, 0.899], 1e-3), ([3e38, -3e38, 3e38], 0.5), ([1, 2, 2], 1e-40)]
)
def test_softmax_of_huge_values_and_at_small_temperatures(run, assert_close, values, temperature):
    x = np.float32(values)
    assert_close(run.softmax(x, 0, temperature), softmax(x, 0, temperature))


def test_strided_softmax_in_place_leaves_the_rest(run, rng, assert_close):
    values = rng.standard_normal((2, 9, 30)).astype(np.float32)
    memory = run.put(values)
    classes = memory[:, 5:, ::2]
    ops.softmax(classes, 1, out=classes)
    expected = values.astype(np.float64)
    expected[:, 5:, ::2] = softmax(values[:, 5:, ::2], 1, 1)
    assert_close(memory.numpy(), expected)


@pytest.mark.parametrize(
    ("source", "read", "written"),
    [
        ((2, 4, 6, 6), np.s_[:], np.s_[:]),
        ((2, 7, 13, 18), np.s_[:, :4, :12:2, ::3], np.s_[:]),
        ((2, 3, 2, 3), np.s_[:], np.s_[:, :3, ::3, ::2]),
        ((2, 4, 12, 4), np.s_[:, :, ::2], np.s_[:, :, :, :4]),
    ],
)
def test_shortcut(run, rng, assert_close, dtype, source, read, written):
    x, out = rng.random(source).astype(dtype), rng.random((2, 4, 6, 6)).astype(dtype)
    expected = out.astype(np.float64)
    expected[written] = 0.5 * expected[written] + 1.7 * x[read].astype(np.float64)
    assert_close(run.shortcut(x, out, alpha=1.7, beta=0.5), expected)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_upsample_in_both_directions(run, rng, assert_close, dtype, stride):
    small, large = rng.random((2, 3, 4, 5)).astype(dtype), rng.random((2, 3, 4 * stride, 5 * stride)).astype(dtype)
    repeated = small.astype(np.float64).repeat(stride, 2).repeat(stride, 3)
    summed = large.astype(np.float64).reshape(2, 3, 4, stride, 5, stride).sum((3, 5))
    for function, x, out, result in [(run.upsample, small, large, repeated), (run.upsample_grad, large, small, summed)]:
        assert_close(function(x, stride, out=np.full_like(out, np.nan)), result)
        assert_close(function(x, stride, out=out, alpha=0.5, beta=1), out.astype(np.float64) + 0.5 * result)

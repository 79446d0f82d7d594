"""Quantised layout changes, columns and casts, bit for bit."""

import itertools

import numpy as np
import pytest

import convlite

RANGES = {"s8": (-128, 127), "a8": (0, 255), "u8": (0, 255), "s4": (-8, 7), "a4": (0, 15), "s32": (-(2**31), 2**31 - 1)}


def converted(q, kind, src_scale=1.0, dst_scale=1.0, src_zero_point=0, dst_zero_point=0):
    low, high = RANGES[kind]
    if src_scale == dst_scale:
        return np.clip(q - src_zero_point + dst_zero_point, low, high)
    t = ((q - src_zero_point).astype(np.float32) * np.float32(src_scale) * (1 / np.float32(dst_scale))).astype(
        np.float64
    )
    return np.clip(np.sign(t) * np.floor(np.abs(t) + 0.5) + dst_zero_point, low, min(high, 2147483520)).astype(np.int64)


def stored(q, layout, kind, zero, groups=1):
    n, channels, height, width = q.shape
    if layout == "nhwc":
        q = q.transpose(0, 2, 3, 1)
    elif layout != "nchw":
        block = int(layout.removeprefix("nchw"))
        q = np.pad(
            q.reshape(n, groups, -1, height, width),
            [(0, 0), (0, 0), (0, -(channels // groups) % block), (0, 0), (0, 0)],
            constant_values=zero,
        )
        q = q.reshape(n, -1, block, height, width).transpose(0, 1, 3, 4, 2)
    if kind not in ("s4", "a4"):
        return q.astype({"s8": np.int8, "s32": np.int32}.get(kind, np.uint8))
    q = np.pad(q, [(0, 0)] * (q.ndim - 1) + [(0, q.shape[-1] % 2)], constant_values=zero)
    return (q[..., 0::2] & 15 | (q[..., 1::2] & 15) << 4).astype(np.uint8)


@pytest.mark.parametrize(
    ("source", "target", "numbers"),
    [
        ("s8", "s8", {}),
        ("s8", "s8", {"src_scale": 0.1, "dst_scale": 0.6}),
        ("a8", "s8", {"src_zero_point": 3}),
        ("a8", "a8", {"src_scale": 1.5, "src_zero_point": 120, "dst_zero_point": 7}),
        ("s4", "s4", {}),
        ("s4", "s4", {"src_scale": 3.0, "dst_scale": 2.0}),
        ("a4", "a4", {"src_scale": 0.5, "src_zero_point": 8, "dst_zero_point": 3}),
        ("s32", "s32", {}),
        ("s32", "s32", {"src_scale": 1.25}),
    ],
)
def test_relayout_there_and_back(run, rng, source, target, numbers):
    layouts = ["nhwc", "nchw64"] + ([] if source.endswith("4") else ["nchw4"])
    for layout, shape, groups in itertools.product(layouts, [(2, 6, 3, 5), (1, 3, 4, 8), (2, 144, 2, 9)], [1, 3]):
        if layout == "nhwc" and groups > 1:
            continue
        q = rng.integers(*RANGES[source], shape, endpoint=True)
        for before, after in [("nchw", layout), (layout, "nchw")]:
            x = stored(q, before, source, 5, groups)
            actual = run.relayout(
                x,
                before,
                after,
                src_type=source,
                dst_type=target,
                groups=groups,
                channels=shape[1],
                width=shape[3],
                **numbers,
            )
            expected = stored(converted(q, target, **numbers), after, target, numbers.get("dst_zero_point", 0), groups)
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_grouped_example(run):
    x = np.arange(1, 13, dtype=np.int8).reshape(1, 6, 1, 2)
    expected = [1, 3, 5, 0, 2, 4, 6, 0, 7, 9, 11, 0, 8, 10, 12, 0]
    assert run.relayout(x, "nchw", "nchw4", groups=2).ravel().tolist() == expected
    assert run.relayout(x, "nchw", "nchw4").ravel().tolist() == [1, 3, 5, 7, 2, 4, 6, 8, 9, 11, 0, 0, 10, 12, 0, 0]


def test_four_bit_examples(run):
    x = np.frombuffer(bytes.fromhex("700F 9803 5D0A"), np.uint8).reshape(1, 3, 1, 2)
    y = run.relayout(x, "nchw", "nchw64", src_type="a4", width=3, src_scale=0.5, src_zero_point=8, dst_zero_point=3)
    assert y.shape == (1, 1, 1, 3, 32)
    assert y.tobytes().hex() == "".join(start + "33" * 30 for start in ("3036", "4231", "0734"))
    pixels = np.array([8, 7, 15], np.uint8).reshape(1, 1, 3, 1)
    assert run.relayout(pixels, "nhwc", "nchw", src_type="s4", channels=1).tobytes().hex() == "780f"


@pytest.mark.parametrize(
    ("q", "keywords", "expected"),
    [
        pytest.param(np.int8(33), {"src_scale": 0.1, "dst_scale": 0.6}, 6, id="multiplies_by_the_reciprocal"),
        pytest.param(np.uint8(255), {"dst_type": "s8"}, 127, id="saturates_at_equal_scales"),
        pytest.param(np.uint8(3), {"src_type": "u8", "src_zero_point": 9}, -125, id="u8_has_its_own_zero_point"),
        pytest.param(
            np.uint8(138), {"src_type": "u8", "src_scale": 2.0, "dst_scale": 2.0}, 5, id="u8_has_its_own_scale"
        ),
        pytest.param(np.int32(1001), {"dst_scale": 2.0}, 501, id="rescales_s32"),
        pytest.param(np.int32(2**31 - 1), {"src_scale": 2.0}, 2147483520, id="saturates_s32"),
        pytest.param(np.int32(2**31 - 1), {}, 2**31 - 1, id="copies_s32"),
    ],
)
def test_one_element_and_its_padding(run, q, keywords, expected):
    assert run.relayout(np.full((1, 1, 1, 1), q), "nchw", "nchw4", **keywords).ravel().tolist() == [expected, 0, 0, 0]


def test_extra_images_are_all_padding(run):
    y = run.relayout(np.ones((1, 9, 2, 2), np.uint8), "nchw", "nchw4", dst_zero_point=7, batch=3)
    np.testing.assert_array_equal(y[1:], np.full((2, 3, 2, 2, 4), 7))


def test_relayout_of_many_unaligned_images(run, rng):
    q = rng.integers(-128, 128, (70000, 3, 1, 4))
    x = run.put(np.append(0, q).astype(np.int8))[1:].reshape(q.shape)
    np.testing.assert_array_equal(run.relayout(x, "nchw", "nchw4"), stored(q, "nchw4", "s8", 0))


def test_fewer_channels_than_the_blocks_hold(run, rng):
    q = rng.integers(-128, 128, (2, 16, 2, 3))
    actual = run.relayout(stored(q, "nchw4", "s8", 0, 2), "nchw4", "nchw", groups=2, channels=6)
    np.testing.assert_array_equal(actual, q[:, [0, 1, 2, 8, 9, 10]])


@pytest.mark.parametrize("front", [(), (3,)])
def test_relayout_weight(run, rng, front):
    w = rng.integers(-128, 128, (*front, 5, 6, 3, 2), np.int8)
    padded = np.pad(w, [(0, 0)] * len(front) + [(0, 3), (0, 2), (0, 0), (0, 0)])
    np.testing.assert_array_equal(
        run.relayout_weight(w), np.moveaxis(padded.reshape(*front, 8, 2, 4, 3, 2), -3, -1), strict=True
    )


NUMBER_TYPES = [np.float32, np.float16, np.float64, np.int8, np.uint16, np.int32, np.int64]


@pytest.mark.parametrize("number", NUMBER_TYPES)
def test_im2col(run, rng, number):
    x = rng.integers(1, 100, (2, 3, 9, 8)).astype(number)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]
    expected = windows.transpose(0, 1, 4, 5, 2, 3).reshape(2, 18, -1)
    window = {"dilation": (1, 2), "padding": (1, 2, 0, 3), "stride": (2, 1)}
    np.testing.assert_array_equal(run.im2col(x, (3, 2), **window), expected, strict=True)
    np.testing.assert_array_equal(run.im2col(x[0], (3, 2), **window), expected[0], strict=True)


def folded(columns, start, stride, padding, dilation, flip):
    """Adds in the columns' own type, tap by tap."""
    pictures = start.copy()
    *_, kernel_height, kernel_width, rows, across = columns.shape
    for u, v, i, j in np.ndindex(kernel_height, kernel_width, rows, across):
        y = i * stride - padding + dilation * (kernel_height - 1 - u if flip else u)
        x = j * stride - padding + dilation * (kernel_width - 1 - v if flip else v)
        if 0 <= y < start.shape[-2] and 0 <= x < start.shape[-1]:
            pictures[..., y, x] += columns[..., u, v, i, j]
    return pictures


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("number", NUMBER_TYPES)
def test_col2im_adds_in_order_on_any_grid(run, rng, number, flip):
    def some(shape):
        values = rng.uniform(0, 120, shape)
        return (values.round() if number == np.float16 else values).astype(number)

    for front, size, (stride, padding, dilation) in itertools.product(
        [(), (2,)], [(6, 9), (12, 8)], [(1, 0, 1), (2, 1, 2)]
    ):
        columns, start = some((*front, 3, 3, 2, 4, 5)), some((*front, 3, *size))
        actual = run.col2im(columns, size, (3, 2), dilation, padding, stride, flip=flip, out=start, beta=1)
        np.testing.assert_array_equal(actual, folded(columns, start, stride, padding, dilation, flip), strict=True)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize(("padding", "dilation", "windows"), [(1, 1, 70), (2, 2, 67), (0, 2, 66), (3, 1, 40)])
def test_col2im_of_long_rows(run, rng, flip, padding, dilation, windows):
    size = (16, 2 * dilation + windows - 2 * padding)
    columns = rng.uniform(0, 120, (2, 3, 2, 3, 14, windows)).astype(np.float32)
    expected = folded(columns, np.zeros((2, 3, *size), np.float32), 1, padding, dilation, flip)
    np.testing.assert_array_equal(run.col2im(columns, size, (2, 3), dilation, padding, flip=flip), expected)


def test_col2im_takes_what_im2col_gives(run, rng):
    columns = rng.integers(0, 100, (2, 3, 3, 3, 4, 3), np.int32)
    expected = folded(columns, np.zeros((2, 3, 7, 6), np.int32), 2, 1, 1, False)
    np.testing.assert_array_equal(run.col2im(columns.reshape(2, 27, 12), (7, 6), 3, padding=1, stride=2), expected)


def test_col2im_refuses_a_picture_that_plain_windows_overrun(run):
    with pytest.raises(convlite.InvalidArgumentError, match="output_size"):
        run.col2im(np.ones((1, 3, 3, 4, 4), np.float32), (6, 5), 3)


def test_cast_to_half_rounds_as_ieee_does(run):
    halves = np.arange(2**15 - 1024, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate(
        [halves, ties, -np.nextafter(ties, np.inf), np.float32([65519.99, 65520, -1e30, np.inf, np.nan])]
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run.cast(x, np.float16), x.astype(np.float16), strict=True)

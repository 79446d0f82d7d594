"""The three passes of convolutions and local layers, and deformable convolution, against float64 NumPy."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from convlite import ops

AXES = {"nchw": (0, 1, 2, 3), "nhwc": (0, 2, 3, 1), "chwn": (1, 2, 3, 0)}


def laid_out(array, layout):
    front = array.ndim - 4
    return array.transpose(*range(front), *(front + axis for axis in AXES[layout]))


@dataclass
class Layer:
    shape: tuple
    filters: int
    kernel: tuple
    stride: tuple = (1, 1)
    padding: tuple = (0, 0, 0, 0)
    dilation: tuple = (1, 1)
    groups: int = 1

    @property
    def window(self):
        return {"stride": self.stride, "padding": self.padding, "dilation": self.dilation, "groups": self.groups}

    def reads(self, axis):
        """[position, tap, pixel]: one where that tap reads that pixel."""
        size = self.shape[2 + axis]
        count = (size + sum(self.padding[axis::2]) - self.dilation[axis] * (self.kernel[axis] - 1) - 1) // self.stride[
            axis
        ] + 1
        sources = np.add.outer(np.arange(count) * self.stride[axis], np.arange(self.kernel[axis]) * self.dilation[axis])
        return np.equal.outer(sources - self.padding[axis], np.arange(size)).astype(np.float64)

    def operands(self, rng, dtype, local):
        grid = len(self.reads(0)), len(self.reads(1))
        w = (*(grid if local else ()), self.filters, self.shape[1] // self.groups, *self.kernel)
        return [
            rng.standard_normal(shape).astype(dtype) for shape in (self.shape, w, (self.shape[0], self.filters, *grid))
        ]

    def passes(self, x, w, dy):
        """The output, the input gradient, and each position's filter gradient."""
        x, w, dy = (each.astype(np.float64) for each in (x, w, dy))
        n, groups, grid = len(x), self.groups, dy.shape[2:]
        grouped = (groups, x.shape[1] // groups)
        taps = np.einsum("ncyx,iuy,jvx->ncuvij", x, self.reads(0), self.reads(1), optimize=True).reshape(
            n, *grouped, *self.kernel, *grid
        )
        banks = np.broadcast_to(w, grid + w.shape[-4:]).reshape(*grid, groups, -1, *w.shape[-3:])
        upstream = dy.reshape(n, groups, self.filters // groups, *grid)
        spread = np.einsum("ngoij,ijgocuv->ngcuvij", upstream, banks)
        return (
            np.einsum("ngcuvij,ijgocuv->ngoij", taps, banks).reshape(dy.shape),
            np.einsum("ngcuvij,iuy,jvx->ngcyx", spread, self.reads(0), self.reads(1), optimize=True).reshape(x.shape),
            np.einsum("ngcuvij,ngoij->ijgocuv", taps, upstream).reshape(grid + w.shape[-4:]),
        )


def random_layer(seed):
    rng = np.random.default_rng(seed)

    def some(low, high, count=2):
        return tuple(rng.integers(low, high + 1, count).tolist())

    groups, batch, inputs, outputs = some(1, 3, 1) + some(1, 9, 3)
    return Layer(
        (batch, groups * inputs, *some(9, 13)),
        groups * outputs,
        some(1, 4),
        some(1, 3),
        some(-1, 3, 4),
        some(1, 2),
        groups,
    )


LAYERS = {
    "whole_vectors": Layer((16, 16, 7, 6), 24, (3, 3), padding=(1, 1, 1, 1)),
    "stem": Layer((2, 3, 23, 23), 16, (7, 7), (4, 4), (3, 3, 3, 3)),
    "stride_past_the_filter": Layer((3, 5, 11, 12), 7, (2, 1), (3, 4)),
    "crop_past_the_picture": Layer((2, 2, 3, 4), 3, (2, 2), padding=(-4, 5, 6, -5)),
    "depthwise": Layer((8, 6, 6, 6), 6, (3, 3), groups=6),
    "no_images": Layer((0, 4, 5, 5), 6, (3, 3), groups=2),
    **{f"random_{seed}": random_layer(seed) for seed in range(5)},
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize("name", ["conv2d", "local2d"])
def test_three_passes(run, rng, assert_close, dtype, name, layer):
    x, w, dy = layer.operands(rng, dtype, name == "local2d")
    y, dx, dw = layer.passes(x, w, dy)
    for layout in AXES:
        given = [laid_out(each, layout) for each in (x, w, dy)]
        window = {**layer.window, "layout": layout}
        assert_close(getattr(run, name)(given[0], given[1], **window), laid_out(y, layout))
        assert_close(
            getattr(run, f"{name}_grad_input")(given[2], given[1], x.shape[2:], **window), laid_out(dx, layout)
        )
        whole = dw if name == "local2d" else dw.sum((0, 1))
        assert_close(
            getattr(run, f"{name}_grad_weight")(given[0], given[2], layer.kernel, **window), laid_out(whole, layout)
        )


@pytest.mark.parametrize("beta", [0, 1, -0.3])
@pytest.mark.parametrize("layout", AXES)
@pytest.mark.parametrize("name", ["conv2d", "local2d"])
def test_every_pass_scales_and_accumulates(run, rng, assert_close, name, layout, beta):
    layer = LAYERS["whole_vectors"]
    x, w, dy = layer.operands(rng, np.float32, name == "local2d")
    bias = rng.standard_normal(layer.filters).astype(np.float32)
    y, dx, dw = layer.passes(x, w, dy)
    x, w, dy = (laid_out(each, layout) for each in (x, w, dy))
    for suffix, arguments, result in [
        ("", (x, w, bias), y + bias[:, None, None]),
        ("_grad_input", (dy, w, layer.shape[2:]), dx),
        ("_grad_weight", (x, dy, 3), dw if name == "local2d" else dw.sum((0, 1))),
    ]:
        expected = laid_out(result, layout)
        old = 10 * rng.standard_normal(expected.shape).astype(np.float32)
        out = old if beta else np.full_like(old, np.nan)
        assert_close(
            getattr(run, name + suffix)(*arguments, **layer.window, layout=layout, out=out, alpha=0.7, beta=beta),
            beta * old + 0.7 * expected,
        )


def test_alpha_applies_before_a_sum_is_rounded(run):
    x = np.full((64, 1, 8, 8), 8, np.float16)
    assert run.conv2d_grad_weight(x, x, 1, alpha=2**-20).item() == 0.25


@pytest.mark.parametrize("name", ["conv2d", "local2d"])
def test_module_first_output_order(run, rng, assert_close, name):
    layer = LAYERS["random_0"]
    x, w, dy = layer.operands(rng, np.float32, name == "local2d")
    y, dx, _ = layer.passes(x, w, dy)
    window = {**layer.window, "layout": "chwn", "output_order": "module_filter_image"}
    filters = laid_out(w, "chwn")
    assert_close(getattr(run, name)(laid_out(x, "chwn"), filters, **window), y.transpose(2, 3, 1, 0))
    assert_close(
        getattr(run, f"{name}_grad_input")(dy.transpose(2, 3, 1, 0), filters, x.shape[2:], **window),
        laid_out(dx, "chwn"),
    )


def test_sum_width_example(run):
    x, dy = np.arange(1, 17, dtype=np.float32).reshape(1, 4, 4, 1), np.ones((1, 3, 3, 1), np.float32)
    tiles = run.conv2d_grad_weight(x, dy, 2, layout="chwn", sum_width=2)
    assert tiles.shape == (2, 2, 1, 2, 2, 1)
    assert tiles.ravel().tolist() == [14, 18, 30, 34, 10, 12, 18, 20, 19, 21, 27, 29, 11, 12, 15, 16]
    assert run.conv2d_grad_weight(x, dy, 2, layout="chwn", sum_width=3).ravel().tolist() == [54, 63, 90, 99]


@pytest.mark.parametrize("width", [1, 2, 3, 100])
@pytest.mark.parametrize("layer", ["whole_vectors", "crop_past_the_picture", "random_1", "random_2", "no_images"])
def test_sum_width(run, rng, assert_close, layer, width):
    layer = LAYERS[layer]
    x, w, dy = layer.operands(rng, np.float32, False)
    tiles = layer.passes(x, w, dy)[2]
    for axis in (0, 1):
        tiles = np.add.reduceat(tiles, np.arange(0, tiles.shape[axis], width), axis)
    for layout in ("nchw", "chwn"):
        actual = run.conv2d_grad_weight(
            laid_out(x, layout), laid_out(dy, layout), layer.kernel, **layer.window, layout=layout, sum_width=width
        )
        assert_close(actual, laid_out(tiles, layout))


def test_images_may_have_a_row_pitch(run, rng, assert_close):
    layer = Layer((5, 4, 6, 6), 3, (3, 3))
    x, w, dy = layer.operands(rng, np.float32, False)
    wide = np.pad(laid_out(x, "chwn"), [(0, 0)] * 3 + [(1, 2)], constant_values=np.nan)
    assert_close(
        run.conv2d(run.put(wide)[:, :, :, 1:6], laid_out(w, "chwn"), layout="chwn"),
        laid_out(layer.passes(x, w, dy)[0], "chwn"),
    )


def deformed_columns(layer, x, offset, mask):
    """[C·T, N, Ho, Wo]. A sample is the picture weighted by a tent around its position."""
    n, _, height, width = x.shape
    grid = offset.shape[2:]
    moves = np.nan_to_num(offset.astype(np.float64), nan=1e9, posinf=1e9, neginf=1e9).reshape(
        n, -1, *layer.kernel, 2, *grid
    )
    u, v, i, j = np.indices((*layer.kernel, *grid))
    tents = [
        np.maximum(
            1
            - np.abs(
                np.subtract.outer(
                    at * layer.stride[k] + tap * layer.dilation[k] - layer.padding[k] + moves[..., k, :, :],
                    np.arange(size),
                )
            ),
            0,
        )
        for k, (at, tap, size) in enumerate([(i, u, height), (j, v, width)])
    ]
    planes = x.astype(np.float64).reshape(n, moves.shape[1], -1, height, width)
    masks = mask.astype(np.float64).reshape(tents[0].shape[:-1])
    return np.einsum("ngcyx,nguvijy,nguvijx,nguvij->gcuvnij", planes, *tents, masks, optimize=True).reshape(
        -1, n, *grid
    )


@pytest.mark.parametrize(
    ("layer", "offset_groups"),
    [
        (Layer((1, 16, 8, 9), 8, (3, 3), padding=(1, 1, 1, 1)), 1),
        (Layer((3, 12, 9, 8), 10, (2, 3), (2, 1), (1, 2, 1, 2), (1, 2), 2), 3),
    ],
)
def test_deformable(run, rng, assert_close, dtype, layer, offset_groups):
    x, w, dy = layer.operands(rng, dtype, False)
    taps = offset_groups * layer.kernel[0] * layer.kernel[1]
    offset = rng.uniform(-3, 3, (len(x), 2 * taps, *dy.shape[2:])).astype(dtype)
    offset.flat[[3, 50, 90, 140]] = np.nan, np.inf, -6e4, -1
    mask = rng.random((len(x), taps, *dy.shape[2:])).astype(dtype)
    bias = rng.standard_normal(layer.filters).astype(dtype)
    window = layer.stride, layer.padding, layer.dilation
    for given, layout in itertools.product([mask, None], ["nchw", "nhwc"]):
        columns = deformed_columns(layer, x, offset, np.ones_like(mask) if given is None else mask)
        assert_close(run.deform_im2col(x, offset, layer.kernel, *window, given), columns)
        filters = w.astype(np.float64).reshape(layer.groups, layer.filters // layer.groups, -1)
        y = np.einsum("gok,gknij->ngoij", filters, columns.reshape(layer.groups, -1, *columns.shape[1:])).reshape(
            dy.shape
        )
        arguments = [laid_out(each, layout) for each in (x, offset, w)]
        actual = run.deform_conv2d(
            *arguments, bias, *window, None if given is None else laid_out(mask, layout), layout=layout
        )
        assert_close(actual, laid_out(y + bias.astype(np.float64)[:, None, None], layout))


@pytest.mark.parametrize(
    "layer",
    [
        Layer((2, 64, 24, 21), 64, (3, 3), padding=(1, 1, 1, 1)),
        Layer((2, 256, 8, 9), 256, (3, 3), padding=(1, 1, 1, 1)),
        Layer((2, 128, 26, 25), 128, (3, 3), padding=(2, 2, 2, 2), dilation=(2, 2), groups=2),
        Layer((2, 64, 16, 17), 64, (5, 5), padding=(2, 2, 2, 2)),
        Layer((2, 128, 28, 27), 128, (3, 3), stride=(2, 2), padding=(1, 1, 1, 1)),
        Layer((2, 3, 99, 96), 64, (11, 11), stride=(4, 4), padding=(5, 5, 5, 5)),
        Layer((2, 32, 12, 13), 32, (3, 3), padding=(1, 1, 1, 1), groups=8),
    ],
)
def test_an_infinity_or_nan_reaches_only_what_depends_on_it_on_the_cpu(rng, assert_close, layer):
    """These layers suit Winograd's method, or lie side by side in vectors."""
    x, w, dy = layer.operands(rng, np.float32, False)
    x[0, 1, 5, 6], x[0, 2, 6, 7], x[1, 0, -1, 0], x[1, -1, 3, 3] = np.inf, -np.inf, np.nan, np.inf
    top, left, bottom, right = layer.padding
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (top, bottom), (left, right)])
    spans = [(size - 1) * step + 1 for size, step in zip(layer.kernel, layer.dilation, strict=True)]
    steps = [slice(None, None, step) for step in (*layer.stride, *layer.dilation)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))[(..., *steps)]
    windows = windows.reshape(2, layer.groups, -1, *windows.shape[2:])
    with np.errstate(invalid="ignore"):
        y = np.einsum("ngcijuv,gocuv->ngoij", windows, w.reshape(layer.groups, -1, *w.shape[1:]))
        dw = np.einsum("ngcijuv,ngoij->gocuv", windows, dy.reshape(y.shape))
    assert_close(ops.conv2d(x, w, **layer.window), y.reshape(dy.shape))
    assert_close(ops.conv2d_grad_weight(x, dy, layer.kernel, **layer.window), dw.reshape(w.shape))

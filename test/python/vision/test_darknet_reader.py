"""Each section of a cfg against NumPy, the files as editors and versions write them, and the errors."""

import struct

import numpy as np
import pytest
from darknet_files import OLD_HEADER, make_cfg, pack, seeded_arrays
from formulas import sigmoid, softmax
from numpy.lib.stride_tricks import sliding_window_view

import convlite

NET = "net channels=4 height=6 width=8"
X = np.random.default_rng(1).standard_normal((2, 4, 6, 8)).astype(np.float32)
SMALL = make_cfg(
    NET,
    "convolutional filters=6 size=3 pad=1 batch_normalize=1 activation=leaky",
    "maxpool size=2 stride=2",
    "route layers=-1,1",
    "convolutional filters=7 activation=linear",
    "yolo classes=2 num=2 mask=1 anchors=1,2,3.5,4",
)


def windows(x, size, strides=(1, 1), padding=(0, 0), dilation=1, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), padding, padding], constant_values=fill)
    span = (size - 1) * dilation + 1
    return sliding_window_view(padded, (span, span), (2, 3))[:, :, :: strides[0], :: strides[1], ::dilation, ::dilation]


def convolve(x, bias, weights, **window):
    return np.einsum("nchwuv,fcuv->nfhw", windows(x, weights.shape[-1], **window), weights) + bias[:, None, None]


def dense(x, bias, weights, scale=1, mean=0, variance=1 - 1e-5):
    return scale * (np.einsum("nchw,fchw->nf", x, weights) - mean) / np.sqrt(variance + 1e-5) + bias


def run(sections, device="cpu"):
    cfg = make_cfg(NET, *sections)
    arrays = seeded_arrays(cfg)
    return convlite.load(cfg.encode(), weights=pack(arrays), device=device).run(X)[0], arrays


LINEAR = "convolutional activation=linear"
SECTIONS = {
    "defaults": (["convolutional"], lambda *a: sigmoid(convolve(X, *a))),
    "strides": (
        [f"{LINEAR} filters=3 size=3 padding=2 stride=3 stride_x=2"],
        lambda *a: convolve(X, *a, strides=(3, 2), padding=(2, 2)),
    ),
    "pad_is_a_flag": ([f"{LINEAR} size=5 pad=1 padding=1"], lambda *a: convolve(X, *a, padding=(2, 2))),
    "dilation": ([f"{LINEAR} size=3 pad=1 dilation=2"], lambda *a: convolve(X, *a, padding=(2, 2), dilation=2)),
    "dilation_keeps_the_size": (
        [f"{LINEAR} size=3 dilation=2"],
        lambda *a: convolve(X, *a, padding=(0, 2), dilation=2),
    ),
    "swish": (["convolutional activation=swish"], lambda *a: convolve(X, *a) * sigmoid(convolve(X, *a))),
    "local": (
        ["local filters=3 size=3 stride=2 pad=1 activation=relu"],
        lambda b, w: np.maximum(np.einsum("nchwuv,hwfcuv->nfhw", windows(X, 3, (2, 2), (1, 1)), w) + b, 0),
    ),
    "connected": (["connected output=5 batch_normalize=1", "dropout probability=.5"], lambda *a: sigmoid(dense(X, *a))),
    "connected_then_convolution": (
        ["connected output=5 activation=linear", f"{LINEAR} filters=2"],
        lambda *a: convolve(dense(X, *a[:2])[..., None, None], *a[2:]),
    ),
    "maxpool": (["maxpool size=2 stride=1"], lambda: windows(X, 2, padding=(0, 1), fill=-np.inf).max((4, 5))),
    "maxpool_unpadded": (["max size=3 stride_y=3 stride_x=2 padding=0"], lambda: windows(X, 3, (3, 2)).max((4, 5))),
    "route_groups": (
        ["dropout", "upsample stride=1 scale=3", "route layers=-1,0 groups=2 group_id=1"],
        lambda: np.concatenate([3 * X[:, 2:], X[:, 2:]], 1),
    ),
    "shortcut_list": (["dropout", "upsample stride=1 scale=3", "shortcut from=0,-1"], lambda: 7 * X),
    "shortcut_narrower": (
        ["dropout", "route layers=0 groups=2 group_id=1", "route layers=0", "shortcut from=1 activation=relu"],
        lambda: np.maximum(X + np.pad(X[:, 2:], [(0, 0), (0, 2), (0, 0), (0, 0)]), 0),
    ),
    "shortcut_wider": (
        ["dropout", "route layers=0 groups=2 group_id=1", "shortcut from=0"],
        lambda: X[:, 2:] + X[:, :2],
    ),
    "upsample": (["upsample stride=3 scale=.5"], lambda: X.repeat(3, 2).repeat(3, 3) / 2),
    "reorg": (
        ["reorg stride=2"],
        lambda: X.reshape(2, 1, 6, 2, 8, 2).transpose(0, 3, 5, 1, 2, 4).reshape(2, 16, 3, 4),
    ),
    "reorg3d": (["reorg3d stride=2"], lambda: np.concatenate([X[..., y::2, x::2] for y in (0, 1) for x in (0, 1)], 1)),
    "scale_channels": (["dropout", "avgpool", "scale_channels from=-2"], lambda: X * X.mean((2, 3), keepdims=True)),
    "scale_wh": (["dropout", "route layers=0 groups=4", "scale_channels from=0 scale_wh=1"], lambda: X * X[:, :1]),
    "sam": (["dropout", "sam from=-1 activation=logistic"], lambda: sigmoid(X * X)),
    "crop": (["crop crop_height=3 crop_width=5 flip=1"], lambda: 2 * X[..., 1:4, 1:6] - 1),
    "crop_noadjust": (["crop crop_height=6 crop_width=4 noadjust=1"], lambda: X[..., 2:6]),
    "softmax": (
        ["softmax groups=3 temperature=2", "cost type=sse"],
        lambda: softmax(X.reshape(2, 3, -1) / 2).reshape(X.shape),
    ),
}


@pytest.mark.parametrize("name", SECTIONS)
def test_section(device, name):
    sections, expected = SECTIONS[name]
    actual, arrays = run(sections, device)
    np.testing.assert_allclose(actual, expected(*arrays).astype(np.float32), rtol=1e-5, atol=1e-5, strict=True)


def test_matrices_are_transposed_in_files_that_say_so():
    cfg = make_cfg(NET, "connected output=5 activation=linear")
    bias, weights = seeded_arrays(cfg)
    file = pack([bias, weights.reshape(5, -1).T], struct.pack("<iiiq", 0, 1001, 0, 0))
    (actual,) = convlite.load(cfg.encode(), weights=file, device="cpu").run(X)
    np.testing.assert_allclose(actual, dense(X, bias, weights), atol=1e-5)


def test_ports_and_metadata():
    model = convlite.load(SMALL.encode(), weights=pack(seeded_arrays(SMALL)))
    assert [port.shape for port in model.inputs + model.outputs] == [(None, 4, 6, 8), (None, 7, 3, 4)]
    assert model.metadata["convlite.anchors.0"] == "3.5,4"


EDITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte_order_mark": lambda text: "\ufeff" + text,
    "no_last_newline": str.rstrip,
    "spaces": lambda text: text.replace("=", " =\t").replace(",", " , ").replace("\n", " \n  "),
    "comments": lambda text: "; first\n" + text.replace("\n", " # größe=2\n"),
    "duplicates": lambda text: text.replace("size=3", "size=3\nsize=5"),
    "aliases": lambda text: text.replace("[net]", "[network]").replace("convolutional", "conv").replace("pool", ""),
    "number_prefixes": lambda text: text.replace("size=3", "size=+3.0px").replace("3.5,4", "3.50,4.,"),
    "switches_off": lambda text: text.replace("size=3", "size=3\nxnor=0\nstopbackward=1"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_cfg_gives_the_clean_result(device, tmp_path, edit):
    weights = pack(seeded_arrays(SMALL))
    (tmp_path / "net.cfg").write_bytes(EDITS[edit](SMALL).encode())
    (tmp_path / "net.weights").write_bytes(weights)
    clean, edited = convlite.load(SMALL.encode(), device, weights=weights), convlite.load(tmp_path / "net.cfg", device)
    np.testing.assert_array_equal(edited.run(X)[0], clean.run(X)[0])
    assert edited.metadata == clean.metadata


def test_cfg_in_another_encoding_is_named():
    with pytest.raises(convlite.InvalidModelError, match="UTF-8"):
        convlite.load(SMALL.encode("utf-16"), weights=pack(seeded_arrays(SMALL)))


def test_both_headers_give_equal_outputs(device):
    arrays = seeded_arrays(SMALL)
    new, old = (
        convlite.load(SMALL.encode(), device, weights=file) for file in (pack(arrays), pack(arrays, OLD_HEADER))
    )
    np.testing.assert_array_equal(new.run(X)[0], old.run(X)[0])


@pytest.mark.parametrize("change", [-400, -4, -1, 4])
def test_weights_of_another_size_give_both_sizes(change):
    whole = pack(seeded_arrays(SMALL))
    size = len(whole) + change
    with pytest.raises(convlite.InvalidModelError, match=f"has {size} bytes, but the cfg needs {len(whole)}"):
        convlite.load(SMALL.encode(), weights=whole.ljust(size, b"\0")[:size])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (["convolutional"], r"must start with \[net\]"),
        (["net width=8 height=8", "avgpool"], r"\[net\]: channels is missing"),
        ([NET], "no layers"),
        ([NET, "lstm", "avgpool", "Gaussian_yolo"], r"unsupported sections: \[Gaussian_yolo\], \[lstm\]"),
        ([NET, "convolutional activation=lisht"], r'layer 0, \[convolutional\] on line 6: activation "lisht"'),
        ([NET, "convolutional xnor=1 share_index=0"], "unsupported keys: share_index=0, xnor=1"),
        ([NET, "convolutional filters=many"], 'filters is "many"'),
        ([NET, "convolutional stride=0"], "stride is 0"),
        ([NET, "convolutional filters=6 groups=3"], "4 channels"),
        ([NET, "convolutional filters=2000000000"], "the cfg needs 40000000020"),
        ([NET, "upsample stride=-2"], "only enlarging"),
        ([NET, "upsample stride=2000000000"], "side exceeds"),
        ([NET, "avgpool", "route layers=1"], "layer 1 does not come before it"),
        ([NET, "dropout", "avgpool", "route layers=0,1"], r"\[route\] on line"),
        ([NET, "dropout", "avgpool", "shortcut from=0"], "differ in height or width"),
        ([NET, "reorg stride=3"], "stride 3 must divide"),
        ([NET, "local size=5 pad=1"], "pad must be 0"),
        ([NET, "yolo classes=80"], "4 channels, but 1 anchors of 80 classes need 85"),
        ([NET, "yolo mask=3"], "mask names anchor 3"),
        ([NET, "detection"], "coords is 1"),
    ],
)
def test_bad_cfg_names_its_fault(sections, message):
    with pytest.raises(convlite.Error, match=message):
        convlite.load(make_cfg(*sections).encode(), weights=pack([]))

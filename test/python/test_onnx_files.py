"""Files as users meet them: with side files, cut short, damaged, of another kind, or beyond convlite."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx_models import make_model, one_node, onnx, parse, random

import convlite

node = onnx.helper.make_node
X, WEIGHT = random(2, 40), random(40, 30)


def load(model):
    return convlite.load(model.SerializeToString(), "cpu")


@pytest.fixture
def split_model(tmp_path):
    """A model whose weights are in a side file, in a folder of its own."""
    path = tmp_path / "models" / "net.onnx"
    (path.parent / "data").mkdir(parents=True)
    onnx.save(one_node("MatMul", X, WEIGHT)[0], path, save_as_external_data=True, location="data/net.bin")
    return path


def redirect(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(entries.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())


def test_side_files_are_found_from_any_folder(split_model, tmp_path, monkeypatch, device):
    for folder, name in [(split_model.parent, "net.onnx"), (tmp_path, "models/net.onnx"), (Path("/"), split_model)]:
        monkeypatch.chdir(folder)
        np.testing.assert_allclose(convlite.load(name, device).run(X)[0], X @ WEIGHT, atol=1e-5)
        assert convlite.describe(name).parameters == WEIGHT.size


def test_a_cache_of_links_into_one_store(split_model, tmp_path):
    (tmp_path / "blobs").mkdir()
    for path in (split_model, split_model.parent / "data" / "net.bin"):
        path.symlink_to(path.rename(tmp_path / "blobs" / path.suffix[1:]))
    np.testing.assert_allclose(convlite.load(split_model, "cpu").run(X)[0], X @ WEIGHT, atol=1e-5)


def test_a_missing_side_file_is_named(split_model):
    with pytest.raises(convlite.FileError, match=r'"data/net\.bin", which only a model loaded by path'):
        convlite.load(split_model.read_bytes())
    (split_model.parent / "data" / "net.bin").unlink()
    with pytest.raises(convlite.FileError, match=r'cannot read its data file "data/net\.bin"'):
        convlite.load(split_model)


@pytest.mark.parametrize("way", ["parent", "absolute", "file link", "folder link"])
def test_side_files_stay_in_the_models_folder(way, split_model, tmp_path):
    outside = (split_model.parent / "data").rename(tmp_path / "models-private") / "net.bin"
    (split_model.parent / "file").symlink_to(outside)
    (split_model.parent / "folder").symlink_to(outside.parent)
    locations = {
        "parent": "../models-private/net.bin",
        "absolute": outside,
        "file link": "file",
        "folder link": "folder/net.bin",
    }
    redirect(split_model, location=locations[way])
    with pytest.raises(convlite.InvalidModelError, match="is not inside the model's folder"):
        convlite.load(split_model)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 8}, "is truncated: it has 4800 bytes"),
        ({"offset": 2**64 - 1}, "is truncated"),
        ({"offset": -8}, "is not a number"),
        ({"length": 8}, r"it has 8 bytes, but float32\[40,30\] needs 4800"),
    ],
)
def test_side_file_ranges_are_checked(entries, message, split_model):
    redirect(split_model, **entries)
    with pytest.raises(convlite.InvalidModelError, match=message):
        convlite.load(split_model)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint16", "int64", "uint64", "bool"])
def test_tensors_stored_as_lists(dtype):
    values = np.array([0, 1, 100, -3]).astype(dtype)
    tensor = onnx.helper.make_tensor("t", onnx.helper.np_dtype_to_tensor_dtype(values.dtype), [4], values)
    model = make_model([node("Constant", [], ["y"], value=tensor)], {}, {"y": dtype})
    np.testing.assert_array_equal(load(model).run([])[0], values, strict=True)


def sample_file():
    """Small, and nearly all structure."""
    return parse("""g (float[1,2,4,4] x) => (float[] y)
        <float[2,2,1,1] w = {1, 2, 3, 4}, int64[2] s = {2, -1}, int64[1] i = {1},
         float[4] k = {1, 1, 2, 2}, int64 n = {2}> {
        a = Conv<strides=[1,1], pads=[1,0,1,0], group=1>(x, w)
        b = MaxPool<kernel_shape=[2,2], ceil_mode=1>(a)
        c = Resize<mode="linear">(b, "", k)
        d = Reshape(c, s)
        e = Gather<axis=1>(d, i)
        y = Loop(n, "", e) <body = b (int64 t, bool go, float[] v) => (bool go, float[] u) { u = Concat<axis=1>(v, d) }>
    }""").SerializeToString()


def test_every_truncation_is_refused():
    whole = sample_file()
    whole = whole[: whole.rindex(b"\x42", 0, whole.rindex(b"local"))]  # Without the last opset, which it does not use.
    convlite.load(whole, "cpu")
    for length in range(len(whole)):
        with pytest.raises(convlite.InvalidModelError, match=r"truncated|empty"):
            convlite.load(whole[:length], "cpu")


def test_damaged_files_load_or_fail_cleanly():
    whole = sample_file()
    refused = 0
    for position in range(len(whole)):
        for byte in (0, 3, 0x7F, whole[position] ^ 0x80):
            try:
                convlite.load(whole[:position] + bytes([byte]) + whole[position + 1 :], "cpu")
            except convlite.Error as error:
                assert not isinstance(error, convlite.InternalError), (position, byte)
                refused += 1
    assert refused > len(whole)


def test_nodes_may_come_in_any_order():
    model = parse("g (float[2,40] x) => (float[2,40] y) { y = Add(a, b) b = Relu(a) a = Neg(x) }")
    np.testing.assert_array_equal(load(model).run(X)[0], np.maximum(-X, 0) - X)


@pytest.mark.parametrize("op", ["Concat", "Max"])
def test_a_long_chain_does_not_exhaust_the_stack(op):
    length, attributes = 20000, {"axis": 0} if op == "Concat" else {}
    nodes = [node(op, [f"t{i}", "t0"], [f"t{i + 1}"], **attributes) for i in range(length)]
    (y,) = load(make_model(nodes, {"t0": X[0, :1]}, {f"t{length}": np.float32})).run(X[0, :1])
    np.testing.assert_array_equal(y, X[0, :1].repeat(length + 1 if op == "Concat" else 1), strict=True)


RECURSIVE = '<domain: "local", opset_import: ["": 21, "local": 1]> F (a) => (b) { b = local.F(a) }'
DOUBLING = " ".join(
    f'<domain: "local", opset_import: ["": 21, "local": 1]> F{i} (a) => (c) {{ b = {inner}(a) c = {inner}(b) }}'
    for i, inner in enumerate(["Neg", *(f"local.F{i}" for i in range(28))])
)


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ("a = Neg(y) y = Neg(a)", "", "depends on a cycle"),
        ("y = Neg(z)", "", 'Neg "y": tensor "z" is not defined'),
        ("y = Neg(x) y = Abs(x)", "", 'tensor "y" is defined twice'),
        ("y = Neg(x, x)", "", "has 2 inputs, but takes at most 1"),
        ("y = Concat(x)", "", 'attribute "axis" is missing'),
        ('y = Concat<axis="0">(x)', "", 'attribute "axis" must be an integer'),
        ("y = local.F(x)", RECURSIVE, "nest more than 32 deep"),
        ("y = local.F28(x)", DOUBLING, "more than 1000000 nodes"),
    ],
    ids=range(8),
)
def test_invalid_graphs_are_refused(nodes, functions, message):
    with pytest.raises(convlite.InvalidModelError, match=message):
        load(parse(f"g (float[1] x) => (float[1] y) {{ {nodes} }}", functions=functions))


def test_all_that_is_unsupported_is_listed(tmp_path):
    model = parse("""g (float[N,3] x) => (float[N,3] y) <float[3] w = {1, 2, 3}> {
        a = Future(x) b = Future(a) c = local.Magic(b) d = Relu<leak=1>(c) e = Pad<mode="mirror">(d) y = Add(e, w)
    }""")
    onnx.helper.set_model_props(model, {"author": "me"})
    onnx.save(model, tmp_path / "net.onnx")
    description = convlite.describe(tmp_path / "net.onnx")
    assert description == convlite.Description(
        "onnx",
        [convlite.Port("x", np.float32, (None, 3))],
        [convlite.Port("y", np.float32, (None, 3))],
        {"Add": 1, "Future": 2, "Pad": 1, "Relu": 1, "local.Magic": 1},
        3,
        12,
        [
            "Future: this operator is not supported",
            'Pad: mode "mirror" is not supported',
            'Relu: attribute "leak" is not supported',
            "local.Magic: this operator is not supported",
        ],
        {"author": "me"},
    )
    with pytest.raises(convlite.UnsupportedError) as caught:
        load(model)
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == description.unsupported


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"MGBS" + bytes(60), "a MegEngine model; convert it"),
        (pickle.dumps({"weight": 1}, protocol=2), "a PyTorch checkpoint; export"),
        (b"ftrt" + bytes(60), "a TensorRT engine; load the ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "a Git LFS pointer.*git lfs pull"),
        (b'\x08\x01\0\0\0\0\0\0{"weight":', "a safetensors file"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"\xff\xd8\xff\xe0", "neither an ONNX model nor a Darknet cfg"),
    ],
)
def test_other_kinds_of_file_are_named(contents, message, tmp_path):
    (tmp_path / "net.onnx").write_bytes(contents)
    for source in (contents, tmp_path / "net.onnx"):
        with pytest.raises(convlite.InvalidModelError, match=message):
            convlite.load(source)


def test_a_zipped_checkpoint_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.pt", "w") as archive:
        archive.writestr("net/data.pkl", pickle.dumps({}))
    with pytest.raises(convlite.InvalidModelError, match=r"net\.pt: .* PyTorch checkpoint"):
        convlite.load(tmp_path / "net.pt")


def test_real_files_of_other_kinds_are_named(data):
    models = list((data / "mge").glob("*.mge"))
    assert models
    for path in models:
        with pytest.raises(convlite.InvalidModelError, match="MegEngine"):
            convlite.load(path)
    with pytest.raises(convlite.InvalidModelError, match="Darknet weights; load the"):
        convlite.load(data / "darknet" / "yolo-fastest-1.1.weights")

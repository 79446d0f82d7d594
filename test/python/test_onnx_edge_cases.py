"""Faults that users have met in other runtimes: each with its known answer, then its whole kind against a peer."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from formulas import sigmoid
from onnx_models import make_model, one_node, onnx, parse, random, targets

target = targets("reference-fp32", "cpu-fp32", "cpu-bf16", "cuda-fp32", "cuda-fp16", "cuda-bf16")
node = onnx.helper.make_node


def floats(values):
    return np.array(values, np.float32)


def run(target, model, inputs):
    return target.load(model).run(inputs)


@pytest.mark.parametrize("opset", [11, 13, 18, 19])
@pytest.mark.parametrize(
    ("coordinates", "row"),
    [("half_pixel", [1, 1.25, 1.75, 2]), ("align_corners", [1, 4 / 3, 5 / 3, 2]), ("asymmetric", [1, 1.5, 2, 2])],
)
def test_resize_coordinates(coordinates, row, opset, target):
    arrays = floats([[[[1, 2], [3, 4]]]]), floats([]), floats([1, 1, 2, 2])
    (y,) = run(
        target, *one_node("Resize", *arrays, mode="linear", coordinate_transformation_mode=coordinates, opset=opset)
    )
    target.assert_close([y[0, 0, 0]], [floats(row)])


@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"],
)
@pytest.mark.parametrize(
    "method",
    [
        *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    ],
    ids=str,
)
def test_every_resize(coordinates, method, target):
    x, roi = random(2, 3, 8, 12), floats([0, 0, 0.13, -0.11, 1, 1, 0.83, 1.07])
    for size in [[floats([1, 1, 2, 1.75])], [floats([1, 1, 0.5, 0.65])], [None, np.array([2, 3, 1, 19])]]:
        target.assert_agrees(*one_node("Resize", x, roi, *size, coordinate_transformation_mode=coordinates, **method))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_resizes(mode, target):
    x, scales = random(1, 2, 5, 7), [1.0, 1.0, 2.0, 2.6]
    target.assert_agrees(*one_node("Upsample", x, scales=scales, mode=mode, opset=7))
    target.assert_agrees(*one_node("Upsample", x, floats(scales), mode=mode, opset=9))
    target.assert_agrees(*one_node("Resize", x, floats(scales), mode=mode, opset=10))
    target.assert_agrees(*one_node("Resize", x, floats([1, 1, 0.6, 0.6]), mode=mode, opset=10))


@pytest.mark.parametrize("opset", [10, 11, 12, 19, 22])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_window_that_starts_past_the_input_is_dropped(op, opset, target):
    x = random(1, 1, 5, 5)
    window = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4, "ceil_mode": 1}
    pool = np.max if op == "MaxPool" else np.mean
    expected = [[pool(x[..., rows, columns]) for columns in (np.s_[:2], np.s_[2:])] for rows in (np.s_[:2], np.s_[2:])]
    target.assert_close(run(target, *one_node(op, x, opset=opset, **window)), [floats([[expected]])])


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("MaxPool", {"outputs": [np.float32, np.int64]}),
        ("MaxPool", {"outputs": [np.float32, np.int64], "storage_order": 1, "dilation": 2}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
    ids=str,
)
def test_every_pool(op, options, rank, target):
    x = random(2, 3, *(8, 7, 6)[:rank])
    options = {**options, "kernel_shape": [3, 2, 3][:rank], "strides": [2, 3, 2][:rank], "opset": 22}
    if dilation := options.pop("dilation", None):
        options["dilations"] = [dilation] * rank
    paddings = [{"pads": [1] * rank + [0] * rank, "ceil_mode": ceil} for ceil in (0, 1)]
    for padding in paddings + [{"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER") if not dilation]:
        target.assert_agrees(*one_node(op, x, **options, **padding))


@pytest.mark.parametrize(("padding", "expected"), [("SAME_UPPER", [6, 7]), ("SAME_LOWER", [3, 9]), ("VALID", [6])])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_automatic_padding(padding, expected, rank, target):
    def row(values):
        return floats(values).reshape([1] * (rank + 1) + [-1])

    model = one_node("Conv", row([1, 2, 3, 4]), row([1, 1, 1]), strides=[2] * rank, auto_pad=padding)
    target.assert_close(run(target, *model), [row(expected)])


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_every_convolution(groups, rank, target):
    x, kernel = random(2, 4, *(7, 6, 5)[:rank]), (3, 2, 4)[:rank]
    common = {"group": groups, "strides": [2, 1, 3][:rank]}
    explicit = {"pads": [1, 0, 2][:rank] + [2, 1, 1][:rank], "dilations": [2, 3, 1][:rank]}
    paddings = [explicit, *({"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER"))]
    for padding in paddings:
        target.assert_agrees(*one_node("Conv", x, random(8, 4 // groups, *kernel), random(8), **common, **padding))
    extras = [{**explicit, "output_padding": [1, 0, 2][:rank]}, {"output_shape": [14, 6, 13][:rank]}]
    for padding in paddings + extras:
        weight = random(4, 8 // groups, *kernel)
        target.assert_agrees(*one_node("ConvTranspose", x, weight, random(8), **common, **padding))


def test_transposed_groups_do_not_mix(target):
    x = random(1, 3, 4, 4) * floats([0, 1, 0])[:, None, None]
    model = one_node("ConvTranspose", x, random(3, 1, 4, 4), group=3, strides=[2, 2], pads=[1] * 4)
    (y,) = run(target, *model)
    assert y.shape == (1, 3, 8, 8)
    assert y.any(axis=(0, 2, 3)).tolist() == [False, True, False]
    target.assert_agrees(*model)


@pytest.mark.parametrize("opset", [10, 11, 13])
@pytest.mark.parametrize("step", [2, -2])
def test_strided_slices(step, opset, target):
    x = random(1, 3, 4, 4)
    corners = list(itertools.product((0, 1) if step > 0 else (-1, -2), repeat=2))
    constants = {f"start{i}": np.array(corner) for i, corner in enumerate(corners)}
    constants |= {"ends": np.full(2, (2**63 - 1) * np.sign(step)) - (step < 0), "axes": [2, 3], "steps": [step] * 2}
    nodes = [node("Slice", ["x", f"start{i}", "ends", "axes", "steps"], [f"part{i}"]) for i in range(4)]
    nodes.append(node("Concat", [f"part{i}" for i in range(4)], ["y"], axis=1))
    (y,) = run(target, make_model(nodes, {"x": x}, {"y": np.float32}, constants, opset), x)
    np.testing.assert_array_equal(y, np.concatenate([x[..., i::step, j::step] for i, j in corners], 1), strict=True)


@pytest.mark.parametrize("offset_groups", [1, 2])
def test_deformable_batches(offset_groups, target):
    x, weight, bias = random(3, 4, 8, 8), random(6, 2, 3, 3), random(6)
    offset, mask = (random(3, 18 * offset_groups, 8, 8) * 16).round() / 8, random(3, 9 * offset_groups, 8, 8, low=0)
    window = {"pads": [1] * 4, "group": 2, "offset_group": offset_groups}
    model, inputs = one_node("DeformConv", x, weight, offset, bias, mask, fed=5, **window)
    loaded = target.load(model)
    alone = [loaded.run([x[[i]], weight, offset[[i]], bias, mask[[i]]])[0] for i in range(3)]
    target.assert_close(loaded.run(inputs), [np.concatenate(alone)])
    target.assert_close(loaded.run(inputs), onnx_reference(model, inputs))

    mmcv = {"padding": [1, 1], "stride": [1, 1], "dilation": [1, 1], "groups": 2, "deform_groups": offset_groups}
    modulated = one_node("mmcv.MMCVModulatedDeformConv2d", x, offset, mask, weight, bias, fed=3, **mmcv)
    target.assert_close(run(target, *modulated), loaded.run(inputs))
    plain = one_node("mmcv.MMCVDeformConv2d", x, offset, weight, fed=2, bias=0, im2col_step=32, **mmcv)
    target.assert_close(run(target, *plain), loaded.run([x, weight, offset, 0 * bias, 0 * mask + 1]))


def onnx_reference(model, inputs):
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run(None, inputs)


@pytest.mark.parametrize("count", [1, 21, 8400])
def test_broadcasts_beside_a_concat(count, target):
    nodes = [
        node("Sub", ["anchors", "distances"], ["corners"]),
        node("Mul", ["corners", "strides"], ["boxes"]),
        node("Sigmoid", ["logits"], ["scores"]),
        node("Concat", ["boxes", "scores"], ["y"], axis=1),
    ]
    inputs = {"distances": random(2, 2, count), "logits": random(2, 5, count)}
    constants = {"anchors": random(1, 2, count), "strides": random(1, count)}
    target.assert_agrees(make_model(nodes, inputs, {"y": np.float32}, constants), inputs)


ACTIVATIONS = {
    "y = Sigmoid(h)": sigmoid,
    "g = Sigmoid(h) y = Mul(h, g)": lambda x: x * sigmoid(x),
    "y = Softplus(h)": lambda x: np.logaddexp(0, x),
    "y = Mish(h)": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "s = Softplus(h) g = Tanh(s) y = Mul(g, h)": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "y = Gelu(h)": lambda x: np.maximum(x, 0),
    'y = Gelu<approximate="tanh">(h)': lambda x: np.maximum(x, 0),
    "y = Tanh(h)": np.tanh,
}


@pytest.mark.parametrize("formula", ACTIVATIONS)
@pytest.mark.parametrize(
    ("first", "further_output"),
    [("Identity(x)", ""), ("Conv(x, w)", ""), ("Conv(x, w)", ", float[1,1,1,8] h")],
    ids=["alone", "fused", "unfused"],
)
def test_large_values(first, further_output, formula, target):
    x = floats([12, -12, 20, -20, 96, -96, 1000, -1000]).reshape(1, 1, 1, 8)
    signature = f"(float[1,1,1,8] x) => (float[1,1,1,8] y{further_output}) <float[1,1,1,1] w = {{1}}>"
    y = run(target, parse(f"g {signature} {{ h = {first} {formula} }}"), x)[0]
    rtol = {"fp32": 1e-6, "fp16": 1e-3, "bf16": 8e-3}[target.precision]
    np.testing.assert_allclose(y, ACTIVATIONS[formula](x.astype(np.float64)), rtol=rtol, atol=1e-6)


def small_network():
    nodes = [
        node("Conv", ["x", "w0"], ["a"], pads=[1] * 4, strides=[2, 2]),
        node("Relu", ["a"], ["b"]),
        node("Resize", ["b", "", "scales"], ["c"]),
        node("Concat", ["c", "x"], ["d"], axis=1),
        node("Conv", ["d", "w1"], ["e"]),
        node("Shape", ["e"], ["leading"], end=2),
        node("Concat", ["leading", "rest"], ["shape"], axis=0),
        node("Reshape", ["e", "shape"], ["y"]),
    ]
    constants = {"w0": random(16, 3, 3, 3), "w1": random(8, 19, 1, 1), "scales": floats([1, 1, 2, 2]), "rest": [-1]}
    return make_model(nodes, {"x": random(1, 3, 2, 2)}, {"y": np.float32}, constants)


def test_changing_shapes(target):
    model = small_network()
    feeds = [{"x": random(*shape)} for shape in [(1, 3, 32, 32), (3, 3, 64, 48), (1, 3, 32, 32)]]
    loaded = target.load(model)
    for inputs in feeds:
        np.testing.assert_array_equal(loaded.run(inputs)[0], run(target, model, inputs)[0], strict=True)
    target.assert_agrees(model, *feeds)


def test_threads_give_the_serial_results(target):
    model = target.load(small_network())
    inputs = [random(1, 3, 8, 8) + i for i in range(8)]
    serial = [model.run(x)[0] for x in inputs]

    def mismatches(x, expected):
        return sum(not np.array_equal(model.run(x)[0], expected) for _ in range(1000))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(mismatches, inputs, serial)) == [0] * 8

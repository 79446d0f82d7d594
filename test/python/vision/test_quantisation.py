"""What the quantiser makes of small networks: where the pairs stand, the ranges, and the accuracy."""

import math

import numpy as np
import pytest
from onnx_models import onnx, open_peer, parse, random, relative_error

import convlite

SAMPLES = [np.random.default_rng(seed).standard_normal((2, 4, 8, 8), np.float32) for seed in range(6)]
CONSTANTS = {
    **{name: random(4, 4, 1, 1) + number / 9 for number, name in enumerate(("a", "b", "c", "d"))},
    "depthwise": random(4, 1, 3, 3),
    "matrix": random(4, 5),
    "vector": random(4, low=0.5, high=2),
    "column": random(4, 1, 1, low=0.5, high=2),
    **{name: np.float32(value) for name, value in {"zero": 0, "three": 3, "six": 6}.items()},
    "twice": np.float32([1, 1, 2, 2]),
}


class Written:
    """A graph from "x" to "y", quantised."""

    def __init__(self, folder, body, *, rank=4, opset=19, samples=SAMPLES, constants=None, **options):
        sizes = ",".join("?" * rank)
        model = parse(f"g (float[N,4,H,W] x) => (float[{sizes}] y) {{ {body} }}", opset)
        arrays = CONSTANTS | (constants or {})
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(arrays[name]), name) for name in arrays)
        self.source, self.path = folder / "float.onnx", folder / "int8.onnx"
        onnx.save(model, self.source)
        options = {"method": "minmax", "tolerance": math.inf, "device": "cpu"} | options
        self.report = convlite.quantize(self.source, samples, self.path, tensors=True, **options)
        onnx.checker.check_model(self.path, full_check=True)
        self.graph = onnx.load(self.path).graph
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in self.graph.initializer}
        self.pairs = {
            node.input[0]: tuple(self.constants[name] for name in node.input[1:])
            for node in self.graph.node
            if node.op_type == "QuantizeLinear"
        }

    def error(self, x=SAMPLES[0]):
        """Of the worse of convlite and ONNX Runtime."""
        (expected,) = open_peer(self.source).run(None, {"x": x})
        outputs = convlite.load(self.path, "cpu").run(x) + open_peer(self.path).run(None, {"x": x})
        return max(relative_error(actual, expected) for actual in outputs)

    def count(self, op):
        return sum(node.op_type == op for node in self.graph.node)


ACTIVATIONS = {
    "relu": "t = Relu(s)",
    "relu6": "t = Clip(s, zero, six)",
    "silu": "g = Sigmoid(s) t = Mul(s, g)",
    "mish": "p = Softplus(s) g = Tanh(p) t = Mul(g, s)",
    "hard_swish": "p = Add(s, three) g = Clip(p, zero, six) m = Mul(s, g) t = Div(m, six)",
    "residual_then_relu": "p = Add(x, s) t = Relu(p)",
    "leaky_then_residual": "p = LeakyRelu(s) t = Add(p, x)",
    "batch_norm": "p = BatchNormalization(s, vector, vector, vector, vector) t = Relu(p)",
    "scale_and_shift": "p = Mul(column, s) t = Add(p, column)",
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_one_pair_follows_all_that_a_convolution_absorbs(tmp_path, name):
    written = Written(tmp_path, f"s = Conv(x, a, vector) {ACTIVATIONS[name]} y = Conv(t, b)")
    assert written.pairs.keys() == {"x", "t"}
    assert written.count("BatchNormalization") == 0
    assert written.count("Mul") == (name in ("silu", "mish", "hard_swish"))
    if "Relu(" in ACTIVATIONS[name].replace("LeakyRelu", "") or name == "relu6":
        assert written.pairs["t"][1] == 0
    assert written.error() < 0.02


def test_weights_are_signed_with_a_scale_for_each_channel(tmp_path):
    weights = CONSTANTS["a"] * np.float32([1e-3, 1, 1e3, 0]).reshape(4, 1, 1, 1)
    written = Written(tmp_path, "[layer] y = Conv(x, a)", constants={"a": weights})
    steps, scale = written.constants["layer.weight_quantized"], written.constants["layer.weight_scale"]
    assert steps.dtype == np.int8
    assert np.abs(steps).max((1, 2, 3)).tolist() == [127, 127, 127, 0]
    assert (np.abs(steps * scale.reshape(4, 1, 1, 1) - weights) <= scale.reshape(4, 1, 1, 1) / 2).all()
    assert written.pairs["x"][1].dtype == np.uint8


def test_a_large_bias_beside_tiny_weights_fits_32_bits(tmp_path):
    assert Written(tmp_path, "y = Conv(x, a, vector)", constants={"a": CONSTANTS["a"] * 1e-12}).error() < 1e-5


def test_a_projection_shortcut_is_stored_and_the_other_branch_is_not(tmp_path):
    written = Written(tmp_path, "m = Conv(x, a) p = Conv(x, b) s = Add(m, p) t = Relu(s) y = Conv(t, c)")
    assert written.pairs.keys() == {"x", "p", "t"}
    assert written.error() < 0.02


def test_what_only_moves_elements_keeps_their_scale(tmp_path):
    body = """p = Conv(x, a) small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(p) large = Resize(small, , twice)
              s = Conv(x, wide) both = Concat<axis=1>(large, s) left, right = Split<axis=1, num_outputs=2>(both)
              u = Conv(left, c) v = Conv(right, d) y = Concat<axis=1>(u, v)"""
    written = Written(tmp_path, body, constants={"wide": 3 * CONSTANTS["b"]})
    assert written.pairs.keys() == {"x", "p", "small", "large", "s", "both", "left", "right"}
    assert len({tuple(map(float, written.pairs[name])) for name in written.pairs.keys() - {"x"}}) == 1
    assert written.error() < 0.02


@pytest.mark.parametrize(
    "product", ["y = Gemm(f, matrix)", "y = MatMul(f, matrix)", "m = Transpose(matrix) y = Gemm<transB=1>(f, m)"]
)
def test_the_classifier_is_quantised(tmp_path, product):
    written = Written(tmp_path, f"s = Conv(x, a) t = Relu(s) p = GlobalAveragePool(t) f = Flatten(p) {product}", rank=2)
    assert (written.report.quantised, written.count("Transpose")) == (["s", "y"], 0)
    assert written.error() < 0.02


def test_old_opsets_shared_weights_and_branches(tmp_path):
    body = """w = Identity(a) s = Conv(x, w) t = Relu(s) u = Conv(t, a) yes = Constant<value = bool {1}>()
              y = If(yes) <then_branch = p () => (float[?,?,?,?] q) { q = Add(s, u) },
                           else_branch = r () => (float[?,?,?,?] z) { z = Identity(t) }>"""
    written = Written(tmp_path, body, opset=11)
    assert written.report.quantised == ["s", "u"]
    assert written.error(random(3, 4, 5, 9)) < 0.02


def test_layers_after_a_selection_stay_as_they_are(tmp_path):
    body = """s = Conv(x, a) k = Constant<value = int64[1] {3}>() best, places = TopK(s, k)
              u = Conv(best, b) t = Relu(u) y = Conv(t, c)"""
    written = Written(tmp_path, body)
    assert (written.report.quantised, list(written.pairs)) == (["s"], ["x"])
    assert written.error() < 0.02


def test_narrow_channels_are_widened_where_that_changes_nothing(tmp_path):
    gains = np.float32([1, 1, 1, 1 / 30]).reshape(4, 1, 1, 1)
    constants = {"a": CONSTANTS["a"] * gains, "depthwise": CONSTANTS["depthwise"] / gains}
    # Clipping is as ReLU here, but would not be after scaling.
    errors = [
        Written(tmp_path, f"s = Conv(x, a) {step} y = Conv<group=4>(t, depthwise)", constants=constants).error()
        for step in ("t = Relu(s)", "t = Clip(s, zero)")
    ]
    assert errors[0] < 0.02 < 0.04 < errors[1]


def test_the_bias_makes_up_for_rounded_weights(tmp_path):
    weights = np.float32([1, 0.003, 0.003, 0.003] * 4).reshape(4, 4, 1, 1)  # The small ones round to zero.
    samples = [np.float32([0, 1, 1, 1]).reshape(4, 1, 1) + 0 * SAMPLES[0]]
    assert Written(tmp_path, "y = Conv(x, a)", constants={"a": weights}, samples=samples).error(samples[0]) < 0.01


def test_a_sensitive_layer_stays_in_floating_point(tmp_path):
    gains = np.float32([1, 1, 1, 1e-3]).reshape(4, 1, 1, 1)
    constants = {"a": CONSTANTS["a"] * gains, "depthwise": CONSTANTS["depthwise"] / gains}
    body = "s = Conv(x, a) t = Clip(s, zero) u = Conv<group=4>(t, depthwise) v = Conv(u, b) y = Conv(v, c)"
    spoilt = Written(tmp_path, body, constants=constants)
    assert spoilt.error() > 0.2
    before, after = (open_peer(file).run(None, {"x": np.vstack(SAMPLES)})[0] for file in (spoilt.source, spoilt.path))
    assert spoilt.report.error == pytest.approx(np.sqrt(np.mean((after - before) ** 2)) / before.std(), rel=0.01)
    written = Written(tmp_path, body, constants=constants, tolerance=0.1)
    assert (written.report.quantised, list(written.report.floating)) == (["s", "v", "y"], ["u"])
    assert written.report.floating["u"] > 0.2
    assert written.pairs.keys() == {"x", "u", "v"}
    assert written.error() < 0.03
    assert Written(tmp_path, body, constants=constants, keep=["[uv]"]).report.quantised == ["s", "y"]


@pytest.mark.parametrize(("method", "least", "most"), [("minmax", 24, 26), ("percentile", 8, 9.5), ("entropy", 7, 13)])
def test_methods_and_one_outlier(tmp_path, method, least, most):
    samples = [np.random.default_rng(seed).standard_normal((1, 4, 128, 128), np.float32) for seed in range(16)]
    samples[3][0, 0, 0, 0] = 20
    scale, zero_point = Written(tmp_path, "y = Conv(x, a)", samples=samples, method=method).pairs["x"]
    assert least < 255 * scale < most
    assert 3.5 < zero_point * scale < 5.5


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy"])
@pytest.mark.parametrize("value", [0, 3, -3])
def test_constant_inputs(tmp_path, method, value):
    samples = [0 * SAMPLES[0] + value]
    assert Written(tmp_path, "y = Conv(x, a, vector)", samples=samples, method=method).error(samples[0]) < 0.01


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("y = Relu(x)", {}, "no convolution or product"),
        ("q = QuantizeLinear(x, six) y = DequantizeLinear(q, six)", {}, "quantised already"),
        ("y = Conv(x, a)", {"samples": []}, "no tensors"),
        ("y = Conv(x, a)", {"samples": [SAMPLES[0] * np.nan]}, '"y" is empty or not finite'),
        ("y = Conv(x, a)", {"samples": [*SAMPLES * 3, SAMPLES[0] * np.inf]}, '"x" is empty or not finite'),
        ("y = Conv(x, a)", {"constants": {"a": CONSTANTS["a"] * np.nan}}, '"y" is empty or not finite'),
        ("y = Conv(x, a)", {"samples": [SAMPLES[0][:, :3]]}, "the model expects"),
        ("y = Conv(x, a)", {"keep": ["z"]}, 'no layer is called "z": the layers are y'),
        ("y = Conv(x, a)", {"keep": ["*"]}, "every layer would stay"),
        ("y = Conv(x, a)", {"method": "best"}, "minmax, percentile, entropy"),
        ("y = Conv(x, a)", {"tolerance": math.nan}, "must be positive"),
        ("y = Conv(x, a)", {"preset": "yolox"}, "take no preset"),
    ],
)
def test_errors_leave_no_file(tmp_path, body, options, message):
    with pytest.raises(convlite.Error, match=message):
        Written(tmp_path, body, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["float.onnx"]

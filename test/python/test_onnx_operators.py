"""What ONNX's node tests leave out: older opsets, constant operands, fused operators and written-out patterns."""

import numpy as np
import pytest
from onnx_models import Target, one_node, open_peer, parse, random, targets

import convlite

target = targets("cpu-fp32", "cuda-fp32", "cuda-fp16")

X = random(2, 4, 5, 6)
TOKENS = random(2, 5, 8)


def integers(*values):
    return np.array(values, np.int64)


def case(op, *arrays, **options):
    label = "-".join([op, *(f"{key}={value}" for key, value in options.items() if np.isscalar(value))])
    return pytest.param(op, arrays, options, id=label)


OLDER_OPSETS = [
    *(case(op, X, axis=axis, opset=11) for op in ("Softmax", "LogSoftmax", "Hardmax") for axis in (1, -2)),
    case("Softmax", X, opset=7),
    case("Clip", X, min=-0.5, opset=7),
    case("Slice", X, starts=[1, -4], ends=[1000, -1], axes=[1, 3], opset=9),
    case("Squeeze", X[:1, :, :1], axes=[2], opset=11),
    case("Unsqueeze", X, axes=[-1, 0], opset=11),
    case("Split", X, split=[1, 3], axis=1, outputs=[np.float32] * 2, opset=11),
    case("ReduceSum", X, axes=[0, -1], keepdims=0, opset=11),
    case("ReduceL2", X * 300, axes=[1, 3], opset=13),
    case("TopK", X, k=2, axis=1, outputs=[np.float32, np.int64], opset=9),
    case("Dropout", X, ratio=0.3, opset=7),
    case("BatchNormalization", X, *[random(4, 5, 6, low=0.5)] * 4, spatial=0, opset=7),
    *(case("Pad", X, pads=[0, 1, 2, 3, 0, 2, 1, 0], mode=mode, opset=9) for mode in ("constant", "reflect", "edge")),
    case("RoiAlign", X, np.float32([[0, 1, 4, 3], [2, 2, 2, 2]]), integers(1, 0), output_width=3, opset=10),
    case("GridSample", X, random(2, 3, 3, 2) * 1.4, mode="bicubic", padding_mode="reflection", opset=16),
]

WITHDRAWN = [
    case("Affine", X, alpha=2.0, beta=0.5, opset=8),
    case("Crop", X, border=[1, 2, 3, 0], opset=8),
    case("Crop", X, border=[2, 1, 0, 0], scale=[3, 2], opset=8),
    case("DynamicSlice", X, integers(1, -4), integers(9, -1), integers(1, 3), opset=9),
    case("ImageScaler", X, scale=0.5, bias=[1.0, -2.0, 0.0, 3.0], opset=7),
    case("ParametricSoftplus", X, alpha=2.0, beta=3.0, opset=8),
    case("Scale", X, scale=3.0, opset=8),
    case("ScaledTanh", X, alpha=2.0, beta=3.0, opset=8),
]

CONSTANT_OPERANDS = [
    *(case("Pad", X, integers(0, -1, 2, 3, 0, 1, -2, 4), mode=mode) for mode in ("constant", "reflect", "edge")),
    case("Pad", X, integers(3, 5), None, integers(-1), mode="wrap"),
    case("Gather", X, integers(3, 0, -1, 1).reshape(2, 2), axis=1),
    case("Gather", X, integers(4, 2, 0), axis=2),
    case("GatherND", X, integers(0, -1, 3, 2, 1, 1, 2, 0).reshape(2, 2, 2), batch_dims=1),
    case("ScatterND", X, integers(0, -1, 1, 2).reshape(2, 2), random(2, 5, 6), reduction="add"),
    case("Tile", X, integers(1, 2, 1, 3)),
    case("Pow", X + 2, np.float32(3)),
    case("PRelu", X, random(4, 1, 1)),
    case("Clip", X, None, np.float32(0.25)),
    case("InstanceNormalization", X, random(4), random(4) + 1),
    case("GroupNormalization", X, random(4), random(4) + 1, num_groups=2),
    case("LayerNormalization", X, random(5, 6), random(6), axis=2),
    case(
        "Col2Im", random(2, 12, 9), integers(6, 5), integers(3, 2), strides=[2, 1], dilations=[1, 3], pads=[1, 0, 1, 1]
    ),
    case("LRN", X * 9, size=3, alpha=0.1),
    case("Resize", X.transpose(0, 2, 3, 1), None, np.float32([1, 2, 1.5, 1]), mode="linear"),
    case("Resize", random(1, 2, 3, 4, 5), None, np.float32([1, 1, 2, 2, 1.4]), mode="linear"),
    case("Resize", random(1, 2, 5, 6, high=255, low=0, dtype=np.uint8), None, np.float32([1, 1, 2, 0.5])),
    case("Concat", X[:, :0], X, X[:, :0], axis=1),
    case("MatMul", TOKENS[:, :0], random(8, 3)),
    case("Conv", X[:0], random(3, 4, 3, 3)),
    *(
        case(
            "GridSample",
            random(2, 3, 4, 1, 5),
            random(2, 3, 4, 5, 3) * 1.7,
            fed=2,
            mode=mode,
            padding_mode=padding,
            align_corners=align,
        )
        for mode in ("linear", "nearest")
        for padding, align in [("zeros", 0), ("zeros", 1), ("border", 0), ("reflection", 0), ("reflection", 1)]
    ),
    case("Einsum", TOKENS, random(2, 3, 8), random(3, 7), equation="bic,bjc,jk->kbi"),
    case("Einsum", TOKENS, random(2, 8, 3, 4), equation="bqc,bchw->bqhw", fed=2),
    case("Einsum", random(2, 3, 3), random(4), equation="...ii,j"),
]


def recurrent(op, gates, direction, **options):
    count = 2 if direction == "bidirectional" else 1
    weights = random(count, gates * 3, 8), random(count, gates * 3, 3), random(count, gates * 6)
    states = [random(count, 2, 3)] * (2 if op == "LSTM" else 1)
    peepholes = [random(count, 9)] if options.pop("peepholes", False) else []
    lengths = np.int32([5, 3]) if options.pop("lengths", True) else None
    outputs = [np.float32] * (1 + len(states))
    sequence = TOKENS.transpose(1, 0, 2)
    return case(
        op,
        sequence,
        *weights,
        lengths,
        *states,
        *peepholes,
        hidden_size=3,
        direction=direction,
        outputs=outputs,
        **options,
    )


RECURRENT = [
    *(
        recurrent(op, gates, direction, lengths=lengths)
        for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]
        for direction, lengths in [("forward", True), ("reverse", False), ("bidirectional", True)]
    ),
    recurrent("GRU", 3, "bidirectional", linear_before_reset=1),
    recurrent("LSTM", 4, "forward", peepholes=True, clip=0.5),
    recurrent("LSTM", 4, "forward", input_forget=1),
    recurrent(
        "LSTM",
        4,
        "forward",
        activations=["Softsign", "Affine", "ScaledTanh"],
        activation_alpha=[0.5, 2.0],
        activation_beta=[0.1, 0.7],
    ),
    recurrent(
        "GRU",
        3,
        "forward",
        activations=["HardSigmoid", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
]

KEY_MASK = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
FUSIONS = [
    case(
        "com.microsoft.FusedConv", X, random(4, 4, 1, 1), random(4), X, activation="Clip", activation_params=[0.0, 1.0]
    ),
    case(
        "com.microsoft.FusedGemm",
        X[0, 0],
        random(3, 6),
        random(3),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    case("com.microsoft.FusedMatMul", TOKENS, TOKENS, transB=1, alpha=0.3, fed=2),
    case("com.microsoft.FusedMatMul", TOKENS, TOKENS, transA=1, transBatchA=1, transBatchB=1, fed=2),
    case("com.microsoft.Gelu", X),
    case("com.microsoft.QuickGelu", X),
    case("com.microsoft.BiasGelu", X, random(6)),
    case("com.microsoft.FastGelu", X, random(6)),
    case("com.microsoft.SkipLayerNormalization", TOKENS, TOKENS**2, random(8), random(8) + 1, random(8) * 2, fed=2),
    case("com.microsoft.SkipSimplifiedLayerNormalization", TOKENS, TOKENS**2, random(8), random(8) + 1, fed=2),
    case("com.microsoft.Attention", TOKENS, random(8, 24), random(24), KEY_MASK, num_heads=2),
    case("com.microsoft.MultiHeadAttention", TOKENS, TOKENS**2, -TOKENS, random(24), KEY_MASK, num_heads=4, fed=3),
]


@pytest.mark.parametrize(
    ("op", "arrays", "options"), OLDER_OPSETS + WITHDRAWN + CONSTANT_OPERANDS + RECURRENT + FUSIONS
)
def test_operator(op, arrays, options, target):
    target.assert_agrees(*one_node(op, *arrays, **options))


@pytest.mark.parametrize("length", [None, 4, 9])
@pytest.mark.parametrize(
    ("transform", "parts", "attributes"),
    [
        (np.fft.fft, 1, {}),
        (np.fft.fft, 2, {}),
        (np.fft.ifft, 2, {"inverse": 1}),
        (np.fft.rfft, 1, {"onesided": 1}),
        (np.fft.irfft, 2, {"inverse": 1, "onesided": 1}),
    ],
)
def test_fourier_transforms(transform, parts, attributes, length, target):
    x = random(2, 7, 3, parts)
    y = transform(x[..., 0] + 1j * x[..., 1] if parts == 2 else x[..., 0], length, 1)
    expected = np.float32(np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y[..., None])
    for model, inputs in [
        one_node("DFT", x, length and np.int64(length), opset=17, **attributes),
        one_node("DFT", x, length and np.int64(length), np.int64(-3), opset=20, **attributes),
    ]:
        target.assert_close(target.load(model).run(inputs), [expected])


def test_operators_under_other_conventions(target):
    """ONNX Runtime has no CPU kernels for these, so each is held to its answer for the standard operator."""

    def ours(*arguments, **options):
        model, inputs = one_node(*arguments, **options)
        return target.load(model).run(inputs)

    def standard(*arguments, **options):
        model, inputs = one_node(*arguments, **options)
        return open_peer(model).run(None, inputs)[0]

    def last(x):
        return x.transpose(0, 2, 3, 1)

    weight, window = random(6, 2, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    y = standard("Conv", X, weight, random(6), **window)
    target.assert_close(ours("com.microsoft.NhwcConv", last(X), last(weight), random(6), **window), [last(y)])

    affine = random(4), random(4) + 1
    y = standard("GroupNormalization", X, *affine, num_groups=2)
    target.assert_close(ours("com.microsoft.GroupNorm", X, *affine, groups=2, activation=0, channels_last=0), [y])
    silu = y / (1 + np.exp(-y))
    target.assert_close(ours("com.microsoft.GroupNorm", last(X), *affine, groups=2, activation=1), [last(silu)])

    grid = random(2, 3, 3, 2) * 1.4
    for number, (mode, padding) in enumerate([("linear", "zeros"), ("nearest", "border"), ("cubic", "reflection")]):
        y = standard("GridSample", X, grid, mode=mode, padding_mode=padding, align_corners=number % 2)
        numbers = {"interpolation_mode": number, "padding_mode": number, "align_corners": number % 2}
        for domain in ("mmcv", "mmdeploy"):
            target.assert_close(ours(f"{domain}.grid_sampler", X, grid, **numbers), [y])


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_wider_than_the_input(mode, device):
    model, inputs = one_node("Pad", X, integers(7, 13), None, integers(-1), mode=mode)
    (y,) = Target(device, "fp32").load(model).run(inputs)
    np.testing.assert_array_equal(y, np.pad(X, [(0, 0)] * 3 + [(7, 13)], mode))


BYTES = random(2, 4, 5, 6, low=0, high=256, dtype=np.uint8)
FILTERS = random(6, 2, 3, 3, low=-60, high=60, dtype=np.int8)
IN = BYTES, np.float32(0.0213), np.uint8(120)
OUT = np.float32(0.0371), np.uint8(100)
PER_CHANNEL = random(6, low=0.001, high=0.003), np.zeros(6, np.int8)
WINDOW = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}


@pytest.mark.parametrize(
    ("op", "arrays", "options"),
    [
        case("QLinearConv", *IN, FILTERS, *PER_CHANNEL, *OUT, np.arange(6, dtype=np.int32) * 999, **WINDOW),
        case("ConvInteger", BYTES, FILTERS.view(np.uint8), IN[2], OUT[1], outputs=[np.int32], **WINDOW),
        case("QLinearMatMul", *IN, FILTERS.reshape(-1, 6)[:6], *PER_CHANNEL, *OUT),
        case(
            "com.microsoft.QGemm",
            BYTES[0, 0],
            *IN[1:],
            FILTERS.reshape(-1, 6)[:6],
            *PER_CHANNEL,
            np.arange(6, dtype=np.int32) * 999,
            *OUT,
            transB=1,
        ),
        case("com.microsoft.DynamicQuantizeMatMul", X, FILTERS.reshape(-1, 6)[:6], *PER_CHANNEL, random(6)),
        case(
            "com.microsoft.MatMulIntegerToFloat",
            *(BYTES, FILTERS.reshape(-1, 6)[:6], IN[1], PER_CHANNEL[0], IN[2], PER_CHANNEL[1], random(6)),
            outputs=[np.float32],
        ),
        case("com.microsoft.QLinearAdd", *IN, BYTES[::-1], *OUT, *OUT),
        case("com.microsoft.QLinearMul", *IN, BYTES[::-1], *OUT, *OUT),
        case("com.microsoft.QLinearSigmoid", *IN, *OUT),
        case("com.microsoft.QLinearLeakyRelu", *IN, *OUT, alpha=0.1),
        case("com.microsoft.QLinearAveragePool", *IN, *OUT, kernel_shape=[2, 3]),
        case("com.microsoft.QLinearGlobalAveragePool", *IN, *OUT),
        case("com.microsoft.QLinearWhere", BYTES > 99, *IN, BYTES[::-1], *OUT, *OUT, outputs=[np.uint8]),
        case("com.microsoft.QLinearConcat", *OUT, *IN, BYTES[::-1], *OUT, axis=1, outputs=[np.uint8]),
    ],
)
def test_quantised_operator(op, arrays, options, device):
    Target(device, "fp32").assert_agrees(*one_node(op, *arrays, **options))


CONSTANTS = """<
    float half = {0.5}, float one = {1}, float two = {2}, float three = {3}, float six = {6}, float zero = {0},
    float root2 = {1.4142135}, float cubic = {0.044715}, float slope = {0.7978846}, float epsilon = {0.01},
    float[4] gain = {1, -2, 3, 0.5}, float[4,1,1] channel = {1, -2, 3, 0.5}, int64[8] border = {0, 0, 1, 0, 0, 0, 2, 1},
    int64[1] last = {-1}, int64[1] second = {1}, int64[2] rows = {-1, 4},
    float[4,4,1,1] w = {1, -2, 3, 1, 0.5, 2, -1, 0, 1, 1, 1, -3, 0, 2, -0.5, 1}
>"""
NORM = "m = ReduceMean(h, {0}) d = Sub(h, m) s = Pow(d, two) v = ReduceMean(s, {0}) e = Add(v, epsilon) r = Sqrt(e)"
PATTERNS = {
    "gelu": "a = Div(h, root2) b = Erf(a) c = Add(b, one) d = Mul(h, c) y = Mul(d, half)",
    "gelu halved first": "a = Div(h, root2) b = Erf(a) c = Add(one, b) d = Mul(half, h) y = Mul(d, c)",
    "almost gelu": "a = Div(h, two) b = Erf(a) c = Add(b, one) d = Mul(h, c) y = Mul(d, half)",
    "tanh gelu": "a = Pow(h, three) b = Mul(cubic, a) c = Add(h, b) d = Mul(slope, c) e = Tanh(d) f = Add(e, one) "
    "g = Mul(f, half) y = Mul(h, g)",
    "hard swish": "a = Add(h, three) b = Clip(a, zero, six) c = Mul(h, b) y = Div(c, six)",
    "hard sigmoid": "a = Add(h, three) b = Clip(a, zero, six) y = Div(b, six)",
    "another's gate": "a = Sigmoid(x) y = Mul(h, a)",
    "layer norm": NORM.format("last") + " n = Div(d, r) g = Mul(n, gain) y = Add(g, gain)",
    "channel norm": NORM.format("second") + " n = Div(d, r) g = Mul(channel, n) y = Add(g, channel)",
    "shifted then scaled": NORM.format("last") + " n = Div(d, r) g = Add(n, gain) y = Mul(g, gain)",
    "rms norm": "s = Mul(h, h) v = ReduceMean(s, last) e = Add(v, epsilon) r = Sqrt(e) i = Reciprocal(r) y = Mul(h, i)",
    "zero padding": "p = Pad(h, border) y = Conv(p, w)",
    "other padding": "p = Pad(h, border, one) y = Conv(p, w)",
    "across a transpose": "t = Transpose<perm=[0,2,3,1]>(h) a = Mul(t, gain) b = Add(a, x) y = Relu(b)",
    "across a reshape": "t = Transpose<perm=[0,2,3,1]>(h) r = Reshape(t, rows) a = Sub(gain, r) y = Sigmoid(a)",
    "scaled operands": "a = Mul(h, half) b = Div(x, three) p = MatMul(a, b) y = Softmax(p)",
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_written_out_pattern(pattern, target):
    model = parse(f"g (float[2,4,4,4] x) => (float[] y) {CONSTANTS} {{ h = Conv(x, w) {PATTERNS[pattern]} }}")
    target.assert_agrees(model, {"x": random(2, 4, 4, 4)})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (one_node("Gather", X, integers(4), axis=1), 'Gather "y0": index 4 is outside axis 1'),
        (one_node("Reshape", X, integers(7, -1)), r"cannot reshape \[2,4,5,6\] to \[7,-1\]"),
        (one_node("Conv", X, random(3, 5, 1, 1)), "has 4 channels, but weight .* expects 5"),
        (one_node("Conv", X, random(3, 4, 1, 1), strides=[0, 1]), "stride 0 .* must be positive"),
        (one_node("Transpose", X, perm=[0, 0, 1, 2]), "axis 0 is named twice"),
        (one_node("Pad", X, integers(*[2**62] * 8)), "past the limit"),
        (one_node("Tile", X, integers(*[2**30] * 4)), "too many elements"),
        (one_node("Resize", X, None, np.float32([1, 1, np.nan, 1])), "must be positive and finite"),
        (one_node("Einsum", X, equation="ab->a"), "does not fit"),
        (one_node("Add", X), "a required input is missing"),
    ],
)
def test_bad_operands_are_named(model, message):
    with pytest.raises(convlite.InvalidArgumentError, match=message):
        convlite.load(model[0].SerializeToString(), "cpu").run(model[1])

"""Branches, loops, functions, and sizes that depend on the data."""

import numpy as np
import pytest
from onnx_models import make_model, one_node, onnx, parse, random, targets

import convlite

target = targets("cpu-fp32", "cuda-fp32")


def test_nested_branches_follow_the_data(target):
    model = parse("""g (float[N] x) => (float[] y) <float zero = {0}> {
        total = ReduceSum<keepdims=0>(x)
        positive = Greater(total, zero)
        chosen = If(positive) <
            then_branch = a () => (float[] kept) { mask = Greater(x, zero) kept = Compress(x, mask) },
            else_branch = b () => (float[] inner) {
                negative = Less(total, zero)
                inner = If(negative) <
                    then_branch = c () => (float[] twice) { twice = Concat<axis=0>(x, x) },
                    else_branch = d () => (float[] same) { same = Identity(x) }
                >
            }
        >
        y = Add(chosen, total)
    }""")
    rows = [[1, -2, 3], [1, -2, -3], [1, -1, 0], [4, 5, 6], [1, -2, 3], [-1]]
    target.assert_agrees(model, *({"x": np.float32(row)} for row in rows))


@pytest.mark.parametrize("limit", ["limit", '""'])
def test_loop_until_a_condition(limit, target):
    model = parse(f"""g (float[2] x, int64 limit) => (float[] y, float[] history) <float bound = {{100}}> {{
        top = ReduceMax<keepdims=0>(x)
        start = Less(top, bound)
        y, history = Loop({limit}, start, x) <
            body = b (int64 i, bool going, float[] old) => (bool again, float[] grown, float[2] seen) {{
                count = Cast<to=1>(i)
                twice = Add(old, old)
                seen = Mul(x, count)
                grown = Concat<axis=0>(twice, seen)
                largest = ReduceMax<keepdims=0>(grown)
                again = Less(largest, bound)
            }}
        >
    }}""")
    runs = [([1, 2], 100), ([30, 1], 100), ([1, 2], 3), ([200, 1], 5), ([1, 2], 0)]
    target.assert_agrees(model, *({"x": np.float32(x), "limit": np.array(n)} for x, n in runs))


def test_an_endless_loop_is_refused(target):
    model = parse("""g (float[1] x) => (float[1] y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float[1] a) => (bool c, float[1] a) {}>
    }""")
    with pytest.raises(convlite.UnsupportedError, match="a loop is limited to 4096 trips"):
        target.load(model)


@pytest.mark.parametrize(
    "options",
    [
        "scan_input_axes=[1, 0]",
        "scan_input_axes=[-2, 0], scan_input_directions=[1, 0]",
        "scan_input_axes=[1, 0], scan_output_axes=[-1, 1], scan_output_directions=[0, 1]",
    ],
)
def test_scan_carries_states_along_any_axes(options, target):
    model = parse(f"""g (float[2,3] h, float[2,T,3] x, float[T,3] b, float[3,3] w)
        => (float[] last, float[] y, float[] z) {{
        last, y, z = Scan(h, x, b) <num_scan_inputs=2, {options},
            body = step (float[2,3] old, float[2,3] row, float[3] shift) => (float[] new, float[] seen, float[] n) {{
                mixed = MatMul(old, w)
                seen = Sum(mixed, row, shift)
                new = Tanh(seen)
                n = Neg(shift)
            }}
        >
    }}""")
    feeds = ({"h": random(2, 3), "x": random(2, t, 3), "b": random(t, 3), "w": random(3, 3)} for t in (1, 5))
    target.assert_agrees(model, *feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
@pytest.mark.parametrize("options", [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}])
def test_unique(options, dtype, target):
    arrays = [random(*shape, low=-2, high=2).astype(np.int8).astype(dtype) for shape in [(40, 2), (2, 40), (1, 1)]]
    model, _ = one_node("Unique", arrays[0], outputs=[dtype, np.int64, np.int64, np.int64], **options)
    target.assert_agrees(model, *({"x0": x} for x in arrays))


def test_unique_of_nothing(target):
    model, inputs = one_node("Unique", random(0), outputs=[np.float32, np.int64, np.int64, np.int64])
    assert [y.shape for y in target.load(model).run(inputs)] == [(0,)] * 4


def test_functions_take_attributes_and_omitted_inputs(target):
    functions = """
        <domain: "local", opset_import: ["": 21]>
        Bounded <slope: float = 0.5> (a, low, high) => (b) {
            leaked = LeakyRelu<alpha: float = @slope>(a)
            b = Clip(leaked, low, high)
        }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Both <slope> (a, bound) => (c, d) {
            c = local.Bounded<slope: float = @slope>(a, "", bound)
            d = local.Bounded(a)
        }"""
    graph = "g (float[9] x) => (float[9] y, float[9] z) <float top = {0.25}> { y, z = local.Both<slope=0.125>(x, top) }"
    x = random(9)
    expected = [np.minimum(np.maximum(x, x / 8), 0.25), np.maximum(x, x / 2)]
    target.assert_close(target.load(parse(graph, functions=functions)).run(x), expected)


@pytest.mark.parametrize(
    "split",
    [
        "SplitToSequence<axis=1>(x, two)",
        "SplitToSequence<axis=1>(x, sizes)",
        "SplitToSequence<axis=1, keepdims=0>(x)",
        "SplitToSequence<axis=1, keepdims=0>(x, one)",
        "SequenceConstruct(x, negated, x)",
    ],
)
def test_sequences_within_a_graph(split, target):
    model = parse(f"""g (float[2,5] x, int64 i) => (float[] part, int64 count, float[] whole, float[] pair)
        <int64 one = {{1}}, int64 two = {{2}}, int64[3] sizes = {{1, 0, 4}}> {{
        negated = Neg(x)
        parts = {split}
        part = SequenceAt(parts, i)
        count = SequenceLength(parts)
        whole = ConcatFromSequence<axis=-1>(parts)
        both = SequenceConstruct(part, part)
        pair = ConcatFromSequence<axis=1, new_axis=1>(both)
    }}""")
    target.assert_agrees(model, *({"x": random(2, 5), "i": np.array(i)} for i in (0, 1, -1)))


def test_a_loop_collects_a_sequence_as_the_data_decides(target):
    model = parse("""g (float[N,2] x) => (float[] y, float[] last) <int64 zero = {0}, float bound = {0}> {
        rows = SplitToSequence<keepdims=0>(x)
        count = SequenceLength(rows)
        nothing = SequenceEmpty()
        start = SequenceInsert(nothing, x)
        found = Loop(count, "", start) <body = b (int64 i, bool c, seq(float) old) => (bool d, seq(float) new) {
            d = Identity(c)
            row = SequenceAt(rows, i)
            total = ReduceSum<keepdims=0>(row)
            positive = Greater(total, bound)
            new = If(positive) <
                then_branch = t () => (seq(float) more) { m = Mul(x, total) more = SequenceInsert(old, m, zero) },
                else_branch = e () => (seq(float) same) { same = Identity(old) }
            >
        }>
        longer = SequenceInsert(found, x)
        shorter = SequenceErase(longer, zero)
        y = ConcatFromSequence<axis=0>(shorter)
        last = SequenceAt(shorter, zero)
    }""")
    target.assert_agrees(model, *({"x": x} for x in (random(6, 2), -random(6, 2), random(3, 2, high=0))))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = SequenceConstruct(x) y = Relu(a)", "takes no sequence"),
        ("y = SequenceLength(x)", "a tensor, not a sequence"),
        ("a = SequenceEmpty() b = SequenceErase(a) y = ConcatFromSequence<axis=0>(b)", "of 0 has no element"),
    ],
)
def test_misuses_of_a_sequence_are_named(body, message):
    with pytest.raises(convlite.Error, match=message):
        convlite.load(parse(f"g (float[2] x) => (float[] y) {{ {body} }}").SerializeToString())


def detector():
    """Suppresses boxes, then runs a convolution on the region of each one that is left."""
    node = onnx.helper.make_node
    nodes = [
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "floor"], ["kept"]),
        node("Gather", ["kept", "two"], ["numbers"], axis=1),
        node("Gather", ["kept", "zero"], ["pictures"], axis=1),
        node("Gather", ["boxes", "zero"], ["all"]),
        node("Gather", ["all", "numbers"], ["regions"]),
        node("RoiAlign", ["x", "regions", "pictures"], ["pooled"], output_height=3, output_width=3, sampling_ratio=2),
        node("Conv", ["pooled", "w"], ["y"]),
        node("Relu", ["x"], ["early"]),
    ]
    corners = random(1, 40, 2, low=0, high=6)
    inputs = {"x": random(1, 8, 12, 12), "boxes": np.concatenate([corners, corners + 5], 2), "scores": random(1, 2, 40)}
    constants = {"most": [50], "overlap": np.float32([0.4]), "floor": np.float32([0]), "zero": 0, "two": 2}
    outputs = {"y": np.float32, "kept": np.int64, "early": np.float32}
    return make_model(nodes, inputs, outputs, constants | {"w": random(5, 8, 3, 3)}), inputs


def test_layers_after_a_suppression(target):
    model, inputs = detector()
    target.assert_agrees(model, *(inputs | {"scores": inputs["scores"] - drop} for drop in (0, 0.7, 2, 0)))


def test_given_outputs_are_written_or_refused(target):
    model, inputs = detector()
    loaded = target.load(model)
    expected = loaded.run(inputs)
    out = [np.zeros_like(y) for y in expected]
    with pytest.raises(convlite.InvalidArgumentError, match='the tensor given for output "y" is'):
        loaded.run(inputs | {"scores": inputs["scores"] - 2}, out=out)
    loaded.run(inputs, out=out)
    target.assert_close(out, expected)


def test_more_counts_than_the_cache_holds(target):
    model = target.load(parse("g (bool[600] x) => (int64[1,N] y) { y = NonZero(x) }"))
    for count in [*range(600), 0, 1]:
        np.testing.assert_array_equal(model.run(np.arange(600)[::-1] < count)[0], [np.arange(600 - count, 600)])


def test_a_built_graph_may_depend_on_its_data(target):
    graph = convlite.Graph()
    graph.output("y", graph.add("NonZero", graph.input("x", (2, 3))))
    model = graph.build(target.device)
    assert model.outputs == [convlite.Port("y", np.int64, (None, None))]
    x = np.float32([[0, 1, 0], [np.nan, 0, 2]])
    np.testing.assert_array_equal(model.run(x)[0], np.nonzero(x))

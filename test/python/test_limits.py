"""Past each stated limit a model is refused by name, in a process that has 2 GB and five seconds of processor time."""

import os
import subprocess
import sys

import pytest
from onnx_models import onnx, parse

PROGRAM = """
import resource, sys
import numpy as np
import convlite

resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
try:
    model = convlite.load(sys.argv[1], "cpu", threads=1)
    inputs = [np.ones([size or 1 for size in port.shape], port.dtype) for port in model.inputs]
    print("result:", *(y.sum() for y in model.run(inputs)))
except convlite.Error as error:
    print(error)
"""


@pytest.fixture
def outcome(tmp_path):
    """What loading and running a model prints under the cap. It is a message, a file's bytes, or a file's size."""

    def run(model, weights=0, **environment):
        path = tmp_path / "net"
        path.write_bytes(model.SerializeToString() if isinstance(model, onnx.ModelProto) else b"")
        if isinstance(model, bytes):
            path.write_bytes(model)
        if isinstance(model, int):
            os.truncate(path, model)
        path.with_suffix(".weights").touch()
        os.truncate(path.with_suffix(".weights"), weights)
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
        process = subprocess.run([sys.executable, "-c", PROGRAM, path], capture_output=True, text=True, env=environment)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run


def graph(nodes, constants="int64 one = {1}", shape="1", functions=""):
    return parse(f"g (float[{shape}] x) => (float[] y) <{constants}> {{ {nodes} }}", functions=functions)


def loop(trips, body, carried="x", result="y"):
    """`body` makes `u` of `v`."""
    ports = "(int64 i, bool go, float[] v) => (bool go, float[] u)"
    return f'{result} = Loop({trips}, "", {carried}) <body = b {ports} {{ {body} }}>'


def doubling(first, depth):
    """Functions of which the last calls the `first` body 2 ** depth times."""
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    bodies = [first, *(f"b = local.F{i}(a) c = local.F{i}(b)" for i in range(depth))]
    return " ".join(f"{header} F{i} (a) => (c) {{ {body} }}" for i, body in enumerate(bodies))


def field(number, payload):
    length, size = b"", len(payload)
    while size >= 128:
        length, size = length + bytes([size % 128 + 128]), size // 128
    return bytes([number * 8 + 2]) + length + bytes([size]) + payload


def with_graph(contents):
    return b"\x08\x0a" + field(7, contents + field(12, field(1, b"y")))


def nested_ifs(depth):
    """Encoded here, since protobuf's own encoder refuses to nest so deep."""
    contents = b""
    for _ in range(depth):
        branch = field(1, b"then_branch") + field(6, contents) + b"\xa0\x01\x05"
        contents = field(1, field(4, b"If") + field(5, branch))
    return with_graph(contents)


NET = b"[net]\nchannels=1\nheight=1\nwidth=1\n"
FILLED = "k = ConstantOfShape(n) m = Add(k, k) y = Add(x, m)"
WAITS = "k = Cast<to=7>(v) u = Reshape(v, k)"
ONES = ", ".join(["1"] * 10_000)

PAST_A_LIMIT = {
    "file": (lambda: 2**31 + 1, "has 2147483649 bytes, and the limit is 2147483648"),
    "cfg": (lambda: NET + b"\n" * 2**20, "and the limit is 1048576"),
    "parts": (lambda: with_graph(field(1, b"") * 20_000_000), "more than 4000000 names and parts"),
    "nodes": (lambda: with_graph(field(1, b"") * 1_000_001), "more than 1000000 nodes"),
    "nodes in functions": (
        lambda: graph("y = local.F28(x)", functions=doubling("b = Neg(a) c = Neg(b)", 28)),
        "more than 1000000 nodes",
    ),
    "bytes in functions": (
        lambda: graph("y = local.F16(x)", functions=doubling(f"c = Constant<value_floats=[{ONES}]>()", 16)),
        "expand to more than 134217728 bytes",
    ),
    "nesting": (lambda: nested_ifs(3000), "nest more than 32 deep"),
    "rank": (lambda: graph("y = Neg(x)", shape="1,1,1,1,1,1,1,1,1"), "more than 8 axes"),
    "trips": (lambda: graph(loop("n", "u = Neg(v)"), "int64 n = {1000000000000}"), "limited to 4096 trips"),
    "unrolled layers": (
        lambda: graph(loop("n", loop("n", "u = Identity(v)", "v", result="u")), "int64 n = {4000}"),
        "unroll to more than 1000000 layers",
    ),
    "unrolled tensors": (
        lambda: graph(
            loop("n", "t = RNN(v, w, w) u = Squeeze(t, one)"),
            "int64 n = {4000}, int64[1] one = {1}, float[1,1,1] w = {1}",
            "4096,1,1",
        ),
        "unrolls to more than 2000000 tensors",
    ),
    "segments": (
        lambda: graph(loop("n", loop("n", WAITS, "v", result="u")), "int64 n = {400}"),
        "depends on the data more than 20000 times",
    ),
    "elements": (lambda: graph("y = Neg(x)", shape=f"{2**20},{2**20}"), "the limit is 274877906944"),
    "elements beside an empty axis": (lambda: graph("y = Softmax(x)", shape=f"{2**50},0"), "the limit is 274877906944"),
    "folded elements": (lambda: graph(FILLED, f"int64[1] n = {{{2**28 + 1}}}"), "the limit is 268435456 elements"),
    "table": (lambda: graph("y = Range(z, n, one)", "float z = {0}, float n = {1e9}, float one = {1}"), "is 67108864"),
    "memory": (lambda: graph("y = Neg(x)", shape=f"{2**19},{2**19}"), "1099511627776 bytes of host memory, and the"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit(limit, outcome):
    make, message = PAST_A_LIMIT[limit]
    assert message in outcome(make(), CONVLITE_MEMORY_LIMIT=str(2**34))


def test_the_memory_limit_counts_files_constants_and_arenas(outcome):
    limited = {"CONVLITE_MEMORY_LIMIT": "10000000"}
    refusal = "are in use, and the limit (CONVLITE_MEMORY_LIMIT) is 10000000"
    assert refusal in outcome(NET + b"[avgpool]", weights=2**40, **limited)
    assert refusal in outcome(
        graph("k = ConstantOfShape(n) a = Exp(k) b = Exp(a) y = Exp(b)", "int64[1] n = {1000000}"), **limited
    )
    doubled = "a = Concat<axis=0>(x, x) y = Softmax(a)"
    assert refusal in outcome(graph(doubled, shape="1000000"), **limited)
    assert float(outcome(graph(doubled, shape="500000"), **limited).split()[1]) == pytest.approx(1, abs=0.01)
    assert "must be a positive number of bytes" in outcome(graph("y = Neg(x)"), CONVLITE_MEMORY_LIMIT="2GB")


def history(condition):
    """A loop of 4,000 trips with four scan outputs, each of which counts the trips."""
    body = """b (int64 i, bool go, float[] v) => (bool on, float[] u, float[] p, float[] q, float[] r, float[] s) {
        u = Add(v, x) p = Identity(u) q = Identity(u) r = Identity(u) s = Identity(u) on = Cast<to=9>(%s) }"""
    return graph(
        f"last, a, b, c, d = Loop(n, yes, x) <body = {body % condition}> y = Sum(a, b, c, d)",
        "int64 n = {4000}, bool yes = {1}",
    )


WITHIN_THE_LIMITS = {
    "scan outputs": (lambda: history("yes"), 4 * sum(range(2, 4002))),
    "trips that depend on the data": (lambda: history("u"), 4 * sum(range(2, 4002))),
    "a long name in a loop": (
        lambda: graph(loop("n", f"{'a' * 10**6} = Neg(v) u = Abs({'a' * 10**6})"), "int64 n = {4000}"),
        1,
    ),
    "a chain": (
        lambda: graph(loop("n", loop("m", "u = Softmax(v)", "v", result="u")), "int64 n = {2000}, int64 m = {25}"),
        1,
    ),
}


@pytest.mark.parametrize("case", WITHIN_THE_LIMITS)
def test_what_could_grow_with_the_square_runs_under_the_cap(case, outcome):
    make, expected = WITHIN_THE_LIMITS[case]
    label, result = outcome(make()).split(maxsplit=1)
    assert (label, float(result)) == ("result:", pytest.approx(expected))


def test_a_cfg_of_many_keys(outcome):
    keys = b"".join(b"%x=\n" % number for number in range(150_000))
    assert outcome(NET + keys + b"[avgpool]", weights=16) == "result: 1.0\n"

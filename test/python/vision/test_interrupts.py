"""Ctrl-C ends a command, or a call, that would otherwise not end for minutes."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from darknet_files import make_cfg, pack, seeded_arrays
from PIL import Image

import convlite

onnx = pytest.importorskip("onnx")

# Far more than stopping takes, and far less than finishing would.
PATIENCE_SECONDS = 20
HEADER = '<ir_version: 10, opset_import: ["": 21]>'


@pytest.fixture(autouse=True)
def heeds_interrupts():
    """A shell starts its background jobs with SIGINT ignored, which Python and its children would inherit."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def multiplying(trips, side):
    """Scores from a Loop of large products."""
    return onnx.parser.parse_model(f"""{HEADER} g (float[1,3,8,8] x) => (float[1,{side}] y) {{
        size = Constant <value_ints = [{side}, {side}]> ()
        trips = Constant <value_int = {trips}> ()
        mean = ReduceMean <keepdims = 0> (x)
        square = Expand (mean, size)
        last = Loop (trips, "", square) <body = b (int64 i, bool go, float[] m) => (bool go, float[] n) {{
            product = MatMul (m, m)
            n = Softmax (product)
        }}>
        first = Constant <value_ints = [0]> ()
        y = Gather (last, first)
    }}""").SerializeToString()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("endless")
    (path / "net.onnx").write_bytes(multiplying(4000, 2048))
    (path / "cat").mkdir()
    Image.new("RGB", (8, 8)).save(path / "cat" / "0.png")
    (path / "cat" / "labels.tsv").write_text("0.png\t0\n")
    return path


@contextmanager
def running(*arguments, cwd):
    """The command, from the moment that its modules are imported."""
    script = "import sys, convlite.cli, convlite.__main__ as m; print(flush=True); sys.exit(m.run())"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def assert_stops(process, after):
    time.sleep(after)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == -signal.SIGINT, errors
    assert "Traceback" not in errors


@pytest.mark.parametrize(
    "line",
    [
        "run --save out.npz",
        "bench --trace out.json",
        "check",
        "classify cat --preset imagenet",
        "eval cat/labels.tsv --preset imagenet",
    ],
)
def test_a_command_stops(folder, line):
    name, *rest = line.split()
    with running(name, "net.onnx", *rest, "--device", "cpu", cwd=folder) as process:
        assert_stops(process, after=1.5)
    assert sorted(path.name for path in folder.iterdir()) == ["cat", "net.onnx"]


def test_a_command_leaves_only_whole_files(tmp_path):
    cfg = make_cfg("net channels=3 height=8 width=8", "convolutional filters=6 size=8", "yolo classes=1 anchors=8,8")
    (tmp_path / "net.cfg").write_text(cfg)
    (tmp_path / "net.weights").write_bytes(pack(seeded_arrays(cfg)))
    Image.effect_noise((1200, 1200), 99).save(tmp_path / "noise.png")  # Nearly all the time goes into saving it.
    (tmp_path / "found.json").write_text("earlier results")
    before = {*tmp_path.iterdir(), tmp_path / "drawn"}
    pictures = ["noise.png"] * 2000
    with running("detect", "net.cfg", *pictures, "--save", "drawn", "--coco", "found.json", cwd=tmp_path) as process:
        process.stdout.readline()
        assert_stops(process, after=0.1)
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "found.json").read_text() == "earlier results"
    assert {np.array(Image.open(path)).shape for path in (tmp_path / "drawn").iterdir()} == {(1200, 1200, 3)}


@contextmanager
def pressing_ctrl_c():
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        yield
    timer.join()


@pytest.mark.parametrize("kind", ["cpu", "reference"])
def test_a_run_raises_keyboard_interrupt(kind):
    """The operator after the products shows whether the run went on to its end."""
    reached = []
    convlite.register_operator("Last", lambda x: x, cpu=lambda x: reached.append(x.shape) or x)
    graph = convlite.Graph()
    y = graph.input("x", (1, None, None))
    for _ in range(100):
        y = graph.add("MatMul", y, y)
    graph.output("y", graph.add("Last", y))
    model = graph.build(kind)
    convlite.unregister_operator("Last")
    with pressing_ctrl_c():
        model.run(np.eye(4096, dtype=np.float32)[None])
    np.testing.assert_array_equal(model.run(np.float32([[[1]]]))[0], [[[1]]])
    assert reached == [(1, 1, 1)]


def test_a_load_raises_keyboard_interrupt():
    plans = []
    folding = onnx.parser.parse_model(f"""{HEADER} g (float[1] x) => (float[] y) {{
        size = Constant <value_ints = [2000, 2000]> ()
        ones = ConstantOfShape <value = float[1] {{1}}> (size)
        product = MatMul (ones, ones)
        y = Add (x, product)
    }}""")
    with pressing_ctrl_c():
        convlite.load(folding.SerializeToString(), "cpu", log=lambda *message: plans.append(message))
    assert not plans


@pytest.mark.parametrize("where", ["shape_rule", "cpu", "log", "allocate"])
def test_a_callback_passes_keyboard_interrupt_on(where):
    armed = []
    blocks = []

    def visit(place, result=None):
        if place in armed:
            armed.clear()
            raise KeyboardInterrupt
        return result

    class Allocator:
        def allocate(self, size, alignment):
            blocks.append(np.empty(size + alignment, np.uint8))
            return visit("allocate", -(-blocks[-1].ctypes.data // alignment) * alignment)

        def deallocate(self, address, size):
            pass

    convlite.register_operator("Visit", lambda x: visit("shape_rule", x), cpu=lambda x: visit("cpu", x))
    graph = convlite.Graph()
    graph.output("y", graph.add("Visit", graph.input("x", (None,))))
    model = graph.build("cpu", allocator=Allocator(), log=lambda *_: visit("log"))
    convlite.unregister_operator("Visit")
    armed.append(where)
    with pytest.raises(KeyboardInterrupt):
        model.run(np.ones(3, np.float32))
    assert model.run(np.ones(3, np.float32))[0].tolist() == [1, 1, 1]

"""The interpreter exits, or the library is unloaded, while threads are still using it."""

import subprocess
import sys
from pathlib import Path

import pytest

import convlite

START = """
import os, sys, threading, time
import numpy as np
import convlite

def build(op="Relu", **options):
    graph = convlite.Graph()
    graph.output("y", graph.add(op, graph.add("Softmax", graph.input("x", (None, 64)))))
    return graph.build(sys.argv[1], **options)

def slowly(x):
    time.sleep(0.001)
    return x

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)  # The threads ask for the GIL while the interpreter is shutting down.

convlite.register_operator("Slow", lambda x: x, cpu=slowly, cuda=slowly)
x = np.ones((8, 64), np.float32)
model, slow = build(), build("Slow")
context = convlite.Context(slow)
sys.modules["lingering"] = Lingering()
"""

FOR_EVER = """
def repeat(started):
    while True:
        try:
            {}
        except convlite.Error:
            pass
        started.set()

for _ in range(3):
    started = threading.Event()
    threading.Thread(target=repeat, args=[started], daemon=True).start()
    started.wait()
"""


def assert_exits_quietly(script, *arguments):
    outcome = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)
    assert (outcome.returncode, outcome.stderr) == (0, "")


@pytest.mark.parametrize(
    "work",
    [
        "model.run(x); convlite.ops.relu(x)",
        "slow.run(x)",
        "context.run_async(x).result()",
        "convlite.Context(build(log=lambda *_: time.sleep(0.001))).run(x)",
    ],
    ids=["runs", "custom operator", "asynchronous runs", "loading and destroying"],
)
def test_daemon_threads_are_left_at_work(device, work):
    assert_exits_quietly(START + FOR_EVER.format(work), device)


def test_a_forked_child_runs_asynchronously_and_exits():
    script = """if True:
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        (first,) = context.run_async(x).result()
        context.wait()
        if os.fork() == 0:
            sys.exit(int((context.run_async(x).result()[0] != first).any()))
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert_exits_quietly(START + script, "cpu")


def test_dlclose_leaves_the_threads_their_code():
    script = """if True:
        import _ctypes, ctypes, sys, time
        library, x, y = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
        assert library.cvl_tensor_create(1, 1, ctypes.byref(ctypes.c_int64(1 << 22)), 0, ctypes.byref(x)) == 0
        assert library.cvl_relu(x, ctypes.byref(y), None) == 0
        _ctypes.dlclose(library._handle)
        time.sleep(0.05)
        assert library.cvl_relu(x, ctypes.byref(y), None) == 0
    """
    assert_exits_quietly(script, Path(convlite.__file__).with_name("libconvlite.so.0"))

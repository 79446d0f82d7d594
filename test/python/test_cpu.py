"""What the CPU backend promises beyond right answers: the same bits, its instruction sets, and bfloat16."""

import multiprocessing
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import Target, make_model, random, relative_error

import convlite

X = np.random.default_rng(0).random((1, 3, 150, 130), dtype=np.float32)


@pytest.fixture(scope="module")
def network():
    """Large enough for chains of several bands, Winograd's tiles, and products that are split by columns."""
    rng = np.random.default_rng(1)
    layers = [
        (32, 3, 1, 1),
        (32, 3, 1, 1),
        (96, 1, 1, 1),
        (96, 3, 2, 96),
        (24, 1, 2, 1),
        (256, 3, 2, 1),
        (256, 3, 1, 1),
    ]
    nodes, weights, channels = [], [], 3
    for i, (filters, size, stride, groups) in enumerate(layers):
        weight = rng.standard_normal((filters, channels // groups, size, size), dtype=np.float32)
        weights.append(numpy_helper.from_array(weight / np.float32(np.sqrt(weight[0].size)), f"w{i}"))
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"y{i}"], **window),
            helper.make_node("Relu", [f"y{i}"], [f"x{i + 1}"]),
        ]
        channels = filters
    ports = [[helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, None)] for i in (0, len(layers))]
    return helper.make_model(helper.make_graph(nodes, "layers", *ports, weights)).SerializeToString()


def test_bits_do_not_depend_on_which_thread_takes_which_part(network):
    model = convlite.load(network, "cpu")
    (first,) = model.run(X)
    with ThreadPoolExecutor(3) as callers:
        for (again,) in callers.map(model.run, [X] * 30):
            np.testing.assert_array_equal(again, first)


def test_a_nan_reaches_only_the_outputs_that_depend_on_it(network):
    """Winograd's tiles are computed again from the file's filters, which the model must still have."""
    x = X.copy()
    x[0, 1, 70, 61] = np.nan
    model = convlite.load(network, "cpu")
    (clean,), (y,) = model.run(X), model.run(x)
    reached = np.zeros(y.shape, bool)
    reached[..., 7:11, 6:10] = True
    np.testing.assert_array_equal(np.isnan(y), reached)
    assert relative_error(y[~reached], clean[~reached]) < 2e-6


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_loaded_model_runs_after_fork(network):
    model = convlite.load(network, "cpu")
    (first,) = model.run(X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model.run(X)[0], first), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_unknown_instruction_set_is_refused(network, monkeypatch):
    monkeypatch.setenv("CONVLITE_CPU", "mmx")
    with pytest.raises(convlite.Error, match='CONVLITE_CPU is "mmx", but must be one of'):
        convlite.load(network, "cpu")


def test_bf16_stays_near_fp32(network):
    (exact,) = convlite.load(network, "cpu").run(X)
    (rounded,) = convlite.load(network, "cpu", "bf16").run(X)
    assert rounded.dtype == np.float32
    assert relative_error(rounded, exact) < 1e-2


def layered_model(tied):
    """Convolutions with panels of several widths, and a product, all large enough to be freed once packed.

    The matrix is larger than many shared caches, and `tied` moves it by one byte in the file.
    """
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "wide"], ["a"], pads=[1] * 4),
        node("Conv", ["a", "square"], ["b"]),
        node("Conv", ["b", "square" if tied else "other"], ["c"]),
        node("GlobalMaxPool", ["c"], ["d"]),
        node("Flatten", ["d"], ["flat"]),
        node("MatMul", ["flat", "matrix"], ["y"]),
    ]
    square = random(2, 300, 300, 1, 1)
    constants = {"wide": random(300, 40, 3, 3), "square": square[0], "other": square[1], "matrix": random(300, 36032)}
    return make_model(nodes, {"x": random(1, 40, 2, 2)}, {"y": np.float32}, constants)


@pytest.mark.parametrize("tied", [False, True])
def test_freed_weights_come_back_for_another_plan(tied):
    """Only the larger picture gets Winograd's method, whose filters are made from the file's."""
    feeds = ({"x": random(1, 40, side, side)} for side in (2, 16, 2))
    Target("cpu", "fp32").assert_agrees(layered_model(tied), *feeds)


def test_a_model_holds_one_copy_of_its_weights():
    def anonymous_megabytes():
        return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    x = random(1, 40, 2, 2)
    model = convlite.load(layered_model(tied=False).SerializeToString(), "cpu")
    before = anonymous_megabytes()
    model.run(x)
    assert anonymous_megabytes() - before < 15, "the weights are 43 MB"
    assert max(convlite.compare(model, x, 2e-5).errors) < 2e-5

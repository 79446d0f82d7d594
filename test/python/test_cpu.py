"""What the CPU backend promises beyond right answers: the same bits, its instruction sets, and bfloat16."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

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


def error(y, reference):
    return np.linalg.norm(y - reference) / np.linalg.norm(reference)


def test_bits_do_not_depend_on_which_thread_takes_which_part(network):
    model = convlite.load(network, "cpu")
    (first,) = model.run(X)
    with ThreadPoolExecutor(3) as callers:
        for (again,) in callers.map(model.run, [X] * 30):
            np.testing.assert_array_equal(again, first)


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
    assert error(rounded, exact) < 1e-2

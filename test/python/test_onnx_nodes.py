"""ONNX's own node tests, through convlite.backend. Each is answered rightly, or refused by name."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx_models import one_node, onnx, open_peer, random

import convlite
from convlite import backend

LEAST_PASSED = 1100  # With any release of onnx, on any device.
DOCUMENTED_PASSED = 1728
ROLES = ("input", "output")

# These stored answers are not what the specification gives. Such a case is held to ONNX Runtime's answer instead.
CONTRADICTED = re.compile(
    # Counts the overhang of the last window as padding, unlike the other tests of ceil_mode.
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    # Expects log(1 + tiny) to be tiny, though the written-out graph rounds the sum to 1 first.
    r"|logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?$"
)
# Onnx 1.24 corrected these.
OUTDATED = re.compile(
    r"qlinearmatmul_.*_int8_float32|maxunpool_export_with_output_shape|downsample_scales_.*_align_corners"
)
HAS_OUTDATED = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)

# These stored answers are themselves inexact, so such a case is held to the float64 one at the same tolerance. The
# inverse transforms store 1.9e-7 for zero. The attention tests round to float16 at each step, which uses up to the
# whole tolerance, and a GPU rounds at other steps.
INEXACT = {"cpu": re.compile(r"dft_inverse"), "cuda": re.compile(r"dft_inverse|attention_.*_fp16")}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def contents(case):
    """The model and its pairs of inputs and outputs. Older releases of onnx keep them in files."""
    if case.model is not None:
        return case.model, case.data_sets
    folder = Path(case.model_dir)
    data_sets = (
        [map(onnx.load_tensor, sorted(data.glob(f"{role}_*.pb"), key=lambda p: (len(p.name), p))) for role in ROLES]
        for data in folder.glob("test_data_set_*")
    )
    return onnx.load(folder / "model.onnx"), data_sets


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def in_float64(case, cases):
    """The outputs of onnx's reference for a case of one node, which an expanded case shares its data with."""
    from onnx.reference import ReferenceEvaluator

    name = case.name.removesuffix("_expanded")
    model, ((inputs, _),) = contents(next(each for each in cases if each.name == name))
    arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in map(to_array, inputs)]
    return ReferenceEvaluator(model).run(
        None, {port.name: x for port, x in zip(model.graph.input, arrays, strict=True)}
    )


def check(case, device, exact=None):
    model, data_sets = contents(case)
    prepared = backend.prepare(model, device.upper())
    is_disputed = CONTRADICTED.search(case.name) or (HAS_OUTDATED and OUTDATED.search(case.name))
    if any(port.dtype in ("int4", "uint4") for port in prepared.model.inputs):
        raise convlite.UnsupportedError("NumPy cannot hold packed 4-bit elements")
    for inputs, outputs in data_sets:
        feeds = {port.name: to_array(value) for port, value in zip(prepared.model.inputs, inputs, strict=True)}
        stored = open_peer(model).run(None, feeds) if is_disputed else map(to_array, outputs)
        for index, (actual, expected) in enumerate(zip(prepared.run(feeds), stored, strict=True)):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "iub":
                np.testing.assert_array_equal(actual, expected)
            else:
                rtol = max(case.rtol, 2**-6 if expected.dtype.name == "bfloat16" else 0)  # As onnx's runner.
                wanted = exact[index] if exact else expected.astype(np.float64)
                np.testing.assert_allclose(actual.astype(np.float64), wanted, rtol, case.atol)


def test_node_tests(cases, device):
    passed, wrong = 0, []
    for case in cases:
        try:
            check(case, device, in_float64(case, cases) if INEXACT[device].search(case.name) else None)
            passed += 1
        except convlite.UnsupportedError:
            pass
        except (AssertionError, convlite.Error) as error:
            wrong.append(f"{case.name}: {' '.join(str(error).split())[:200]}")
    print(f"{passed} of {len(cases)} node tests pass on {device}")
    assert not wrong, "\n".join(wrong)
    assert passed >= (DOCUMENTED_PASSED if device == "cpu" and not HAS_OUTDATED else LEAST_PASSED)


def test_backend_runs_models_and_nodes(device):
    x = random(2, 3)
    model, inputs = one_node("Relu", x)
    np.testing.assert_array_equal(backend.run_model(model, inputs, device.upper())["y0"], np.maximum(x, 0))
    node = onnx.helper.make_node("TopK", ["x", "k"], ["values", "indices"])
    values, indices = backend.run_node(node, [x, np.array([1])], device.upper())
    np.testing.assert_array_equal(values, x.max(1, keepdims=True))
    np.testing.assert_array_equal(indices, x.argmax(1, keepdims=True))
    assert backend.supports_device(device.upper())
    assert not backend.supports_device("TPU")

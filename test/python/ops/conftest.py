"""Runs the kernels on either device from NumPy arrays."""

import numpy as np
import pytest

import convlite
from convlite import ops

TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 3e-3, "bfloat16": 2.4e-2}


class Kernels:
    """Has each function of `convlite.ops`, taking and giving NumPy arrays. An array given as `out` is not changed."""

    def __init__(self, device):
        self.device = device

    def put(self, array):
        """A copy on the device."""
        return convlite.Tensor(np.array(array, order="C")).to(self.device)

    def __getattr__(self, name):
        def moved(value):
            return self.put(value) if isinstance(value, np.ndarray) else value

        def call(*arguments, **keywords):
            return getattr(ops, name)(
                *map(moved, arguments), **{key: moved(value) for key, value in keywords.items()}
            ).numpy()

        return call


@pytest.fixture
def run(device):
    return Kernels(device)


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def dtype(request):
    return (
        pytest.importorskip("ml_dtypes", reason="needs ml_dtypes").bfloat16
        if request.param == "bfloat16"
        else np.dtype(request.param)
    )


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def assert_close():
    """Holds each element to its type's tolerance, as a share of its own size plus the typical one."""

    def check(actual, expected):
        assert actual.shape == expected.shape
        tolerance = TOLERANCES[actual.dtype.name]
        finite = np.abs(expected[np.isfinite(expected)])
        typical = np.minimum(finite, 1e3).mean() if finite.size else 0
        np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance * typical)

    return check

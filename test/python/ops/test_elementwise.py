"""Fills, sums and activations."""

import numpy as np
import pytest
from formulas import sigmoid

from convlite import ops


def gated(x, gate):
    return np.where(np.isneginf(x), 0, x * gate)


ORACLES = {
    "relu": ((), lambda x: np.maximum(x, 0)),
    "leaky_relu": ((0.1,), lambda x: np.where(x > 0, x, 0.1 * x)),
    "elu": ((), lambda x: np.where(x > 0, x, np.expm1(x))),
    "clip": ((0, 6), lambda x: np.clip(x, 0, 6)),
    "sigmoid": ((), sigmoid),
    "tanh": ((), np.tanh),
    "exp": ((), lambda x: np.where(x > 89, np.inf, np.exp(x))),
    "silu": ((), lambda x: gated(x, sigmoid(x))),
    "mish": ((), lambda x: gated(x, np.tanh(np.logaddexp(0, x)))),
}


@pytest.mark.parametrize("name", ORACLES)
def test_activations(run, rng, assert_close, dtype, name):
    arguments, oracle = ORACLES[name]
    for values in [rng.uniform(-5, 5, 1031), np.tile([np.nan, np.inf, -np.inf, 0, 90, -90, 1000], 9), np.zeros((3, 0))]:
        x = values.astype(dtype)
        with np.errstate(all="ignore"):
            assert_close(getattr(run, name)(x, *arguments), oracle(x.astype(np.float64)))


@pytest.mark.parametrize("name", ORACLES)
def test_in_place_at_any_alignment_and_length(run, rng, assert_close, name):
    arguments, oracle = ORACLES[name]
    values = rng.uniform(-5, 5, 45).astype(np.float32)
    memory = run.put(values)
    part = memory[1:44]
    assert getattr(ops, name)(part, *arguments, out=part) is part
    assert_close(memory.numpy(), np.concatenate([values[:1], oracle(values[1:44].astype(np.float64)), values[44:]]))


def test_small_values_keep_their_precision(run):
    x = np.float32([1e-3, -1e-5, 1e-10, 1e-30])
    np.testing.assert_allclose(run.tanh(x), np.tanh(x), rtol=1e-6)


def test_defaults_are_those_of_pytorch(run):
    x = np.float32([-100, 100])
    np.testing.assert_allclose(run.leaky_relu(x), [-1, 100], rtol=1e-6)
    assert run.clip(x, max=3).tolist() == [-100, 3]


def test_clip_before_exp_bounds_both_sides_of_the_tail(run):
    limit = np.float32(88.3762626647949)
    x = np.float32([1, 2, 3, 4, 5, 6, 7, 8, -100, 9, 100])
    np.testing.assert_array_equal(run.clip(x, -limit, limit), np.clip(x, -limit, limit))


def test_fill(run, dtype):
    out = np.full((2, 3, 37), np.nan, dtype)
    np.testing.assert_array_equal(run.fill(out, 2.5), np.full_like(out, 2.5))
    values = np.array([1, 2, 3], dtype)
    np.testing.assert_array_equal(run.fill(out, values), np.broadcast_to(values[:, None], out.shape))


@pytest.mark.parametrize("shape", [(2, 3, 37), (3, 1), (), (4, 1, 1, 37)])
def test_add_broadcasts(run, rng, assert_close, dtype, shape):
    x, y = rng.random((2, 3, 37)).astype(dtype), np.asarray(rng.random(shape)).astype(dtype)
    wide_x, wide_y = x.astype(np.float64), y.astype(np.float64)
    assert_close(run.add(x, y), wide_x + wide_y)
    assert_close(run.add(x, y, alpha=0.3), wide_x + 0.3 * wide_y)
    assert_close(run.add(x, 1.5, alpha=2), wide_x + 3)


@pytest.mark.parametrize("name", [None, "relu", "sigmoid", "tanh", "silu", "mish"])
def test_bias_activation_in_place(run, rng, assert_close, dtype, name):
    x, bias = rng.standard_normal((2, 5, 3, 8)).astype(dtype), rng.standard_normal(5).astype(dtype)
    total = x.astype(np.float64) + bias.astype(np.float64)[:, None, None]
    memory = run.put(x)
    ops.bias_activation(memory, run.put(bias), name, out=memory)
    assert_close(memory.numpy(), ORACLES[name][1](total) if name else total)

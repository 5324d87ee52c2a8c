"""`Lanes`, and the functions written in them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamrbf.numerics import lanes, vector
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.lanes import WIDTH, load, store

EPSILON = np.finfo(float).eps


@entry_point
def apply_exp_and_log(x, exps, logs):
    for start in range(0, len(x), WIDTH):
        store(exps, start, vector.exp(load(x, start)))
        store(logs, start, vector.log(load(x, start)))


def exp_and_log(x):
    exps, logs = np.empty_like(x), np.empty_like(x)
    apply_exp_and_log(x, exps, logs)
    return exps, logs


def test_exp_to_rounding_error():
    x = np.concatenate([np.linspace(-150, 700, 80_000), np.linspace(-1, 1, 8000)])
    assert_allclose(exp_and_log(x)[0], np.exp(x), rtol=3 * EPSILON)


def test_exp_is_exact_at_zero_and_stops_at_its_floor():
    exps = exp_and_log(np.array([0, -0.0, 1e-300, -150, -151, -1e4, -1e300, -np.inf]))[0]
    assert exps.tolist() == [1.0] * 3 + [exps[3]] * 5


@entry_point
def apply_single_exp(x, exps):
    for start in range(0, len(x), lanes.width(x)):
        store(exps, start, vector.single_exp(load(x, start)))


def test_exp_in_single_precision():
    x = np.linspace(-40, 80, 16_000, dtype=np.float32)
    apply_single_exp(x, exps := np.empty_like(x))
    assert_allclose(exps, np.exp(np.maximum(x, -25), dtype=float), rtol=5e-6)


def test_log_to_rounding_error():
    near_one = 1 + np.linspace(-1e-8, 1e-8, 800)
    x = np.concatenate([np.logspace(-300, 300, 80_000), np.linspace(0.5, 2, 8000), near_one])
    assert_allclose(exp_and_log(x)[1], np.log(x), rtol=3 * EPSILON)


@entry_point
def apply_operations(a_row, b_row, out):
    a, b = load(a_row, 1), load(b_row, 0)
    store(out[0], 0, (a + b) * (a - 2) / b)
    store(out[1], 0, 1.5 - 3 / a)
    store(out[2], 0, lanes.sqrt(lanes.absolute(a)))
    store(out[3], 0, lanes.maximum(a, b))
    store(out[4], 0, lanes.minimum(a, 0.25))
    store(out[5], 0, lanes.fma(a, 2.0, b))
    store(out[6], 0, lanes.broadcast(lanes.largest(a)))
    a *= 4
    store(out[7], 0, lanes.broadcast(lanes.total(a)))


@pytest.mark.parametrize("largest", range(WIDTH))
def test_lanes_do_what_numpy_does(largest):
    a_row, b = np.random.default_rng(0).normal(size=WIDTH + 1), np.arange(WIDTH) - 3.5
    a, out = a_row[1:], np.empty((8, WIDTH))
    a[largest] = 9.0
    apply_operations(a_row, b, out)
    exact = [
        (a + b) * (a - 2) / b,
        1.5 - 3 / a,
        np.sqrt(abs(a)),
        np.maximum(a, b),
        a.clip(None, 0.25),
    ]
    assert_array_equal(out[:7], [*exact, 2 * a + b, np.full(WIDTH, 9.0)])
    assert_allclose(out[7], 4 * a.sum(), rtol=1e-14)


@entry_point
def apply_dot_and_add(a, b, length):
    product = vector.dot(a, b, length)
    vector.add_scaled(a, 0.5, b, length)
    return product


@pytest.mark.parametrize(
    ("length", "covered", "dtype"),
    [(0, 0, "f8"), (1, 8, "f8"), (8, 8, "f8"), (9, 16, "f8"), (1, 16, "f4"), (17, 32, "f4")],
)
def test_row_loops_cover_whole_lanes_and_no_more(length, covered, dtype):
    a, b = np.arange(48, dtype=dtype), np.arange(48, dtype=dtype) ** 2
    expected, product = a + 0.5 * b * (a < covered), a[:covered] @ b[:covered]
    assert apply_dot_and_add(a, b, length) == product
    assert_array_equal(a, expected)

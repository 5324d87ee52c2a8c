"""Intervals straight after `fit` hold on new rows."""

import numpy as np
import pytest

from streamrbf import MultiKernelRegressor, MultiRBFRegressor
from tests.learners.basis.problems import (
    noisy,
    points,
    swirl,
)

pytestmark = pytest.mark.filterwarnings("error")

CASES = {
    "rbf": lambda x: MultiRBFRegressor(),
    "random": lambda x: MultiRBFRegressor(centers="random", n_centers=60),
    "ols": lambda x: MultiRBFRegressor(centers="ols", n_centers=60, width=0.7, ridge=0.01),
    "optimize": lambda x: MultiRBFRegressor(centers="optimize", n_centers=20, width="neighbors"),
    "spline": lambda x: MultiRBFRegressor(transfer="thin_plate", centers=x, ridge=0),
    "own widths": lambda x: MultiRBFRegressor(
        centers=x, width="neighbors", transfer="cauchy", ridge=0
    ),
    "exact": lambda x: MultiKernelRegressor(budget=None),
    "narrow": lambda x: MultiKernelRegressor(budget=None, width=0.3, ridge=1e-3),
    "inducing": lambda x: MultiKernelRegressor(budget=60),
    "shared": lambda x: MultiKernelRegressor(coupling="shared", width=1.0, budget=60),
    "mixed": lambda x: MultiKernelRegressor(coupling="mixed", width=1.0, budget=None),
    "field": lambda x: MultiKernelRegressor(coupling="divergence_free", budget=40),
    "exact field": lambda x: MultiKernelRegressor(coupling="curl_free", width=1, ridge=0.1),
}


def coverage(make, seed, noise=0.2, rounded=False):
    x = points(1250, seed).round(0 if rounded else 15)
    y = noisy(swirl(x), noise, seed)
    lower, upper = make(x[:250]).fit(x[:250], y[:250]).predict_interval_many(x[250:], 0.9)
    return np.mean((lower <= y[250:]) & (y[250:] <= upper))


@pytest.mark.parametrize("name", CASES)
def test_nine_new_rows_in_ten_are_covered(name):
    assert np.mean([coverage(CASES[name], seed) for seed in range(3)]) == pytest.approx(
        0.9, abs=0.04
    )


@pytest.mark.parametrize("name", ["spline", "narrow"])
def test_without_noise(name):
    assert np.mean([coverage(CASES[name], seed, 0.0) for seed in range(3)]) == pytest.approx(
        0.9, abs=0.04
    )


@pytest.mark.parametrize("name", ["rbf", "spline", "exact", "narrow"])
def test_when_most_rows_are_repeats(name):
    assert np.mean(
        [coverage(CASES[name], seed, rounded=True) for seed in range(3)]
    ) == pytest.approx(0.9, abs=0.04)

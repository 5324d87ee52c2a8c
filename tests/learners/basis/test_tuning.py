"""Rows and settings that could mislead the tuning of RBF networks and kernels."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamrbf import KernelRegressor, RBFRegressor
from tests.learners.basis.problems import as_dict, hills, noisy, points, rmse

X, NEW = points(1000), 0.9 * points(300, 1)
Y = noisy(hills(X), 0.1)

each_family = pytest.mark.parametrize("family", [RBFRegressor, KernelRegressor])
each_route = pytest.mark.parametrize("route", ["learn_many", "fit"])


def taught(model, route, *rows):
    getattr(model, route)(*rows)
    return model


def error(model):
    return rmse(model.predict_many(NEW, level=False), hills(NEW))


@each_family
@each_route
@pytest.mark.parametrize("copies", [2, 4])
def test_copies_of_rows_are_not_learned_by_heart(family, route, copies):
    rows = np.tile(np.arange(300), copies)
    once, often = (taught(family(), route, X[at], Y[at]) for at in (rows[:300], rows))
    assert error(often) < 1.5 * error(once)


@each_family
def test_copies_of_rows_do_not_narrow_the_intervals(family):
    rows = np.tile(np.arange(150), 2)
    lower, upper = family().fit(X[rows], Y[rows]).predict_interval_many(X[150:])
    assert np.mean((lower < Y[150:]) & (upper > Y[150:])) > 0.82


@each_family
@each_route
@pytest.mark.parametrize("levels", [np.eye(10), np.arange(10.0)[:, None]], ids=["flags", "counts"])
def test_a_table_whose_rows_keep_coming_back_is_learned_by_heart(family, route, levels):
    random = np.random.default_rng(0)
    values, rows = random.normal(size=10), random.integers(10, size=1000)
    model = taught(family(), route, levels[rows], values[rows])
    assert rmse(model.predict_many(levels, level=False), values) < 0.05


@each_family
@each_route
@pytest.mark.parametrize("weight", [1e-25, 1e-12, 1e20])
def test_the_unit_of_the_weights_does_not_matter(family, route, weight):
    plain, weighted = (taught(family(), route, X, Y, w) for w in (1.0, weight))
    assert error(weighted) == pytest.approx(error(plain), rel=0.1)


@each_family
@each_route
def test_one_very_heavy_row_does_not_decide_the_design(family, route):
    y, w = Y.copy(), np.ones(len(X))
    y[300], w[300] = hills(X)[300], 1e6
    assert error(taught(family(), route, X, y, w)) < 1.5 * error(taught(family(), route, X, y))


@pytest.mark.parametrize("ridge", [0, 1e-12])
@pytest.mark.parametrize("budget", [100, None])
@pytest.mark.parametrize(
    ("kernel", "function"),
    [
        ("gaussian", hills),
        ("linear", lambda x: x @ [1.0, -2.0]),
        ("polynomial", lambda x: x[:, 0] ** 2 * x[:, 1]),
    ],
)
def test_a_kernel_stream_with_next_to_no_ridge(kernel, function, budget, ridge):
    model = KernelRegressor(kernel=kernel, width=3.0, ridge=ridge, budget=budget)
    model.learn_many(X[:300], function(X[:300]))
    assert rmse(pickle.loads(pickle.dumps(model)).predict_many(NEW), function(NEW)) < 0.01


@each_family
def test_a_schedule_of_forgetting_does_not_starve_rebuilds(family):
    model, unchanged = family(forgetting_factor=0.999), family(forgetting_factor=0.999)
    for row, target in zip(X, Y, strict=True):
        model.mutate({"forgetting_factor": 0.999})
        model.learn_one(as_dict(row), target)
    unchanged.learn_many(X, Y)
    assert_array_equal(model.predict_many(NEW), unchanged.predict_many(NEW))


@each_family
def test_a_rebuild_resumes_exactly_after_the_forgetting_has_changed(family):
    model, rows = family(forgetting_factor=0.99), iter(zip(X, Y, strict=True))
    while model._learner.state.backlog.count < 3:
        row, target = next(rows)
        model.learn_one(as_dict(row), target)
    model.mutate({"forgetting_factor": 1.0})
    loaded = pickle.loads(pickle.dumps(model))
    for each in model, loaded:
        each.learn_many(X[-200:], Y[-200:])
    assert_array_equal(model.predict_many(NEW), loaded.predict_many(NEW))

"""What happens to streams in service: outliers, bad labels, new units, stuck sensors, drift."""

import copy
import functools

import numpy as np
import pytest
from river import ensemble, linear_model, preprocessing

from streamrbf import NGnetRegressor

BEFORE = 2500


def saddle(n_rows, seed):
    """The noise's mean absolute size is 0.08."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1.5, 1.5, (n_rows, 3))
    return X, np.cos(2 * X[:, 0]) * X[:, 2] - X[:, 1] + random.normal(0, 0.1, n_rows)


@functools.cache
def _seasoned(model_class):
    model = model_class()
    model.learn_many(*saddle(BEFORE, 0))
    return model


@pytest.fixture
def model(single_class):
    return copy.deepcopy(_seasoned(single_class))


def errors(model, X, y, told=None):
    found = []
    for row, truth, label in zip(X.tolist(), y, y if told is None else told, strict=True):
        found.append(abs(model.predict_one(dict(enumerate(row))) - truth))
        model.learn_one(dict(enumerate(row)), float(label))
    return np.array(found)


def width(model):
    lower, upper = model.predict_interval_many(saddle(50, 9)[0], level=False)
    return np.mean(upper - lower)


@pytest.mark.parametrize("column", [0, 3])
def test_one_sentinel_does_not_spoil_a_fit(single_class, column):
    table, (X, y) = np.column_stack(saddle(1000, 0)), saddle(300, 1)
    table[77, column] = 9999
    fitted = single_class().fit(table[:, :3], table[:, 3])
    assert np.abs(fitted.predict_many(X) - y).mean() < 0.12


@pytest.mark.parametrize(
    ("column", "rows", "value"),
    [
        (0, slice(0, 15), 999),
        (0, slice(0, 300, 20), -9999),
        (3, slice(0, 8), 999),
        (3, slice(0, 100), -(2**31)),
        (3, slice(0, 300, 20), 1e30),
    ],
)
def test_sentinels_do_no_harm(model, column, rows, value):
    before, table = width(model), np.column_stack(saddle(300, 1))
    table[rows, column] = value
    model.learn_many(table[:, :3], table[:, 3])
    assert errors(model, *saddle(200, 2)).mean() < 0.13
    assert width(model) < 1.3 * before


def test_a_burst_of_garbage_that_passes_for_a_shift_is_recovered_from(model):
    X, y = saddle(2500, 1)
    y[:40] = 1e6 * np.random.default_rng(0).normal(size=40)
    model.learn_many(X, y)
    assert errors(model, *saddle(200, 2)).mean() < 0.15
    assert width(model) < 0.7


@pytest.mark.parametrize("shift", [20.0, -1e3, 1e9])
def test_a_real_shift_gets_in_within_a_few_dozen_rows(model, shift):
    X, y = saddle(80, 1)
    assert errors(model, X, y + shift)[40:].mean() < 2 * np.std(y)


@pytest.mark.parametrize("factor", [0.1, 6.0])
def test_one_bad_label_hardly_moves_a_level_that_repeats_the_last(single_class, factor):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1300, 1)), 300 + np.cumsum(random.normal(size=1300))
    told = np.where(np.arange(1300) == 1200, factor * y, y)
    assert errors(single_class(), X, y, told)[1201:].max() < 15


def test_heavy_tailed_noise_costs_little_more_than_the_running_mean(single_class):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 4)), random.pareto(2.2, 3000)
    of_mean = y[1:] - np.cumsum(y)[:-1] / np.arange(1, 3000)
    assert np.linalg.norm(errors(single_class(), X, y)[100:]) < 1.03 * np.linalg.norm(of_mean[99:])


def test_the_mean_of_a_skewed_target_is_kept(single_class):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(8000, 2)), random.lognormal(0, 1.5, 8000)
    model = single_class(forgetting_factor=1)
    model.learn_many(X, y)
    assert model.predict_many(X[:1000], level=False).mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_feature_changes_its_unit(model, unit):
    X, y = saddle(3200, 1)
    X[:, 0] *= unit
    model.learn_many(X[:3000], y[:3000])
    assert errors(model, X[3000:], y[3000:]).mean() < 0.15


def test_coverage_comes_back_after_a_stuck_sensor(model):
    X, y = saddle(400, 1)
    model.learn_many(np.tile(X[0], (4000, 1)), np.full(4000, y[0]))
    misses = 0
    for x, label in zip(map(dict, map(enumerate, X.tolist())), y.tolist(), strict=True):
        lower, upper = model.predict_interval_one(x)
        misses += not lower <= label <= upper
        model.learn_one(x, label)
    assert misses / len(y) < 0.15


def test_runs_of_equal_rows_are_no_copies_where_labels_vary(single_class):
    y = (np.random.default_rng(0).random(3000) < 0.05).astype(float)
    assert (
        np.mean(errors(single_class(), np.ones((3000, 1)), y)[1000:] ** 2) < 1.03 * y[1000:].var()
    )


def drifting(drift):
    (X, y), row = saddle(6000, 3), np.arange(6000)
    return X, y - 0.02 * row if drift == "trend" else np.where(row // 400 % 2, -y, y)


@functools.cache
def error_of_a_linear_model(drift):
    linear = preprocessing.StandardScaler() | linear_model.LinearRegression()
    return errors(linear, *drifting(drift))[4000:].mean()


@pytest.mark.parametrize("drift", ["trend", "flips"])
def test_drift_is_followed_as_well_as_by_a_linear_model(single_class, drift):
    (X, y), model = drifting(drift), single_class()
    model.learn_many(X[:4000], y[:4000])
    assert errors(model, X[4000:], y[4000:]).mean() < error_of_a_linear_model(drift)


def test_the_copies_of_bagging_are_no_change():
    X, y = saddle(1500, 0)
    bag = ensemble.BaggingRegressor(NGnetRegressor(), n_models=3, seed=0)
    assert errors(bag, X, y)[700:].mean() < 1.15 * errors(NGnetRegressor(), X, y)[700:].mean()
    assert [model.changes for model in bag] == [[], [], []]

"""Streams whose order, repeats or width could mislead the choice of a basis."""

import numpy as np
import pytest

from streamrbf import KernelRegressor, RBFRegressor
from tests.learners.basis.problems import PLAIN, noisy, points, rmse, stream

pytestmark = pytest.mark.parametrize("family", [RBFRegressor, KernelRegressor])


def wave(x):
    return np.cos(2.5 * x[:, 0])


def saddle(x):
    return np.sin(2 * x[:, 0]) * x[:, 1] + x[:, 2]


def error(model, truth, x):
    return rmse(model.predict_many(x, level=False), truth(x))


def line(low, high, n_rows, seed=0):
    return np.random.default_rng(seed).uniform(low, high, (n_rows, 1))


@pytest.mark.parametrize(("n_rows", "direction"), [(700, 1), (3000, -1)])
def test_sorted_rows_are_all_kept(family, n_rows, direction):
    x = np.sort(line(0, 10, n_rows), axis=0)[::direction]
    model = stream(family(), x, noisy(wave(x), 0.05))
    assert error(model, wave, line(0.2, 9.8, 200, 1)) < 0.05
    assert model.changes == []


@pytest.mark.parametrize("shift", [3, -8, 20])
def test_a_new_region_is_learned_and_the_old_kept(family, shift):
    x = np.vstack([line(0, 3, 12_000), line(0, 3, 800, 1) + shift])
    model, test = stream(family(), x, noisy(wave(x), 0.05)), line(0.1, 2.9, 200, 2)
    assert error(model, wave, test) < 0.02
    assert error(model, wave, test + shift) < 0.05
    assert model.changes == []


def test_rows_shown_several_times_running_are_no_change(family):
    x = points(2500, 0, 3)
    rows = np.repeat(np.arange(2500), np.random.default_rng(0).poisson(1.0, 2500))
    model = stream(family(track_level=False), x[rows], noisy(saddle(x), 0.5)[rows])
    assert model.changes == []
    assert error(model, saddle, points(300, 1, 3)) < 0.25


@pytest.mark.parametrize("seed", [100, 300, 1000])
def test_new_ground_that_is_still_being_fitted_is_no_change(family, seed):
    x, model = np.vstack([line(0, 3, 12_000), line(3, 6, 800, 1)]), family(seed=seed)
    model.learn_many(x, noisy(wave(x), 0.05))
    assert model.changes == []


@pytest.mark.parametrize("route", ["learn_many", "fit"])
def test_a_feature_that_names_the_day_does_not_explain_the_days_noise(family, route):
    random, days = np.random.default_rng(0), np.arange(2400) // 40
    x = np.c_[points(2400), random.normal(size=60)[days]]
    y = noisy(wave(x), 0.1) + random.normal(0, 0.4, 60)[days]
    model = family(**PLAIN)
    getattr(model, route)(x, y)
    assert error(model, wave, np.c_[points(500, 1), random.normal(size=500)]) < 0.16


@pytest.mark.parametrize(("route", "n_features"), [("learn_many", 80), ("fit", 30)])
def test_three_features_are_found_among_idle_ones(family, route, n_features):
    x, model = points(4500, 0, n_features), family()
    getattr(model, route)(x, noisy(saddle(x), 0.1))
    assert error(model, saddle, points(300, 1, n_features)) < 0.2


@pytest.mark.parametrize("n_rows", [10, 14])
def test_a_fit_follows_a_curve_through_few_points(family, n_rows):
    x = np.linspace(0, 4, n_rows)[:, None]
    assert error(family().fit(x, wave(x)), wave, line(0, 4, 200)) < 0.1


def test_a_fit_hardly_depends_on_the_order_of_the_rows(family):
    x, test = points(3000, 0, 3), points(1000, 1, 3)
    y, orders = (
        noisy(saddle(x), 0.1),
        (np.random.default_rng(s).permutation(3000) for s in range(3)),
    )
    errors = [error(family().fit(x[rows], y[rows]), saddle, test) for rows in orders]
    assert max(errors) < 1.5 * min(errors)


def test_rows_far_past_the_reservoir_keep_helping(family):
    x, test, model = points(60_000, 0, 3), points(1000, 1, 3), family(track_level=False)
    y = noisy(saddle(x), 0.3)
    early = error(stream(model, x[:10_000], y[:10_000]), saddle, test)
    assert error(stream(model, x[10_000:], y[10_000:]), saddle, test) < 0.75 * early


def test_a_young_learner_is_small(family):
    x = points(50, 0, 5)
    assert stream(family(), x, wave(x))._learner.nbytes < (
        60_000 if family is RBFRegressor else 200_000
    )

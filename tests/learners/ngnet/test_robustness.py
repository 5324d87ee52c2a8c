"""Noise, skew, order, runs and small samples."""

import numpy as np
import pytest

from streamrbf import NGnetRegressor


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def sine_error(model, high):
    grid = np.linspace(0.2, high - 0.2, 200)
    return rmse(model.predict_many(grid[:, None], level=False) - np.sin(2 * grid))


def ahead(model, X, y, n_blocks):
    """Each block's predictions, made before it is learned."""
    said = []
    for block in np.array_split(np.arange(len(y)), n_blocks):
        said.append(model.predict_many(X[block]))
        model.learn_many(X[block], y[block])
    return np.concatenate(said)


@pytest.mark.parametrize("n_features", [1, 4])
@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_noise_is_predicted_as_well_as_by_its_mean(n_features, sign):
    random = np.random.default_rng(n_features)
    X, y = random.normal(size=(5000, n_features)), sign * random.lognormal(0, 1.2, 5000)
    online = ahead(NGnetRegressor(track_level=False), X, y, 100)[200:]
    fitted = NGnetRegressor().fit(X[:1000], y[:1000]).predict_many(X[1000:])
    for said, seen in (online, y), (fitted, y[:1000]):
        truth = y[-len(said) :]
        assert rmse(said - truth) < 1.03 * truth.std()
        assert abs(said.mean() - seen.mean()) < 0.05 * y.std()


def test_fit_does_not_lean_towards_a_long_tail():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (4000, 2))
    y = 2 * np.sin(2 * X[:, 0]) + random.lognormal(0, 1, 4000)
    assert abs(np.mean(NGnetRegressor(16).fit(X, y).predict_many(X) - y)) < 0.03 * y.std()


@pytest.mark.parametrize("order", [1, -1])
def test_sorted_rows(order):
    random, model = np.random.default_rng(1), NGnetRegressor()
    x = np.sort(random.uniform(0, 10, 2500))[::order]
    model.learn_many(x[:, None], np.sin(2 * x) + random.normal(0, 0.05, 2500))
    assert sine_error(model, 10) < 0.05
    assert not model.changes


@pytest.mark.parametrize("lows", [(0, 4), (4, 0)])
def test_new_ground_is_learned_and_the_old_kept(lows):
    random, model = np.random.default_rng(1), NGnetRegressor()
    for low, n_rows in zip(lows, (15_000, 1000), strict=True):
        x = random.uniform(low, low + 4, n_rows)
        model.learn_many(x[:, None], np.sin(2 * x) + random.normal(0, 0.05, n_rows))
    assert sine_error(model, 8) < 0.05
    assert not model.changes


def test_a_reading_that_is_held_for_a_day_is_not_learned_by_heart():
    errors = []
    for seed in range(3):
        random, hour = np.random.default_rng(seed), np.arange(4800) % 48
        reading, offset = np.repeat(random.normal(size=(2, 100)), 48, axis=1)
        y = np.sin(hour / 4) + 0.2 * offset + random.normal(0, 0.05, 4800)
        for X in np.c_[hour, reading], hour[:, None]:
            model = NGnetRegressor(track_level=False, forgetting_factor=1)
            errors.append(np.abs(ahead(model, X, y, 100) - y)[1000:].mean())
    assert np.mean(errors[::2]) < 1.1 * np.mean(errors[1::2])


def test_only_runs_of_new_values_count_as_one_observation():
    random, row = np.random.default_rng(0), np.arange(4000)
    held = np.repeat(random.normal(size=200), 20)
    X = np.c_[random.normal(size=4000), row // 20 % 7, random.random(4000) < 0.05, held]
    model = NGnetRegressor(forgetting_factor=1)
    model.learn_many(X, X[:, 0])
    assert model._learner.state.runs.distinct == pytest.approx([1, 1, 1, 1 / 20], abs=0.01)


@pytest.mark.parametrize(("n_points", "high"), [(10, 10), (8, 7), (15, 12)])
def test_fit_follows_a_curve_through_a_few_points(n_points, high):
    x, grid = np.linspace(0, high, n_points), np.linspace(0, high, 200)
    model = NGnetRegressor().fit(x[:, None], np.sin(x))
    assert rmse(model.predict_many(grid[:, None]) - np.sin(grid)) < 0.25


def test_fit_uses_more_units_for_rows_without_noise():
    X, test = np.random.default_rng(0).uniform(-2, 2, (2, 300, 2))
    model = NGnetRegressor().fit(X, np.sin(2 * X).prod(axis=1))
    assert rmse(model.predict_many(test) - np.sin(2 * test).prod(axis=1)) < 0.12


def test_copies_of_a_row_do_not_vouch_for_each_other_in_fit():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 2)), random.normal(size=60)
    assert len(NGnetRegressor().fit(X.repeat(5, axis=0), y.repeat(5)).units) < 3

"""How `Regressor` and every family behave over time: order, change, memory and uncertainty."""

import copy
import functools

import numpy as np
import pytest

from streamrbf import Regressor


def wave(x):
    return 1.5 * np.sin(2 * x[:, 0]) * np.cos(1.5 * x[:, 1])


def places(n, seed, low=-2.0, high=2.0):
    random = np.random.default_rng(seed)
    return np.column_stack([random.uniform(low, high, n), random.uniform(-2, 2, n)])


def teach(model, x, function=wave):
    noise = np.random.default_rng(model.n_rows + 1000).normal(0, 0.1, len(x))
    model.learn_many(x, function(x) + noise)
    return model


def error(model, function=wave, **region):
    x = places(2000, 99, **region)
    return np.sqrt(np.mean((model.predict_many(x, level=False) - function(x)) ** 2))


@functools.cache
def _trained(single_class, forgetting):
    return teach(single_class(forgetting_factor=forgetting), places(20_000, 0))


def trained(single_class, forgetting="auto"):
    return copy.deepcopy(_trained(single_class, forgetting))


def progressive_errors(model, x, y):
    errors = []
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        errors.append(target - model.predict_one(dict(enumerate(row))))
        model.learn_one(dict(enumerate(row)), target)
    return np.array(errors)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_a_steady_stream_raises_no_alarm(single_class):
    assert trained(single_class).changes == []


@pytest.mark.parametrize("changed", [lambda x: -wave(x), lambda x: wave(x) + 10])
def test_an_abrupt_change_is_dated_and_followed(single_class, changed):
    model = teach(trained(single_class), places(2000, 1), changed)
    assert 20_000 < model.changes[0] < 20_200
    assert error(model, changed) < 0.1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_reversal_is_abrupt_however_slowly_the_lag_shows(single_class, seed):
    model = teach(
        teach(single_class(seed=seed), places(20_000, 0)), places(1000, 1), lambda x: -wave(x)
    )
    assert len(model.changes) == 1
    assert error(model, lambda x: -wave(x)) < 0.15


def test_a_change_in_one_region_is_followed(single_class):
    def changed(x):
        return wave(x) + np.maximum(x[:, 0] - 1, 0)

    model = teach(trained(single_class), places(4000, 1), changed)
    assert error(model, changed, low=1.0) < 0.12  # 0.58 for the old function
    assert error(model, changed, high=0.0) < 0.05


def test_slow_drift_is_followed(single_class):
    model = trained(single_class)
    for step in range(100):
        teach(model, places(100, step), lambda x, step=step: wave(x + 0.004 * step))
    assert error(model, lambda x: wave(x + 0.4)) < 0.15  # 0.7 for the old function


def test_the_half_that_the_stream_has_left_is_remembered(single_family_class):
    model = trained(single_family_class)
    before = error(model, high=0.0)
    teach(model, places(100_000, 1, low=0.0))
    assert error(model, high=0.0) <= 2 * before


def test_new_territory_is_learned_and_the_old_kept(single_class):
    model = teach(single_class(), places(10_000, 0, high=0.0))
    teach(model, places(10_000, 1, low=0.0))
    assert error(model, high=0.0) < 0.1
    assert error(model, low=0.0) < 0.1


def test_a_long_stream_keeps_improving(single_class):
    model = teach(trained(single_class), places(10_000, 1))
    early = error(model)
    assert error(teach(model, places(270_000, 2))) < early


def test_forgetting_does_not_wind_up_on_one_repeated_row(single_family_class):
    model = teach(single_family_class(forgetting_factor=0.99), places(5000, 0))
    before = error(model)
    row, n_rows = np.array([[0.5, 0.5]]), 100_000  # 0.99 ** -71_000 overflows
    model.learn_many(np.tile(row, (n_rows, 1)), np.full(n_rows, wave(row)[0]))
    assert error(model) < 2 * before


@pytest.mark.parametrize("forgetting", ["auto", 1.0])
def test_a_timestamp_that_joins_and_explains_nothing_does_little_harm(single_class, forgetting):
    model = trained(single_class, forgetting)
    teach(model, np.c_[places(100_000, 1), 1.8e9 + np.arange(100_000)])
    x = np.c_[places(2000, 99), np.full(2000, 1.8e9 + 100_000)]
    assert rms(model.predict_many(x, level=False) - wave(x)) < 0.08


def test_the_level_costs_nothing_on_shuffled_rows(single_class):
    x = places(3000, 0)
    y = wave(x) + np.random.default_rng(1).normal(0, 0.3, len(x))
    levelled, plain = (
        progressive_errors(single_class(track_level=on), x, y) for on in (True, False)
    )
    assert rms(levelled[100:]) < 1.01 * rms(plain[100:])


def test_a_random_walk_is_followed_as_by_its_last_value(single_class):
    y = np.cumsum(np.random.default_rng(0).normal(size=3000))
    errors = progressive_errors(single_class(), places(3000, 1), y)
    assert rms(errors[100:]) < 1.02 * rms(np.diff(y)[99:])


def test_a_rising_target_is_followed_past_its_range(single_class):
    time = np.arange(3000.0)
    y = 0.5 * time + np.random.default_rng(0).normal(size=3000)
    errors = progressive_errors(single_class(), time[:, None], y)
    assert rms(errors[-1000:]) < 0.9 * rms(np.diff(y)[-1000:])


def test_a_model_that_has_stopped_learning_loses_little_by_its_level(single_class):
    random = np.random.default_rng(0)
    steps = random.normal(size=(6000, 5))
    for row in range(1, len(steps)):
        steps[row] = 0.95 * steps[row - 1] + 0.3 * steps[row]
    x, y = steps[:, :4], wave(steps) + 0.3 * steps[:, 4]
    model = single_class()
    for stop in (2000, 3000, 4000):
        model.learn_many(x[model.n_rows : stop], y[model.n_rows : stop])
        levelled, plain = (
            model.predict_many(x[stop:], level=on) - y[stop:] for on in (True, False)
        )
        assert rms(levelled) < 1.5 * rms(plain)


def test_repeated_rows_are_recalled(single_family_class):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(300, 6)), random.normal(size=300)
    order = random.integers(300, size=3000)
    levelled, plain = (
        progressive_errors(single_family_class(track_level=on), x[order], y[order])
        for on in (True, False)
    )
    assert rms(levelled[1000:]) < 0.8 * rms(plain[1000:])


@pytest.mark.parametrize("noise", ["lognormal", "standard_cauchy"])
def test_intervals_cover_skewed_and_heavy_tailed_targets(single_class, noise):
    x, model, hits = places(3000, 0), single_class(), []
    y = wave(x) + 0.1 * getattr(np.random.default_rng(1), noise)(size=len(x))
    model.learn_many(x[:500], y[:500])
    for row, target in zip(map(dict, map(enumerate, x[500:].tolist())), y[500:], strict=True):
        gaussian = model.predict_dist_one(row)
        intervals = [model.predict_interval_one(row, coverage) for coverage in (0.9, 0.5)]
        central = gaussian.mu - 1.645 * gaussian.sigma, gaussian.mu + 1.645 * gaussian.sigma
        hits.append([low <= target <= high for low, high in (central, *intervals)])
        model.learn_one(row, target)
    central, ninety, fifty = np.mean(hits, axis=0)
    assert 0.85 <= central <= 0.95
    assert 0.88 <= ninety <= 0.92
    assert 0.42 <= fifty <= 0.58


def test_uncertainty_widens_away_from_the_data(single_class):
    model = trained(single_class)
    near, far = (model.predict_dist_one({0: at, 1: at}).sigma for at in (0.0, 10.0))
    assert far > 1.5 * near


def test_a_stream_without_noise_gets_a_fine_basis():
    X = np.random.default_rng(2).uniform(-1, 1, (6000, 2))
    y, model = np.sin(5 * X[:, 0]) * np.cos(5 * X[:, 1]), Regressor()
    model.learn_many(X[:5000], y[:5000])
    assert np.std(model.predict_many(X[5000:], level=False) - y[5000:]) < 0.008

"""The default models' intervals, against distributions that are known."""

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf import MultiRegressor, NGnetRegressor, Regressor

N_ROWS, WARM_UP, BLOCK = 4000, 500, 10
SHARES = 0.05, 0.5, 0.95


def prices(x, random):
    return np.exp(7 + 0.9 * x[:, 0] + 0.3 * np.sin(2 * x[:, 1]) + random.normal(0, 0.4, len(x)))


def counts(x, random):
    return random.poisson(np.exp(1 + x[:, 0] + 0.4 * x[:, 1])).astype(float)


def widening(x, random):
    """The noise grows ninefold along the second feature, from 0.1 to 0.9."""
    return np.sin(2 * x[:, 0]) + (0.5 + 0.2 * np.clip(x[:, 1], -2, 2)) * random.normal(size=len(x))


def sample(target, n_rows=N_ROWS, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, 3))
    return x, target(x, random)


def progressive(model, x, y, block=BLOCK):
    """(shares, rows): the quantiles that were given before each block's labels."""
    said = []
    for start in range(0, len(y), block):
        rows = slice(start, start + block)
        said.append([model.predict_quantile_many(x[rows], share) for share in SHARES])
        model.learn_many(x[rows], y[rows])
    return np.hstack(said)[:, WARM_UP:], y[WARM_UP:]


def by_fifths(values, key):
    return np.array([fifth.mean() for fifth in np.array_split(values[np.argsort(key)], 5)])


@pytest.mark.parametrize("target", [prices, counts])
def test_skewed_targets_are_covered_at_every_height(target):
    (lower, median, upper), y = progressive(Regressor(), *sample(target))
    covered = np.array(by_fifths((lower <= y) & (y <= upper), median))
    tails = np.array([np.mean(y < lower), np.mean(y > upper)])
    if np.any(y % 1):
        assert covered == pytest.approx(0.9, abs=0.05) and tails == pytest.approx(0.05, abs=0.01)
    else:  # a bound takes in the whole count that it is nearest to
        assert covered == pytest.approx(0.94, abs=0.045) and np.all(tails < 0.06)
    assert np.mean(y > median) == pytest.approx(0.5, abs=0.04)
    assert np.all((lower >= 0) & (lower <= median) & (median <= upper))
    assert np.median(upper - median) > 1.15 * np.median(median - lower)


def test_the_width_follows_the_noise_along_a_feature():
    x, y = sample(widening)
    (lower, _, upper), y = progressive(Regressor(), x, y)
    along = x[WARM_UP:, 1]
    widths = by_fifths(2 * 1.645 * (0.5 + 0.2 * np.clip(along, -2, 2)), along)
    assert by_fifths(upper - lower, along) == pytest.approx(widths, abs=0.3)  # from 0.76 to 2.53
    assert by_fifths((lower <= y) & (y <= upper), along) == pytest.approx([0.9] * 5, abs=0.05)


def test_a_day_ahead_is_covered_though_its_errors_come_in_runs():
    x, y = sample(lambda x, random: x[:, 0] + np.cumsum(random.normal(0, 0.1, len(x))), 6000)
    (lower, _, upper), y = progressive(Regressor(), x, y, block=24)
    assert 0.87 <= np.mean((lower <= y) & (y <= upper)) <= 0.93


def test_a_late_label_is_scored_by_the_interval_that_it_was_given():
    (x, y), model, row = sample(widening, 900), Regressor(), {0: 0.1, 1: 0.2, 2: 0.3}
    model.learn_many(x[:800], y[:800])
    bounds = model.predict_interval_one(row)
    model.learn_many(x[800:], 2 * y[800:])
    assert [model.score_one(row, bound) for bound in bounds] == pytest.approx([0.9, 0.9])


def test_bounds_go_below_zero_once_the_stream_does():
    (x, y), model = sample(counts, 600), Regressor()
    model.learn_many(x, y)
    assert model.predict_quantile_many(3 * x, 0.001, level=False).min() == 0
    model.learn_many(x, y - 3)
    assert model.predict_quantile_many(x, 0.05, level=False).min() < -2


def test_fit_and_merge_keep_each_target_s_own_spread():
    def frames(seed, targets):
        random = np.random.default_rng(seed)
        x = random.normal(size=(2000, 3))
        return pd.DataFrame(x), pd.DataFrame({each.__name__: each(x, random) for each in targets})

    orders = [prices, widening], [widening, prices]
    shards = [MultiRegressor().fit(*frames(seed, order)) for seed, order in enumerate(orders)]
    x, y = frames(5, orders[0])
    for model in shards[0], streamrbf.merge(shards):
        lower, upper = model.predict_interval_many(x, level=False)
        assert ((lower <= y) & (y <= upper)).mean().tolist() == pytest.approx([0.9] * 2, abs=0.04)
        widths = by_fifths((upper - lower)["prices"].to_numpy(), x[0])
        assert widths[-1] > 4 * widths[0]


def test_a_family_keeps_symmetric_intervals():
    (x, y), model = sample(prices, 600), NGnetRegressor()
    model.learn_many(x, y)
    lower, upper = model.predict_interval_many(x)
    assert lower == pytest.approx(np.maximum(2 * model.predict_many(x) - upper, 0))

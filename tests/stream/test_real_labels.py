"""Real labels and columns are taken for what they are, and stray ones change little."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from streamrbf import Classifier, KernelRegressor, NGnetRegressor, RBFRegressor, Regressor, merge

pytestmark = pytest.mark.filterwarnings("ignore:outliers set aside")
KINDS = pytest.mark.parametrize("kind", [Regressor, RBFRegressor])


@pytest.fixture(params=["fit", "learn_many"])
def teach(request):
    def taught(model, X, y):
        getattr(model, request.param)(X, y)
        return model

    return taught


def table(n_rows, seed=0):
    """The noise's deviation is 0.1."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-2, 2, (n_rows, 2)), columns=["u", "v"])
    return X, (np.cos(2 * X.u) + X.v + random.normal(0, 0.1, n_rows)).to_numpy(), random


def error(model, X, y):
    return np.sqrt(np.mean((np.asarray(model.predict_many(X, level=False)) - y) ** 2))


def coverage(model, X, y):
    lower, upper = model.predict_interval_many(X, level=False)
    return np.mean((lower <= y) & (y <= upper))


# Far labels.


@pytest.mark.parametrize("rule", ["tier == 'gold'", "u > 1.7", "u > 0.5 and v < -1"])
def test_a_far_label_that_the_features_predict_is_learned(teach, rule):
    X, y, random = table(2000)
    X["tier"] = random.choice(["free", "team", "gold"], 2000, p=[0.7, 0.25, 0.05])
    is_far = X.eval(rule).to_numpy()
    model = teach(Regressor(), X, np.where(is_far, 750, y))
    assert np.median(model.predict_many(X[is_far], level=False)) == pytest.approx(750, rel=0.05)
    assert model.health["set_aside"] <= 3  # those among the first 16 rows


@KINDS
@pytest.mark.parametrize("rows", ["anywhere", "a fifth of a region", "a burst", "half of the last"])
def test_what_nothing_predicts_is_set_aside_counted_and_said_once(teach, kind, rows):
    X, y, random = table(1500)
    X["row"], luck = X.index, random.random(1500)
    is_far = {
        "anywhere": luck < 0.1,
        "a fifth of a region": (luck < 0.2) & (X.u > 1),
        "a burst": (X.row >= 700) & (X.row < 760),
        "half of the last": (luck < 0.5) & (X.row > 1400),
    }[rows]
    with warnings.catch_warnings(record=True, action="always") as said:
        model = teach(kind(), X, np.where(is_far, -888, y))
        model.learn_one({"u": 0.0, "v": 0.0, "row": 1500}, 1e9)
    assert len(said) == 1
    assert f"{is_far.sum()} so far, such as the label -888" in str(said[0].message)
    assert model.health["set_aside"] == is_far.sum() + 1
    assert error(model, X, y) < 0.15


def test_a_merge_keeps_the_far_labels_and_the_count():
    X, y, _ = table(1200)
    y, shards = np.where(X.u > 1.7, 750, y), [Regressor(), Regressor()]
    y[[300, 900]] = 1e9
    for shard, rows in zip(shards, (slice(600), slice(600, None)), strict=True):
        shard.fit(X[rows], y[rows])
    merged = merge(shards)
    assert merged.predict_one({"u": 1.9, "v": 0}, level=False) == pytest.approx(750, rel=0.05)
    assert merged.health["set_aside"] == 2


def test_far_labels_are_judged_alike_in_a_loop_a_batch_and_after_saving():
    X, y, _ = table(400)
    y, whole, parts = np.where(X.u > 1.8, 750, y), Regressor(), Regressor()
    whole.learn_many(X, y)
    for index, row in enumerate(X.to_dict("records")):
        parts = pickle.loads(pickle.dumps(parts)) if index % 45 == 0 else parts
        parts.learn_one(row, y[index])
    np.testing.assert_equal(parts._pipeline.to_arrays(), whole._pipeline.to_arrays())


@pytest.mark.parametrize("column", [1, 2])
def test_a_wild_value_after_a_constant_start_spoils_nothing(single_class, column):
    X, y, _ = table(900)
    rows = np.c_[X, y]
    rows[:80, 1:], rows[40, column] = 0.0, 7777.0
    model = single_class()
    model.learn_many(rows[:, :2], rows[:, 2])
    X, y, _ = table(300, 1)
    assert error(model, X.to_numpy(), y) < 0.35


# Properties.


@pytest.mark.parametrize("seed", range(2))
def test_the_names_and_order_of_columns_leave_the_error_alone(teach, seed):
    X, y, random = table(2500, seed)
    codes = random.integers(8, size=(11, 2500))
    y = y + random.normal(size=(8, 8))[codes[0], codes[1]] + (codes[2] - 3.5) * X.u.to_numpy() / 2
    X[[f"c{n:02}" for n in range(11)]] = np.char.add("k", codes.T.astype(str))
    renamed = X.rename(columns={"c00": "x", "c01": "y", "c02": "z"}).iloc[:, ::-1]
    errors = [
        error(teach(Regressor(), Z[:2000], y[:2000]), Z[2000:], y[2000:]) for Z in (X, renamed)
    ]
    assert max(errors) < 1.3 * min(errors) < 0.5 * np.std(y)


@KINDS
@pytest.mark.parametrize("step", [1, 8, 13, -60])
def test_a_counter_leaves_the_error_alone(teach, kind, step):
    X, y, _ = table(3000, abs(step))
    tables = X.assign(n=10**9 + step * X.index), X
    errors = [error(teach(kind(), Z[:1500], y[:1500]), Z[1500:], y[1500:]) for Z in tables]
    assert errors[0] < 1.2 * errors[1]


@pytest.mark.parametrize("kind", [RBFRegressor, KernelRegressor])
def test_a_feature_by_which_the_rows_are_sorted_is_still_learned(teach, kind):
    X = np.random.default_rng(0).uniform(-2, 2, (3000, 5))
    truth = np.sin(3 * X[:, 0]) * np.cos(X[:, 1])
    y, order = truth + np.random.default_rng(1).normal(0, 0.1, 3000), np.argsort(X[:2500, 0])
    assert error(teach(kind(), X[order], y[order]), X[2500:], truth[2500:]) < 0.15  # flat, 0.45


def daily(n_days, seed=0):
    """A trend, a season and noise of deviation 2."""
    days, noise = np.arange(n_days), np.random.default_rng(seed).normal(0, 2, n_days)
    X = pd.DataFrame({"day": pd.date_range("2019-03-01", periods=n_days)})
    return X, 50 + 0.2 * days + 8 * np.sin(days * 2 * np.pi / 365.25) + noise


@pytest.mark.parametrize(
    ("row", "stray"), [(3, "1970-01-01"), (500, "1900-01-01"), (600, "2022-01-01"), (400, 1e6)]
)
def test_one_stray_date_or_label_leaves_a_trend_to_be_followed(teach, row, stray):
    X, y = daily(1100)
    if isinstance(stray, str):
        X.loc[row, "day"] = pd.Timestamp(stray)
    else:
        y[row] = stray
    assert error(teach(Regressor(), X[:900], y[:900]), X[900:], y[900:]) < 6  # flat, it is 25


def test_a_rise_that_came_in_one_step_is_not_carried_on(teach):
    X, y, _ = table(2000)
    model = teach(Regressor(), X.assign(n=X.index), y + 2 * (X.index > 1400))
    soon, late = (model.predict_many(X.assign(n=n), level=False) for n in (2100, 4000))
    np.testing.assert_allclose(soon, late)


# Categories, gaps and the calendar.


@pytest.mark.parametrize(("n_later", "limit"), [(2500, 1.5), (10_000, 2.5)])
def test_an_absent_category_keeps_its_value_while_new_ones_arrive(n_later, limit):
    X, y, random = table(1500 + n_later)
    size = np.r_[random.choice([10, 20, 30], 1500), random.choice([80, 120, 160], n_later)]
    X["shop"], model = [f"{n} seats" for n in size], Regressor()
    model.learn_many(X, y + size)
    assert error(model, X[:1500], (y + size)[:1500]) < limit


@pytest.mark.parametrize("kind", [Regressor, RBFRegressor, NGnetRegressor])
def test_that_a_number_is_missing_is_learned(teach, kind):
    X, y, random = table(2500)
    X["w"] = random.normal(size=2500)
    y = y + np.where(is_gone := random.random(2500) < 0.15, -3, 0.1 * X.w)
    X.loc[is_gone, "w"] = np.nan
    assert error(teach(kind(), X[:2000], y[:2000]), X[2000:], y[2000:]) < 0.3


def test_chance_gaps_are_still_filled_with_the_mean(teach):
    X, y, random = table(1500)
    model = teach(Regressor(), X.assign(v=X.v.mask(random.random(1500) < 0.1)), y)
    assert np.isnan(model._pipeline.stream.features.gap).all()


@pytest.mark.parametrize(("hours", "day"), [(24, "is_month_end"), (6, "is_month_start")])
def test_a_day_of_the_month_is_learned(teach, hours, day):
    times = pd.date_range("2018-01-01", "2021-12-31", freq=f"{hours}h")
    X, is_due, is_past = pd.DataFrame({"t": times}), getattr(times, day), times.year < 2021
    y = 20 + 30 * is_due + np.random.default_rng(0).normal(0, 2, len(times))
    model = teach(Regressor(), X[is_past], y[is_past])
    assert error(model, X[is_due & ~is_past], 50) < 6


def test_a_small_series_does_not_suffer_from_a_large_one(teach):
    X, _, random = table(3000)
    size = random.choice([2, 30, 400, 9000], 3000)
    X["site"], y = (
        [f"site {n}" for n in size],
        size * (1 + 0.05 * X.u + random.normal(0, 0.05, 3000)),
    )
    model, small = teach(Regressor(), X[:2500], y[:2500]), (X.index >= 2500) & (size == 2)
    assert np.abs(model.predict_many(X[small]) / y[small] - 1).mean() < 0.15


@pytest.mark.parametrize("sizes", [(2, 200), (2, 200, 200_000), (1, 10, 100, 1000)])
def test_each_small_series_learns_its_own_slope(teach, sizes):
    X, _, random = table(2000)
    site = random.integers(len(sizes), size=2000)
    size, X["site"] = np.take(sizes, site), [f"site {n}" for n in site]
    truth = size * (2 + 0.3 * (-1) ** site * X.u / X.u.std())
    model = teach(Regressor(), X[:1500], (truth + size * random.normal(0, 0.03, 2000))[:1500])
    errors = ((model.predict_many(X[1500:]) - truth[1500:]) / size[1500:]) ** 2
    assert errors.groupby(site[1500:]).mean().max() ** 0.5 < 0.15  # a series' mean has 0.3


# Probabilities and intervals.


@pytest.mark.parametrize("count", [4, 12])
def test_a_rare_class_gets_about_its_share(teach, count):
    X, y, random = table(3000)
    classes = np.where(y > 0, "up", "down")
    classes[random.choice(3000, count, replace=False)] = "rare"
    model = teach(Classifier(), X, classes)
    share = np.asarray(model.predict_proba_many(table(2000, 1)[0]))[:, model.classes.index("rare")]
    assert 1 / 3 < share.mean() * 3000 / count < 3


@KINDS
def test_the_interval_widens_for_a_feature_that_matters_and_is_missing_or_far(teach, kind):
    X, y, random = table(1500)
    X["idle"] = random.normal(size=1500)
    model = teach(kind(), X, y)
    assert coverage(model, X.assign(v=np.nan), y) > 0.8
    assert coverage(model, X.assign(v=X.v + 5), y + 5) > 0.8
    lower, upper = model.predict_interval_many(X.assign(idle=np.nan), level=False)
    assert np.mean(upper - lower) < 0.5


@KINDS
def test_counts_are_covered_at_each_level_and_never_negative(teach, kind):
    random = np.random.default_rng(0)
    X = random.uniform(-3, 1.5, (4000, 1))
    y = random.poisson(np.exp(X[:, 0]))
    model = teach(kind(), X, y)
    for low in -3, -1.5, 0, 1:
        rows = (X[:, 0] > low) & (X[:, 0] < low + 0.5)
        assert coverage(model, X[rows], y[rows]) > 0.83
    assert min(model.predict_many(X).min(), model.predict_interval_many(X)[0].min()) >= 0

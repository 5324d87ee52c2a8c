"""The default models on rows of text, dates and durations."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamrbf
from streamrbf import MultiRegressor, RBFRegressor, Regressor

START = dt.datetime(2024, 1, 1)
NOISE = 0.3


def sales(n_rows, n_shops=12, seed=0):
    """Each shop has a level, and a bump at an hour of its own."""
    random = np.random.default_rng(seed)
    shop, price = random.integers(n_shops, size=n_rows), random.normal(size=n_rows)
    when = pd.Series(START + pd.to_timedelta(np.arange(n_rows) * 20, "min"))
    X = pd.DataFrame({"when": when, "shop": [f"s{s}" for s in shop], "price": price})
    X["wait"] = pd.to_timedelta(random.integers(600, size=n_rows), "s")
    y = 2 * np.sin(shop) + (when.dt.hour == shop % 24) + (when.dt.day_of_week > 4) - price
    return X, (y + X["wait"].dt.seconds / 600 + NOISE * random.normal(size=n_rows)).to_numpy()


def records(X):
    return pa.Table.from_pandas(X).to_pylist()


def replay(model, rows, y, delay=0):
    said = []
    for index, row in enumerate(rows):
        said.append(model.predict_one(row))
        if index >= delay:
            model.learn_one(rows[index - delay], y[index - delay])
    return np.array(said)


def rmse(said, y):
    return np.sqrt(np.mean((np.asarray(said) - y) ** 2))


def assert_same(model, other):
    np.testing.assert_equal(model._pipeline.to_arrays(), other._pipeline.to_arrays())


def test_it_learns_categories_and_the_calendar_without_the_level():
    X, y = sales(3000)
    model = Regressor()
    model.learn_many(X[:2700], y[:2700])
    assert model.features == tuple(X.columns)
    assert rmse(model.predict_many(X[2700:], level=False), y[2700:]) < 1.5 * NOISE
    slopes = {"price": -1, "wait": 1 / 600}
    assert model.gradient_one(records(X)[2700]) == pytest.approx(slopes, rel=0.3)
    unseen = model.predict_many(X[2700:].assign(shop="new"), level=False)
    assert abs(np.mean(unseen - y[2700:])) < 0.3


def test_each_category_gets_its_own_slope():
    random = np.random.default_rng(0)
    kind, x = random.integers(6, size=1000), random.normal(size=1000)
    X, y = pd.DataFrame({"kind": [f"k{k}" for k in kind], "x": x}), (kind - 2.5) * x
    model = Regressor()
    model.learn_many(X[:900], y[:900] + NOISE * random.normal(size=900))
    assert rmse(model.predict_many(X[900:], level=False), y[900:]) < NOISE


def test_it_forecasts_the_seasons_and_a_trend_from_dates_alone():
    day = np.arange(1400)
    y = 3 * np.sin(day * 2 * np.pi / 365.25) + 0.005 * day + 2 * (day % 7 == 2)
    X, model = pd.DataFrame({"day": pd.date_range(START, periods=1400)}), Regressor()
    model.learn_many(X[:1200], y[:1200] + NOISE * np.random.default_rng(0).normal(size=1200))
    assert rmse(model.predict_many(X[1200:], level=False), y[1200:]) < 1.5 * NOISE


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames_and_dicts_give_one_model(convert):
    X, y = sales(250)
    X = X.assign(late=np.where(X.index > 90, X["shop"], None), rooms=X.index % 4)
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.05)
    by_rows, by_frame = Regressor(), Regressor()
    for row, label in zip(records(X), y, strict=True):
        by_rows.learn_one(row, label)
    by_frame.learn_many(convert(X), y)
    assert_same(by_rows, by_frame)
    expected = [by_rows.predict_one(row) for row in records(X)]
    assert np.array(by_frame.predict_many(convert(X))).tolist() == expected


def test_predicting_first_changes_nothing():
    X, y = sales(200)
    asked, unasked = Regressor(), Regressor()
    replay(asked, records(X), y)
    unasked.learn_many(X, y)
    assert asked.predict_many(X).tolist() == unasked.predict_many(X).tolist()


def test_rows_that_differ_in_their_keys_alone_get_their_own_answers():
    model, days = Regressor(), [{"day": day} for day in (0, 1, 2, 3, 4, 5)] * 40
    replay(model, days, [row["day"] % 2 for row in days])
    for row in days[:2]:
        copy = pickle.loads(pickle.dumps(model))  # it has the same questions, but no estimates
        assert model.predict_one(row) == copy.predict_one(row)


def test_it_resumes_from_a_file_while_rows_wait(tmp_path):
    X, y = sales(400)
    rows, model = records(X), Regressor()
    replay(model, rows[:200], y, delay=30)
    model.save(tmp_path / "model")
    loaded = streamrbf.load(tmp_path / "model")
    said = [replay(each, rows[170:], y[170:], delay=30).tolist() for each in (model, loaded)]
    assert said[0] == said[1]
    assert_same(model, loaded)


def test_late_labels_follow_each_category_s_own_walk():
    random = np.random.default_rng(0)
    y = np.cumsum(random.normal(size=(400, 5)), axis=0).ravel()
    rows = [{"station": f"s{i % 5}", "serial": str(i)} for i in range(len(y))]
    said = replay(Regressor(ignore=["serial"]), rows, y, delay=10)
    assert rmse(said[1000:], y[1000:]) < 1.15 * rmse(y[985:-15], y[1000:])


@pytest.mark.parametrize("kind", [Regressor, RBFRegressor])
def test_ignored_columns_belong_to_a_row_s_identity(kind):
    model = kind(ignore=["id"], late_labels=True)
    model.learn_one({"x": 1.0}, 1.0)
    model.predict_many(pd.DataFrame({"x": 2.0, "id": ["a", "b", "c"]}))
    waiting = [model.health["waiting"]]
    for row in {"x": 2.0, "id": "b"}, {"x": 2.0, "id": "b"}, {"x": 2.0}:
        model.learn_one(row, 1.0)
        waiting.append(model.health["waiting"])
    model.learn_many(pd.DataFrame({"x": 2.0, "id": ["z", "c"]}), [1.0, 1.0], [0.0, 1.0])
    assert [*waiting, model.health["waiting"]] == [3, 2, 2, 2, 1]


def test_unique_ids_are_harmless():
    X, y = sales(1500)
    errors = [
        rmse(replay(Regressor(), records(frame), y)[300:], y[300:])
        for frame in (X, X.assign(id=[f"order {i}" for i in X.index]))
    ]
    assert errors[1] < 1.03 * errors[0]


def test_a_refused_row_or_batch_changes_nothing():
    X, y = sales(60)
    model = Regressor()
    model.learn_many(X, y)
    before, row = pickle.loads(pickle.dumps(model)), records(X)[0]
    for bad in (
        {"shop": row["wait"]},
        {"price": "high"},
        {"when": 1.7e9},
        {"wait": 3},
        {"tags": [1]},
    ):
        (name,) = bad
        with pytest.raises(TypeError, match=name):
            model.learn_one(row | bad, 1.0)
        with pytest.raises(TypeError, match=name):
            model.learn_many(pd.DataFrame([row, row | bad]), [1.0, 2.0])
    assert_same(model, before)


def test_fit_forgets_the_kinds():
    model = Regressor()
    model.learn_one({"size": "large"}, 1.0)
    model.fit(pd.DataFrame({"size": np.arange(60.0)}), np.arange(60.0))
    assert model.predict_one({"size": 30}, level=False) == pytest.approx(30, abs=3)


def test_several_targets_of_which_one_joins_late():
    X, y = sales(1200)
    targets = pd.DataFrame({"up": y, "down": np.where(X.index > 300, -y, np.nan)})
    model = MultiRegressor()
    model.learn_many(X[:1100], targets[:1100])
    assert rmse(model.predict_many(X[1100:]), targets[1100:].to_numpy()) < 2 * NOISE


def test_large_batches_are_predicted_as_single_rows_are():
    X, y = sales(2500)
    model = Regressor()
    model.learn_many(X[:300], y[:300])
    expected = [model.predict_one(row, level=False) for row in records(X[::100])]
    assert model.predict_many(X, level=False)[::100].tolist() == expected


@pytest.mark.parametrize("value", ["red", START])
def test_the_six_name_the_model_that_reads_text_and_dates(value):
    with pytest.raises(TypeError, match=r"streamrbf\.Regressor"):
        RBFRegressor().learn_one({"x": value}, 1.0)

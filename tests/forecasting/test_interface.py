"""Frames, the future, limits, storing and merging."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks

import streamrbf
from streamrbf import Forecaster
from tests.forecasting.series import answers, fitted, panel, streamed, wave


@pytest.fixture(scope="module")
def priced():
    """A model that has a regressor, and the future that it needs."""
    rows = panel(64).assign(price=np.random.default_rng(0).uniform(1, 2, 192))
    return fitted(rows[:180]), rows[180:]


def test_rivers_checks():
    checks.check_estimator(Forecaster())


def test_before_any_learning():
    assert Forecaster().forecast(2) == [0.0, 0.0]
    assert Forecaster().forecast_interval(1) == ([-np.inf], [np.inf])
    with pytest.raises(ValueError, match="no series"):
        Forecaster().forecast_many(1)


def test_any_order_any_batches_and_a_reload_give_the_same_bits(tmp_path):
    rows = panel(70).assign(price=np.sin(np.arange(210)))
    rows, future = rows[:198].drop(index=[1, 4, 7, 50]), rows[198:]
    expected = answers(fitted(rows), future=future)
    for cut in 20, 150:  # while the early rows are kept, and after
        fitted(rows[:cut]).save(tmp_path / "model")
        resumed = streamrbf.load(tmp_path / "model")
        resumed.learn_many(rows[cut:].drop(columns="y"), rows.y[cut:])
        assert answers(resumed, future=future).equals(expected)
    for model in streamed(rows), fitted(rows.sort_values(["series", "time"])):
        assert answers(model, future=future).equals(expected)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("dtype", [str, "category"])
def test_the_answer_is_a_frame_of_the_same_library(convert, dtype):
    rows = panel(30).astype({"series": dtype})
    X = convert(rows.drop(columns="y"))
    table = Forecaster().fit(X, convert(rows)["y"]).forecast_many(4, quantiles=(0.1, 0.9))
    assert type(table) is type(X)
    assert list(table.to_pandas()) == ["series", "time", "forecast", "q0.1", "q0.9"]
    assert table.to_pandas().equals(answers(fitted(rows)))


@pytest.mark.parametrize(
    ("convert", "concat"),
    [
        (pd.DataFrame.convert_dtypes, pd.concat),
        (lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"), pd.concat),
        (pl.from_pandas, pl.concat),
        (pa.Table.from_pandas, pa.concat_tables),
    ],
)
def test_a_frame_may_be_in_chunks(convert, concat):
    rows = panel(34).assign(offer=["sale", None, None, "gift", None, None] * 17, price=0.5)
    X = convert(rows[:90].drop(columns="y"))
    model = Forecaster().fit(concat([X[:40], X[40:]]), rows.y[:90])
    assert answers(model, 4, rows[90:]).equals(answers(fitted(rows[:90]), 4, rows[90:]))


def test_all_ways_of_asking_agree_and_change_nothing(priced):
    model, future = priced
    before, xs = pickle.dumps(model), future[future.series == "b"].to_dict("records")
    own = answers(model, future=future[::-1]).query("series == 'b'")
    assert model.forecast(4, xs) == own["forecast"].tolist()
    bounds = model.forecast_interval(4, [{"price": x["price"]} for x in xs], 0.8, series="b")
    assert np.ravel(bounds) == pytest.approx(np.r_[own["q0.1"], own["q0.9"]])
    assert model.health == model.health and pickle.dumps(model) == before


def test_a_future_without_series_holds_for_all_and_its_past_is_passed_over(priced):
    calendar = pd.DataFrame({"time": pd.date_range("2023", periods=24, freq="MS"), "price": 1.5})
    table = priced[0].forecast_many(2, calendar)
    assert table["series"].tolist() == list("aabbcc") and table["time"].min().year == 2024


def test_a_future_may_leave_out_a_series_that_has_stopped():
    rows = panel(64)
    model = fitted(rows[:180].query("series != 'b' or time < '2022'"))
    assert set(model.forecast_many(4, rows[180:].query("series != 'b'"))["series"]) == {"a", "c"}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, f: m.forecast_many(4), "series 'a' lacks the regressor 'price'"),
        (lambda m, f: m.forecast_many(4, f.drop(columns="price")), "lacks the regressor 'price'"),
        (lambda m, f: m.forecast_many(4, f.assign(price=f.price.mask(f.series == "c"))), "'c'"),
        (lambda m, f: m.forecast_many(4, f[f.series != "b"]), "0 rows .* series 'b'"),
        (lambda m, f: m.forecast_many(4, f[:-1]), "3 rows .* series 'c'"),
        (lambda m, f: m.forecast_many(4, f.replace({"b": "z"})), "series 'z' is unknown"),
        (lambda m, f: m.forecast_many(4, f, quantiles=[1]), "between 0 and 1"),
        (lambda m, f: m.forecast(1, series="a"), "series 'a' lacks the regressor 'price'"),
        (lambda m, f: m.forecast(1, [{"price": 1}], series="z"), "series 'z' is unknown"),
        (lambda m, f: m.forecast(1, [{"price": 1}]), "name the series"),
        (lambda m, f: m.forecast(2, [{"price": 1}], series="a"), "1 rows .* horizon is 2"),
        (lambda m, f: m.forecast(0), "horizon must be"),
        (lambda m, f: m.forecast(10**9), "horizon must be"),
        (lambda m, f: m.learn_many(f, f.y), "X holds the target"),
        (lambda m, f: m.learn_many(f.drop(columns="y"), f.y * np.inf), "'y' is inf"),
        (lambda m, f: m.learn_many(f[["time", "series"]], f.y[:3]), "12 rows, but y has 3"),
        (lambda m, f: m.learn_many(f[["time"]], f.y), "every row names its series"),
        (lambda m, f: m.learn_many(f[["series"]], f.y), "series 'a' has no 'time'"),
        (lambda m, f: m.learn_one(1, {"series": "a", "time": 7}), "'a' are numbers"),
        (lambda m, f: m.learn_one("many", f.iloc[0].to_dict()), "must be numeric"),
        (lambda m, f: m.learn_one(1, {**f.iloc[0], "price": "low"}), "now holds text"),
    ],
)
def test_what_is_refused_is_named_and_changes_nothing(priced, ask, message):
    before = pickle.dumps(priced[0])
    with pytest.raises((ValueError, TypeError), match=message):
        ask(*priced)
    assert pickle.dumps(priced[0]) == before


def test_a_misspelt_column_is_refused():
    with pytest.raises(ValueError, match="series='shop', but the rows have only"):
        fitted(panel(3), series="shop")


def test_a_series_without_a_value_has_no_forecast():
    rows = panel(30)
    table = answers(fitted(rows.assign(y=rows.y.mask(rows.series == "b"))))
    assert table["q0.9"].isna().tolist() == (table["series"] == "b").tolist()


@pytest.mark.parametrize("max_size", [1, 3])
def test_a_series_past_max_size_is_refused_until_that_is_raised(max_size):
    rows, model = panel(30, range(200)), Forecaster(max_size=max_size)
    with pytest.raises(ValueError, match=r"series \d+ does not fit within max_size") as refusal:
        for _, own in rows.groupby("series"):
            model.learn_many(own.drop(columns="y"), own.y)
    n_series = len(model.series_names)
    assert f"series {n_series} " in str(refusal.value) and model.n_rows == 30 * n_series
    assert 0.4 < model._raw_memory_usage / 2**20 / max_size <= 1
    model.max_size = 8
    model.learn_many(own.drop(columns="y"), own.y)
    assert len(model.forecast_many(1)) == n_series + 1


def test_a_monthly_series_takes_under_20_kb():
    few, many = (fitted(panel(25, range(n)), 18)._engine.panel.nbytes for n in (1, 11))
    assert (many - few) / 10 < 18_500  # which leaves room to grow by a sixteenth


@pytest.mark.parametrize(
    "name", ["panel.horizons", "panel.bank.periods", "panel.n_series", "trials.count"]
)
def test_a_damaged_index_is_refused(name):
    state = fitted(panel(30)).__getstate__()
    state["arrays"][name] = state["arrays"][name] + 10**6
    with pytest.raises(ValueError, match=r"do not match|out of range"):
        object.__new__(Forecaster).__setstate__(state)


@pytest.mark.parametrize("n_short", [0, 3, 60])
def test_shards_merge_by_series_and_learn_on(n_short):
    rows = panel(66, "abcde")
    past, later = rows[:300], rows[300:]
    shards = [fitted(past[past.series.isin(list(names))]) for names in ("ab", "cd")]
    shards += [fitted(past[past.series == "e"].tail(n_short))]
    before, merged = pickle.dumps(shards), streamrbf.merge(shards)
    assert pickle.dumps(shards) == before and merged.n_rows == 240 + n_short
    assert merged.forecast(6, series="c") == pytest.approx(shards[1].forecast(6, series="c"), 0.02)
    merged.learn_many(later.drop(columns="y"), later.y)
    assert merged.forecast(6, series="e") == pytest.approx(5 * wave(range(66, 72)), rel=0.08)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (panel(30, "ad"), "several models have series 'a'"),
        (panel(30, "d", "D"), "steps of 1 month, and another's in steps of 1 day"),
        (panel(30, "d").assign(price=1), "regressors"),
    ],
)
def test_shards_that_disagree_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        streamrbf.merge([fitted(panel(30)), fitted(other)])


def test_dask_shards_by_series():
    from dask import config, dataframe

    rows = panel(60, "abcdefgh")
    with config.set(scheduler="synchronous"):
        model = streamrbf.distributed.fit(Forecaster(), dataframe.from_pandas(rows, 3), "y")
    assert model.n_rows == len(rows)
    assert answers(model)["forecast"].tolist() == pytest.approx(
        answers(fitted(rows))["forecast"], 0.02
    )


def test_the_fan_chart_shows_the_values_and_the_forecast():
    from matplotlib.figure import Figure

    rows = panel()
    model, ax = fitted(rows), Figure().add_subplot()
    streamrbf.plot.forecast(model, rows.drop(columns="y"), rows.y, series="b", ax=ax)
    past, ahead = (line.get_ydata().tolist() for line in ax.lines)
    assert (past, ahead) == (rows.y[1::3].tolist(), model.forecast(12, series="b"))
    assert len(ax.collections) == 3

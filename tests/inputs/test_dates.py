"""Time zones, periods, and dates in a frame's index."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamrbf
from streamrbf import Regressor
from tests.support import assert_same_learning, learn, predict, records

HOURS = pd.date_range("2024-03-06", periods=200, freq="h", tz="America/New_York")  # clocks change
X, Y = pd.DataFrame({"at": HOURS}), np.sin(HOURS.hour.to_numpy() * np.pi / 12)
UTC = pd.DataFrame({"at": HOURS.tz_convert("UTC")})


def test_an_instant_is_the_same_in_a_zone_that_was_not_learned(route, tmp_path):
    learn(Regressor(), X, Y, route=route).save(tmp_path / "model")
    model = streamrbf.load(tmp_path / "model")
    expected = predict(model, X).tolist()
    for zone in "UTC", "Asia/Tokyo", "dateutil/Europe/Paris", dt.timezone(dt.timedelta(hours=5.5)):
        abroad = pd.DataFrame({"at": HOURS.tz_convert(zone)})
        for rows in abroad, abroad.astype(object), abroad.map(pd.Timestamp.isoformat):
            assert predict(model, rows).tolist() == expected, zone
            assert [model.predict_one(x, level=False) for x in records(rows)] == expected, zone


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_zones_are_the_same_in_every_library(convert):
    model = Regressor().fit(convert(X), Y)
    expected = predict(model, X).tolist()
    assert np.array(model.predict_many(convert(UTC), level=False)).tolist() == expected


def test_learned_zones_keep_their_wall_clock(route):
    wall = pd.DataFrame({"at": HOURS.tz_localize(None)})
    zones = ["Asia/Tokyo", "UTC", None, "Asia/Kolkata"] * 50
    local = pd.DataFrame({"at": list(map(pd.Timestamp.tz_localize, wall["at"], zones))})
    model, expected = (learn(Regressor(), rows, Y, route=route) for rows in (local, wall))
    assert_same_learning(model, expected)
    assert np.array_equal(predict(model, local), predict(expected, wall))


def test_fit_forgets_the_zones():
    model = Regressor().fit(UTC, Y).fit(X, Y)
    assert np.array_equal(predict(model, UTC), predict(model, X))


def test_a_period_is_the_date_on_which_it_starts(route):
    months = pd.Series([*pd.period_range("2015-01", periods=39, freq="M"), None], dtype="period[M]")
    periods, starts = months.to_frame("at"), months.dt.start_time.to_frame("at")
    assert_same_learning(*(learn(Regressor(), x, Y[:40], route=route) for x in (periods, starts)))


@pytest.mark.parametrize("name", [None, "at"])
def test_a_frame_without_columns_is_read_by_its_index(name):
    model, expected = (
        Regressor().fit(pd.DataFrame(index=HOURS.rename(name)), Y),
        Regressor().fit(X, Y),
    )
    assert model.features == (name or "index",)
    answer = expected.predict_many(pd.DataFrame(index=HOURS.rename(name)), level=False)
    assert answer.index.equals(HOURS)
    assert np.array_equal(answer, predict(expected, X))
    assert np.std(predict(model, pd.DataFrame(index=HOURS)) - Y) < 0.1


def test_a_merged_model_has_the_zones_of_every_shard():
    tokyo = pd.DataFrame({"at": HOURS.tz_localize(None).tz_localize("Asia/Tokyo")})
    merged = streamrbf.merge([Regressor().fit(rows, Y) for rows in (X, tokyo)])
    for rows in tokyo, UTC:
        assert np.array_equal(predict(merged, rows), predict(merged, X))

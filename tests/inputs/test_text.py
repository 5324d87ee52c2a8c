"""Text is a category, and the number or the date that it spells."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamrbf
from streamrbf import MultiRegressor, NGnetRegressor, Regressor
from streamrbf.inputs import kinds, spelling
from tests.support import assert_same_learning, learn, predict, records, rmse, surface


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        (" -1.5e3 ", -1500),
        (".5", 0.5),
        ("007", 7),
        ("2024-05", dt.datetime(2024, 5, 1)),
        ("2024-05-03", dt.datetime(2024, 5, 3)),
        ("20240503T0830", dt.datetime(2024, 5, 3, 8, 30)),
        ("2024-05-03 08:30Z", dt.datetime(2024, 5, 3, 8, 30, tzinfo=dt.UTC)),
        ("08:30", dt.time(8, 30)),
        *((text, None) for text in ["1e999", "inf", "nan", "1_000", "1,5", "2024-13", "25:00", ""]),
    ],
)
def test_what_text_spells(text, meaning):
    assert spelling.parse(text) == meaning


def error_of(rows, y):
    model, errors = Regressor(), []
    for row, label in zip(rows, y, strict=True):
        errors.append(model.predict_one(row) - float(label))
        model.learn_one(row, label)
    return np.abs(errors[len(y) // 2 :]).mean()


@pytest.mark.parametrize("decimals", [2, 12])
def test_rows_of_text_are_learned_about_as_well_as_parsed_ones(decimals):
    X, y = surface(1200, noise=0.2)
    X = X.round(decimals).assign(at=pd.date_range("2024", periods=1200, freq="37min"))
    y = y + np.sin(X["at"].dt.hour.to_numpy() * np.pi / 12)
    parsed, spelled = records(X), [{n: str(v) for n, v in row.items()} for row in records(X)]
    for row in range(0, 1200, 25):
        name = list(X)[row % 3]
        parsed[row][name], spelled[row][name] = None, "NA" if row % 2 else ""
    assert error_of(spelled, y.astype(str).tolist()) < 1.15 * error_of(parsed, y)


@pytest.mark.parametrize("first", range(6))
def test_codes_stay_distinct_whichever_comes_first(first):
    codes = np.roll(["007", "7", "1.10", "1.1", "NA", "other"], -first).tolist()
    X, y = pd.DataFrame({"code": codes * 60}), np.tile([3.0, 0, 5, 1, 4, 2], 60)
    assert rmse(learn(Regressor(track_level=False), X, y), X, y) < 0.1


MIXED = ["NA", None, "12", 3, "A7", "0.123456", 2.5, "2024-05-03T08:30+02:00", "08:30", "", True]


@pytest.mark.parametrize("start", [0, 2, 5, 7])
def test_a_batch_equals_the_loop_whatever_is_spelled_when(start):
    values = (MIXED * 5)[start:]
    X, y = pd.DataFrame({"a": values}, dtype=object), np.arange(len(values)) % 11.0
    looped = learn(Regressor(), X, y, route="learn_one")
    assert_same_learning(learn(Regressor(), X, y), looped)
    assert predict(looped, X).tolist() == [looped.predict_one(x, level=False) for x in records(X)]
    assert looped.features == ("a",)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("learns_text", [True, False])
def test_a_value_and_its_spelling_get_one_answer(table, learns_text):
    days = pd.date_range("2024", periods=40).to_pydatetime().tolist()
    parsed = {"a": [*np.arange(39.0).tolist(), None], "day": days}
    spelled = {name: [v if v is None else str(v) for v in parsed[name]] for name in parsed}
    model = Regressor().fit(table(spelled if learns_text else parsed), np.arange(40.0))
    answers = [np.array(model.predict_many(table(X), level=False)) for X in (parsed, spelled)]
    assert np.array_equal(*answers)
    assert model.predict_one({"a": "7.0", "day": str(days[7])}, level=False) == answers[0][7]


def test_among_numbers_a_gap_may_be_spelled():
    model = learn(Regressor(), *surface(40))
    answers = {model.predict_one({"a": 0.1, "b": gap}) for gap in (None, "", "NA", " null")}
    assert len(answers) == 1


def test_a_declared_category_spells_nothing():
    model = learn(Regressor(categorical=["zip"]), [{"zip": "94110"}], [1.0])
    assert len(model._encoder.features) == 1


def test_labels_may_be_spelled(route):
    X, y = surface(30)
    spelled = learn(NGnetRegressor(), X, y.astype(str).tolist(), route=route)
    assert_same_learning(spelled, learn(NGnetRegressor(), X, y, route=route))
    with pytest.raises(ValueError, match="target 'y' is"):
        learn(spelled, X[:1], [""], route=route)


def test_long_texts_are_not_kept():
    tracemalloc.start()
    for number in range(200):
        for kind in kinds.TEXT, kinds.LABEL:
            kind.read(f"{number}{'x' * 20_000}")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100_000


def test_bins_are_categories():
    ages = np.random.default_rng(0).uniform(18, 80, 200)
    X = pd.DataFrame({"band": pd.cut(ages, [0, 30, 50, 90])})
    y = 3.0 * X.band.cat.codes
    model = Regressor().fit(X, y)
    assert rmse(model, X, y) < 0.1
    with_gap = pd.DataFrame({"band": pd.cut([40, 100], [0, 30, 50, 90])})
    expected = model.predict_one({"band": pd.Interval(30, 50)}, level=False)
    assert predict(model, with_gap)[0] == expected == pytest.approx(3, abs=0.1)


def test_one_spelled_label_of_several_may_be_a_gap():
    spelled, parsed = MultiRegressor(), MultiRegressor()
    spelled.learn_one({"a": 1.0}, {"y": "1.5", "z": "NA"}, t=3)
    parsed.learn_one({"a": 1.0}, {"y": 1.5})
    assert_same_learning(spelled, parsed)


def test_a_spelled_number_has_a_slope_and_other_text_is_not_missing():
    a = np.random.default_rng(0).normal(size=300)
    X = pd.DataFrame({"a": a.astype(str), "code": ["x", "y", "7"] * 100})
    model = learn(Regressor(), X, 2 * a)
    assert model.gradient_one({"a": "0.123456", "code": "x"})["a"] == pytest.approx(2, rel=0.2)
    assert model.health["missing"] < 0.01


@pytest.mark.parametrize("order", [1, -1])
def test_shards_merge_whatever_their_text_has_spelled(order):
    codes = ["x", "y"], ["7", "2024-05-03"]
    shards = [learn(Regressor(), pd.DataFrame({"code": c * 100}), [1.0, 3.0] * 100) for c in codes]
    X = pd.DataFrame({"code": [*codes[0], *codes[1]]})
    assert predict(streamrbf.merge(shards[::order]), X) == pytest.approx([1, 3, 1, 3], abs=0.3)


def test_a_new_column_of_numbers_and_words_is_text_whichever_comes_first():
    rooms = pd.DataFrame({"room": [12, "12A", 7, "hall"] * 50})
    model = Regressor().fit(rooms, [1.0, 5.0, 3.0, 9.0] * 50)
    assert model.predict_many(rooms[:4]).tolist() == pytest.approx([1, 5, 3, 9], abs=0.1)
    with pytest.raises(TypeError, match="now holds '1,5'"):
        Regressor().fit(pd.DataFrame({"size": [12, "1,5"]}), [1.0, 2.0])

"""Batches in and out, and features that are labels or are ignored."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.support import (
    FAMILY_CLASSES,
    assert_same_learning,
    first,
    is_multi,
    label,
    labels,
    learn,
    predict,
    records,
    rmse,
    stock,
    surface,
)

X, Y = surface(60)
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
COLUMNS = {"pandas": pd.Series, "polars": pl.Series, "arrow": lambda v: pa.chunked_array([v])}


def as_table(library, frame):
    return TABLES[library](frame.to_dict("list"))


@pytest.mark.parametrize("library", TABLES)
@pytest.mark.parametrize("method", ["learn_many", "fit"])
def test_the_same_kind_of_table_comes_out(model_class, library, method):
    model, table = model_class(), as_table(library, X)
    targets = as_table(library, labels(model, Y)) if is_multi(model) else COLUMNS[library](Y)
    getattr(model, method)(table, targets, COLUMNS[library](np.ones(60)))
    assert_same_learning(model, stock(model_class, 60, method))
    for answer in (model.predict_many(table), *model.predict_interval_many(table)):
        assert type(answer) is type(targets)
    predictions = model.predict_many(table)
    expected = [first(model.predict_one(x)) for x in records(X)]
    assert np.array_equal(predictions["y"] if is_multi(model) else predictions, expected)


@pytest.mark.parametrize("library", TABLES)
def test_nulls_booleans_and_integers(single_class, library):
    columns = {"n": [1, None, 3, 4], "flag": [True, False, None, True], "empty": [None] * 4}
    columns["nanoseconds"] = [2**60 + 1, 2**61 + 1, None, 2**62 + 1]
    model = single_class()
    model.learn_many(TABLES[library](columns), Y[:4])
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert_same_learning(model, learn(single_class(), rows, Y[:4], route="learn_one"))


@pytest.mark.parametrize("dtype", ["Float64", "Int64", "boolean", "double[pyarrow]", "category"])
def test_nullable_pandas_columns(single_family_class, dtype):
    frame = pd.DataFrame({"a": [0, 1, None, 1, 0]})
    model = learn(single_family_class(), frame.astype(dtype), Y[:5])
    assert_same_learning(model, learn(single_family_class(), frame, Y[:5]))


@pytest.mark.parametrize("library", TABLES)
def test_a_column_of_dates_or_text_is_named(single_family_class, library):
    for values in (pd.date_range("2020", periods=60), "text"):
        with pytest.raises(TypeError, match="feature 'c' must be numeric"):
            single_family_class().fit(as_table(library, X.assign(c=values)), Y)


def test_an_arrow_record_batch_keeps_its_names(single_class):
    assert single_class().fit(pa.RecordBatch.from_pandas(X), Y).features == ("a", "b")


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.ndarray.tolist,
        read_only,
        np.ma.array,
        lambda a: a.astype(object),
    ],
)
def test_arrays_of_any_layout(model_class, convert):
    x = np.round(8 * X.to_numpy()) / 8
    model, plain = model_class(), model_class()
    y = np.round(8 * np.asarray(labels(model, Y))) / 8
    model.learn_many(convert(x.copy()), convert(y.copy()), convert(np.ones(60)))
    plain.learn_many(x, y)
    assert model.features == (0, 1)
    assert_same_learning(model, plain)
    predictions = model.predict_many(convert(x.copy()))
    assert (type(predictions), predictions.shape) == (np.ndarray, y.shape)
    assert np.array_equal(predictions, plain.predict_many(x))


def test_a_masked_cell_is_missing(single_class):
    x = np.ma.masked_greater(X.to_numpy(), 0.8)
    masked, plain = single_class().fit(x, Y), single_class().fit(x.filled(np.nan), Y)
    assert_same_learning(masked, plain)


def test_learning_leaves_the_batch_alone(model_class, route):
    frame, y, w = X.mask(X > 0.8), Y.copy(), np.full(60, 2.0)
    learn(model_class(), frame, y, w, route)
    assert frame.equals(X.mask(X > 0.8))
    assert np.array_equal(y, Y)
    assert (w == 2).all()


@pytest.mark.parametrize("name", ["price", 3])
def test_pandas_index_and_target_name_are_kept(single_class, name):
    frame = X.set_axis(range(100, 160))
    predictions = single_class().fit(frame, pd.Series(Y, name=name)).predict_many(frame[::-2])
    assert predictions.name == name
    assert predictions.index.equals(frame.index[::-2])


@pytest.mark.parametrize("duplicate", [lambda model: model, copy.deepcopy])
def test_fit_forgets_the_name_of_a_series_but_not_one_that_was_set(single_class, duplicate):
    model = single_class().fit(X, pd.Series(Y, name="price"))
    assert duplicate(model).fit(X, Y).target_name is None
    model.target_name = "cost"
    assert duplicate(model).fit(X, Y).target_name == "cost"
    assert model.fit(X, pd.Series(Y, name="price")).target_name == "price"
    assert model.fit(X, Y).target_name is None


def test_a_one_column_table_is_a_target(single_class):
    model = single_class().fit(X, pl.DataFrame({"price": Y}))
    assert model.targets == ("price",)
    assert_same_learning(model, single_class().fit(X, Y[:, None]))


def test_targets_come_out_in_the_order_given(multi_class):
    model = multi_class().fit(X, pd.DataFrame({"z": Y + 100, 3: Y}))
    predictions = model.predict_many(X)
    assert list(predictions) == list(model.predict_one({})) == ["z", 3]
    assert (predictions.z - predictions[3]).to_numpy() == pytest.approx(100, abs=0.1)


def test_targets_that_one_table_cannot_tell_apart(multi_class):
    model = multi_class().fit(X, pd.DataFrame({1: Y, "1": -Y}))
    with pytest.raises(ValueError, match="not distinct as text"):
        model.predict_many(as_table("polars", X))


def test_columns_are_matched_by_name(model_class):
    model = stock(model_class)
    assert np.array_equal(predict(model, X[["b", "a"]]), predict(model, X))


def test_no_rows_give_no_predictions(model_class):
    assert len(stock(model_class).predict_many(X[:0])) == 0


def test_answers_before_any_learning(model_class):
    model, x = model_class(), {"a": 1.0}
    if is_multi(model):
        assert model.predict_one(x) == model.predict_dist_one(x) == model.gradient_one(x) == {}
        assert model.predict_many(X).shape == (60, 0)
    else:
        assert model.predict_one(x) == model.predict_dist_one(x).mu == 0.0
        assert model.predict_many(X).tolist() == [0.0] * 60
        assert model.predict_interval_one(x) == pytest.approx((-1.645, 1.645), abs=1e-3)
    assert "Nothing has been learned" in model.debug_one(x)


@pytest.mark.parametrize("table", [np.zeros(5), pl.LazyFrame({"a": [1.0]}), {"a": [1.0]}])
def test_what_is_not_a_table_is_refused(single_class, table):
    with pytest.raises(ValueError, match="X must be a data frame or a 2-D array"):
        single_class().predict_many(table)


def test_repeated_column_names_are_refused(single_class):
    with pytest.raises(ValueError, match="'a'"):
        single_class().fit(X.set_axis(["a", "a"], axis=1), Y)


def coloured(n_rows, seed=0):
    frame, y = surface(n_rows, seed)
    codes = np.random.default_rng(seed + 9).integers(3, size=n_rows)
    colours = np.array(["red", "green", "blue"])[codes]
    return frame.assign(colour=colours, id=[f"row {i}" for i in range(n_rows)]), y + 2 * codes


LABELLED = {"categorical": ["colour"], "ignore": ["id"]}


def test_labels_are_learned_and_identifiers_ignored(model_class, route):
    model = learn(model_class(**LABELLED), *coloured(400), route=route)
    assert model.features == ("a", "b", "colour")
    assert rmse(model, *coloured(100, seed=1)) < 0.35
    gradient = model.gradient_one({})
    labelled = ["colour=red"] if model_class in FAMILY_CLASSES else []
    assert {"a", "b", "colour=red"} & set(first(gradient) if is_multi(model) else gradient) == {
        "a",
        "b",
        *labelled,
    }


@pytest.mark.parametrize("absent", ["auto", "missing", "zero"])
def test_labels_in_a_batch_and_in_a_loop(model_class, absent):
    frame, y = coloured(80)
    frame.loc[::9, "colour"] = None
    looped = learn(model_class(absent=absent, **LABELLED), frame, y, route="learn_one")
    assert_same_learning(looped, learn(model_class(absent=absent, **LABELLED), frame, y))
    expected = [first(looped.predict_one(x, level=False)) for x in records(frame)]
    assert predict(looped, frame).tolist() == expected


def test_an_unknown_label_is_a_missing_one(model_class):
    model, x = learn(model_class(**LABELLED), *coloured(80)), {"a": 0.1, "b": 0.2}
    expected = first(model.predict_one(x, level=False))
    assert first(model.predict_one({**x, "colour": "pink"}, level=False)) == expected
    assert predict(model, [{**x, "colour": "pink"}]) == expected


def test_spellings_of_one_label(single_family_class):
    model = single_family_class(categorical=["c"])
    for value in (
        1,
        1.0,
        "1",
        " 1 ",
        "1.0",
        np.int8(1),
        np.float32(1),
        None,
        np.nan,
        pd.NA,
        pd.NaT,
    ):
        model.learn_one({"c": value}, label(model, 1.0))
    assert list(model.gradient_one({})) == ["c=1"]


@pytest.mark.parametrize("route", ["learn_one", "learn_many", "fit"])
def test_labels_that_look_the_same_are_one(single_family_class, route):
    labels = ["São Paulo", "Sa\u0303o Paulo", "São\u00a0Paulo", "São  Paulo", "m²", "m2", "v1.0"]
    rows = pd.DataFrame({"c": labels})
    model = learn(single_family_class(categorical=["c"]), rows, np.arange(7.0), route=route)
    assert set(model.gradient_one({})) == {"c=São Paulo", "c=m²", "c=m2", "c=v1.0"}


@pytest.mark.parametrize("library", TABLES)
def test_labels_in_any_table(single_class, library):
    frame, y = coloured(40)
    model = single_class(**LABELLED).fit(as_table(library, frame), y)
    assert_same_learning(
        model, single_class(**LABELLED).fit(frame.astype({"colour": "category"}), y)
    )

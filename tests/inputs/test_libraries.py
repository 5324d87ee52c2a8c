"""Batches as River, Arrow and Dask really hand them over."""

import datetime as dt
import decimal
import re
import warnings
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import preprocessing

import streamrbf
from streamrbf import Classifier, NGnetRegressor, Regressor
from tests.support import assert_same_learning, run_python, stock
from tests.support import label as labelled

WORTH = {"a": 10.0, "b": 20.0, "c": 30.0}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_one_hot_batches_lack_the_labels_that_they_do_not_hold(frame):
    model = preprocessing.OneHotEncoder(drop_zeros=True) | NGnetRegressor(track_level=False)
    for labels in np.random.default_rng(0).choice(list(WORTH), (100, 4)).tolist():
        model.learn_many(frame({"k": labels}), np.array([WORTH[label] for label in labels]))
    for label, worth in WORTH.items():
        assert model.predict_one({"k": label}) == pytest.approx(worth, abs=0.5)
        assert list(model.predict_many(frame({"k": [label]}))) == pytest.approx([worth], abs=0.5)


def test_a_fit_to_one_hot_columns_reads_an_absent_one_as_zero():
    labels = pd.Series(list(WORTH) * 30)
    model = NGnetRegressor().fit(pd.get_dummies(labels, dtype="uint8"), labels.map(WORTH))
    assert {label: model.predict_one({label: 1}) for label in WORTH} == pytest.approx(
        WORTH, abs=0.5
    )


def test_a_count_in_bytes_is_no_indicator():
    model = NGnetRegressor(track_level=False)
    for counts in [0, 1] * 20, [2, 3] * 20, [0, 1] * 20:
        model.learn_many(pd.DataFrame({"n": counts}, dtype="uint8"), counts)
    assert model.predict_one({}) == pytest.approx(7 / 6, abs=0.4)


@pytest.mark.parametrize("dtype", ["int64[pyarrow]", "uint64[pyarrow]"])
def test_large_arrow_integers_are_rounded(dtype):
    stamps = [1_700_000_000_000_000_001 + i * 10**9 for i in range(50)] + [None]
    given, rounded = pd.DataFrame({"t": pd.array(stamps, dtype)}), pd.DataFrame({"t": stamps})
    model = NGnetRegressor().fit(given, np.arange(51.0))
    expected = NGnetRegressor().fit(rounded, np.arange(51.0)).predict_many(rounded)
    assert model.predict_many(given).equals(expected)


def test_a_dask_frame_is_sent_to_the_distributed_fit():
    frame = pytest.importorskip("dask.dataframe").from_dict({"a": [1.0], "y": [2.0]}, 1)
    with pytest.raises(TypeError, match=r"distributed\.fit"):
        NGnetRegressor().fit(frame[["a"]], frame["y"])


def test_a_narrower_array_to_learn_is_warned_of_once():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model, padded = (NGnetRegressor().fit(X, X[:, 0]) for _ in range(2))
    with pytest.warns(UserWarning, match="X has 2 columns, but the model learned from arrays of 3"):
        model.learn_many(X[:20, :2], X[:20, 0])
    with warnings.catch_warnings(action="error"):
        model.learn_many(X[20:, :2], X[20:, 0])
    padded.learn_many(np.column_stack([X[:, :2], np.full(40, np.nan)]), X[:, 0])
    assert_same_learning(model, padded)


@pytest.mark.parametrize("width", [2, 4])
def test_an_array_to_predict_must_be_as_wide_as_those_learned(single_class, width):
    X = np.random.default_rng(0).normal(size=(40, 4))
    model = single_class().fit(X[:, :3], X[:, 0])
    for method in model.predict_many, model.predict_interval_many:
        with pytest.raises(ValueError, match=f"X has {width} columns, .* arrays of 3"):
            method(X[:, :width])


@pytest.mark.parametrize("name", ["Unit price", "unit price ", "unitprice", "unit\u00a0price"])
def test_a_column_misspelt_in_case_or_spacing_is_refused(single_class, name):
    X, y = pd.DataFrame({"a": [1.0, 2.0], "unit price": [3.0, 5.0]}), [1.0, 2.0]
    model, misspelt = single_class().fit(X, y), X.rename(columns={"unit price": name})
    for call in model.predict_many, lambda batch: model.learn_many(batch, y):
        with pytest.raises(
            ValueError, match=re.escape(f"{name!r}, but the model learned 'unit price'")
        ):
            call(misspelt)
    model.learn_many(X.assign(**{name: 1.0}), y)
    assert len(model.predict_many(misspelt)) == 2


def test_one_hot_columns_may_differ_in_case_alone():
    model = NGnetRegressor()
    for name in "a", "A":
        model.learn_many(pd.get_dummies([name], dtype="uint8"), [1.0])
    assert model.features == ("a", "A")


@pytest.mark.parametrize(
    ("value", "parameters"),
    [
        (decimal.Decimal("19.99"), {}),
        (dt.timedelta(hours=1), {"categorical": ["a"]}),
        (dt.datetime(2024, 1, 1, 8), {"categorical": ["a"]}),
        (dt.datetime(2024, 1, 1, tzinfo=ZoneInfo("Europe/Paris")), {}),
        (dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=5.5))), {}),
    ],
    ids=str,
)
def test_a_row_asked_in_any_batch_is_found_again_as_a_dict(value, parameters):
    model, x = Regressor(**parameters), {"a": value}
    model.learn_one(x, 1.0)
    table = pa.Table.from_pylist([x])
    for batch in table, pd.DataFrame([x]), table.to_pandas(types_mapper=pd.ArrowDtype):
        model.predict_many(batch)
        model.learn_one(x, 2.0)
        assert model.health["waiting"] == 0


def test_arrow_s_nanoseconds_need_no_pandas():
    output = run_python("""
        import sys

        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, NoPandas())
        import pyarrow as pa
        from streamrbf.inputs.encoder import Batch, Encoder

        zoned = pa.timestamp("ns", "Asia/Tokyo")
        types = [pa.timestamp("ns"), zoned, pa.time64("ns"), pa.duration("ns")]
        table = pa.table({str(kind): pa.array([10**9 + 1], kind) for kind in types})
        row = {name: table[name][0] for name in table.column_names}
        for parameter in "", "ignore", "categorical":
            given = {"absent": "auto", "ignore": None, "categorical": None, parameter: list(row)}
            encoder = Encoder(given, True)
            encoder.row(row, new := {})
            cells = {n: values[0].round(6) for n, values in encoder.table(Batch(table)).items()}
            print(cells == new, encoder.ignored_in(Batch(table))[0] == encoder.ignored(row))
    """)
    assert output.split() == ["True"] * 6


def test_dates_in_nanoseconds_are_classes_as_dates():
    model, days = Classifier(), [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)]
    model.learn_many(np.eye(2), np.array(days, "M8[ns]"))
    assert model.classes == tuple(days)


@pytest.mark.parametrize("value", [np.datetime64(1, "ns"), np.timedelta64(1, "ns")], ids=repr)
@pytest.mark.parametrize("beside", [1.0, "text"])
def test_a_date_among_numbers_is_refused_in_a_usual_row(value, beside):
    model = Regressor()
    model.learn_many(pd.DataFrame({"a": np.arange(20.0), "b": beside}), np.arange(20.0))
    for call in model.predict_one, lambda x: model.learn_one(x, 1.0):
        with pytest.raises(TypeError, match="feature 'a' has held numbers"):
            call({"a": value, "b": beside})


def test_a_river_pipeline_is_no_model():
    pipeline = preprocessing.StandardScaler() | Regressor()
    with pytest.raises(TypeError, match="model 1 is a Pipeline"):
        streamrbf.merge([pipeline, pipeline])
    with pytest.raises(TypeError, match="not Pipeline"):
        streamrbf.distributed.fit(pipeline, None, "y")


def test_a_misspelt_target_is_refused(multi_class):
    model = multi_class().fit(np.eye(2), pd.DataFrame({"price": [1.0, 2.0]}))
    with pytest.raises(ValueError, match="'Price', but the model learned 'price'"):
        model.learn_many(np.eye(2), pd.DataFrame({"Price": [1.0, 2.0]}))


def test_a_duration_among_labels_is_refused_in_a_usual_row(model_class):
    model = stock(model_class)
    with pytest.raises(TypeError, match="target 'y'"):
        model.learn_one({"a": 0.1, "b": 0.2}, labelled(model, np.timedelta64(1, "ns")))

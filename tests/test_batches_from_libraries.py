"""Batches as River, Arrow and Dask really hand them over."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import preprocessing

from streamrbf import NGnetRegressor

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


@pytest.mark.parametrize("method", ["predict_many", "learn_many"])
def test_a_narrower_array_is_warned_of_once(method):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = NGnetRegressor().fit(X, X[:, 0])
    arguments = (X[:, :2], X[:, 0]) if method == "learn_many" else (X[:, :2],)
    with pytest.warns(UserWarning, match="X has 2 columns, but the model learned from arrays of 3"):
        getattr(model, method)(*arguments)
    with warnings.catch_warnings(action="error"):
        getattr(model, method)(*arguments)
        padded = np.column_stack([X[:, :2], np.full(40, np.nan)])
        assert np.array_equal(model.predict_many(X[:, :2]), model.predict_many(padded))

"""Questions under an id, and `learn_label`."""

import datetime as dt
import enum
import zoneinfo
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf import Classifier, MultiRegressor, NGnetRegressor, Regressor
from tests import raw
from tests.support import assert_same_learning, records


@pytest.mark.parametrize("kind", [Regressor, MultiRegressor, Classifier, NGnetRegressor])
def test_it_learns_as_if_the_rows_came_back(kind, tmp_path):
    X, y = raw.visits(200)
    X, y = X[["price"]] if kind is NGnetRegressor else X, raw.labels(kind, y)
    labels, named, returned = records(y) if kind is MultiRegressor else y.tolist(), kind(), kind()
    for model in named, returned:
        model.learn_many(X[:50], y[:50])
    for start in range(50, 200, 50):
        rows = range(start, start + 50)
        answers = named.predict_many(X.iloc[rows], ids=X.index[rows])
        assert answers.equals(returned.predict_many(X.iloc[rows]))
        named.save(tmp_path / "model")
        named = streamrbf.load(tmp_path / "model")
        for row in reversed(rows):
            named.learn_label(row, labels[row])
            returned.learn_one(records(X[row : row + 1])[0], labels[row])
    assert named.health == returned.health
    assert named.health["label_delay"] > 10
    assert named.predict_many(X).equals(returned.predict_many(X))


def test_a_row_of_any_values_is_kept_before_the_first_label():
    x = {
        "zoned": dt.datetime(2024, 3, 31, 3, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
        "stamp": np.datetime64("2024-01-01T10:00", "ns"),
        "month": pd.Period("2024-02"),
        "wait": dt.timedelta(minutes=5),
        "price": Decimal("19.99"),
        "colour": enum.Enum("Colour", "RED").RED,
        "gap": pd.NA,
        7: np.float32(0.5),
    }
    named, returned = Regressor(), Regressor()
    named.predict_interval_one(x, id="first")
    named.learn_label("first", 2.0)
    returned.learn_one(x, 2.0)
    assert named.features == returned.features
    assert_same_learning(named, returned)


def test_a_bad_label_leaves_the_id_and_a_good_one_ends_it():
    model = Regressor()
    model.predict_one({"a": 1.0}, id=7)
    with pytest.raises(KeyError, match="'7' is unknown"):
        model.learn_label("7", 1.0)
    with pytest.raises(ValueError, match="finite target"):
        model.learn_label(7, float("nan"))
    model.learn_label(np.int64(7), 1.0)
    with pytest.raises(KeyError, match="has had its label"):
        model.learn_label(7, 1.0)
    assert model.n_rows == 1


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 1], "more than once"),
        ([1], "ids has 1"),
        ([1, 2.5], "text or an integer"),
        ("ab", "each row"),
    ],
)
def test_bad_ids_keep_nothing(ids, message):
    model = Regressor()
    with pytest.raises((TypeError, ValueError), match=message):
        model.predict_many(np.zeros((2, 1)), ids=ids)
    with pytest.raises(KeyError):
        model.learn_label(1, 0.0)


def test_the_oldest_ids_give_way_to_max_size():
    (X, y), model = raw.visits(6000), Regressor(max_size=1)
    model.learn_many(X[:2000], y[:2000])
    model.predict_many(X, ids=range(6000))
    assert model._nbytes <= 2**20
    model.learn_label(5999, y[5999])
    with pytest.raises(KeyError, match=r"id 0 .* evicted"):
        model.learn_label(0, y[0])

"""`explain_one`, `baseline` and `importances`."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf import RBFRegressor, Regressor
from tests.support import ROOT, first, is_multi, learn, snapshot, stock, surface

TERMS = {"a": lambda a: np.sin(3 * a), "b": lambda b: b**2, "idle": lambda idle: 0 * idle}


def additive(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 3)), columns=["idle", "b", "a"])
    y = sum(term(X[name]) for name, term in TERMS.items())
    return X, y.to_numpy() + random.normal(0, 0.05, n_rows)


def test_contributions_add_up_to_the_prediction(model_class):
    X, y = surface(300)
    model = learn(model_class(), X, y + np.sin(np.arange(300) / 20))
    for x in {"a": 0.4, "b": -0.7}, {"a": 30.0, "new": 1.0}, {}:
        found = first(model.explain_one(x)) if is_multi(model) else model.explain_one(x)
        assert list(found) == ["a", "b", "(level)"]
        total = first(model.baseline) + sum(found.values())
        assert total == pytest.approx(first(model.predict_one(x)))
        assert total - found["(level)"] == pytest.approx(first(model.predict_one(x, level=False)))


@pytest.mark.parametrize("family", [Regressor, RBFRegressor])
def test_the_terms_of_an_additive_function_are_recovered(family):
    model, (X, _) = learn(family(), *additive(2000)), additive(100, seed=1)
    found = pd.DataFrame([model.explain_one(x) for x in X.to_dict("records")])
    for name, term in TERMS.items():
        assert np.abs(found[name] - term(X[name])).mean() < 0.05, name
    shares = model.importances
    assert list(shares) == ["a", "b", "idle"]
    assert shares["a"] == pytest.approx(0.85, abs=0.07)  # the terms' variances are 0.52 and 0.09
    assert shares["idle"] < 0.01


def test_two_features_get_their_shapley_values():
    model, x = stock(RBFRegressor), {"a": 0.8, "b": -0.6}
    value = {
        known: model.predict_one({name: x[name] for name in known}, level=False)
        for known in ("", "a", "b", "ab")
    }
    expected = (value["a"] - value[""] + value["ab"] - value["b"]) / 2
    assert model.explain_one(x)["a"] == pytest.approx(expected)
    assert model.baseline == value[""]


def test_the_order_of_keys_does_not_matter():
    X, y = additive(200)
    one, other = (learn(RBFRegressor(), rows, y) for rows in (X, X[["b", "a", "idle"]]))
    x = {"a": 0.5, "b": -0.5, "idle": 0.9}
    assert one.explain_one(x) == pytest.approx(other.explain_one(x))


@pytest.mark.parametrize("family", [Regressor, RBFRegressor])
def test_a_category_is_one_entry(family):
    X, y = surface(900)
    X["shop"] = np.random.default_rng(0).choice(list("xyz"), 900)
    model = learn(family(categorical=["shop"]), X, y + X.shop.map({"x": -3, "y": 0, "z": 3}))
    found = [model.explain_one({"a": 0.1, "b": 0.2, "shop": shop})["shop"] for shop in "xyz"]
    assert np.diff(found) == pytest.approx([3, 3], abs=0.4)
    assert list(model.importances) == ["shop", "a", "b"]


def test_a_date_is_one_entry():
    X, y = surface(1500)
    X["time"] = pd.date_range("2024-01-01", periods=1500, freq="h")
    model = learn(Regressor(), X, y + 4 * np.sin(X.time.dt.hour.to_numpy() * np.pi / 12))
    morning, evening = (
        model.explain_one({"a": 0.0, "b": 0.0, "time": dt.datetime(2024, 3, 4, hour)})
        for hour in (6, 18)
    )
    assert list(morning) == ["a", "b", "time", "(level)"]
    assert morning["time"] - evening["time"] == pytest.approx(8, abs=1)
    assert next(iter(model.importances)) == "time"


def test_importances_follow_every_route_and_a_merge(distinct_class, route):
    X, y = additive(300)
    model = learn(distinct_class(), X, y, route=route)
    assert next(iter(model.importances)) == "a"
    assert sum(model.importances.values()) == pytest.approx(1)
    assert pickle.loads(snapshot(model)).importances == model.importances
    if route == "learn_many":
        assert next(iter(streamrbf.merge([model, model.clone(None, True)]).importances)) == "a"


def test_a_file_of_format_1_has_importances():
    shares = streamrbf.load(ROOT / "tests/fixtures/format_1/RBFRegressor.model").importances
    assert sum(shares.values()) == pytest.approx(1)
    assert len(set(shares.values())) == 3


def test_a_model_that_knows_nothing_has_nothing_to_explain(single_class):
    model = single_class()
    assert (model.baseline, model.explain_one({"a": 1}), model.importances) == (
        0,
        {"(level)": 0},
        {},
    )
    model.learn_one({"a": 1.0, "b": 2.0}, 3.0)
    assert model.importances == {"a": 0.5, "b": 0.5}


def test_looking_into_a_model_leaves_no_trace(model_class):
    model = learn(model_class(late_labels=True), *surface(60))
    before, x = snapshot(model), {"a": 0.3, "b": 0.1}
    y = {"y": 1.0} if is_multi(model) else 1.0
    assert model.explain_one(x) and model.gradient_one(x) and model.debug_one(x)
    assert model.score_one(x, y) and model.importances and model.baseline
    assert model.health["waiting"] == 0
    assert snapshot(model) == before

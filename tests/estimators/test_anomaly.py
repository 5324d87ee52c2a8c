"""What the detector shares with the other models."""

import contextlib
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import anomaly, checks, compose, datasets, preprocessing

import streamrbf
from streamrbf import AnomalyDetector, Regressor
from tests.learners.novelty.streams import dated, follow, learned, noise, shops
from tests.support import damage


def assert_same(model, other):
    ours, theirs = (each._state()["arrays"] for each in (model, other))
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def test_rivers_checks(monkeypatch):
    X = noise(400, 6)
    X.loc[150::50, "a"] = 9
    rows = list(zip(X.to_dict("records"), X.a == 9, strict=True))
    # River's own data would be downloaded.
    monkeypatch.setattr(
        datasets.CreditCard, "__iter__", lambda _: ((dict(x), y) for x, y in rows * 9)
    )
    checks.check_estimator(AnomalyDetector())


def test_in_rivers_filter_and_pipelines():
    X = noise(1000)
    X.loc[900, "a"] = 10
    guard = anomaly.QuantileFilter(AnomalyDetector(), q=0.995)
    model, scores = follow(X, compose.Select("a", "b") | preprocessing.StandardScaler() | guard)
    assert guard.classify(scores[900]) and not guard.classify(np.median(scores))
    assert 900 < guard.anomaly_detector.n_rows < 1000
    guarded = guard | Regressor()
    guarded.learn_one({"a": 0.0, "b": 0.0}, 1.0)
    guarded.learn_one({"a": 50.0, "b": 0.0}, 1.0)
    assert guarded[-1].n_rows == 1 and model.score_one({"a": 0.0, "b": 0.0}) < 0.9


def test_batches_loops_and_saved_models_agree_whatever_is_asked(tmp_path):
    X = shops(2600).assign(late=lambda X: X.a.mask(X.index < 1300) ** 2)
    X.loc[[700, 2000], "a"] = 20
    model, strangers = AnomalyDetector(max_size=1), shops(2600, seed=1).to_dict("records")
    for row, x in enumerate(X.to_dict("records")):
        if row % 3:
            model.score_one(x), model.score_one(strangers[row])
        if row % 500 == 1:
            model.explain_one(x), model.score_many(X[:5])
            model.save(tmp_path / "m")
            model = pickle.loads(pickle.dumps(streamrbf.load(tmp_path / "m")))
        model.learn_one(x)
    assert_same(model, batch := learned(X, max_size=1))
    assert model.alarms == batch.alarms and {700, 2000} <= set(model.alarms)
    many = model.score_many(X)  # so many that threads share them
    assert many[::40].tolist() == [model.score_one(x) for x in X[::40].to_dict("records")]
    assert model.score_many(pa.table(X[:9])).to_pylist() == many[:9].tolist()


def test_names_and_units_decide_nothing():
    X = shops(600)
    other = X.assign(a=1e6 * X.a + 5).rename(columns={"a": "z", "town": "b2"}).iloc[:, ::-1]
    assert follow(other)[1][50:] == pytest.approx(follow(X)[1][50:], abs=1e-6)


@pytest.mark.parametrize("n_columns", [3, 20, 63])
def test_it_keeps_within_max_size(n_columns):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, n_columns))).add_prefix("x")
    X.iloc[:700, 1:] = np.nan
    model = learned(dated(X, "h").assign(kind="a", sort="b"), max_size=1)
    assert model._raw_memory_usage <= 2**20 and len(pickle.dumps(model)) <= 2**20
    with pytest.raises(ValueError, match="do not fit within max_size=1"):
        model.learn_one({str(name): 1.0 for name in range(100)})
    assert model.n_rows == 1500


@pytest.mark.parametrize("x", [{"a": np.inf}, {"a": "text"}, {"a": 1j}, {"time": 3.5}, [1.0], None])
def test_bad_rows_get_the_usual_errors_and_change_nothing(x):
    X = noise(50, 1, "h")
    model, regressor = learned(X), Regressor()
    regressor.learn_many(X, X.a)
    with pytest.raises((TypeError, ValueError)) as usual:
        regressor.learn_one(x, 0.0)
    for method in model.learn_one, model.score_one, model.explain_one:
        with pytest.raises(usual.type, match=re.escape(str(usual.value))):
            method(x)
    with pytest.raises(ValueError, match="infinite"):
        model.learn_many(X.assign(a=[*X.a[1:], np.inf]))
    assert_same(model, learned(X))


@pytest.mark.parametrize("given", [{"alarm_rate": 0}, {"alarm_rate": 1}, {"max_size": 0.1}])
def test_bad_parameters_are_refused(given):
    with pytest.raises(ValueError, match=f"{next(iter(given))} must be"):
        AnomalyDetector(**given)


def test_ignored_and_categorical_columns():
    X = noise(500).assign(code=np.arange(500) % 2 * 10)
    model = learned(X, ignore=["a"], categorical=["code"])
    x = {"a": 1e6, "b": 0, "c": 0, "code": 10}
    assert model.score_one(x) < 0.9 and model.score_one(x | {"code": 11}) > 0.99


def test_damaged_files_are_refused():
    state = learned(shops(200), max_size=1).__getstate__()
    for name in "distances.count", "course.n_points", "rarity.due", "head.ranks.seen":
        refused = 0
        for changed in damage(state["arrays"][name]):
            with contextlib.suppress(ValueError):
                refused += 1
                copy = object.__new__(AnomalyDetector)
                copy.__setstate__({**state, "arrays": {**state["arrays"], name: changed}})
                refused -= 1
        assert refused >= 3, name
    with pytest.raises(ValueError, match="wrong shape"):
        copy.__setstate__({**state, "parameters": {**state["parameters"], "max_size": 32}})

"""Past a limit a model refuses, names the limit and a remedy, and stays as it was."""

import sys

import numpy as np
import pandas as pd
import pytest

from streamrbf import Classifier, MultiRegressor, NGnetRegressor, Regressor
from streamrbf.inputs import limits
from tests.support import label, labels, learn, run_python, snapshot, trained


def test_too_many_features(family_class, route):
    model = trained(family_class, 20)
    before = snapshot(model)
    with pytest.raises(ValueError, match=r"50\d features are past the limit of 500: select fewer"):
        learn(model, pd.DataFrame(np.zeros((2, 501))), np.zeros(2), route=route)
    assert snapshot(model) == before


@pytest.mark.parametrize("route", ["learn_many", "fit"])
def test_too_many_dense_columns(route):
    with pytest.raises(ValueError, match="4097 columns are past the limit of 4096: select fewer"):
        learn(Regressor(), pd.DataFrame(np.ones((2, 4097))), np.zeros(2), route=route)


def test_too_many_columns_for_max_size(route):
    model = trained(Regressor, 20, max_size=1)
    before = snapshot(model)
    with pytest.raises(ValueError, match=r"within max_size=1: .* at least 3"):
        learn(model, pd.DataFrame(np.zeros((2, 200))).assign(a=1.0), np.zeros(2), route=route)
    assert snapshot(model) == before


@pytest.mark.parametrize(("n_features", "n_targets"), [(60, 1), (5, 9)])
def test_the_most_columns_stay_within_max_size_and_rows_can_still_wait(n_features, n_targets):
    random, model = np.random.default_rng(0), MultiRegressor(max_size=1)
    for _ in range(30):
        X = pd.DataFrame(random.normal(size=(200, n_features - 1)))
        X["shop"] = [f"s{number}" for number in random.integers(50_000, size=200)]
        model.learn_many(X, np.sin(X[[0] * n_targets].to_numpy()))
        model.predict_many(X)
        assert model._nbytes <= 2**20
    assert model.health["waiting"] >= 10


@pytest.mark.parametrize(
    ("kind", "n_features", "n_targets"),
    [(MultiRegressor, 25, 4), (MultiRegressor, 5, 9), (Classifier, 58, 2), (Classifier, 4, 15)],
)
def test_they_do_so_with_words_too(kind, n_features, n_targets):
    random, model = np.random.default_rng(0), kind(max_size=1)
    for _ in range(15):
        X = pd.DataFrame(random.normal(size=(200, n_features - 2)))
        X["shop"] = [f"s{number}" for number in random.integers(50_000, size=200)]
        X["note"] = [f"w{a}x w{b}x w{c}x" for a, b, c in random.integers(9000, size=(200, 3))]
        classes, numbers = (7 * X[0]).astype(int) % n_targets, X[[0] * n_targets].to_numpy()
        model.learn_many(X, classes if kind is Classifier else np.sin(numbers))
        model.predict_many(X[:50])
        assert model._nbytes <= 2**20


def test_a_young_model_is_small():
    X = np.random.default_rng(0).normal(size=(50, 5))
    assert learn(Regressor(), pd.DataFrame(X), X[:, 0])._raw_memory_usage < 120_000


def test_too_many_targets(multi_class):
    model, message = multi_class(), "201 targets are past the limit of 200: split"
    with pytest.raises(ValueError, match=message):
        model.learn_one({"a": 1.0}, dict.fromkeys(range(201), 1.0))
    for method in (model.learn_many, model.fit):
        with pytest.raises(ValueError, match=message):
            method(np.zeros((2, 1)), np.zeros((2, 201)))
    assert snapshot(model) == snapshot(multi_class())


def test_the_most_features_are_accepted(single_class):
    X = np.random.default_rng(0).normal(size=(3, limits.MAX_FEATURES))
    model = single_class()
    model.learn_many(X, X[:, 0])
    assert len(model.features) == limits.MAX_FEATURES
    assert np.isfinite(model.predict_many(X)).all()


def test_names_that_never_repeat_meet_the_limit(family_class, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 12)
    model = family_class()
    for row in range(11):
        model.learn_one({"a": 0.5, f"user {row}": 1}, label(model, 1.0))
    with pytest.raises(ValueError, match="drop identifiers"):
        model.learn_one({"a": 0.5, "one more": 1}, label(model, 1.0))
    model.learn_one({"a": 0.5}, label(model, 1.0))
    assert (len(model.features), model.n_rows) == (12, 12)


def test_an_identifier_given_as_a_category_is_refused(family_class):
    model, frame = family_class(categorical=["id"]), pd.DataFrame({"id": range(2000)})
    with pytest.raises(ValueError, match="2000 features are past the limit"):
        model.fit(frame, labels(model, np.zeros(2000)))


def test_too_many_units():
    with pytest.raises(ValueError, match="n_units must be an integer from 1 to 4096"):
        NGnetRegressor(n_units=4097)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_refusals_come_before_allocation():
    output = run_python("""
        import pathlib, resource
        import numpy as np, streamrbf

        wide, long = np.zeros((2, 200_000)), np.random.default_rng(0).random((225_000, 2))
        cases = [(getattr(streamrbf, name)(), wide) for name in streamrbf._REGRESSORS]
        cases.append((streamrbf.KernelRegressor(budget=None), long))
        cases.append((streamrbf.RBFRegressor(n_centers=225_000, centers="random"), long))

        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        cap = pages * resource.getpagesize() + 300 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for model, X in cases:
            for method in (model.learn_many, model.fit):
                try:
                    method(X, X[:, :1])
                    print("accepted")
                except ValueError as error:
                    print(error)
    """).splitlines()
    assert all("limit" in line for line in output)
    assert all("225,0" in line and "GiB" in line for line in output[-4:])

"""The scikit-learn estimators: its own checks, its tools, and what is passed to the River model."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score, learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import streamrbf
from streamrbf.sklearn import Classifier, RBFRegressor, Regressor, expected_failed_checks
from tests.support import snapshot

NAMES = [name for name in streamrbf.sklearn.__all__ if name[0].isupper()]
# scikit-learn's checks make hundreds of fits.
SMALL = {
    "Regressor": {"max_size": 1},
    "Classifier": {"max_size": 1},
    "NGnetRegressor": {"n_units": 2},
}


def sales(kind, n_rows=300):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"price": random.uniform(1, 3, n_rows), "idle": random.normal(size=n_rows)})
    X["shop"] = random.choice(["north", "south"], n_rows)
    X["day"] = random.permutation(pd.date_range("2024-01-01", periods=n_rows))
    y = 6 / X.price + 4 * (X.shop == "north")
    return X, np.where(y > 5, "many", "few") if kind is Classifier else y


@pytest.mark.parametrize("name", NAMES)
def test_check_estimator(name):
    estimator = getattr(streamrbf.sklearn, name)(**SMALL.get(name, {}))
    declared = expected_failed_checks(estimator)
    results = check_estimator(estimator, expected_failed_checks=declared, on_skip=None)
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(declared)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_are_those_of_the_namesake(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return {each.name: (each.default, each.kind) for each in parameters}

    assert described(streamrbf.sklearn) == described(streamrbf)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_the_tools_take_raw_frames(kind):
    X, y = sales(kind)
    pipeline = make_pipeline(FunctionTransformer(), kind())
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.9
    curve = learning_curve(
        kind(), X, y, cv=2, train_sizes=[4, 150], exploit_incremental_learning=True
    )[2].mean(axis=1)
    assert curve[1] > max(curve[0], 0.9)
    found = permutation_importance(kind().fit(X, y), X, y, n_repeats=1, random_state=0)
    assert X.columns[found.importances_mean.argmax()] == "shop"


@pytest.mark.parametrize("name", ["NGnetRegressor", "RBFRegressor", "KernelRegressor"])
def test_the_tools_take_the_families(name):
    X, y = sales(Regressor, 120)
    X, estimator = np.c_[X.idle, X.price, X.shop == "north"], getattr(streamrbf.sklearn, name)()
    assert cross_val_score(make_pipeline(StandardScaler(), estimator), X, y, cv=2).min() > 0.9
    curve = learning_curve(
        estimator, X, y, cv=2, train_sizes=[4, 60], exploit_incremental_learning=True
    )[2].mean(axis=1)
    assert curve[1] > max(curve[0], 0.8)
    found = permutation_importance(estimator.fit(X, y), X, y, n_repeats=1, random_state=0)
    assert found.importances_mean.argsort().tolist() == [0, 1, 2]


def test_a_grid_is_searched_in_other_processes():
    X, y = sales(Regressor)
    search = GridSearchCV(Regressor(), {"ignore": [["shop"], ["idle"]]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_estimator_.model_.features == ("price", "shop", "day")
    X, y = sales(Classifier)
    grid = {"ignore": [["shop"], ["idle"]]}
    search = GridSearchCV(Classifier(), grid, scoring="neg_log_loss", cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"ignore": ["idle"]}


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_predicting_leaves_the_level_out_and_changes_nothing(kind):
    X, y = sales(kind)
    estimator, model = kind().partial_fit(X, y), getattr(streamrbf, kind.__name__)()
    model.learn_many(X, y)
    before = snapshot(estimator.model_)
    assert estimator.predict(X).tolist() == model.predict_many(X, level=False).tolist()
    assert snapshot(estimator.model_) == before


def test_every_container_gives_the_same_answers():
    X, y = sales(Regressor)
    named = Regressor().fit(X, y)
    expected = named.predict(X)
    np.testing.assert_array_equal(named.predict(pl.from_pandas(X)), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(named.predict(X.to_numpy()), expected)
    numbered = X.set_axis([7, 5, 3, 1], axis=1)
    by_position = Regressor().fit(numbered, y)
    assert by_position.score(numbered, y) > 0.9
    for same in X.to_numpy(), X.to_numpy().tolist():
        np.testing.assert_array_equal(by_position.predict(same), by_position.predict(numbered))


def test_classes_are_sorted_and_may_come_late():
    X = np.repeat([[0.0], [1.0], [2.0]], 20, axis=0)
    estimator = Classifier().partial_fit(X[:20], ["c"] * 20, classes=["c", "b"])
    assert estimator.predict_proba(X[:1]).tolist() == [[0.0, 1.0]]
    estimator.partial_fit(np.tile([[0.0], [1.0], [2.0]], (30, 1)), ["c", "a", "b"] * 30)
    assert estimator.classes_.tolist() == ["a", "b", "c"]
    assert estimator.predict_proba(X[::20]).argmax(axis=1).tolist() == [2, 0, 1]


def test_a_refused_batch_changes_nothing():
    X = np.random.default_rng(0).normal(size=(50, 3))
    estimator = RBFRegressor().fit(X, X[:, :2])
    assert isinstance(estimator.model_, streamrbf.MultiRBFRegressor)
    before = pickle.dumps(estimator)
    with pytest.raises(ValueError, match="expecting 3 features"):
        estimator.partial_fit(X[:, :2], X[:, :2])
    with pytest.raises(ValueError, match=r"make it \(50, 2\)"):
        estimator.partial_fit(X, X[:, 0])
    with pytest.raises(ValueError, match="infinite"):
        estimator.fit(X[:, :1] + np.inf, X[:, 0])
    assert pickle.dumps(estimator) == before


def test_numbers_as_column_names_must_be_positions_where_a_parameter_names_one():
    X = pd.DataFrame({0: [1.0, 2.0, 3.0], 1: [7.0, 8.0, 9.0]})
    assert Regressor(ignore=[0]).fit(X, X[1]).model_.features == (1,)
    with pytest.raises(ValueError, match=r"columns \[1, 0\] by position"):
        Regressor(ignore=[0]).fit(X[[1, 0]], X[1])


def test_the_library_does_not_import_scikit_learn():
    code = "import sys, streamrbf; streamrbf.Classifier(); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


A, B = np.random.default_rng(0).normal(size=(2, 40))


def test_a_record_batch_and_an_index_of_dates_keep_their_names():
    assert Regressor(ignore=["id"]).fit(pa.record_batch({"a": A, "id": B}), A).model_.features == (
        "a",
    )
    days = pd.DataFrame(index=pd.date_range("2024", periods=40, name="day"))
    assert Regressor().fit(days, A).model_.features == ("day",)


def test_masked_values_are_missing():
    estimator, masked = RBFRegressor().fit(np.c_[A, B], A), np.ma.masked_greater(np.c_[A, B], 0.5)
    assert np.array_equal(estimator.predict(masked), estimator.predict(masked.filled(np.nan)))
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(np.c_[A, B], masked[:, 0])


def test_one_weight_may_stand_for_all():
    fits = [Regressor().fit(A[:, None], B, sample_weight=w) for w in (2.0, np.full(40, 2.0))]
    assert np.array_equal(*(each.predict(A[:, None]) for each in fits))


def test_rows_that_mix_numbers_and_text_keep_both():
    X = pd.DataFrame({"a": A, "label": [1, "x"] * 20})
    estimator = Regressor(categorical=["label"]).fit(X, A)
    with pytest.warns(UserWarning, match="feature names"):
        answers = [estimator.predict(rows) for rows in (X.to_numpy(), tuple(X.to_numpy().tolist()))]
    assert np.array_equal(answers, [estimator.predict(X)] * 2)


def test_tags_follow_the_parameters():
    estimators = Regressor(seed=None), RBFRegressor(), RBFRegressor(categorical=[0])
    found = [(t.non_deterministic, t.input_tags.categorical) for t in map(get_tags, estimators)]
    assert found == [(True, True), (False, False), (False, True)]

"""`fit` on the default models."""

import gc
import logging
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from rich.progress import Progress

from streamrbf import Classifier, MultiRegressor, Regressor
from streamrbf.cli import terminal
from streamrbf.learners.basis.rbf.selector import RBFNetwork
from streamrbf.learners.trees.learner import Trees
from streamrbf.stream import learner_batch
from tests import raw
from tests.support import assert_same_learning, records, surface

X_TEST, Y_TEST = raw.visits(2000, seed=9)


def streamed(X, y):
    model = Regressor()
    model.learn_many(X, y)
    return model


def error_learning_on(model, X, y):
    said = []
    for row, label in zip(records(X), y, strict=True):
        said.append(model.predict_one(row))
        model.learn_one(row, label)
    return np.sqrt(np.mean((said - y) ** 2))


@pytest.mark.parametrize("kind", raw.DEFAULT_CLASSES)
def test_it_is_no_worse_than_one_pass_and_as_sure_as_it_should_be(kind):
    X, y = raw.visits(2400)
    fitted, one_pass = kind().fit(X, raw.labels(kind, y)), kind()
    one_pass.learn_many(X, raw.labels(kind, y))
    assert fitted.n_rows == 2400
    # Either error varies by a few per cent with the seed.
    assert raw.error(fitted, X_TEST, Y_TEST) < 1.05 * raw.error(one_pass, X_TEST, Y_TEST)
    if kind is Classifier:
        sureness = fitted.predict_proba_many(X_TEST).max(axis=1).mean()
        right = np.mean(fitted.predict_many(X_TEST) == raw.labels(kind, Y_TEST))
        assert sureness == pytest.approx(right, abs=0.05)
    else:
        assert 0.87 < raw.coverage(fitted, X_TEST, Y_TEST) < 0.93
    # Rows in no order leave no level.
    ask = fitted.predict_proba_many if kind is Classifier else fitted.predict_many
    np.testing.assert_allclose(ask(X_TEST[:50]), ask(X_TEST[:50], level=False), atol=1e-12)


def test_a_category_s_feature_knows_nothing_of_its_own_row_s_label(monkeypatch):
    random, given = np.random.default_rng(0), []
    X = pd.DataFrame({"id": [f"id{n}" for n in random.integers(1000, size=2400)]})
    y, fit_more = random.normal(size=2400), learner_batch.fit_more
    monkeypatch.setattr(learner_batch, "fit_more", lambda *a: (given.append(a[1]), fit_more(*a)))
    model = Regressor().fit(X, y)
    ((feature, label, _),) = given
    assert feature.std() > 0.1
    assert abs(np.corrcoef(feature[:, 0], label[:, 0])[0, 1]) < 0.06
    lower, upper = model.predict_interval_many(X)
    assert np.std(model.predict_many(X)) < 0.25
    assert np.mean(upper - lower) == pytest.approx(3.3, rel=0.12)


@pytest.mark.parametrize("n_rows", [200, 5000])
def test_dated_rows_in_order_leave_it_ready_for_the_next(n_rows):
    random, size = np.random.default_rng(0), n_rows + 300
    X, y = surface(size)
    X["when"], wander = pd.date_range("2024", periods=size, freq="h"), random.normal(0, 0.2, size)
    wander[n_rows - 3] += 1.0
    y = y + wander.cumsum()
    model, one_pass = Regressor().fit(X[:n_rows], y[:n_rows]), streamed(X[:n_rows], y[:n_rows])
    next_row = records(X[n_rows:])[0]
    assert model.predict_one(next_row) == pytest.approx(y[n_rows], abs=0.5)
    errors = [error_learning_on(each, X[n_rows:], y[n_rows:]) for each in (model, one_pass)]
    assert errors[0] < 1.05 * errors[1]


def test_learning_on_from_rows_in_no_order_is_no_worse_than_having_streamed_them():
    X, y = raw.visits(1200)
    models = Regressor().fit(X, y), streamed(X, y)
    errors = [error_learning_on(model, X_TEST[:500], Y_TEST[:500]) for model in models]
    assert errors[0] < 1.05 * errors[1]


def test_undated_rows_that_end_in_a_change_are_streamed():
    X, y = surface(1200)
    y[800:] *= -1
    fitted, one_pass = Regressor().fit(X, y), streamed(X, y)
    assert fitted.changes == one_pass.changes
    assert fitted.predict_many(X, level=False).equals(one_pass.predict_many(X, level=False))


@pytest.mark.parametrize("column", ["a", "y"])
def test_sorted_rows_are_no_change(column):
    (X, y), (test, truth) = surface(1200, noise=0.8), surface(500, seed=1, noise=0)
    order = np.argsort(y if column == "y" else X.a)
    model = Regressor().fit(X.iloc[order], y[order])
    assert np.sqrt(np.mean((model.predict_many(test) - truth) ** 2)) < 0.2


@pytest.mark.parametrize(("n_rows", "most"), [(10, 0.25), (30, 0.02)])
def test_few_points_of_a_curve_are_joined_smoothly(n_rows, most):
    x, grid = np.linspace(0, 10, n_rows), np.linspace(0, 10, 200)
    errors = Regressor().fit(x[:, None], np.sin(x)).predict_many(grid[:, None]) - np.sin(grid)
    assert np.sqrt(np.mean(errors**2)) < most


@pytest.mark.parametrize("n_rows", [1, 2, 5])
@pytest.mark.parametrize("kind", raw.DEFAULT_CLASSES)
def test_a_handful_of_raw_rows_is_a_start(kind, n_rows):
    X, y = raw.visits(n_rows)
    model = kind().fit(X, raw.labels(kind, y))
    assert model.n_rows == n_rows
    X, y = raw.visits(400, seed=1)
    model.learn_many(X, raw.labels(kind, y))
    assert raw.error(model, X_TEST, Y_TEST) < (0.35 if kind is Classifier else 0.9)


def test_a_target_with_a_single_label_is_still_predicted():
    X, y = surface(2000)
    Y = pd.DataFrame({"y": y, **{n: np.where(X.index == n, 7.0, np.nan) for n in range(8)}})
    np.testing.assert_allclose(
        MultiRegressor().fit(X, Y).predict_many(X[:20])[list(range(8))], 7.0, atol=0.01
    )


def test_learners_are_fitted_side_by_side_and_threads_change_nothing(set_threads, monkeypatch):
    X, y = raw.visits(600)
    set_threads(1)
    alone = Regressor().fit(X, y)
    set_threads(2)
    meeting = threading.Barrier(2, timeout=60)
    for kind in Trees, RBFNetwork:
        monkeypatch.setattr(kind, "fit", lambda *a, fit=kind.fit: (meeting.wait(), fit(*a)))
    assert_same_learning(Regressor().fit(X, y), alone)


def test_the_commands_show_each_stage(monkeypatch):
    progress = Progress(disable=True)
    monkeypatch.setattr(terminal, "_progress", lambda hidden: progress)
    with terminal.working("Fitting"):
        Regressor().fit(*raw.visits(3))
    assert progress.tasks[0].description.startswith("Fitting: the learners")
    assert not logging.getLogger("streamrbf.fit").handlers


def test_fitting_again_keeps_nothing_of_the_last_fit():
    (X, y), model, sizes = raw.visits(3), Regressor(), []
    model.fit(X, y)
    tracemalloc.start()
    for _ in range(6):
        model.fit(X, y)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 0.2 * model._nbytes


def test_many_features_that_matter_together_are_all_searched():
    random = np.random.default_rng(0)
    cluster = random.integers(100, size=5000)
    X = random.normal(size=(100, 30))[cluster] + 0.7 * random.normal(size=(5000, 30))
    y = random.normal(size=100)[cluster]
    errors = Regressor().fit(X[:4500], y[:4500]).predict_many(X[4500:]) - y[4500:]
    assert errors.std() < 0.2

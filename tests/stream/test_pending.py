"""The rows that wait for labels: against a plain list, and through a model."""

import datetime
import pickle

import numpy as np
import pytest
from river import compose, evaluate, metrics

import streamrbf
from tests.support import assert_same_learning


def wandering(n_rows):
    """A residual that is easy to predict a row ahead, and hard a day of 48 rows ahead."""
    random, level, y = np.random.default_rng(0), 0.0, []
    X = random.uniform(-1, 1, (n_rows, 2))
    for a, b in X:
        level = 0.9 * level + 0.3 * random.normal()
        y.append(2 * a + b * b + level)
    return X, np.array(y)


def test_intervals_hold_a_day_ahead(single_class):
    (X, y), model, hits = wandering(48 * 120), single_class(late_labels=True), []
    for day in np.split(np.arange(len(y)), 120):
        lower, upper = model.predict_interval_many(X[day])
        hits.append((lower <= y[day]) & (y[day] <= upper))
        model.learn_many(X[day], y[day])
    assert 0.87 <= np.mean(hits[20:]) <= 0.93


def test_equal_rows_of_one_batch_each_wait_for_a_label():
    random, model, hits = np.random.default_rng(0), streamrbf.Regressor(), []
    for day in range(200):
        X = np.c_[random.integers(3, size=48), np.full(48, day % 7)]
        y = 20 + 3 * X[:, 0] + 3 * random.normal() + 0.5 * random.normal(size=48)
        lower, upper = model.predict_interval_many(X)
        model.predict_many(X)  # asking again counts once
        hits.append((lower <= y) & (y <= upper))
        model.learn_many(X, y)
    assert 0.85 <= np.mean(hits[50:]) <= 0.95
    assert model.health["waiting"] == 0


@pytest.mark.parametrize("w", [np.zeros(100), np.arange(100) % 2], ids=["all", "half"])
def test_rows_without_weight_wait_no_more(w):
    (X, y), model = wandering(200), streamrbf.Regressor()
    model.learn_many(X[:100], y[:100])
    model.predict_many(X[100:])
    model.learn_many(X[100:], y[100:], w)
    assert (model.health["waiting"], model.n_rows) == (0, 100 + w.sum())


def test_late_labels_under_progressive_validation_in_a_pipeline():
    X, y = wandering(2000)
    start = datetime.datetime(2024, 1, 1)
    stream = [
        ({"a": a, "b": b, "at": start + datetime.timedelta(minutes=row)}, y[row])
        for row, (a, b) in enumerate(X.tolist())
    ]

    def error(**parameters):
        model = compose.Discard("at") | streamrbf.Regressor(**parameters)
        delay = lambda x, _: datetime.timedelta(minutes=40 + 30 * x["a"])  # noqa: E731
        return evaluate.progressive_val_score(stream, model, metrics.RMSE(), "at", delay).get()

    assert error() < 1.02 * error(track_level=False)


def test_waiting_rows_are_saved_with_the_model(tmp_path):
    (X, y), model = wandering(300), streamrbf.Regressor()
    model.learn_many(X[:200], y[:200])
    unasked = pickle.loads(pickle.dumps(model))
    model.predict_many(X[200:])
    model.save(tmp_path / "model")
    loaded = streamrbf.load(tmp_path / "model")
    for each in model, loaded, unasked:
        each.learn_many(X[:199:-1], y[:199:-1])
    assert_same_learning(model, loaded)
    assert model.predict_one({0: 0.0}) != unasked.predict_one({0: 0.0})

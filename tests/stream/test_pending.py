"""The rows that wait for labels: against a plain list, and through a model."""

import datetime
import pickle

import numpy as np
import pytest
from river import compose, evaluate, metrics

import streamrbf
from streamrbf.core.head import N_STAGES
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.stream import pending
from streamrbf.stream.pending import Pending
from tests.support import assert_same_learning


@entry_point
def ask(state, values, rows, said):
    pending.remember(state, values, 0.0, rows, said)


@entry_point
def tell(state, values, said):
    slot = pending.find(state, values, 0.0)
    if slot >= 0:
        pending.recall(state, slot, said, said)
        pending.release(state, slot)
    return slot >= 0


def test_it_is_a_queue_for_each_distinct_row():
    random, state, queue, rows = (
        np.random.default_rng(0),
        Pending(slots=512, targets=1, inputs=2),
        [],
        0,
    )
    for turn in range(700):
        values = random.choice([0.0, 1.0, np.nan], 2)
        key, said = values.tobytes(), 1e70 * random.normal(size=(1, N_STAGES + 2))
        if random.random() < 0.55:
            ask(state, values, rows, said)
            if not any((k, at) == (key, rows) for k, at, _ in queue):
                queue.append((key, rows, said))
        else:
            place = next((i for i, entry in enumerate(queue) if entry[0] == key), None)
            assert tell(state, values, said) == (place is not None)
            if place is not None:
                assert said == pytest.approx(queue.pop(place)[2], rel=1e-6)
            rows += 1
        assert state.count == len(queue)
        if turn % 100 == 0:
            state = state.with_slots(512) if turn % 200 else pickle.loads(pickle.dumps(state))


def test_the_oldest_rows_give_way():
    state, said = Pending(slots=5, targets=1, inputs=0), np.zeros((1, N_STAGES))
    for row in range(12):
        ask(state, np.array([float(row)]), 0, said)
    assert [row for row in range(12) if tell(state, np.array([float(row)]), said)] == [
        *range(7, 12)
    ]


def test_a_row_is_found_after_a_column_has_joined():
    state, said = Pending(slots=4, targets=1, inputs=0), np.zeros((1, N_STAGES))
    ask(state, np.array([1.0]), 0, said)
    ask(state, np.array([2.0, np.nan]), 0, said)
    assert not tell(state, np.array([2.0, 5.0]), said)
    assert tell(state, np.array([1.0, 5.0]), said)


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

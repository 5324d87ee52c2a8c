"""Effort follows what a learner adds to the stack. Work is counted, and never timed."""

import pickle

import numpy as np
import pytest

from streamrbf import RBFRegressor, Regressor
from streamrbf.core.learner import PROBE_EVERY
from streamrbf.learners.trees.online import LONGEST_WAIT

SLOPES = np.array([1.0, -2.0, 0.5])


def plane(n_rows, seed, noise=0.1):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (n_rows, len(SLOPES)))
    return x, x @ SLOPES + random.normal(0, noise, n_rows)


def chequered(x):
    return 0.5 * np.sign(np.sin(7 * x[:, 0]) * np.sin(7 * x[:, 1]))


def work_done(model, x, y):
    """The trees replaced, and the share of rows whose neighbours were searched for."""
    trees, neighbours = model._pipeline.learners[2:4]
    n_replaced = n_searched = 0
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        oldest, neighbours.state.nearest = trees.state.oldest, -1
        model.learn_one(dict(enumerate(row)), label)
        n_replaced += trees.state.oldest != oldest
        n_searched += neighbours.state.nearest[0] >= 0
    return n_replaced, n_searched / len(y)


@pytest.fixture
def rested():
    model = Regressor()
    model.learn_many(*plane(6000, seed=0))
    return model


def test_learners_that_add_nothing_rest(rested):
    n_replaced, searched = work_done(rested, *plane(4000, seed=1))
    assert n_replaced < 4000 / LONGEST_WAIT / 4
    assert 1 / PROBE_EVERY <= searched < 0.4


@pytest.mark.parametrize("forgetting_factor", ["auto", 1.0])
def test_they_wake_when_the_stream_changes_even_if_no_change_is_detected(rested, forgetting_factor):
    rested.mutate({"forgetting_factor": forgetting_factor})
    x, y = plane(1030, seed=1)
    y += chequered(x)
    rested.learn_many(x[:30], y[:30])
    n_replaced, searched = work_done(rested, x[30:], y[30:])
    assert n_replaced >= 1000 // LONGEST_WAIT - 1
    assert searched == 1


def test_a_stored_model_rests_on_the_same_rows(rested):
    twin, (x, y) = pickle.loads(pickle.dumps(rested)), plane(PROBE_EVERY, seed=1)
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        row = dict(enumerate(row))
        assert twin.predict_one(row) == rested.predict_one(row)
        twin.learn_one(row, label)
        rested.learn_one(row, label)


@pytest.mark.parametrize("kind", [Regressor, RBFRegressor])
def test_an_exact_plane_brings_no_changes_and_no_more_rebuilds_than_a_noisy_one(kind):
    exact, noisy = kind(), kind()
    exact.learn_many(*plane(8000, seed=0, noise=0.0))
    noisy.learn_many(*plane(8000, seed=0))
    rebuilds = [model._pipeline.learners[0].state.rebuilds for model in (exact, noisy)]
    assert exact.changes == []
    assert rebuilds[0] <= rebuilds[1] + 1
    x, y = plane(200, seed=1, noise=0.0)
    exact.learn_many(x, y + 1.0)
    assert exact.changes

"""Of many features, the units take those that matter, and a linear part has the rest."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import streamrbf
from streamrbf import MultiNGnetRegressor, NGnetRegressor
from streamrbf.core.dataset import Rows
from streamrbf.heads.regression import FamilyRegression
from streamrbf.learners.ngnet import inputs
from streamrbf.learners.ngnet.learner import NGnet
from streamrbf.stream.pipeline import Pipeline

ACTIVE = [7, 21, 38]  # the first two have no effect of their own, on average


def surface(n_rows, n_features=60, seed=0):
    """Three features that matter, and a slight slope along ten others."""
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (n_rows, n_features))
    a, b, c = X[:, ACTIVE].T
    y = np.sin(2 * a) * b - c + 0.03 * X[:, 10:20].sum(axis=1)
    return 3 * X + 5, y + random.normal(0, 0.1, n_rows)


def error(model, n_features=60):
    X, y = surface(500, n_features, seed=9)
    return np.abs(model.predict_many(X, level=False) - y).mean()


def trained(method, n_rows=3000):
    model = NGnetRegressor(32)
    getattr(model, method)(*surface(n_rows))
    return model


def inputs_of(model):
    return np.flatnonzero(model.units.covariances[0].diagonal()).tolist()


@pytest.mark.parametrize(("n_features", "seed"), [(40, 0), (100, 1), (300, 2)])
def test_a_stream_finds_the_features_that_matter(n_features, seed):
    model = NGnetRegressor()
    model.learn_many(*surface(12_000, n_features, seed))
    assert set(ACTIVE) <= set(inputs_of(model))
    assert len(set(inputs_of(model)) - {*ACTIVE, *range(10, 20)}) <= 2
    assert error(model, n_features) < 0.17


def test_fit_finds_them_and_the_slight_slopes():
    model = trained("fit")
    assert set(ACTIVE) <= set(inputs_of(model))
    assert error(model) < 0.17
    slopes = model.units.slopes[:, 0].mean(axis=0)
    assert 0.004 < slopes[10:20].mean() < 0.012  # 0.01, shrunk by the ridge
    assert np.abs(slopes[40:]).mean() < 0.002


@pytest.mark.parametrize("method", ["fit", "learn_many"])
def test_the_table_of_units_is_the_function(method):
    model, (X, y) = trained(method), surface(30, seed=1)
    table, at = model.units, inputs_of(model)
    local = table.intercepts + table.slopes[:, 0] @ X.T
    log_gates = np.array(
        [
            stats.multivariate_normal(center[at], covariance[np.ix_(at, at)]).logpdf(X[:, at])
            for center, covariance in zip(table.centers, table.covariances, strict=True)
        ]
    )
    expected = np.sum(special.softmax(log_gates, axis=0) * local, axis=0)
    assert_allclose(model._learner.predict_rows(X)[0][:, 0], expected, rtol=1e-8)
    joint = special.logsumexp(log_gates + stats.norm(local, table.noise**0.5).logpdf(y), axis=0)
    assert model.log_likelihood(X, y) == pytest.approx(joint.mean() - np.log(len(table)))

    x, steps = np.full(60, 5.5), 1e-6 * np.eye(60)
    rises = model.predict_many(x + steps, level=False) - model.predict_many(x - steps, level=False)
    assert_allclose(list(model.gradient_one(dict(enumerate(x))).values()), rises / 2e-6, atol=1e-6)


def test_a_feature_joins_the_inputs_without_changing_the_function():
    learner, X = trained("learn_many")._learner, surface(50, seed=1)[0]
    before = learner.predict_rows(X)[0]
    reordered = sorted({*learner.state.columns, 0, 12}, reverse=True)
    learner.state = inputs.select(learner.state, learner.example, reordered)
    assert_allclose(learner.predict_rows(X)[0], before, rtol=1e-8)


def test_a_strong_feature_replaces_the_least_relevant_input():
    random = np.random.default_rng(0)
    X, model = random.normal(size=(6000, 33)), NGnetRegressor(4, forgetting_factor=1)
    y = X[:, 1:32].sum(axis=1) / 5 + random.normal(0, 0.1, 6000)
    model.learn_many(X[:1000, :32], y[:1000])
    model.learn_many(X[1000:], (y + 2 * np.abs(X[:, 32]))[1000:])
    assert inputs_of(model) == list(range(1, 33))


def test_every_slope_of_a_wide_plane_is_learned():
    random = np.random.default_rng(0)
    X, model = random.normal(size=(3000, 200)), NGnetRegressor()
    y = X @ random.normal(size=200)
    model.learn_many(X[:2500], y[:2500])
    assert np.std(model.predict_many(X[2500:], level=False) - y[2500:]) < 0.2 * y.std()


@pytest.mark.parametrize("effect", [0, 1])
def test_labels_stay_out_of_the_gates_and_idle_ones_do_no_harm(effect):
    random = np.random.default_rng(0)
    labels, x = random.integers(80, size=4000), random.uniform(-2, 2, 4000)
    X, truth = np.c_[x, np.eye(80)[labels]], np.abs(x) + effect * random.normal(size=80)[labels]
    model = NGnetRegressor()
    model.learn_many(X, truth + random.normal(0, 0.3, 4000))
    assert inputs_of(model) == [0]
    assert np.std(model.predict_many(X, level=False) - truth) < (0.13 if effect else 0.09)


def test_a_stored_model_carries_on_exactly():
    model, (X, y) = trained("learn_many", 150), surface(1500, seed=1)
    twin = pickle.loads(pickle.dumps(model))
    for each in model, twin:
        each.learn_many(X, y)
    assert_array_equal(twin.predict_many(X), model.predict_many(X))


def test_shards_that_chose_different_inputs_merge():
    shards = [NGnetRegressor(32), NGnetRegressor(32)]
    shards[0].learn_many(*surface(4000))
    shards[1].learn_many(*surface(200, seed=1))
    merged = streamrbf.merge(shards)
    assert inputs_of(shards[0]) != inputs_of(shards[1])
    assert error(merged) < 1.25 * error(shards[0])


def test_targets_that_err_together_or_never_vary_choose_no_idle_features():
    X, y = surface(3000)
    Y = np.c_[np.ones(3000), np.outer(y, np.arange(1, 9))]
    for method in "fit", "learn_many":
        model = MultiNGnetRegressor(64)
        getattr(model, method)(X, Y)
        errors = np.std(model.predict_many(X, level=False) - Y, axis=0)
        assert len(inputs_of(model)) < 8
        assert np.all(errors <= 0.45 * Y.std(axis=0) + 1e-9)


def test_memory_stays_within_its_share_as_columns_join():
    parameters = {"forgetting_factor": 1.0, "track_level": False, "late_labels": False}
    parameters |= {"absent": "auto", "seed": 0, "n_units": 128}
    pipeline, random = (
        Pipeline([NGnet(share=0.5, max_size=2)], FamilyRegression(), parameters),
        np.random.default_rng(0),
    )
    counts = []
    for n_features, n_targets in (2, 1), (30, 1), (30, 20), (100, 60):
        pipeline.widen([False] * (n_features - pipeline.shape[0]), n_targets - pipeline.shape[1])
        x = random.uniform(-2, 2, (5000 if n_features == 2 else 500, n_features))
        y = np.sin(2 * x[:, :1] + np.arange(n_targets))
        pipeline.learn_rows(Rows(x, y, np.ones(len(x))))
        assert pipeline.learners[0].nbytes <= 2**20
        counts.append(pipeline.learners[0].state.count)
    assert counts[0] > counts[2] > counts[3] > 1

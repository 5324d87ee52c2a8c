"""River's contract, and River's tools around a model."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compat, compose, datasets, evaluate, metrics, multioutput, preprocessing
from sklearn import model_selection

from tests.support import (
    EVERY_CLASS,
    assert_same_learning,
    first,
    learn,
    records,
    snapshot,
    surface,
    trained,
)

RIVER_CHECKS = [
    pytest.param(kind, check, id=f"{kind.__name__}-{check.__name__}")
    for kind in EVERY_CLASS
    for check in checks.yield_checks(kind())
]


@pytest.mark.parametrize(("kind", "check"), RIVER_CHECKS)
def test_river_check(kind, check):
    check(kind())


def test_no_check_is_skipped(any_class):
    assert not any_class()._unit_test_skips()


def test_progressive_error_on_trump_approval(single_class):
    mae = evaluate.progressive_val_score(datasets.TrumpApproval(), single_class(), metrics.MAE())
    assert mae.get() < 0.6


def test_progressive_validation_of_several_targets(multi_class):
    X, y = surface(300)
    stream = [(x, {"p": value, "q": -value}) for x, value in zip(records(X), y, strict=True)]
    metric = metrics.multioutput.MicroAverage(metrics.MAE())
    assert evaluate.progressive_val_score(stream, multi_class(), metric).get() < 0.25


def test_progressive_validation_passes_weights(single_class):
    X, y = surface(40)
    w = np.linspace(0.5, 2, 40)
    model = single_class()
    stream = [(x, y[i], {"w": w[i]}) for i, x in enumerate(records(X))]
    evaluate.progressive_val_score(stream, model, metrics.MAE())
    assert_same_learning(model, learn(single_class(), X, y, w))


def test_pipeline_forwards_rows_weights_and_debugging(single_class):
    X, y = surface(80)
    w = np.linspace(0.5, 2, 80)
    pipeline = learn(compose.Discard("id") | single_class(), X.assign(id="x"), y, w, "learn_one")
    bare = learn(single_class(), X, y, w)
    x = {"a": 0.3, "b": 0.1}
    assert pipeline.predict_one({**x, "id": "y"}) == bare.predict_one(x)
    assert bare.debug_one(x) in pipeline.debug_one(x)


def test_pipeline_of_mini_batches(single_class):
    X, y = surface(300)
    pipeline = preprocessing.StandardScaler() | single_class()
    pipeline.learn_many(X, pd.Series(y))
    X, y = surface(100, seed=1)
    assert np.abs(pipeline.predict_many(X) - y).mean() < 0.2


def test_regressor_chain(single_class):
    chain = multioutput.RegressorChain(single_class(), order=[0, "z"])
    X, y = surface(200)
    for x, value in zip(records(X), y, strict=True):
        chain.learn_one(x, {0: value, "z": 2 * value})
    assert chain.predict_one({"a": 0.5, "b": 0}) == pytest.approx({0: 0.84, "z": 1.68}, abs=0.3)


def test_scikit_learn_can_cross_validate(single_class):
    X, y = surface(300)
    estimator = compat.convert_river_to_sklearn(single_class())
    assert model_selection.cross_val_score(estimator, X.to_numpy(), y, cv=2).min() > 0.9


def test_clone_keeps_parameters_and_forgets_rows(any_class):
    model = trained(any_class, forgetting_factor=0.99, ignore=["id"], seed=3)
    assert snapshot(model.clone()) == snapshot(any_class(**model._get_params()))
    assert model.clone({"absent": "zero"}).absent == "zero"


def test_clone_with_attributes_keeps_what_was_learned(any_class):
    model = trained(any_class)
    twin = model.clone(include_attributes=True)
    assert_same_learning(learn(twin, *surface(30, seed=1)), learn(model, *surface(30, seed=1)))


def test_clone_with_attributes_obeys_new_parameters(any_class):
    model = trained(any_class)
    twin = model.clone({"forgetting_factor": 0.9}, include_attributes=True)
    model.mutate({"forgetting_factor": 0.9})
    assert_same_learning(learn(twin, *surface(30, seed=1)), learn(model, *surface(30, seed=1)))


@pytest.mark.parametrize("change", [{"forgetting_factor": 0.95}, {"track_level": False}])
def test_mutate_takes_effect(any_class, change):
    mutated = any_class()
    mutated.mutate(change)
    assert_same_learning(learn(mutated, *surface(120)), trained(any_class, **change))
    assert snapshot(mutated) != snapshot(trained(any_class))


def test_mutate_mid_stream_turns_the_level_off(model_class):
    X, y = surface(300)
    model, x = learn(model_class(), X, y + np.sin(np.arange(300) / 9)), {"a": 0.1, "b": 0.2}
    function = model.predict_one(x, level=False)
    assert model.predict_one(x) != function
    model.mutate({"track_level": False})
    assert model.predict_one(x) == function


def test_mutate_refuses_bad_values_and_fixed_parameters(any_class):
    model = trained(any_class)
    before = snapshot(model)
    with pytest.raises(ValueError, match=r"forgetting_factor must be 'auto' or a number"):
        model.mutate({"forgetting_factor": 2})
    with pytest.raises(ValueError, match="absent"):
        model.mutate({"absent": "zero"})
    with pytest.raises(AttributeError, match="clone"):
        model.absent = "zero"
    assert snapshot(model) == before


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda m: pickle.loads(snapshot(m))]
)
def test_a_copy_made_mid_stream_carries_on_alone(any_class, duplicate):
    model = trained(any_class)
    twin, before = duplicate(model), snapshot(model)
    learn(twin, *surface(100, seed=1), route="learn_one")
    assert snapshot(model) == before
    assert_same_learning(twin, learn(model, *surface(100, seed=1)))


def test_a_drawn_seed_survives_pickling(any_class):
    model = trained(any_class, 30, seed=None)
    twin = pickle.loads(snapshot(model))
    assert twin.seed is None
    assert_same_learning(learn(twin, *surface(150, seed=1)), learn(model, *surface(150, seed=1)))


def test_distribution_is_a_river_gaussian_about_the_prediction(model_class):
    model, x = trained(model_class, 300), {"a": 0.1, "b": 0.2}
    gaussian = first(model.predict_dist_one(x))
    assert gaussian.mu == first(model.predict_one(x))
    assert 0.03 < gaussian.sigma < 0.3
    assert gaussian.cdf(gaussian.mu + gaussian.sigma) == pytest.approx(0.8413, abs=1e-4)

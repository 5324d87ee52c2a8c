"""Gradients, intervals and the table of `debug_one`."""

import copy
import functools

import numpy as np
import pytest

from streamrbf import Regressor
from tests.support import (
    FAMILY_CLASSES,
    first,
    is_multi,
    labels,
    learn,
    predict,
    records,
    surface,
    trained,
)


@pytest.mark.parametrize("route", ["learn_many", "fit"])
def test_gradients_match_finite_differences(family_class, route):
    X, y = surface(400)
    scale = {"b": 1e-3, "a": 50.0}
    model = learn(family_class(), X[["b", "a"]] * list(scale.values()), 7 * y, route=route)
    # A wide kernel's weights are huge, and their rounding would swamp a fine step.
    fineness = 5e-3 if "Kernel" in family_class.__name__ else 1e-5
    # Some of the points lie outside the rows, where the range guard acts.
    for x in records(2 * surface(12, seed=1)[0][["b", "a"]] * list(scale.values())):
        gradient = model.gradient_one(x)
        for name, unit in scale.items():
            step = fineness * unit
            near = [
                model.predict_one({**x, name: x[name] + s * step}, level=False)
                for s in (-2, -1, 1, 2)
            ]
            for target in model.targets if is_multi(model) else [None]:
                rise = np.dot([1, -8, 8, -1], [each[target] if target else each for each in near])
                slope = (gradient[target] if target else gradient)[name]
                assert slope == pytest.approx(rise / (12 * step), rel=1e-4, abs=1e-4 / unit)


def test_the_default_gradient_is_that_of_the_smooth_part_in_numbers_alone():
    X, y = surface(1500)
    model = learn(Regressor(), X.assign(shop=["north", "south"] * 750), y)
    for x in records(0.8 * surface(5, seed=1)[0]):
        slopes = {"a": 2 * np.cos(2 * x["a"]), "b": 2 * x["b"] + 0.5}
        assert model.gradient_one({**x, "shop": "north"}) == pytest.approx(slopes, abs=0.3)


@pytest.mark.parametrize("route", ["learn_many", "fit"])
def test_intervals_cover_their_share(model_class, route):
    model = learn(model_class(), *surface(600, noise=0.3), route=route)
    X, y = surface(1000, seed=1, noise=0.3)
    for coverage in (0.5, 0.9):
        lower, upper = map(first, model.predict_interval_many(X, coverage))
        assert np.mean((lower < y) & (y < upper)) == pytest.approx(coverage, abs=0.07)


@pytest.mark.parametrize("level", [True, False])
def test_a_batch_of_intervals_is_the_loop(model_class, level):
    model, X = trained(model_class), surface(5, seed=1)[0]
    bounds = [first(bound).tolist() for bound in model.predict_interval_many(X, 0.8, level=level)]
    looped = [
        [first(b) for b in model.predict_interval_one(x, 0.8, level=level)] for x in records(X)
    ]
    assert np.array_equal(np.transpose(bounds), looped)


@pytest.mark.parametrize("coverage", [0, 1, 90, "most"])
def test_coverage_is_a_share(single_class, coverage):
    with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
        single_class().predict_interval_one({}, coverage)


@functools.cache
def _with_a_level(model_class):
    X, y = surface(600)
    return learn(model_class(), X, y + 0.3 * np.sin(np.arange(600) / 20))


@pytest.mark.parametrize("x", [{"a": 0.2, "b": -0.4}, {"a": 3.0, "b": 9.0}, {}])
def test_debug_one_adds_up(model_class, x):
    model = copy.deepcopy(_with_a_level(model_class))
    header, *lines = (line.split() for line in model.debug_one(x).splitlines())
    n_targets = len(model.targets)
    assert header == [
        "term",
        "activation" if model_class in FAMILY_CLASSES else "weight",
        *model.targets,
    ]
    *terms, total = np.array([line[-n_targets:] for line in lines], float)
    prediction = model.predict_one(x)
    assert total == pytest.approx(
        list(prediction.values()) if is_multi(model) else [prediction], rel=1e-5
    )
    assert (np.abs(np.sum(terms, axis=0) - total) <= 1e-5 * np.abs(terms).sum(axis=0)).all()


def test_fit_forgets_the_past_and_leaves_no_level(model_class):
    X, y = surface(100)
    model = learn(model_class(), X.rename(columns={"a": "old"}), y + np.arange(100))
    assert model.fit(X, labels(model, y)) is model
    assert (model.features, model.n_rows) == (("a", "b"), 100)
    assert np.array_equal(
        first(model.predict_many(X)), predict(trained(model_class, 100, "fit"), X)
    )


def test_gradient_many_is_gradient_one_for_each_row(model_class):
    X, y = surface(200)
    model = learn(model_class(), X, y)
    own = first if is_multi(model) else lambda answer: answer
    slopes = own(model.gradient_many(X[5:9]))
    assert slopes.index.tolist() == [5, 6, 7, 8]
    assert slopes.to_dict("records") == [own(model.gradient_one(x)) for x in records(X[5:9])]
    array = np.c_[np.full(200, np.nan), X]
    model = learn(model_class(), array, y)
    expected = {0: 0.0, **own(model.gradient_one(dict(enumerate(array[0]))))}
    assert own(model.gradient_many(array[:1])).tolist() == [list(expected.values())]

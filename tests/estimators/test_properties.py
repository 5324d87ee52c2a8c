"""What must not change what is learned, on streams with holes, late names and wild values."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import streamrbf
from tests.support import (
    assert_same_learning,
    classifies,
    label,
    learn,
    predict,
    records,
    rmse,
    snapshot,
    spread_many,
    spread_one,
    surface,
)

N_ROWS = 70
positions = st.integers(0, N_ROWS - 1)
cuts = st.lists(positions, min_size=1, max_size=3).map(sorted)
parameters = st.fixed_dictionaries(
    {
        "absent": st.sampled_from(["auto", "missing", "zero"]),
        "forgetting_factor": st.sampled_from(["auto", 0.95, 1]),
        "track_level": st.booleans(),
    }
)


@st.composite
def streams(draw):
    seed = draw(st.integers(0, 1000))
    X, y = surface(N_ROWS, seed)
    random, rows = np.random.default_rng(seed + 1), np.arange(N_ROWS)
    X["late"] = np.where(rows >= draw(positions), random.normal(size=N_ROWS), np.nan)
    X["flag"] = np.where(random.random(N_ROWS) < 0.3, 1.0, np.nan)
    cells = st.tuples(positions, st.integers(0, 3), st.sampled_from([np.nan, 1e30, 0.0, 1.0]))
    for row, column, value in draw(st.lists(cells, max_size=4)):
        X.iloc[row, column] = value
    y = np.where(np.isin(rows, draw(st.lists(positions, max_size=1))), -1e30, y)
    return X, y, random.choice([0.0, 0.5, 1.0, 1.0, 3.0], N_ROWS)


def chunks(stream, at):
    edges = [0, *at, N_ROWS]
    return [[part[a:b] for part in stream] for a, b in itertools.pairwise(edges)]


def look_into(model, x):
    (model.explain_one if classifies(model) else model.gradient_one)(x)
    model.debug_one(x)


@given(streams(), parameters, cuts)
def test_chunking(any_class, stream, parameters, at):
    model = any_class(**parameters)
    for chunk in chunks(stream, at):
        if len(chunk[1]):
            learn(model, *chunk)
    assert_same_learning(model, learn(any_class(**parameters), *stream, route="learn_one"))


@given(streams(), parameters, st.integers(0, 1000))
def test_key_order(any_distinct_class, stream, parameters, seed):
    X, y, w = stream
    random = np.random.default_rng(seed)
    shuffled = [{name: x[name] for name in random.permutation(list(x))} for x in records(X)]
    model = learn(any_distinct_class(**parameters), shuffled, y, w, "learn_one")
    assert_same_learning(model, learn(any_distinct_class(**parameters), X, y, w))


@given(streams(), parameters, st.lists(positions, min_size=1, max_size=6))
def test_extra_predictions(any_class, stream, parameters, at):
    (X, y, w), parameters = stream, {**parameters, "late_labels": False}
    model = any_class(**parameters)
    for row, x in enumerate(records(X)):
        if row in at:
            other = {"a": 5.0, "b": -0.3}
            model.predict_many(X[:3])
            spread_one(model, other)
            look_into(model, other)
        model.predict_one(x, level=row % 2 == 0)
        model.learn_one(x, label(model, y[row]), w[row])
    assert_same_learning(model, learn(any_class(**parameters), X, y, w))


@given(streams(), parameters)
def test_asking_before_a_prompt_label(any_distinct_class, stream, parameters):
    (X, y, w), parameters = stream, {**parameters, "late_labels": True}
    model, others = any_distinct_class(**parameters), X[:3]
    for row, x in enumerate(records(X)):
        model.predict_one(x)
        spread_one(model, x)
        model.predict_many(others, level=False)
        look_into(model, {"a": 5.0})
        model.learn_one(x, label(model, y[row]), w[row])
    assert_same_learning(model, learn(any_distinct_class(**parameters), X, y, w))


@given(streams(), parameters, positions)
def test_saving_and_loading(any_class, tmp_path, stream, parameters, at):
    before, after = chunks(stream, [at])
    learn(any_class(**parameters), *before, route="learn_one").save(tmp_path / "model")
    model = learn(streamrbf.load(tmp_path / "model"), *after, route="learn_one")
    unbroken = learn(any_class(**parameters), *stream)
    assert_same_learning(model, unbroken)
    assert np.array_equal(*(spread_many(each, stream[0][:1][["a"]]) for each in (model, unbroken)))
    assert spread_one(model, {"a": 0.1}) == spread_one(unbroken, {"a": 0.1})


units = st.tuples(st.integers(-9, 12).map(lambda power: 10.0**power), st.integers(-1000, 1000))


@pytest.mark.parametrize("route", ["learn_many", "fit"])
@given(st.integers(0, 1000), units, units, units)
@example(seed=959, a_unit=(1e-9, 905), b_unit=(100.0, -48), y_unit=(1e-5, 106))
@example(seed=20, a_unit=(1e10, 4), b_unit=(1.0, -8), y_unit=(1e3, -415))
@example(seed=574, a_unit=(1e-8, 68), b_unit=(1e12, 777), y_unit=(1e11, 273))
def test_a_change_of_units(single_family_class, route, seed, a_unit, b_unit, y_unit):
    X, y = surface(N_ROWS, seed)
    converted = pd.DataFrame(
        {"a": a_unit[0] * (X.a + a_unit[1]), "b": b_unit[0] * (X.b + b_unit[1])}
    )
    model = learn(single_family_class(), converted, y_unit[0] * (y + y_unit[1]), route=route)
    expected = predict(learn(single_family_class(), X, y, route=route), X)
    assert predict(model, converted) / y_unit[0] - y_unit[1] == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 1000), units, units)
def test_the_default_model_is_as_good_in_any_units(seed, x_unit, y_unit):
    """Rounding settles a tree's ties, so its predictions are not the same to the digit."""
    (X, y), (X_test, y_test) = surface(400, seed), surface(300, seed + 1)
    model = learn(streamrbf.Regressor(), x_unit[0] * (X + x_unit[1]), y_unit[0] * (y + y_unit[1]))
    errors = predict(model, x_unit[0] * (X_test + x_unit[1])) / y_unit[0] - y_unit[1] - y_test
    assert np.std(errors) == pytest.approx(
        rmse(learn(streamrbf.Regressor(), X, y), X_test, y_test), rel=0.1
    )


@given(streams(), parameters)
def test_fit_of_a_dirty_table_is_finite_and_can_be_stored(any_class, stream, parameters):
    model = learn(any_class(**parameters), *stream, route="fit")
    bounds = spread_many(pickle.loads(snapshot(model)), stream[0])
    assert np.isfinite(bounds).all()
    assert np.array_equal(bounds, spread_many(model, stream[0]))

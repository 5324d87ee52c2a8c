"""Units are produced, divided and deleted, within `n_units`."""

import numpy as np
import pytest

from streamrbf import MultiNGnetRegressor, NGnetRegressor
from streamrbf.core.dataset import Rows


def line(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 1))
    return X, 2 * X[:, 0] + random.normal(0, 0.1, n_rows)


def teach(model, x, y):
    """Straight to the learner, since the pipeline would bound so surprising a label."""
    model._learner.learn_rows(Rows(np.array([[x]]), np.array([[y]]), np.ones(1)))


def with_a_stray_unit(n_units):
    """A line that one unit explains, then a single row far from it."""
    model = NGnetRegressor(n_units)
    model.learn_many(*line(20))
    assert len(model.units) == 1
    teach(model, 8.0, -5.0)
    return model


def test_an_unexplained_row_produces_a_unit():
    model = with_a_stray_unit(8)
    assert model.units.centers[:, 0] == pytest.approx([0, 8], abs=0.3)
    assert model._learner.predict_rows(np.array([[8.0]]))[0] == pytest.approx(-5, abs=0.01)
    assert model.predict_one({0: 0.5}, level=False) == pytest.approx(1, abs=0.3)


def test_a_far_row_that_was_predicted_produces_nothing():
    model = NGnetRegressor()
    model.learn_many(*line(20))
    units = model.units
    teach(model, 4.5, units.intercepts[0, 0] + 4.5 * units.slopes[0, 0, 0])
    assert model.units.centers.max() < 3  # a produced unit would sit on the row


def test_a_unit_divides_along_the_feature_that_curves():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    model = NGnetRegressor(2)
    model.learn_many(X, np.abs(X[:, 1]) + 0.3 * X[:, 0])
    order = np.argsort(model.units.centers[:, 1])
    assert model.units.centers[order] == pytest.approx(np.array([[0, -0.5], [0, 0.5]]), abs=0.1)
    assert model.units.slopes[order, 0] == pytest.approx(np.array([[0.3, -1], [0.3, 1]]), abs=0.05)


def test_a_unit_that_never_came_into_use_is_deleted():
    model = with_a_stray_unit(3)
    assert model.units.centers.max() == 8
    X, _ = line(2000, seed=1)
    model.learn_many(X, np.cos(4 * X[:, 0]))
    assert len(model.units) == 3
    assert np.abs(model.units.centers).max() < 1


def test_units_that_agree_are_joined_to_make_room():
    model = NGnetRegressor(6, forgetting_factor=1)
    model.learn_many(*line(2000))
    assert len(model.units) == 6
    X = line(3000, seed=1)[0] + 5
    model.learn_many(X, np.cos(4 * X[:, 0]))
    assert np.sum(model.units.centers > 3) >= 3
    assert model.predict_many(np.array([[-0.5], [0.5]]), level=False) == pytest.approx(
        [-1, 1], abs=0.1
    )


@pytest.mark.parametrize("n_units", [1, 7, 8, 9, 20])
def test_growth_stops_at_the_limit_and_so_does_memory(n_units):
    X = np.random.default_rng(0).uniform(-3, 3, (6000, 2))
    y, model = np.sin(X).prod(axis=1), NGnetRegressor(n_units)
    model.learn_many(X[:3000], y[:3000])
    memory = model._raw_memory_usage
    model.learn_many(X[3000:], y[3000:])
    assert (len(model.units), model._raw_memory_usage) == (n_units, memory)


def test_a_region_is_not_forgotten_because_the_stream_is_elsewhere():
    X, model = line(3000)[0], NGnetRegressor(forgetting_factor=0.99)
    model.learn_many(X, np.sin(3 * X[:, 0]))
    right = np.abs(line(20_000, seed=1)[0])
    model.learn_many(right, np.sin(3 * right[:, 0]))
    left = np.linspace(-0.9, -0.2, 20)
    assert model.predict_many(left[:, None], level=False) == pytest.approx(
        np.sin(3 * left), abs=0.05
    )


@pytest.mark.parametrize("n_fitted", [0, 200])
@pytest.mark.parametrize("place", [0, 1])
def test_a_constant_target_does_not_stop_the_network_growing(place, n_fitted):
    x = np.random.default_rng(0).uniform(-2, 2, (6000, 2))
    curve = np.sin(2 * x[:, 0]) * x[:, 1]
    y = np.insert(curve[:, None], place, 7.0, axis=1)
    model = MultiNGnetRegressor()
    if n_fitted:
        model.fit(x[:n_fitted], y[:n_fitted])
    model.learn_many(x, y)
    assert np.std(model.predict_many(x, level=False) - y, axis=0).max() < 0.06

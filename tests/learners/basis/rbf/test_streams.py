"""RBF networks that tune themselves on a stream."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamrbf import MultiRBFRegressor, RBFRegressor
from tests.learners.basis.problems import (
    METHODS,
    PLAIN,
    as_dict,
    hills,
    noisy,
    pair,
    points,
    rmse,
    stream,
    variances,
)
from tests.naive import rbf as naive

pytestmark = pytest.mark.filterwarnings("error")

X, NEW = points(600), 0.9 * points(300, 1)
Y = noisy(hills(X), 0.05)


def error(model, x=NEW):
    return rmse(model.predict_many(x, level=False), hills(x))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_every_transfer_learns_with_every_choice_of_centres(transfer, method):
    model = stream(RBFRegressor(transfer=transfer, centers=method, n_centers=40), X, Y)
    assert len(model.basis) <= 40
    assert error(model) < 0.25 * Y.std()


@pytest.mark.parametrize("width", ["auto", "max_distance", "neighbors"])
def test_given_centres_stay_while_the_rest_is_tuned(width):
    online = batch = 0.0
    for seed in range(4):  # the width is searched in coarse steps, so one sample shows little
        X = points(600, 10 * seed)
        y, model = noisy(hills(X), 0.05, seed), RBFRegressor(centers=points(30, 2), width=width)
        batch += error(model.clone().fit(X, y))
        online += error(stream(model, X, y))
        assert_array_equal(model.basis.centers, points(30, 2))
    assert online < 1.4 * batch


def test_the_first_predictions_are_sensible():
    model = RBFRegressor()
    for row, target in zip(X[:40], Y[:40], strict=True):
        model.learn_one(as_dict(row), target)
        assert error(model) < 3 * Y.std()
    assert error(model) < 0.7 * Y.std()


def test_it_keeps_improving_after_its_sample_is_full():
    def errors(seed):
        x, model = points(40_000, 2 * seed), RBFRegressor(n_centers=40)
        y, parts = noisy(hills(x), 1.0, seed), np.split(np.arange(len(x)), [400, 4000])
        return [error(stream(model, x[part], y[part])) for part in parts]

    few, more, most = np.mean([errors(seed) for seed in range(5)], axis=0)
    assert few > 1.5 * more
    assert more > 1.5 * most


def test_the_metric_ignores_features_that_do_not_matter():
    x = points(2000, 0, 5)
    sizes = np.linalg.norm(stream(RBFRegressor(), x, noisy(hills(x), 0.05)).basis.metric, axis=0)
    assert sizes[2:].max() < 0.4 * sizes[:2].min()


@pytest.mark.parametrize(
    "basis", [{}, {"centers": points(30, 2), "width": 1.5, "ridge": 1e-3}], ids=["tuned", "fixed"]
)
def test_forgetting_does_not_wind_up_on_a_stuck_input(basis):
    model = stream(RBFRegressor(forgetting_factor=0.99, n_centers=30, **basis), X, Y)
    before, stuck = error(model), np.tile(X[0], (20_000, 1))
    assert error(stream(model, stuck, noisy(hills(stuck), 0.05))) < 2 * before


def test_forgetting_follows_a_change():
    model = RBFRegressor(centers=points(30, 2), width=1.5, ridge=1e-3, forgetting_factor=0.98)
    assert error(stream(stream(model, X, -Y), X, Y)) < 0.1


def test_the_variance_is_the_noise_raised_by_the_doubt_about_the_weights():
    centers = points(10, 2)
    model = MultiRBFRegressor(centers=centers, width=1.5, ridge=0.1, **PLAIN)
    matrix, new = naive.design(X[:40], centers, 1.5), naive.design(X[:25], centers, 1.5)
    covariance = np.linalg.inv(matrix.T @ matrix + np.diag([0.1] * 10 + [0] * 3))
    inflation = 1 + np.sum(new @ covariance * new, axis=1, keepdims=True)
    noise = variances(stream(model, X[:40], pair(X[:40])), X[:25]) / inflation
    assert_allclose(noise / noise[0], 1, rtol=1e-6)

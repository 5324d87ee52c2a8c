"""Exact interpolation: no ridge, and the rows as centres."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator
from scipy.linalg import LinAlgWarning

from streamrbf import MultiRBFRegressor, RBFRegressor
from tests.learners.basis.problems import (
    PLAIN,
    as_dict,
    hills,
    pair,
    points,
    rmse,
)
from tests.naive import rbf as naive

pytestmark = pytest.mark.filterwarnings("error")

X, NEW = points(60), points(80, 1)
Y = hills(X)


@pytest.mark.parametrize("width", ["auto", 0.7])
@pytest.mark.parametrize(
    ("transfer", "name", "tail"),
    [
        ("cubic", "cubic", "linear"),
        ("thin_plate", "thin_plate_spline", "linear"),
        ("identity", "linear", "constant"),
    ],
)
def test_splines_match_scipy(transfer, name, tail, width):
    x = points(300)  # more than one tile
    model = MultiRBFRegressor(transfer=transfer, centers=x, width=width, ridge=0, tail=tail)
    both = np.vstack([x, NEW])
    expected = RBFInterpolator(x, pair(x), kernel=name)(both)
    assert_allclose(model.fit(x, pair(x)).predict_many(both), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "width",
    ["max_distance", "neighbors", 0.5, np.linspace(0.4, 0.6, 60)],
    ids=["max_distance", "neighbors", "number", "each"],
)
@pytest.mark.parametrize("tail", ["none", "constant", "linear"])
@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_weights_are_orthogonal_to_the_tail(transfer, tail, width):
    form = {"transfer": transfer, "tail": tail}
    model = RBFRegressor(centers=X, width=width, ridge=0, **form).fit(X[::-1], Y[::-1])
    widths = getattr(naive, width)(X) if isinstance(width, str) else width
    assert_allclose(model.predict_many(X), Y, rtol=0, atol=1e-7)
    assert_allclose(
        model.predict_many(NEW), naive.interpolant(X, Y, widths, **form)(NEW), atol=1e-6
    )


@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_the_default_width_interpolates_well(transfer):
    x = points(400)
    model = RBFRegressor(transfer=transfer, centers=x, ridge=0).fit(x, hills(x))
    assert_allclose(model.predict_many(x), hills(x), rtol=0, atol=1e-7)
    assert rmse(model.predict_many(0.9 * NEW), hills(0.9 * NEW)) < 0.03


@pytest.mark.parametrize("method", ["random", "kmeans"])
def test_enough_centres_are_the_rows(method):
    model = RBFRegressor(transfer="cubic", centers=method, width=1.0, ridge=0).fit(X, Y)
    assert_allclose(model.predict_many(NEW), RBFInterpolator(X, Y, kernel="cubic")(NEW), atol=1e-8)


@pytest.mark.parametrize("width", ["auto", "neighbors", [1.0, 0.5, 0.5, 2.0]], ids=str)
@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_repeated_points_are_averaged(transfer, width):
    x, y = np.array([[0.0], [1], [1], [2]]), np.array([0.0, 1, 3, 4])
    model = RBFRegressor(transfer=transfer, centers=x, width=width, ridge=0)
    assert_allclose(model.fit(x, y).predict_many(x), [0, 2, 2, 4], atol=1e-9)
    assert model.fit(x, y, [1, 1, 3, 1]).predict_one({0: 1}) == pytest.approx(2.5)


@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_points_may_share_a_coordinate(transfer):
    x, y = np.array([[0, 5], [1, 5], [2.5, 5], [3, 5]]), np.array([1.0, -2, 4, 0.5])
    model = RBFRegressor(transfer=transfer, centers=x, ridge=0).fit(x, y)
    assert_allclose(model.predict_many(x), y, rtol=0, atol=1e-8)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_no_more_points_than_the_tail_has_terms(transfer, n_rows):
    x, y = X[:n_rows], Y[:n_rows]
    model = RBFRegressor(transfer=transfer, centers=x, ridge=0).fit(x, y)
    assert_allclose(model.predict_many(x), y)
    assert np.isfinite(model.predict_interval_many(NEW)).all()


def test_far_too_wide_a_gaussian_warns_and_gives_no_noise():
    x = np.linspace(0, 1, 50)[:, None]
    with pytest.warns(LinAlgWarning, match="width.*ridge"):
        model = RBFRegressor(centers=x, width=100.0, ridge=0).fit(x, np.sin(6 * x[:, 0]))
    predicted = model.predict_many(np.linspace(0, 1, 400)[:, None])
    assert np.abs(predicted).max() < 1.5
    assert np.abs(np.diff(predicted, 2)).max() < 1e-3


@pytest.mark.parametrize("width", [0.02, 0.05, 0.1, 0.3, 1.0, 10.0])
def test_any_width_fits_well_or_warns(width):
    x, between = np.linspace(0, 1, 50)[:, None], np.linspace(0.2, 0.8, 77)[:, None]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = RBFRegressor(centers=x, width=width, ridge=0).fit(x, np.sin(6 * x[:, 0]))
    assert caught or rmse(model.predict_many(between), np.sin(6 * between[:, 0])) < 1e-3


def test_too_many_points_are_refused_with_the_size_and_a_remedy():
    x = points(225_000)
    with pytest.raises(ValueError, match=r"225,000.*377\.2 GiB.*n_centers"):
        RBFRegressor(centers=x, ridge=0).fit(x, hills(x))


@pytest.mark.parametrize("transfer", ["gaussian", "cubic", "thin_plate"])
def test_learn_one_carries_on_from_an_interpolant(transfer):
    model = RBFRegressor(transfer=transfer, centers=X, width=0.8, ridge=0, **PLAIN).fit(X, Y)
    before, more = model.predict_many(NEW), points(300, 2)
    model.learn_one(as_dict(X[0]), Y[0])
    assert_allclose(model.predict_many(NEW), before, atol=1e-8)
    model.learn_many(more, hills(more))
    assert rmse(model.predict_many(NEW), hills(NEW)) < 0.8 * rmse(before, hills(NEW))

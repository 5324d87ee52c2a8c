"""The ways of choosing centres and widths."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamrbf import (
    MultiRBFRegressor,
    RBFRegressor,
    area_share_width,
    half_height_width,
)
from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.building import Form, Scaling, make_basis
from streamrbf.learners.basis.rbf.optimization import Objective
from streamrbf.learners.basis.shapes import BY_NAME
from streamrbf.learners.basis.state import LINEAR_TAIL
from tests.learners.basis.problems import (
    METHODS,
    PLAIN,
    fit,
    hills,
    noisy,
    pair,
    points,
    rmse,
    stream,
)
from tests.naive import rbf as naive

pytestmark = pytest.mark.filterwarnings("error")

X, NEW = points(200), points(400, 1)
Y = noisy(hills(X), 0.05)
WIDTHS = {"auto": "auto", "number": 1.0, "max_distance": "max_distance", "neighbors": "neighbors"}


def training_error(model, x=X, y=Y):
    return rmse(model.predict_many(x), y) ** 2


class TestPlacement:
    def test_random_centres_are_distinct_rows_that_follow_the_seed(self):
        def centers(seed):
            model = RBFRegressor(centers="random", n_centers=15, width=1.0, seed=seed)
            return set(map(tuple, model.fit(np.r_[X, X], np.r_[Y, Y]).basis.centers))

        assert len(centers(0)) == 15
        assert centers(0) <= set(map(tuple, X))
        assert centers(0) == centers(0) != centers(1)

    def test_each_k_means_centre_is_the_mean_of_its_rows(self):
        centers = RBFRegressor(centers="kmeans", n_centers=6, width=1.0).fit(X, Y).basis.centers
        nearest = naive.distances(X, centers).argmin(axis=1)
        assert_allclose(centers, [X[nearest == j].mean(axis=0) for j in range(6)])

    @pytest.mark.parametrize("width", ["auto", "max_distance", 1.0])
    def test_ten_chosen_centres_beat_ten_random_ones(self, width):
        def error(method, seed):
            x = points(len(X), 2 * seed)
            model = RBFRegressor(centers=method, n_centers=10, width=width, seed=seed)
            return rmse(model.fit(x, hills(x)).predict_many(NEW), hills(NEW))

        at_random, by_ols, optimized = (
            np.mean([error(method, seed) for seed in range(6)])
            for method in ("random", "ols", "optimize")
        )
        assert by_ols < 0.6 * at_random
        assert optimized < 0.6 * at_random

    @pytest.mark.parametrize("n_rows", [1, 2, 5, 21])
    @pytest.mark.parametrize("width", WIDTHS.values())
    @pytest.mark.parametrize("method", METHODS)
    def test_few_rows_give_a_usable_model(self, method, width, n_rows):
        x, y = X[:n_rows], Y[:n_rows]
        model = RBFRegressor(centers=method, width=width).fit(x, y)
        assert rmse(model.predict_many(x), y) <= y.std() + 1e-9
        assert np.isfinite(model.predict_interval_many(NEW)).all()


class TestOrthogonalLeastSquares:
    @pytest.mark.parametrize("tail", ["none", "linear"])
    def test_each_centre_is_the_best_next_one_for_all_targets(self, tail):
        x, y = X[:50], pair(X[:50])
        model = MultiRBFRegressor(centers="ols", n_centers=6, width=1.0, ridge=0, tail=tail)
        chosen = naive.forward_selection(x, y, 1.0, 6, tail=tail)
        assert_array_equal(model.fit(x, y).basis.centers, x[chosen])

    @pytest.mark.parametrize("ridge", [0.0, 0.5])
    @pytest.mark.parametrize("width", [1.0, "max_distance", "neighbors"])
    def test_errors_are_those_of_the_first_centres(self, width, ridge):
        y, w = pair(X), np.linspace(0.5, 2, len(X))
        model = MultiRBFRegressor(centers="ols", n_centers=8, width=width, ridge=ridge).fit(X, y, w)
        centers, widths = model.basis.centers, model.basis.widths
        fits = [naive.least_squares(X, y, centers[:k], widths[:k], ridge, w) for k in range(1, 9)]
        expected = [np.average(np.mean((f(X) - y) ** 2, axis=1), weights=w) for f in fits]
        assert_allclose(model.selection_errors, expected, rtol=1e-7)

    @pytest.mark.parametrize("ridge", ["auto", 0.0, 0.01])
    @pytest.mark.parametrize("width", WIDTHS.values())
    def test_the_goal_is_met_by_the_model_returned(self, width, ridge):
        options = {"n_centers": 60, "width": width, "ridge": ridge, "error_goal": 0.005}
        model = RBFRegressor(centers="ols", **options).fit(X, Y)
        assert len(model.selection_errors) == len(model.basis) < 60
        assert model.selection_errors[-1] == pytest.approx(training_error(model))
        assert training_error(model) <= 0.005
        if width in ("auto", 1.0):
            assert model.selection_errors[-2] > 0.005

    def test_errors_cover_rows_beyond_the_sample(self):
        x = points(13_000)
        y = noisy(hills(x), 0.1)
        model = RBFRegressor(centers="ols", n_centers=5, width=1.0, ridge=0.1).fit(x, y)
        assert model.selection_errors[-1] == pytest.approx(training_error(model, x, y))

    def test_a_stream_has_errors_too(self):
        model = stream(RBFRegressor(centers="ols", n_centers=8, width=1.0, **PLAIN), X, Y)
        assert len(model.selection_errors) == 8
        assert model.selection_errors[-1] == pytest.approx(training_error(model), rel=0.5)

    def test_other_methods_have_none(self):
        assert RBFRegressor(centers="kmeans", n_centers=5).fit(X, Y).selection_errors == []


class TestOptimize:
    @pytest.mark.parametrize("transfer", naive.TRANSFERS)
    def test_the_gradient_matches_finite_differences(self, transfer):
        rows = Rows(X, pair(X), np.linspace(0.5, 2, len(X)))
        scaling = Scaling.of(X, rows.w, np.arange(2))
        basis = make_basis(Form(BY_NAME[transfer], LINEAR_TAIL), scaling, np.eye(2), NEW[:4], 1)
        objective, values = Objective(basis, rows, 0.1), points(3, 5, 4) / 4
        steps = 1e-5 * np.eye(12).reshape(12, 3, 4)
        expected = [(objective(values + h)[0] - objective(values - h)[0]) / 2e-5 for h in steps]
        assert_allclose(objective(values)[1].ravel(), expected, rtol=1e-4, atol=1e-4)

    def test_it_finds_the_bumps_that_made_the_data(self):
        centers, widths = np.array([[-1, -0.8], [0.9, 1.1]]), np.array([0.6, 1.2])
        y = naive.design(X, centers, widths, tail="none") @ [1, 2]
        model = RBFRegressor(
            centers="optimize", n_centers=2, width="max_distance", ridge=0, tail="none"
        )
        found = model.fit(X, y).basis
        order = np.argsort(found.widths)
        assert_allclose(found.centers[order], centers, atol=0.01)
        assert_allclose(found.widths[order], widths, atol=0.01)


class TestWidths:
    @pytest.mark.parametrize("rule", ["max_distance", "neighbors"])
    @pytest.mark.parametrize(
        "centers", ["random", "kmeans", "ols", NEW[:9]], ids=["random", "kmeans", "ols", "given"]
    )
    def test_a_rule_is_in_the_units_of_the_data(self, centers, rule):
        basis = RBFRegressor(centers=centers, n_centers=9, width=rule).fit(X * [1, 7], Y).basis
        assert_allclose(basis.widths, getattr(naive, rule)(basis.centers))
        assert_array_equal(basis.metric, np.eye(2))

    @pytest.mark.parametrize("learn", [fit, stream])
    @pytest.mark.parametrize("method", METHODS)
    def test_one_number_for_each_of_n_centers_is_obeyed(self, method, learn):
        widths = [0.8, 1.0, 1.2, 1.4, 1.6]
        model = learn(RBFRegressor(centers=method, n_centers=5, width=widths), X, Y)
        assert_allclose(model.basis.widths, widths)

    @pytest.mark.parametrize("centers", ["kmeans", NEW[:3]], ids=["kmeans", "given"])
    def test_the_wrong_number_of_widths_is_refused(self, centers):
        with pytest.raises(ValueError, match="width holds 2 numbers, but needs one per centre"):
            RBFRegressor(centers=centers, n_centers=3, width=[1.0, 2.0])

    def test_half_height(self):
        assert naive.TRANSFERS["gaussian"](3 / half_height_width(3)) == pytest.approx(0.5)

    @pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 0.99])
    def test_share_of_area(self, share):
        assert math.erf(3 / area_share_width(3, share)) == pytest.approx(share, abs=0.06)

    def test_conversions_refuse_nonsense(self):
        with pytest.raises(ValueError, match="distance"):
            half_height_width(0)
        with pytest.raises(ValueError, match="share"):
            area_share_width(1, 1)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_the_reference_error_falls_and_then_rises_with_the_centres():
    def error(n_centers, seed):
        x = 2.5 * points(1500, seed)
        y = noisy(np.exp(-np.sum(x**2, axis=1) / 4), 0.5, seed)
        model = RBFRegressor(centers="random", n_centers=n_centers, width="max_distance", ridge=0)
        return rmse(model.fit(x[:300], y[:300]).predict_many(x[300:]), y[300:])

    few, some, many = (np.mean([error(n, seed) for seed in range(10)]) for n in (1, 10, 80))
    assert few > some < many
    assert some < 0.53

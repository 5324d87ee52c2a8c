"""The factors behind the weights, against dense linear algebra."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from streamrbf import KernelRegressor, MultiKernelRegressor, MultiRBFRegressor, RBFRegressor
from streamrbf.core.dataset import Dataset
from streamrbf.learners.basis import solving
from streamrbf.learners.basis.bordered import System
from streamrbf.learners.basis.building import Form, Scaling, design, make_basis
from streamrbf.learners.basis.shapes import Cubic, Gaussian
from streamrbf.learners.basis.state import CONSTANT_TAIL, LINEAR_TAIL
from streamrbf.numerics import tiled
from tests.learners.basis.problems import (
    PLAIN,
    hills,
    pair,
    points,
    rmse,
    stream,
)
from tests.naive import kernel, rbf

pytestmark = pytest.mark.filterwarnings("error")

X = points(200)


def covariance(model):
    learner = model._learner.state
    root = solving.covariance_root(learner.posterior, learner.basis.n_weights)
    return root @ root.T


class TestRecursiveLeastSquares:
    @pytest.mark.parametrize("n_centers", [1, 5, 6, 13, 14, 30])  # around the vector's widths
    def test_the_factor_is_that_of_the_inverse_information(self, n_centers):
        model = MultiRBFRegressor(centers=points(n_centers, 1), width=1.0, ridge=0.1, **PLAIN)
        w = np.linspace(0.1, 5, len(X))
        model.learn_many(X, pair(X), w)
        matrix = design(model._learner.state.basis, X)
        information = matrix.T * w @ matrix + np.diag([0] * 3 + [0.1] * n_centers)
        assert_allclose(covariance(model) @ information, np.eye(n_centers + 3), atol=1e-7)
        assert len(model._learner.state.posterior.upper) == 1  # shared by the targets

    @pytest.mark.parametrize("forgetting", [1.0, 0.9])
    def test_it_stays_definite_on_a_nearly_singular_basis(self, forgetting):
        x = points(5000)
        model = RBFRegressor(
            centers=points(40, 1), width=8.0, ridge=0, forgetting_factor=forgetting
        )
        stream(model, x, hills(x))
        assert np.all(model._learner.state.posterior.diagonal > 0)
        assert rmse(model.predict_many(X), hills(X)) < 0.2


class TestLeavingOneOut:
    x, y = X[:30], hills(X[:30])

    def left_out(self, form, rates, roots, ridge):
        scaling = Scaling.of(self.x, np.ones(30), np.arange(2))
        system = System(make_basis(form, scaling, np.eye(2), self.x, rates), self.x, roots, ridge)
        errors, doubts = system.leave_out(system.solve(self.y[:, None]), 4)
        for row, error, doubt in zip(range(26, 30), errors[:, 0], doubts, strict=True):
            yield np.arange(30) != row, self.y[row] - error, doubt

    def test_a_kernel(self):
        w, form = np.linspace(0.5, 2, 30), Form(Gaussian, CONSTANT_TAIL, is_kernel=True)
        for rest, *found in self.left_out(form, 1.0, np.sqrt(w), 0.1):
            rows = self.x[rest], self.y[rest, None], self.x[~rest]
            assert_allclose(found, np.ravel(kernel.posterior(*rows, 0.1, w=w[rest], width=1.0)))

    @pytest.mark.parametrize("widths", [np.ones(30), np.linspace(1, 2, 30)], ids=["one", "each"])
    def test_an_interpolant(self, widths):
        for rest, mean, _ in self.left_out(Form(Cubic, LINEAR_TAIL), widths**-2, np.ones(30), 0.0):
            refitted = rbf.interpolant(self.x[rest], self.y[rest], widths[rest], transfer="cubic")
            assert_allclose(mean, refitted(self.x[~rest]))


class TestTiled:
    def definite(self, size):
        root = np.random.default_rng(size).normal(size=(size, size + 5))
        return root @ root.T

    @pytest.mark.parametrize("size", [1, 7, 256, 257, 600])
    def test_cholesky_matches_scipy(self, size):
        matrix = self.definite(size)
        expected = scipy.linalg.cholesky(matrix)
        assert tiled.cholesky(matrix)
        assert_allclose(np.triu(matrix), expected, atol=1e-9)

    @pytest.mark.parametrize("row", [0, 299])
    def test_an_indefinite_matrix_is_reported(self, row):
        matrix = self.definite(300)
        matrix[row, row] = -1.0
        assert not tiled.cholesky(matrix)

    @pytest.mark.parametrize("depth", [0, 3])
    def test_subtract_product(self, depth):
        rows, left, right = points(5, 0, 9), points(5, 1, depth), points(depth, 2, 9)
        expected = rows - left @ right
        tiled.subtract_product(rows, left, right)
        assert_allclose(rows, expected)

    def test_an_exact_fit_does_not_depend_on_the_threads(self, set_threads):
        x, weights = points(800), []
        for count in (1, 3):
            set_threads(count)
            model = KernelRegressor(width=1.0, ridge=0.1, budget=None).fit(x, hills(x))
            weights.append(model.basis.weights)
        assert_array_equal(*weights)


@pytest.mark.parametrize("model_class", [MultiRBFRegressor, MultiKernelRegressor])
def test_the_pass_over_the_rows_survives_pickling(model_class, monkeypatch):
    x = points(5000)
    y = pair(x)
    y[::7, 0] = y[1::7, 1] = np.nan
    options = {"n_centers" if model_class is MultiRBFRegressor else "budget": 20, "width": 1.5}
    expected, reduce, calls = model_class(**options).fit(x, y).predict_many(X), Dataset.reduce, []

    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def remote(data, summarise, combine):
        calls.append(data.n_rows)
        return reduce(data, lambda rows: sent(sent(summarise)(rows)), sent(combine))

    monkeypatch.setattr(Dataset, "reduce", remote)
    assert_array_equal(model_class(**options).fit(x, y).predict_many(X), expected)
    assert calls
    assert rmse(expected, pair(X)) < 0.15

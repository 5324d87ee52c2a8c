"""Kernel regression with a given width and ridge, against dense solves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from sklearn.kernel_ridge import KernelRidge

from streamrbf import KernelRegressor, MultiKernelRegressor
from tests.learners.basis.problems import (
    COUPLINGS,
    MATRIX,
    PLAIN,
    fit,
    hills,
    learn_singly,
    noisy,
    pair,
    points,
    rmse,
    stream,
    variances,
)
from tests.naive import kernel as naive

pytestmark = pytest.mark.filterwarnings("error")

X, NEW = points(70), points(30, 1)
Y = noisy(pair(X), 0.1)
W = np.random.default_rng(3).uniform(0.2, 3, len(X))
GIVEN = {"width": 1.3, "ridge": 0.05}
each_coupling = pytest.mark.parametrize("coupling", COUPLINGS.values(), ids=list(COUPLINGS))


def assert_close(model, expected, new=NEW):
    assert_allclose(model.predict_many(new), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("learn", [fit, learn_singly])
@pytest.mark.parametrize("tail", ["none", "constant"])
class TestDenseSolve:
    @each_coupling
    def test_every_coupling(self, coupling, tail, learn):
        options = {**GIVEN, **coupling, "tail": tail}
        model = learn(MultiKernelRegressor(**options, **PLAIN), X, Y, W)
        assert_close(model, naive.posterior(X, Y, NEW, w=W, **options)[0])

    @pytest.mark.parametrize("kernel", naive.KERNELS)
    def test_every_kernel(self, kernel, tail, learn):
        options = {**GIVEN, "kernel": kernel, "tail": tail, "degree": 4, "offset": 0.5, "period": 3}
        model = learn(MultiKernelRegressor(coupling=MATRIX, **options, **PLAIN), X, Y)
        assert_close(model, naive.posterior(X, Y, NEW, coupling=MATRIX, **options)[0])

    @pytest.mark.parametrize(
        ("coupling", "n_features", "n_targets"),
        [("mixed", 1, 4), ("shared", 5, 3), ("divergence_free", 3, 3), ("curl_free", 4, 4)],
    )
    def test_other_sizes(self, coupling, n_features, n_targets, tail, learn):
        x, y, new = points(40, 0, n_features), points(40, 1, n_targets), points(9, 2, n_features)
        options = {**GIVEN, "coupling": coupling, "omega": 0.2, "tail": tail}
        model = learn(MultiKernelRegressor(**options, **PLAIN), x, y)
        assert_close(model, naive.posterior(x, y, new, **options)[0], new)

    def test_repeated_rows(self, tail, learn):
        x = X[np.arange(len(X)) // 2 % 20]
        model = learn(MultiKernelRegressor(tail=tail, **GIVEN, **PLAIN), x, Y, W)
        assert_close(model, naive.posterior(x, Y, NEW, tail=tail, w=W, **GIVEN)[0])


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        ("gaussian", {"kernel": "rbf", "gamma": 1.3**-2}),
        ("laplace", {"kernel": "laplacian", "gamma": 1 / 1.3}),
        ("polynomial", {"kernel": "poly", "gamma": 1.3**-2, "degree": 3, "coef0": 1}),
        ("linear", {"kernel": "poly", "gamma": 1.3**-2, "degree": 1, "coef0": 0}),
    ],
)
def test_fit_matches_scikit_learn(kernel, theirs):
    x = points(600)  # past the default budget, and more than one tile
    y, w = noisy(hills(x), 0.1), np.linspace(0.5, 2, len(x))
    model = KernelRegressor(kernel=kernel, tail="none", budget=None, **GIVEN).fit(x, y, w)
    assert_close(model, KernelRidge(alpha=0.05, **theirs).fit(x, y, w).predict(NEW))


@pytest.mark.parametrize("ridge", [1e-5, 1e-2, 100.0])
def test_an_unbounded_stream_stays_exact(ridge):
    x, options = points(300), {"width": 1.0, "ridge": ridge}
    model = stream(MultiKernelRegressor(budget=None, **options, **PLAIN), x, pair(x))
    assert len(model.basis) == 300
    assert_close(model, naive.posterior(x, pair(x), NEW, **options)[0])


@each_coupling
def test_learn_one_carries_on_from_an_exact_fit(coupling):
    model = MultiKernelRegressor(**GIVEN, **coupling, **PLAIN).fit(X[:40], Y[:40], W[:40])
    learn_singly(model, X[40:], Y[40:], W[40:])
    assert_close(model, naive.posterior(X, Y, NEW, w=W, **GIVEN, **coupling)[0])


def test_asking_for_a_variance_after_an_exact_fit_changes_nothing():
    asked, unasked = (MultiKernelRegressor(**GIVEN).fit(X[:40], Y[:40]) for _ in range(2))
    variances(asked, NEW)
    assert_array_equal(
        asked._learner.state.basis.nuggets[:40], unasked._learner.state.basis.nuggets
    )
    assert_array_equal(*(stream(m, X[40:], Y[40:]).predict_many(NEW) for m in (asked, unasked)))


@pytest.mark.parametrize(
    "options",
    [*COUPLINGS.values(), *({"kernel": k} for k in naive.KERNELS)],
    ids=[*COUPLINGS, *naive.KERNELS],
)
def test_the_variance_is_the_gaussian_process_posterior_up_to_one_factor(options, learn):
    model, new = learn(MultiKernelRegressor(**GIVEN, **options, **PLAIN), X, Y), 1.5 * NEW
    expected = naive.posterior(X, Y, new, **GIVEN, **options)[1] + GIVEN["ridge"]
    factors = variances(model, new) / expected
    assert_allclose(factors / factors[0], 1, rtol=1e-4)


@pytest.mark.parametrize("coupling", naive.FIELDS)
def test_a_field_leaves_a_missing_component_out(coupling, learn):
    y = Y.copy()
    y[5::3, 0] = y[6::9, 1] = np.nan
    model = learn(MultiKernelRegressor(coupling=coupling, **GIVEN, **PLAIN), X, y)
    assert_close(model, naive.posterior(X, y, NEW, coupling=coupling, **GIVEN)[0])


@each_coupling
def test_past_the_budget_fit_learns_every_row_on_inducing_points(coupling):
    model = MultiKernelRegressor(budget=12, **GIVEN, **coupling).fit(X, Y)
    kept = model.basis.centers
    assert len(set(map(tuple, kept)) & set(map(tuple, X))) == len(kept) == 12
    expected = naive.inducing(X, Y, kept, NEW, **GIVEN, **coupling)
    assert_allclose(model.predict_many(NEW), expected, atol=1e-4)


def test_without_a_ridge_it_interpolates(learn):
    model = learn(MultiKernelRegressor(width=0.6, ridge=0, **PLAIN), X, Y)
    assert_close(model, Y, X)


def test_a_singular_kernel_without_a_ridge_warns_and_gives_least_squares():
    with pytest.warns(LinAlgWarning, match="width.*ridge"):
        model = MultiKernelRegressor(kernel="linear", width=1.0, ridge=0, tail="none").fit(X, Y)
    assert_allclose(model.predict_many(NEW), NEW @ np.linalg.lstsq(X, Y)[0], atol=1e-4)


def test_mixed_with_no_omega_is_independent(learn):
    models = MultiKernelRegressor(coupling="mixed", omega=0), MultiKernelRegressor()
    assert_array_equal(*(learn(model, X, Y).predict_many(NEW) for model in models))


@pytest.mark.parametrize(
    ("coupling", "published"),
    [("independent", 0.0039), ("curl_free", 0.052), ("divergence_free", 0.319), ("mixed", 0.583)],
)
def test_the_published_errors_of_the_reference_problem(coupling, published):
    def error(seed):
        x = points(1500, seed)
        y = np.c_[x.sum(axis=1), x[:, 0] * np.cos(x[:, 1])]
        options = {"omega": 0.5, "width": 1.0, "ridge": 1.0, "tail": "none", "budget": None}
        model = MultiKernelRegressor(coupling=coupling, **options).fit(x[:1000], y[:1000])
        return rmse(model.predict_many(x[1000:]), y[1000:]) ** 2

    assert np.mean([error(seed) for seed in range(3)]) == pytest.approx(published, rel=1 / 3)


def test_wendlands_power_rises_with_the_features():
    X, new = np.random.default_rng(0).random((2, 60, 6))
    model = KernelRegressor(kernel="wendland", width=1.5, ridge=0.1, tail="none", budget=None)

    def gram(a):
        s = np.linalg.norm(a[:, None] - X, axis=2) / 1.5
        return np.maximum(1 - s, 0) ** 6 * (6 * s + 1)

    weights = np.linalg.solve(gram(X) + 0.1 * np.eye(60), X[:, 0])
    assert model.fit(X, X[:, 0]).predict_many(new, level=False) == pytest.approx(
        gram(new) @ weights
    )
    rises = (gram(new[0] + 1e-6 * np.eye(6)) - gram(new[0] - 1e-6 * np.eye(6))) @ weights
    assert model.gradient_many(new[:1])[0] == pytest.approx(rises / 2e-6, abs=1e-6)

"""RBF weights on a given basis, in batch and online, against the closed form."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning

from streamrbf import MultiRBFRegressor, RBFRegressor
from tests.learners.basis.problems import (
    PLAIN,
    fit,
    hills,
    learn_singly,
    noisy,
    pair,
    points,
)
from tests.naive import rbf as naive

pytestmark = pytest.mark.filterwarnings("error")

X, NEW, CENTERS = points(120), points(40, 1), points(12, 2)
Y = noisy(hills(X), 0.1)
W = np.random.default_rng(3).uniform(0.2, 3, len(X))


@pytest.mark.parametrize("learn", [fit, learn_singly])
@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("tail", ["none", "constant", "linear"])
@pytest.mark.parametrize("transfer", naive.TRANSFERS)
def test_a_fixed_basis_gives_the_closed_form(transfer, tail, ridge, learn):
    options = {"centers": CENTERS, "width": 1.3, "ridge": ridge, "transfer": transfer, "tail": tail}
    model = learn(RBFRegressor(**options, **PLAIN), X, Y, W)
    expected = naive.least_squares(X, Y, w=W, **options)(NEW)
    assert_allclose(model.predict_many(NEW), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("learn", [fit, learn_singly])
def test_each_of_several_targets_has_its_own_closed_form(learn):
    options = {"centers": CENTERS, "width": np.linspace(0.8, 2, 12), "ridge": 0.1}
    model = learn(MultiRBFRegressor(**options, **PLAIN), X, pair(X))
    expected = naive.least_squares(X, pair(X), **options)(NEW)
    assert_allclose(model.predict_many(NEW), expected, rtol=0, atol=1e-6)


def test_learn_one_carries_on_from_fit():
    options = {"centers": CENTERS, "width": 1.3, "ridge": 0.1}
    model = learn_singly(RBFRegressor(**options, **PLAIN).fit(X[:50], Y[:50]), X[50:], Y[50:])
    assert_allclose(model.predict_many(NEW), naive.least_squares(X, Y, **options)(NEW), atol=1e-7)


@pytest.mark.parametrize("tail", ["none", "linear"])
def test_a_singular_system_gets_the_pseudoinverse(tail):
    options = {"centers": CENTERS, "width": 1.3, "ridge": 0.0, "tail": tail}
    model = RBFRegressor(**options).fit(X[:7], Y[:7])
    expected = naive.least_squares(X[:7], Y[:7], **options)(NEW)
    assert_allclose(model.predict_many(NEW), expected, atol=1e-8)


def test_a_repeated_centre_shares_its_weight():
    model = RBFRegressor(centers=CENTERS[[0, 1, 2, 0]], width=1.0, ridge=0).fit(X, Y)
    once = RBFRegressor(centers=CENTERS[:3], width=1.0, ridge=0).fit(X, Y)
    assert_allclose(model.basis.weights[[0, 3], 0], once.basis.weights[0, 0] / 2)


def test_the_ridge_spares_the_tail():
    model = RBFRegressor(centers=CENTERS, width=1.0, ridge=1e9).fit(X, 5 + X @ [2, -3])
    assert_allclose(model.basis.intercepts, [5])
    assert_allclose(model.basis.slopes, [[2, -3]])


def test_an_untrustworthy_system_warns():
    with pytest.warns(LinAlgWarning, match="width.*ridge"):
        RBFRegressor(centers=points(40, 2), width=30.0, ridge=0).fit(X, Y)


def test_many_blocks_give_the_closed_form():
    x, options = points(14_000), {"centers": CENTERS, "width": 1.3, "ridge": 0.1}
    y, matrix = noisy(hills(x), 0.1), naive.design(x, CENTERS, 1.3)
    weights = np.linalg.solve(matrix.T @ matrix + np.diag([0.1] * 12 + [0] * 3), matrix.T @ y)
    assert_allclose(RBFRegressor(**options).fit(x, y).basis.weights[:, 0], weights[:12], atol=1e-8)


def test_fit_never_holds_the_whole_design_matrix(set_threads):
    set_threads(1)
    x, model = points(100_000), RBFRegressor(centers=points(60, 2), width=0.5, ridge=0.1)
    model.fit(X, Y)  # compiling takes memory too
    tracemalloc.start()
    model.fit(x, hills(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * len(x) * 60 * 8


def test_a_frame_of_centres_is_matched_by_name():
    options = {"width": 1.3, "ridge": 0.1}
    model = RBFRegressor(centers=pd.DataFrame(CENTERS[:, ::-1], columns=["a", "z"]), **options)
    model.fit(pd.DataFrame(X, columns=["z", "a"]), pd.Series(Y))
    predicted = model.predict_many(pd.DataFrame(NEW, columns=["z", "a"]))
    assert_allclose(predicted, naive.least_squares(X, Y, CENTERS, **options)(NEW))


def test_a_column_of_the_centres_may_be_missing_from_the_first_row():
    x = pd.DataFrame(X, columns=["a", "b"])
    x.loc[0, "b"] = np.nan
    model = RBFRegressor(centers=pd.DataFrame(CENTERS, columns=["a", "b"]), width=1.3, ridge=0.1)
    model.learn_many(x, pd.Series(Y))
    assert model.features == ("a", "b")
    assert model.basis.centers.shape == CENTERS.shape


def test_centres_with_the_wrong_columns_are_refused():
    with pytest.raises(ValueError, match=r"3 columns.*2 features"):
        RBFRegressor(centers=points(5, 0, 3)).fit(X, Y)
    with pytest.raises(ValueError, match=r"centers has the columns \['p', 'q'\]"):
        RBFRegressor(centers=pd.DataFrame(CENTERS, columns=["p", "q"])).fit(X, Y)

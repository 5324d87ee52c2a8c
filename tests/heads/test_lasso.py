"""The stacker's regression, against its objective as scikit-learn and NumPy solve it."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso as Reference

from streamrbf.heads import lasso
from streamrbf.heads.lasso import ElasticNet, Lasso
from streamrbf.numerics.compile.jit import entry_point


@entry_point
def teach(state, penalty, Z, r):
    for row in range(len(r)):
        lasso.learn(state, penalty, 0, Z[row], r[row], 1.0, False)


def problem():
    random = np.random.default_rng(0)
    Z = random.normal(size=(600, 5))
    return Z, Z @ [0.8, -0.5, 0, 0, 0.02] + random.standard_t(4, 600)


def run(penalty, Z, r, prior):
    """The learned weights, and each row's weight in the objective, from its equation."""
    state, noise, scales = Lasso(targets=1, inputs=Z.shape[1]), 0.0, np.zeros(0)
    state.prior = prior
    for n, (z, response) in enumerate(zip(Z, r, strict=True), 1):
        error, youth = response - state.weights[0] @ z, 4 / (n + 3)
        noise += max(youth, 1 / lasso.NOISE_MEMORY) * (error**2 - noise)
        huber = min(1, lasso.HUBER * noise**0.5 / abs(error))
        scales = np.r_[scales * (1 - max(youth / 4, 1 / penalty.memory)), huber / noise]
        teach(state, penalty, z[None].copy(), np.array([response]))
    return state.weights[0], scales


def test_without_a_threshold_it_is_ridge_regression_towards_the_prior():
    (Z, r), prior = problem(), np.array([0.3, 0, 0, 0.5, 0])
    weights, scales = run(ElasticNet(30.0, 0.0, -9.0, 9.0, 300.0), Z, r, prior)
    gram = (Z.T * scales) @ Z + 30 * np.eye(5)
    expected = prior + np.linalg.solve(gram, (Z.T * scales) @ (r - Z @ prior))
    assert weights == pytest.approx(expected, abs=2e-3)


def test_with_a_threshold_it_is_the_lasso_on_standardised_inputs():
    Z, r = problem()
    weights, scales = run(ElasticNet(1e-9, 2.0, -9.0, 9.0, 300.0), Z, r, 0.0)
    rows = Z * scales[:, None] ** 0.5
    lengths = np.linalg.norm(rows, axis=0)
    reference = Reference(2.0 / len(r), fit_intercept=False).fit(rows / lengths, r * scales**0.5)
    assert weights == pytest.approx(reference.coef_ / lengths, abs=2e-3)
    assert np.count_nonzero(weights) == 2


def test_weights_keep_within_their_bounds():
    weights, _ = run(ElasticNet(1.0, 0.0, 0.0, 0.5, 300.0), *problem(), 0.1)
    assert weights[:2] == pytest.approx([0.5, 0.0])

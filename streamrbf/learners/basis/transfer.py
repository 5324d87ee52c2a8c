"""Carries what a posterior knows over to another basis.

Rows that are gone taught the old model one thing: the part of the function that its own basis can
express. So each direction of the old posterior becomes an observation, with the old precision, of
the new function's projection on the old basis. The projection is estimated on reservoir rows. What
the old basis could not express is left free, for the reservoir and later rows to decide.
"""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.building import Sliced, design
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.solving import (
    Normal,
    Penalty,
    add_offset,
    covariance_root,
    slices,
    weights_of,
)
from streamrbf.learners.basis.state import Basis, Posterior
from streamrbf.numerics.state import Array

_DAMPING = 0.02  # directions that the old prior decided, and not the rows, are left behind


def transfer(
    old: Basis, posterior: Posterior, mass: float, new: Basis, x: Array, offset: Array
) -> Sliced[Normal]:
    """The old rows' normal equations on the new basis. `mass` is their weight; `x` is like them."""
    # The factor with the weakest prior has lost least of the rows.
    root = covariance_root(posterior, old.n_weights, len(posterior.upper) - 1)
    weights = weights_of(old, posterior)
    offset = offset[: weights.shape[1] * old.n_components]
    add_offset(old, weights, -offset)
    products = np.zeros((old.n_weights, old.n_weights + new.n_weights + weights.shape[1]))
    for block in slices(len(x), old.n_weights * old.n_components, 4):
        matrix = design(old, x[block])
        whitened = matrix @ root
        products[:, : old.n_weights] += whitened.T @ whitened
        products[:, old.n_weights :] += whitened.T @ np.hstack(
            [design(new, x[block]), matrix @ weights]
        )
        yield
    products *= mass / len(x)
    gram = products[:, : old.n_weights]
    gram[np.diag_indices_from(gram)] += _DAMPING + 1e-12 * gram.trace()
    observed = np.linalg.solve(gram, products[:, old.n_weights :])
    yield
    matrix, y = observed[:, : new.n_weights], observed[:, new.n_weights :]
    # Take the old prior out, or each rebuild would shrink the function once more.
    strength = posterior.strengths[-1] if len(posterior.strengths) else 1.0
    prior = Penalty(posterior.ridge, on_slopes=0.0, flat=0.0).root(norm_of(old), strength)
    whitened_prior = prior @ root
    shares, axes = np.linalg.eigh(whitened_prior.T @ whitened_prior)
    yield
    kept = np.sqrt(np.maximum(1.0 - shares, 0.0))[:, None] * axes.T
    pull = matrix.T @ (whitened_prior.T @ (prior @ weights))
    matrix, y = kept @ matrix, kept @ y
    return Normal(matrix.T @ matrix, matrix.T @ y + pull, offset)

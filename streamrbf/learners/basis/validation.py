"""Leave-one-out errors of a fit, which set its noise and calibrate its intervals.

Each is divided by the root of its predictive variance in units of the noise, as the stream
would have worked that out without the row.
"""

from __future__ import annotations

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis import solving
from streamrbf.learners.basis.building import evaluate
from streamrbf.learners.basis.exact import LeftOut
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.state import Basis, Posterior
from streamrbf.numerics.state import Array


def of_least_squares(basis: Basis, posterior: Posterior, rows: Rows, mean_weight: float) -> Array:
    """(rows, targets), for some of the rows behind `posterior`."""
    evaluation, shape = evaluate(basis, rows.x), (rows.size, -1)
    matrix = evaluation.matrix
    is_coupled = len(posterior.strengths) > 0
    strengths = posterior.strengths if is_coupled else np.ones(1)
    roots = (solving.covariance_root(posterior, basis.n_weights, i) for i in range(len(strengths)))
    leverages = np.hstack([np.sum((matrix @ r) ** 2, axis=1).reshape(shape) for r in roots])
    unexplained = np.maximum(1.0 - rows.w[:, None] * leverages, 1e-9)
    variances = leverages / unexplained
    variances += norm_of(basis).unexplained(evaluation).reshape(shape) * strengths / posterior.ridge
    if is_coupled:
        unexplained, variances = (
            each @ posterior.rotation.T**2 for each in (unexplained, variances)
        )
    residuals = rows.y - (matrix @ solving.weights_of(basis, posterior)).reshape(shape)
    return residuals / unexplained / np.sqrt(1.0 + mean_weight * variances)


def of_exact_solve(rows: Rows, merged: Rows, left_out: LeftOut, mean_weight: float) -> Array:
    """(rows, targets). Row i of `merged` and of `left_out` stands for all rows at row i's point.

    Those that remain when row i is left out pull the prediction towards their own mean.
    """
    own, others = rows.w[:, None], np.maximum(merged.w - rows.w, 0.0)[:, None]
    deviations, pull = rows.y - merged.y, 1.0 + left_out.variances * others
    errors = (left_out.errors + deviations * (pull + left_out.variances * own)) / pull
    return errors / np.sqrt(1.0 + mean_weight * left_out.variances / pull)

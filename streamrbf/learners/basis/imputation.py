"""Stand-ins for missing targets, so that all targets can share one least-squares factor."""

from __future__ import annotations

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.building import design
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics.state import Array


def missing_targets(basis: Basis, y: Array) -> np.ndarray:
    """Those that need a stand-in. A target with an equation of its own is simply left out."""
    return np.isnan(y) & (basis.n_components == 1)


def scarce_targets(basis: Basis, y: Array) -> np.ndarray:
    """For each column of the weights, whether it rests mostly on stand-ins."""
    return missing_targets(basis, y).reshape(len(y) * basis.n_components, -1).mean(axis=0) > 0.5


def fill_missing(basis: Basis, rows: Rows) -> Rows:
    """Stand a ridge regression on the other rows in for each missing target."""
    missing = missing_targets(basis, rows.y)
    if not missing.any():
        return rows
    matrix, y = design(basis, rows.x), rows.y.copy()
    matrix /= max(np.abs(matrix[:, basis.n_tail :]).max(initial=0.0), 1.0)
    for target in np.flatnonzero(missing.any(axis=0)):
        known, lacking = ~missing[:, target], missing[:, target]
        weights = rows.w[known] / rows.w.max()
        mean = np.average(y[known, target], weights=weights) if known.any() else 0.0
        weighted = matrix[known].T * weights
        gram = weighted @ matrix[known]
        gram[np.diag_indices_from(gram)] += 1e-2 + 1e-12 * gram.trace()
        y[lacking, target] = mean + matrix[lacking] @ np.linalg.solve(
            gram, weighted @ (y[known, target] - mean)
        )
    return rows._replace(y=y)

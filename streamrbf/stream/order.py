"""Whether the order of the rows given to `fit` is that of time, and matters."""

from __future__ import annotations

import numpy as np

from streamrbf.core.learner import inverse_roots
from streamrbf.numerics.state import Array

_IN_ORDER = 0.99  # the correlation of a date's rank with the row's: a few rows may come late
_ROWS_PER_SLOPE, _FEWEST_ROWS = 8, 64
# A change must explain this share of the squared error, and this share of the labels' variance.
_OF_ERROR, _OF_VARIANCE = 0.5, 0.1


def is_in_order(dates: Array) -> bool:
    dates = dates[~np.isnan(dates)]
    if not len(dates) or not np.ptp(dates):
        return False
    return np.corrcoef(np.argsort(dates, kind="stable"), np.arange(len(dates)))[0, 1] > _IN_ORDER


def rows_to_show_change(n_features: int) -> int:
    return max(_ROWS_PER_SLOPE * (n_features + 1), _FEWEST_ROWS)


def shows_change(x: Array, errors: Array, steps: Array) -> bool:
    """Whether some rows follow another function: a linear one explains their errors.

    `steps` are from the label before each row's. Where those are as small as what is left of the
    errors, the rows may merely be sorted by their labels. Both are in deviations of the targets.
    """
    design = np.c_[np.ones(len(x)), (x - x.mean(axis=0)) * inverse_roots(x.var(axis=0))]
    solver = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T)
    errors, leverages = np.nan_to_num(errors), np.einsum("ij,ji->i", design, solver)
    left_out = (errors - design @ (solver @ errors)) / (1.0 - leverages[:, None])
    before, after, naive = (np.mean(each**2) for each in (errors, left_out, np.nan_to_num(steps)))
    return bool(after < (1.0 - _OF_ERROR) * min(before, naive) and before - after > _OF_VARIANCE)

"""Whether the order of the rows given to `fit` is that of time, and matters."""

from __future__ import annotations

import numpy as np

from streamrbf.core.learner import inverse_roots
from streamrbf.numerics.state import Array, Indices

_IN_ORDER = 0.99  # the correlation of a date's rank with the row's: a few rows may come late
_ONE_WAY = 0.6  # the excess of steps in one direction, as a share of all
_SIGNIFICANT = 4.0  # standard errors
_ROWS_PER_SLOPE, _FEWEST_ROWS = 8, 64
# A change must explain this share of the squared error, and this share of the labels' variance.
_OF_ERROR, _OF_VARIANCE = 0.5, 0.1


def by_date(columns: Array) -> Indices | None:
    """The order of time, if the rows follow a column of dates: either way, or series by series."""
    for dates in columns:
        is_dated = ~np.isnan(dates)
        known = dates[is_dated]
        if not len(known) or not np.ptp(known):
            continue
        if np.corrcoef(np.argsort(known, kind="stable"), np.arange(len(known)))[0, 1] > _IN_ORDER:
            return np.arange(len(dates))
        steps = np.sign(np.diff(known))
        if abs(steps.sum()) > _ONE_WAY * np.count_nonzero(steps):
            filled = known[np.maximum(np.cumsum(is_dated) - 1, 0)]
            return np.argsort(filled, kind="stable")
    return None


def persist(errors: Array, labels: Array) -> bool:
    """Whether successive errors are correlated, and not because the rows are sorted by label."""
    errors, steps = np.nan_to_num(errors), np.nan_to_num(np.diff(labels, axis=0))
    # Sorted numbers go one way, and each sorted class begins once and ends once.
    is_sorted = np.minimum((steps > 0).sum(axis=0), (steps < 0).sum(axis=0)) <= 1
    correlations = (errors[1:] * errors[:-1]).sum(axis=0) / ((errors**2).sum(axis=0) + 1e-300)
    return bool(np.any(correlations[~is_sorted] > _SIGNIFICANT / np.sqrt(len(errors))))


def stratified(classes: Indices) -> Indices:
    """An order that spreads each class evenly, so that any stretch has its share of a rare one."""
    counts, by_class = np.bincount(classes), np.argsort(classes, kind="stable")
    ranks = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    # Not quite evenly, or the classes would come in a cycle.
    jitter = np.random.default_rng(0).uniform(0.25, 0.75, len(classes))
    return by_class[np.argsort((ranks + jitter) / counts[classes[by_class]])]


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

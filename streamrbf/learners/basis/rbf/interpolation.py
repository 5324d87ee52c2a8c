"""When an RBF network's centres are its rows, and the width that interpolates them best."""

from __future__ import annotations

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.building import Form, Scaling, Space, design, make_basis
from streamrbf.learners.basis.points import distinct_rows
from streamrbf.learners.basis.rbf import widths
from streamrbf.learners.basis.selector import typical_rate
from streamrbf.numerics.state import Array, Indices

_SEARCH_POINTS = 300
_RATES = 2.0 ** np.arange(4, -12, -1)  # over the squared spacing, from narrow to wide
_HEAVIEST = 1e6  # the sum of a row's terms, in the targets' deviations: each costs a rounding
_MARGIN = 100.0  # on that, when only some of the points are tried


def distinct_points(x: Array, most: int) -> Array | None:
    """The distinct rows of `x`, unless there are more than `most`."""
    for rows in (x[: 2 * most + 1], x):  # the first few usually settle it
        first = distinct_rows(rows)[0]
        if len(first) > most:
            return None
    return x[first]


def matching_centers(centers: Array, x: Array) -> Indices | None:
    """The numbers of the distinct centres, if they and the rows are the same set of points."""
    points = distinct_points(x, len(centers))
    if points is None or points.shape[1] != centers.shape[1]:
        return None
    kept, in_both = distinct_rows(centers)[0], distinct_rows(np.vstack([centers, points]))[0]
    return kept if len(kept) == len(points) == len(in_both) else None


def best_rate(form: Form, space: Space, points: Array, rows: Rows) -> float:
    """The 1/width² of least leave-one-out error (Rippa), among those that solve accurately.

    It is found on the rows nearest the middle, which are as dense as the whole.
    """
    positions = space.positions(space.points(rows.x))
    first = distinct_rows(positions)[0]
    if form.shape.power or len(first) < 2:
        return typical_rate(positions)
    rows = rows.take(first[np.argsort(np.sum(positions[first] ** 2, axis=1))[:_SEARCH_POINTS]])
    y = Scaling.of(rows.y, rows.w, np.arange(rows.y.shape[1])).standardise(rows.y)
    margin = 1.0 if rows.size == len(points) else _MARGIN
    rates = _RATES / np.median(widths.neighbors(space.positions(points))) ** 2
    best, lowest = rates[0], np.inf
    for rate in rates:
        trial = make_basis(form, *space, space.points(rows.x), rate)
        matrix = design(trial, rows.x, trial.n_tail)
        eigenvalues, vectors = np.linalg.eigh(matrix)
        eigenvalues[eigenvalues == 0] = np.finfo(float).eps
        weights = vectors @ (vectors.T @ y / eigenvalues[:, None])
        errors = weights / (vectors**2 @ (1.0 / eigenvalues))[:, None]
        is_accurate = margin * np.max(matrix @ np.abs(weights)) <= _HEAVIEST
        if is_accurate and (error := np.sum(errors**2)) < lowest:
            best, lowest = rate, error
    return float(best)

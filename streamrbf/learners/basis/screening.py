"""Finds the features that matter among many, where gradient descent would not."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.building import Sliced
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

_DEGREE = 5  # of the polynomials in a feature that are tried
_MOST_UNSCREENED = 12  # among so few features, gradient descent finds those that matter
_SPARSE = 0.35  # the largest share of the features that is worth singling out
_COLLINEAR = 0.9  # a correlation
_SLICE_CELLS, _SLICE_WORK = 30_000, 15_000_000  # values, and multiplications
_MARGIN = 3.0  # on the squared z-score that the best of so many idle trials would reach


def _unit_columns(values: Array) -> Array:
    values = values - values.mean(axis=0)
    return values / (np.sqrt(np.einsum("ij,ij->j", values, values)) + 1e-9)


def _significant(u: Array, signals: Array, degree: int) -> Sliced[np.ndarray]:
    """The features of which some Chebyshev polynomial is correlated with some signal."""
    signals, squares = _unit_columns(signals), np.zeros(u.shape[1])
    for block in threads.blocks(u.shape[1], _SLICE_CELLS // len(u) + 1):
        t = np.clip(0.5 * u[:, block], -1.0, 1.0)
        previous, polynomial = np.ones_like(t), t
        for _ in range(degree):
            found = len(u) * np.max((signals.T @ _unit_columns(polynomial)) ** 2, axis=0)
            squares[block] = np.maximum(squares[block], found)
            previous, polynomial = polynomial, 2.0 * t * polynomial - previous
        yield
    return squares > 2.0 * np.log(u.shape[1] * signals.shape[1] * degree) + _MARGIN


def _interacting(u: Array, residuals: Array) -> Sliced[np.ndarray]:
    """The features of which a product with another is correlated with the residuals."""
    u, squares = np.clip(u, -3.0, 3.0), np.zeros(u.shape[1])
    terms = u * residuals[:, None]
    for block in threads.blocks(u.shape[1], _SLICE_WORK // u.size + 1):
        sums, variances = u[:, block].T @ terms, (u[:, block] ** 2).T @ terms**2
        squares[block] = np.max(sums**2 / (variances + 1.0), axis=1)
        yield
    return squares > 4.0 * np.log(u.shape[1]) + _MARGIN


def relevant_directions(u: Array, y: Array) -> Sliced[Array | None]:
    """Orthonormal columns that span what matters of standardised features; `None` if most do.

    They are the features that move the targets' mean or spread, alone or in pairs, and one
    direction for the rest if their slopes add up to more than chance.
    """
    n_rows, n_features = u.shape
    if n_features <= _MOST_UNSCREENED:
        return None
    is_relevant = yield from _significant(u, y, 1)
    if np.mean(is_relevant) > _SPARSE:
        return None
    linear = u[:, is_relevant]
    slopes = np.linalg.solve(linear.T @ linear + np.eye(linear.shape[1]), linear.T @ y)
    residuals = np.clip(_unit_columns(y - linear @ slopes) * n_rows**0.5, -3.0, 3.0)
    is_relevant |= yield from _significant(
        u, np.c_[residuals, np.abs(residuals).mean(axis=1)], _DEGREE
    )
    is_relevant |= yield from _interacting(u, residuals[:, 0])
    # A small difference between near copies can matter, and no test above would show it.
    is_relevant |= np.any(np.abs(u[:, is_relevant].T @ u) > _COLLINEAR * n_rows, axis=0)
    if not 0.0 < np.mean(is_relevant) <= _SPARSE:
        return None
    directions = np.equal.outer(np.arange(n_features), np.flatnonzero(is_relevant)) * 1.0
    rest = residuals[:, 0] @ u * ~is_relevant / n_rows**0.5
    if rest @ rest < n_features + 3.0 * (2.0 * n_features) ** 0.5:  # a χ² test
        return directions
    return np.c_[directions, rest / np.linalg.norm(rest)]

"""Finds the features that matter among many, where gradient descent would not."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.building import Steps
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

_DEGREE = 5  # of the polynomials in a feature that are tried
_SLICE_CELLS = 50_000
_MARGIN = 3.0  # on the squared z-score that the best of so many idle trials would reach


def _unit_columns(values: Array) -> Array:
    values = values - values.mean(axis=0)
    return values / (np.sqrt(np.einsum("ij,ij->j", values, values)) + 1e-9)


def _significant(u: Array, signals: Array, degree: int) -> Steps[np.ndarray]:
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


def relevant_features(u: Array, y: Array) -> Steps[np.ndarray]:
    """A mask over standardised features: those that move the targets' mean or their spread.

    Features that matter only together show in the spread about a linear fit.
    """
    is_linear = yield from _significant(u, y, 1)
    linear = u[:, is_linear][:, :64]
    residuals = y - linear @ np.linalg.solve(
        linear.T @ linear + np.eye(linear.shape[1]), linear.T @ y
    )
    residuals = np.clip(_unit_columns(residuals) * len(u) ** 0.5, -3.0, 3.0)
    spread = np.abs(residuals).mean(axis=1)
    return is_linear | (yield from _significant(u, np.c_[residuals, spread], _DEGREE))

"""Least squares on any number of rows: each block is reduced to a triangle, and those combine."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.learners.basis import solving
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.solving import TRUSTED_ERROR, Penalty
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis, Posterior
from streamrbf.numerics.fortran import triangle
from streamrbf.numerics.state import Array

_EPSILON = np.finfo(float).eps


class Summary(NamedTuple):
    """All that least squares needs to know of some rows."""

    factor: Array  # the R of a QR factorisation of the weighted [design, targets − offset]
    offset: Array
    mass: float
    n_rows: int

    def plus(self, other: Summary) -> Summary:
        factor = triangle(np.vstack([self.factor, other.factor]))
        return Summary(factor, self.offset, self.mass + other.mass, self.n_rows + other.n_rows)


def summarise_block(basis: Basis, offset: Array, imputer: Posterior | None, rows: Rows) -> Summary:
    basis = basis.borrow()
    if imputer is not None and (missing := np.isnan(rows.y)).any():
        rows = rows._replace(y=np.where(missing, solving.estimates(basis, imputer, rows.x), rows.y))
    matrix, y, _ = solving.weighted_system(basis, rows, offset)
    return Summary(triangle(np.hstack([matrix, y])), offset, rows.w.sum(), rows.size)


def summarise(basis: Basis, data: Dataset, imputer: Posterior | None = None) -> Summary:
    """One pass over every row. The estimates of `imputer` stand in for missing targets."""
    offset = solving.target_offset(basis, data.at_hand)
    return data.reduce(functools.partial(summarise_block, basis, offset, imputer), Summary.plus)


def solve(basis: Basis, penalty: Penalty, summary: Summary) -> Posterior:
    posterior = solving.solve(norm_of(basis), penalty, summary.factor, summary.offset)
    if penalty.ridge == 0 and norm_of(basis).is_diagonal:
        posterior.weights = _pseudoinverse(basis, summary).T
    return posterior


def is_trustworthy(basis: Basis, posterior: Posterior, summary: Summary) -> bool:
    """Whether predictions keep their digits, though large weights cancel in them."""
    matrix, y = np.hsplit(summary.factor, [basis.n_weights])
    weights = solving.add_offset(basis, solving.weights_of(basis, posterior), -summary.offset)
    rounding = _EPSILON * np.linalg.norm(np.abs(matrix) @ np.abs(weights))
    inevitable = 100 * _EPSILON * summary.mass**0.5 * np.abs(summary.offset).max()
    return bool(rounding <= TRUSTED_ERROR * np.linalg.norm(y) + inevitable)


def _pseudoinverse(basis: Basis, summary: Summary) -> Array:
    """The least-squares weights that are shortest when the tail is written in the data's units."""
    matrix, y = np.hsplit(summary.factor, [basis.n_weights])
    left, singular, right = np.linalg.svd(matrix)
    negligible = _EPSILON * max(summary.n_rows, basis.n_weights) * singular.max(initial=0.0)
    rank = np.count_nonzero(singular > negligible)
    weights = right[:rank].T @ (left[:, :rank].T @ y / singular[:rank, None])
    weights, free = solving.add_offset(basis, weights, summary.offset), right[rank:].T
    to_raw = np.eye(basis.n_weights)
    if basis.tail == LINEAR_TAIL:
        to_raw[0, 1 : basis.n_tail] = -basis.shift * basis.tail_scale
        to_raw[1 : basis.n_tail] *= basis.tail_scale[:, None]
    return weights - free @ np.linalg.lstsq(to_raw @ free, to_raw @ weights)[0]


def nested_errors(basis: Basis, penalty: Penalty, summary: Summary) -> Array:
    """An RBF network's mean squared error with its first centre, its first two, and so on.

    The leading corner of a triangular factor is the factor of the leading columns. So the weights
    of each smaller network are a partial sum of the columns of one inverse.
    """
    if not basis.count:
        return np.zeros(0)
    prior = penalty.root(norm_of(basis)) * (1.0 if penalty.ridge else 1e-6)
    root, reduced = solving.penalised(prior, summary.factor)
    matrix, y = np.hsplit(summary.factor, [basis.n_weights])
    directions, squares = matrix @ lapack.dtrtri(root)[0], np.zeros(basis.n_weights)
    for target, steps in zip(y.T, reduced.T, strict=True):
        squares += np.sum((target[:, None] - np.cumsum(directions * steps, axis=1)) ** 2, axis=0)
    return squares[basis.n_tail :] / (summary.mass * y.shape[1])

"""Scores a basis by leave-one-out error, and chooses its ridge, from one eigendecomposition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamrbf.learners.basis.building import Sliced, design, equations
from streamrbf.learners.basis.norms import WeightNorm, norm_of
from streamrbf.learners.basis.solving import (
    JITTER,
    Normal,
    normal_equations,
    slices,
    weighted_system,
)
from streamrbf.learners.basis.state import Basis
from streamrbf.learners.basis.tuning_set import TuningSet, Validation
from streamrbf.numerics.state import Array

SLOPE_SHARE = 0.1  # of a tuned ridge falls on the linear tail's standardised slopes
_RIDGES = 10.0 ** np.arange(-9.0, 3.1, 0.5)
_NEAR_ENOUGH = 1.003  # the largest ridge whose error is within this factor of the least is taken


class Score(NamedTuple):
    error: float  # mean squared, over standardised targets
    losses: Array  # the part of that error from each validation equation
    norm: WeightNorm
    normal: Normal
    ridge: float
    freedom: float
    noise: Array  # each target's mean squared error

    @property
    def basis(self) -> Basis:
        return self.norm.basis


def _whitener(norm: WeightNorm) -> Array:
    """The matrix that turns the penalty into a plain sum of squares."""
    basis = norm.basis
    whitener, n_tail = np.eye(basis.n_weights), basis.n_tail
    whitener[:n_tail] *= SLOPE_SHARE**-0.5
    whitener[: min(n_tail, basis.n_components)] *= 3.0
    whitener[n_tail:, n_tail:] = norm.inverse_root
    return whitener


def score(
    basis: Basis, tuning: TuningSet, validation: Validation, ridge: float | None
) -> Sliced[Score]:
    """Fit the tuning set's rows, and validate on some of them. With no `ridge`, find the best."""
    rows, *unfitted = tuning.folds
    normal = whole = yield from normal_equations(basis, rows)
    for rest in unfitted:
        whole = whole.plus((yield from normal_equations(basis, rest, normal.offset)))
    norm = norm_of(basis)
    whitener = _whitener(norm)
    yield
    # A rebuild solves with jitter, which for a wide kernel outweighs the ridge. Score what it gets.
    gram = normal.gram + np.diag(JITTER * normal.gram.diagonal() * (not tuning.thorough))
    if norm.is_diagonal:
        gram *= np.outer(whitener.diagonal(), whitener.diagonal())
    elif tuning.thorough and rows.size <= 3 * basis.count:  # rounding errors are not blown up
        whitened = weighted_system(basis, rows, normal.offset)[0] @ whitener
        gram = whitened.T @ whitened
    else:
        gram = whitener.T @ gram @ whitener
    size = norm.typical_size(gram.diagonal()[basis.n_tail :] / rows.w.sum())
    yield
    eigenvalues, vectors = np.linalg.eigh(gram)
    yield
    vectors, eigenvalues = whitener @ vectors, np.maximum(eigenvalues, 0.0)

    floor = 1e-14 * eigenvalues.max(initial=1e-100)
    ridges = _RIDGES * size * tuning.capped.w.max() if ridge is None else np.array([ridge])
    if basis.n_components > 1 and ridge is None:  # with less, the weights of a block cancel
        ridges = ridges[_RIDGES >= 3e-6]
    inverses = 1.0 / (eigenvalues[:, None] + np.maximum(ridges, floor))
    solutions = (vectors.T @ normal.cross)[:, None, :] * inverses[:, :, None]
    y, weights = equations(basis, validation.rows._replace(y=validation.rows.y - normal.offset))
    left_out = np.repeat(validation.left_out, basis.n_components) * (weights > 0)
    shares, squares = weights / weights.sum(), np.empty((len(y), len(ridges), y.shape[1]))
    for block in slices(
        validation.rows.size, basis.n_weights * basis.n_components, 2 + y.shape[1] // 8
    ):
        rotated = design(basis, validation.rows.x[block]) @ vectors
        own = slice(block.start * basis.n_components, block.stop * basis.n_components)
        residuals = y[own, None, :] - np.tensordot(rotated, solutions, 1)
        unexplained = np.maximum(1.0 - left_out[own, None] * (rotated**2 @ inverses), 1e-9)
        squares[own] = (residuals / unexplained[:, :, None]) ** 2
        yield
    errors = np.tensordot(shares, squares, 1) @ tuning.importance
    best = np.flatnonzero(~(errors > _NEAR_ENOUGH * errors.min()))[-1]  # some, even of NaNs
    if rows.size < 4:  # too few to validate on
        best = len(ridges) * 3 // 4
    return Score(
        error=float(errors[best]),
        losses=shares * (squares[:, best] @ tuning.importance),
        norm=norm,
        normal=whole,
        ridge=float(ridges[best]),
        freedom=float(eigenvalues @ inverses[:, best]),
        noise=np.tile(shares @ squares[:, best], basis.n_components),
    )

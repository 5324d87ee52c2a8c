"""Scores a basis by leave-one-out error, and chooses its ridge, from one eigendecomposition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamrbf.learners.basis.building import Steps, equations
from streamrbf.learners.basis.norms import WeightNorm, norm_of
from streamrbf.learners.basis.solving import Normal, normal_equations, slices, weighted_system
from streamrbf.learners.basis.state import Basis
from streamrbf.learners.basis.tuning_set import TuningSet, Validation
from streamrbf.numerics.state import Array

SLOPE_SHARE = 0.1  # of a tuned ridge falls on the linear tail's standardised slopes
_RIDGES = 10.0 ** np.arange(-9.0, 3.1, 0.5)
_NEAR_ENOUGH = 1.003  # the largest ridge whose error is within this factor of the least is taken


class Score(NamedTuple):
    error: float  # mean squared, over standardised targets
    losses: Array  # the part of that error from each validation equation
    basis: Basis
    normal: Normal
    ridge: float
    freedom: float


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
) -> Steps[Score]:
    """Fit the tuning set's rows, and validate on some of them. With no `ridge`, find the best."""
    rows = tuning.rows
    normal = yield from normal_equations(basis, rows)
    norm = norm_of(basis)
    whitener = _whitener(norm)
    if norm.is_diagonal:
        gram = normal.gram * np.outer(whitener.diagonal(), whitener.diagonal())
    elif rows.size <= 3 * basis.count:  # as cheap, and rounding errors are not blown up
        whitened = weighted_system(basis, rows, normal.offset)[0] @ whitener
        gram = whitened.T @ whitened
    else:
        gram = whitener.T @ normal.gram @ whitener
    size = norm.typical_size(gram.diagonal()[basis.n_tail :] / rows.w.sum())
    yield
    eigenvalues, vectors = np.linalg.eigh(gram)
    vectors, eigenvalues = whitener @ vectors, np.maximum(eigenvalues, 0.0)
    yield

    floor = 1e-14 * eigenvalues.max(initial=1e-100)
    ridges = _RIDGES * size * tuning.capped.w.max() if ridge is None else np.array([ridge])
    if basis.n_components > 1 and ridge is None:  # with less, the weights of a block cancel
        ridges = ridges[_RIDGES >= 3e-6]
    inverses = 1.0 / (eigenvalues[:, None] + np.maximum(ridges, floor))
    solutions = (vectors.T @ normal.cross)[:, None, :] * inverses[:, :, None]
    parts = []
    for block in slices(validation.rows.size, 2 * basis.n_weights * basis.n_components):
        some = validation.rows.take(block)
        matrix, y, _ = weighted_system(basis, some, normal.offset)
        rotated = matrix @ vectors
        residuals = y[:, None, :] - np.tensordot(rotated, solutions, 1)
        unexplained = np.maximum(1.0 - rotated**2 @ inverses, 1e-9)
        shares = np.repeat(validation.loss_weights[block] / some.w, basis.n_components)
        parts.append(shares[:, None] * (residuals**2 @ tuning.importance) / unexplained**2)
        yield
    losses = (
        np.vstack(parts)
        / equations(basis, validation.rows._replace(w=validation.loss_weights))[1].sum()
    )
    errors = losses.sum(axis=0)
    best = np.flatnonzero(errors <= _NEAR_ENOUGH * errors.min())[-1]
    if rows.size < 4:  # too few to validate on
        best = len(ridges) * 3 // 4
    freedom = float(eigenvalues @ inverses[:, best])
    return Score(float(errors[best]), losses[:, best], basis, normal, float(ridges[best]), freedom)

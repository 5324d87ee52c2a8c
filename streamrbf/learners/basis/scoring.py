"""Scores a basis by leave-one-out error, and chooses its ridge, from one eigendecomposition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from streamrbf.learners.basis.brief import Brief, Judges
from streamrbf.learners.basis.building import Steps, equations, penalty_root
from streamrbf.learners.basis.solving import Normal, normal_equations, slices, weighted_system
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics.state import Array

SLOPE_SHARE = 0.1  # of a tuned ridge falls on the linear tail's standardised slopes
_RIDGES = 10.0 ** np.arange(-9.0, 3.1, 0.5)
_NEAR_ENOUGH = 1.003  # the largest ridge whose error is within this factor of the least is taken


class Score(NamedTuple):
    error: float  # mean squared, over standardised targets
    losses: Array  # the part of that error from each of the judges' equations
    basis: Basis
    normal: Normal
    ridge: float
    freedom: float


def _whitener(basis: Basis) -> Array:
    """The matrix that turns the penalty into a plain sum of squares."""
    whitener, n_tail = np.eye(basis.n_weights), basis.n_tail
    whitener[:n_tail] *= SLOPE_SHARE**-0.5
    whitener[: min(n_tail, basis.n_components)] *= 3.0
    if (root := penalty_root(basis)) is not None and len(root):
        whitener[n_tail:, n_tail:] = lapack.dtrtri(root)[0]
    return whitener


def score(basis: Basis, brief: Brief, judges: Judges, ridge: float | None) -> Steps[Score]:
    """Fit the brief's rows, and judge by some of them. With no `ridge`, find the best."""
    rows = brief.rows
    normal = yield from normal_equations(basis, rows)
    whitener, centers = _whitener(basis), slice(basis.n_tail, None)
    if basis.is_kernel:
        if rows.size <= 3 * basis.count:  # as cheap, and rounding errors are not blown up
            whitened = weighted_system(basis, rows, normal.offset)[0] @ whitener
            gram = whitened.T @ whitened
        else:
            gram = whitener.T @ normal.gram @ whitener
        size = float(gram.diagonal()[centers].sum() / rows.w.sum())
    else:
        gram = normal.gram * np.outer(whitener.diagonal(), whitener.diagonal())
        size = max(1.0, gram.diagonal()[centers].max(initial=0.0) / rows.w.sum())
    yield
    eigenvalues, vectors = np.linalg.eigh(gram)
    vectors, eigenvalues = whitener @ vectors, np.maximum(eigenvalues, 0.0)
    yield

    floor = 1e-14 * eigenvalues.max(initial=1e-100)
    ridges = (
        _RIDGES * (size or 1.0) * brief.tempered.w.max() if ridge is None else np.array([ridge])
    )
    if basis.field and ridge is None:  # with less, its weights cancel and digits are lost
        ridges = ridges[_RIDGES >= 3e-6]
    inverses = 1.0 / (eigenvalues[:, None] + np.maximum(ridges, floor))
    solutions = (vectors.T @ normal.cross)[:, None, :] * inverses[:, :, None]
    parts = []
    for block in slices(judges.rows.size, 2 * basis.n_weights * basis.n_components):
        some = judges.rows.take(block)
        matrix, y, _ = weighted_system(basis, some, normal.offset)
        rotated = matrix @ vectors
        residuals = y[:, None, :] - np.tensordot(rotated, solutions, 1)
        unexplained = np.maximum(1.0 - rotated**2 @ inverses, 1e-9)
        shares = np.repeat(judges.say[block] / some.w, basis.n_components)
        parts.append(shares[:, None] * (residuals**2 @ brief.importance) / unexplained**2)
        yield
    losses = np.vstack(parts) / equations(basis, judges.rows._replace(w=judges.say))[1].sum()
    errors = losses.sum(axis=0)
    best = np.flatnonzero(errors <= _NEAR_ENOUGH * errors.min())[-1]
    if rows.size < 4:  # too few to judge by
        best = len(ridges) * 3 // 4
    freedom = float(eigenvalues @ inverses[:, best])
    return Score(float(errors[best]), losses[:, best], basis, normal, float(ridges[best]), freedom)

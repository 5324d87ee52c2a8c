"""The norm that a ridge penalises: all that least squares knows of a network or a kernel."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import lapack, orth

from streamrbf.learners.basis.building import (
    Evaluation,
    as_rows,
    center_design,
    evaluate,
    tail_design,
)
from streamrbf.learners.basis.online import NUGGET
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics.state import Array


class WeightNorm:
    """|a|², over the centres' weights a."""

    is_diagonal = True

    def __init__(self, basis: Basis) -> None:
        self.basis = basis

    @cached_property
    def root(self) -> Array:
        """The upper triangular R for which the norm is |R·a|²."""
        return np.eye(self.basis.n_weights - self.basis.n_tail)

    @cached_property
    def inverse_root(self) -> Array:
        return self.root

    def unexplained(self, rows: Evaluation) -> Array:
        """For each equation, the prior variance that the basis cannot express."""
        return np.zeros(len(rows.matrix))

    def typical_size(self, mean_squares: Array) -> float:
        """The scale of useful ridges, from the mean square of each whitened function."""
        return max(1.0, mean_squares.max(initial=0.0))

    # For an exact solve, with a centre at every row.

    def set_nuggets(self, ridge: float) -> None:
        """Keep the norm's matrix invertible."""

    def with_side_conditions(self, observations: Array) -> Array:
        """Add Pᵀa = 0. Without it an interpolant has more unknowns than rows."""
        basis = self.basis
        tail = tail_design(basis, as_rows(basis, basis.points[: basis.count]))
        across = np.pad(orth(tail).T if tail.size else tail.T, ((0, 0), (basis.n_tail, 0)))
        return np.vstack([observations, across * np.abs(observations).max()])

    def left_out_variances(self, inverse: Array, pivots: Array, w: Array, ridge: float) -> Array:
        """From columns of the system's inverse: what noise of variance 1 elsewhere would cause."""
        return np.sum((inverse / pivots) ** 2, axis=0) - 1.0

    def unit_noise(self, ridge: float, mean_weight: float) -> float:
        """The noise of a row of weight 1, in the units of `left_out_variances`."""
        return mean_weight


class KernelNorm(WeightNorm):
    """aᵀKa, for the kernel matrix K of the centres: the prior of a Gaussian process."""

    is_diagonal = False

    @cached_property
    def root(self) -> Array:
        """Centres that have no nugget yet are given one."""
        basis = self.basis
        matrix, nuggets = center_design(basis, basis.n_tail), basis.nuggets[: basis.count]
        nuggets[nuggets == 0] = NUGGET * matrix.diagonal().max(initial=0.0) + 1e-100
        matrix[np.diag_indices_from(matrix)] += np.repeat(nuggets, basis.n_components)
        return np.asarray(np.linalg.cholesky(matrix, upper=True), float)

    @cached_property
    def inverse_root(self) -> Array:
        return lapack.dtrtri(self.root)[0] if len(self.root) else self.root

    def unexplained(self, rows: Evaluation) -> Array:
        explained = np.sum((rows.matrix[:, self.basis.n_tail :] @ self.inverse_root) ** 2, axis=1)
        own = np.repeat(rows.self_similarities, self.basis.n_components)
        return np.maximum(own - explained, 0.0)

    def typical_size(self, mean_squares: Array) -> float:
        return float(mean_squares.sum()) or 1.0

    def set_nuggets(self, ridge: float) -> None:
        """As a stream would have had them, but never lost in the matrix's rounding."""
        basis, bare = self.basis, self.basis.borrow()
        bare.count = 0
        diagonal = evaluate(bare, as_rows(basis, basis.points)).self_similarities
        nuggets = np.minimum(NUGGET * diagonal, 0.5 * ridge / basis.row_weights)
        basis.nuggets = np.maximum(nuggets, 1e-15 * basis.n_weights * diagonal.max() + 1e-100)

    def with_side_conditions(self, observations: Array) -> Array:
        return observations  # the norm implies them

    def left_out_variances(self, inverse: Array, pivots: Array, w: Array, ridge: float) -> Array:
        return (1.0 - ridge * pivots) / (pivots * w)

    def unit_noise(self, ridge: float, mean_weight: float) -> float:
        return ridge


def norm_of(basis: Basis) -> WeightNorm:
    return KernelNorm(basis) if basis.is_kernel else WeightNorm(basis)

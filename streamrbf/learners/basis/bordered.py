"""The square system of an exact solve, whose matrix is bordered by the tail's columns.

Projecting the tail out leaves a definite matrix for every kernel, and for each radial function that
has the tail that it needs and one width. Cholesky factorises those, and LU the rest.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack, orth, solve_triangular

from streamrbf.learners.basis.building import tail_design
from streamrbf.learners.basis.functions import fill_design
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics import threads, tiled
from streamrbf.numerics.state import Array

_BLOCK_ROWS = 256


class System:
    """A·b + SP·c = Sy and (SP)ᵀb = 0, factorised. Here A = SKS + ridge·I, and the weights are Sb.

    `x` holds the basis's centres in order, and S = diag(roots) the roots of the equations' weights.
    """

    def __init__(self, basis: Basis, x: Array, roots: Array, ridge: float) -> None:
        self._basis, self._x, self._roots, self._ridge = basis, x, roots[:, None], ridge
        self._sign = basis.function.sign
        self._tail = self._roots * tail_design(basis, x)
        self._q = orth(self._tail, rcond=1e-10) if self._tail.size else self._tail
        self._is_symmetric = bool(np.all(basis.rates == basis.rates[0]))
        self._factor, self._swaps = np.empty((len(roots), len(roots))), None
        if self._is_symmetric:
            self._build()
            if tiled.cholesky(self._factor):
                return
        self._build()
        self._swaps = lapack.dgetrf(self._factor.T, overwrite_a=True)[1]

    def _fill(self, block: slice) -> Array:
        """Write the rows of A for a block of centres. Returns their product with Q."""
        size = self._basis.n_components
        own = slice(block.start * size, block.stop * size)
        rows, notes = self._factor[own], np.empty((_BLOCK_ROWS, 2))
        fill_design(self._basis.borrow(), self._x[block], self._basis.n_tail, rows, notes)
        if np.any(self._roots != 1.0):
            rows *= self._roots[own] * self._roots.T
        # An equation with no weight is left to say that its unknown is 0.
        empty = self._basis.new_rate * (self._roots[own, 0] == 0)
        np.einsum("ii->i", rows[:, own])[:] += self._ridge + empty
        return rows @ self._q

    def _build(self) -> None:
        """Write ±(I − QQᵀ) A (I − QQᵀ) + αQQᵀ, where Q spans the tail and α is a typical entry."""
        matrix, q = self._factor, self._q
        blocks = threads.blocks(len(self._x), _BLOCK_ROWS)
        product = np.vstack(list(threads.in_order(self._fill, blocks)))
        self._on_tail = product.T if self._is_symmetric else q.T @ matrix  # QᵀA
        typical = np.abs(matrix[[0, -1]]).mean() or 1.0
        left = np.hstack([q, product - q @ (q.T @ product) - self._sign * typical * q])
        right = np.ascontiguousarray(np.vstack([self._on_tail, q.T]))

        def project(block: slice) -> None:
            tiled.subtract_product(matrix[block], np.ascontiguousarray(left[block]), right)
            if self._sign < 0:
                matrix[block] *= -1.0

        threads.for_each(project, threads.blocks(len(matrix), _BLOCK_ROWS))

    def _off_tail(self, values: Array) -> Array:
        return values - self._q @ (self._q.T @ values)

    def _inverse_times(self, last: Array) -> Array:
        """The b for right-hand sides that end in `last`, and are zero before."""
        start, lower = len(self._factor) - len(last), self._factor.T
        if self._swaps is None:
            last = solve_triangular(lower[start:, start:], last, lower=True, check_finite=False)
        values = np.pad(last, ((start, 0), (0, 0)))
        if self._swaps is None:
            values = solve_triangular(lower, values, trans="T", lower=True, check_finite=False)
        else:
            values = lapack.dgetrs(lower, self._swaps, values, trans=1)[0]
        # A singular matrix gives infinities. The caller's check of the answer finds that out.
        return self._sign * self._off_tail(np.where(np.abs(values) < 1e200, values, 0.0))

    def solve(self, y: Array) -> Array:
        """(weights, targets): the tail's, then the centres'."""
        y = self._roots * y
        b = self._inverse_times(self._off_tail(y))
        c = np.linalg.lstsq(self._q.T @ self._tail, self._q.T @ y - self._on_tail @ b)[0]
        return np.vstack([c, self._roots * b])

    def leave_out(self, weights: Array, count: int) -> tuple[Array, Array]:
        """The errors and variances of the last `count` equations, each predicted from the rest.

        With C the inverse, an error is bᵢ/Cᵢᵢ (Rippa).
        Both are NaN for an equation without which the tail is not determined.
        """
        last = slice(len(self._factor) - count, None)
        columns = self._inverse_times(np.eye(count))
        is_free = (np.sum(self._q[last] ** 2, axis=1) < 1 - 1e-9) & (self._roots[last, 0] > 0)
        diagonal = columns[last].diagonal()
        diagonal = np.where(is_free & (diagonal != 0), diagonal, np.nan)
        w = self._roots[last, 0] ** 2
        variances = norm_of(self._basis).left_out_variances(columns, diagonal, w, self._ridge)
        scale = diagonal * w
        return weights[self._basis.n_tail :][last] / scale[:, None], np.maximum(variances, 0.0)

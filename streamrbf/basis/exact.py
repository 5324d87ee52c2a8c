"""The exact solve, with a centre at every row: (K + noise)·a + P·c = y and Pᵀa = 0.

P is the tail's design matrix. Projecting it out leaves a definite system for every kernel, and for
each radial function with the tail that it needs, so one Cholesky factorisation solves it.
"""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg

from streamrbf.basis import solving
from streamrbf.basis import state as kinds
from streamrbf.basis.building import as_rows, design, equations, penalty_root
from streamrbf.basis.designer import Designer
from streamrbf.basis.functions import fill_design
from streamrbf.basis.online import NUGGET
from streamrbf.basis.solving import Penalty
from streamrbf.basis.state import Basis, Expansion, Posterior
from streamrbf.numerics import threads, tiled
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Rows

UNBOUNDED = 2**60  # the budget of a kernel that keeps every row
_TRUSTED_ERROR = 1e-6  # of the targets' size
_BLOCK_ROWS = 256


class Solution(NamedTuple):
    weights: Array  # the tail's, then the centres'
    # Each equation's error when predicted from those before it, and the factor's pivot.
    errors: Array
    pivots: Array


def warn_ill_conditioned() -> None:
    warnings.warn(
        "the linear system is too ill-conditioned to trust: use a smaller width or a larger ridge",
        scipy.linalg.LinAlgWarning,
        stacklevel=2,
    )


def _projected_matrix(basis: Basis, x: Array, noise: Array, q: Array) -> tuple[Array, Array]:
    """(I − QQᵀ) A (I − QQᵀ) + αQQᵀ for A = ±(K + noise), whichever is definite; and (K + noise) Q."""
    size, blocks = basis.n_components, threads.blocks(len(x), _BLOCK_ROWS)
    matrix, on_tail = np.empty((len(noise), len(noise))), np.empty_like(q)

    def fill(block: slice) -> None:
        own = slice(block.start * size, block.stop * size)
        fill_design(basis.borrow(), x[block], basis.n_tail, matrix[own], np.empty(_BLOCK_ROWS))
        np.einsum("ii->i", matrix[own, own])[:] += noise[own]
        on_tail[own] = matrix[own] @ q

    threads.for_each(fill, blocks)
    sign, scale = _sign(basis), np.abs(matrix[0]).mean() + np.abs(matrix[-1]).mean()
    half = on_tail - 0.5 * q @ (q.T @ on_tail + sign * scale * np.eye(q.shape[1]))
    left, right = np.hstack([q, half]), np.ascontiguousarray(np.hstack([half, q]).T)

    def project(block: slice) -> None:
        tiled.subtract_product(matrix[block], np.ascontiguousarray(left[block]), right)
        if sign < 0:
            matrix[block] *= -1.0

    threads.for_each(project, threads.blocks(len(matrix), _BLOCK_ROWS))
    return matrix, on_tail


def _sign(basis: Basis) -> float:
    return -1.0 if basis.shape in (kinds.MULTIQUADRIC, kinds.IDENTITY) else 1.0


def _solve(basis: Basis, x: Array, y: Array, noise: Array) -> Solution:
    tail = _tail_design(basis, x)
    q = scipy.linalg.orth(tail, rcond=1e-10) if tail.size else tail
    remainder = _sign(basis) * (y - q @ (q.T @ y))
    matrix, on_tail = _projected_matrix(basis, x, noise, q)
    if tiled.cholesky(matrix):
        options = {"lower": True, "check_finite": False}
        forward = scipy.linalg.solve_triangular(matrix.T, remainder, **options)
        weights = scipy.linalg.solve_triangular(matrix.T, forward, trans="T", **options)
        pivots = matrix.diagonal().copy()
    else:  # a radial function without the tail that makes it definite
        del matrix
        matrix = _projected_matrix(basis, x, noise, q)[0]
        *_, weights, _ = scipy.linalg.lapack.dgesv(matrix.T, remainder, overwrite_a=True)
        forward, pivots = np.full_like(y, np.nan), np.ones(len(y))
    weights = np.nan_to_num(weights - q @ (q.T @ weights), posinf=0.0, neginf=0.0)
    on_q = q.T @ y - on_tail.T @ weights
    tail_weights = np.linalg.lstsq(q.T @ tail, on_q)[0]
    return Solution(np.vstack([tail_weights, weights]), forward * pivots[:, None], pivots)


def _tail_design(basis: Basis, x: Array) -> Array:
    bare = basis.borrow()
    bare.count = 0
    return design(bare, x)


def _trusted_solve(basis: Basis, x: Array, y: Array, noise: Array) -> Solution:
    """Solve, and check the answer on some rows. If it is noise, warn and solve with a small ridge."""
    solution = _solve(basis, x, y, noise)
    matrix, n_tail = design(basis, x[:_BLOCK_ROWS]), basis.n_tail
    checked = slice(len(matrix))
    fitted = matrix @ solution.weights + noise[checked, None] * solution.weights[n_tail:][checked]
    rounding = np.finfo(float).eps * np.abs(matrix) @ np.abs(solution.weights)
    if np.all(np.abs(fitted - y[checked]) + rounding <= _TRUSTED_ERROR * np.abs(y).max() + 1e-300):
        return solution
    warn_ill_conditioned()
    ridge = 1e-11 * len(y) * np.abs(matrix[:, n_tail:]).max() + 1e-100
    return _solve(basis, x, y, noise + _sign(basis) * ridge)


def fit(
    basis: Basis, penalty: Penalty, rows: Rows, random: np.random.Generator
) -> tuple[Posterior, Array]:
    """The weights, without factors, for rows that are the basis's centres in order.

    Also returns errors of rows predicted from at least half of the others, over the root of their
    predictive variance in units of the noise.
    """
    # In random order, the factorisation yields those errors for nothing.
    order, size = random.permutation(rows.size), basis.n_components
    shuffled = basis.copy()
    shuffled.centers, shuffled.rates = basis.centers[:, order], basis.rates[order]
    offset, rows = solving.target_offset(basis, rows), rows.take(order)
    y, weights = equations(basis, rows._replace(y=rows.y - offset))
    strengths, rotation = penalty.latents()
    if not len(strengths):
        strengths, rotation = np.ones(y.shape[1]), np.eye(y.shape[1])
    y = y @ rotation
    solved, errors, variances = np.zeros((basis.n_weights, y.shape[1])), y.copy(), np.ones_like(y)
    # Latent targets of equal strength share a factorisation.
    levels = np.round(np.log(strengths), 11)
    for level in np.unique(levels):
        group, strength = levels == level, strengths[levels == level].mean()
        if strength > 1e-30:
            ridge = penalty.ridge / strength
            noise = np.divide(
                ridge, weights, out=np.full_like(weights, 1e12 * basis.new_rate), where=weights > 0
            )
            solved[:, group], errors[:, group], pivots = _trusted_solve(
                shuffled, rows.x, y[:, group], noise
            )
            scale = max(penalty.ridge, solving.FLAT_PRIOR) / strength / rows.w.mean()
            variances[:, group] = (pivots**2 / scale if basis.is_kernel else 2.0 + 0 * pivots)[
                :, None
            ]
    centers = solved[basis.n_tail :].reshape(rows.size, size, -1)
    centers[order] = centers.copy()
    weights_in_order = solving.add_offset(basis, solved @ rotation.T, offset)
    scaled = (errors @ rotation.T / np.sqrt(variances @ rotation.T**2)).reshape(rows.size, -1)
    scaled[np.isnan(rows.y)] = np.nan
    return solving.assemble(basis, penalty, weights_in_order, [], None), scaled[rows.size // 2 :]


def with_factors(model: Expansion, designer: Designer) -> tuple[Basis, Posterior]:
    """The posterior of an exact fit, with the factors that it left for later. O(centres³)."""
    basis, old = model.basis, model.posterior
    weights = solving.weights_of(basis, old)
    penalty = designer.penalty(old.ridge, weights.shape[1] * basis.n_components)
    row_weights = np.repeat(basis.row_weights[: basis.count], basis.n_components)
    strengths = penalty.latents()[0] if penalty.coupling is not None else np.ones(1)
    matrix = design(basis, as_rows(basis, basis.points[: basis.count]))
    nuggets = np.zeros(len(matrix))
    if basis.is_kernel:  # as `online` would have had it, row by row
        diagonal = np.einsum("ii->i", matrix[:, basis.n_tail :])
        nuggets = np.minimum(
            NUGGET * diagonal + 1e-100, 0.5 * old.ridge / (row_weights * max(strengths.max(), 1))
        )
        nuggets = np.maximum(nuggets, 1e-15 * len(matrix) * diagonal.max())
        basis.nuggets[: basis.count] = nuggets[:: basis.n_components]
        diagonal += nuggets
    kernel_root, roots = penalty_root(basis), []
    for strength in strengths:
        noise = np.maximum(1.0 / row_weights - nuggets * strength / old.ridge, 0.5 / row_weights)
        prior, scaled = penalty.root(basis, kernel_root, strength), matrix / np.sqrt(noise)[:, None]
        roots.append(np.triu(scipy.linalg.lapack.dtpqrt(0, min(len(prior), 64), prior, scaled)[0]))
    posterior = solving.assemble(basis, penalty, weights, roots, kernel_root)
    posterior.weights, posterior.freedom = old.weights, old.freedom
    return basis, posterior

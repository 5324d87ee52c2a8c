"""The exact solve, with a centre at every row: (K + λW⁻¹)·a + P·c = y and Pᵀa = 0.

W holds the rows' weights and P is the tail's design matrix. O(rows³).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis import solving
from streamrbf.learners.basis.bordered import System
from streamrbf.learners.basis.building import (
    center_design,
    design,
    equations,
)
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.selector import Selector
from streamrbf.learners.basis.solving import TRUSTED_ERROR, Penalty
from streamrbf.learners.basis.state import Basis, Expansion, Posterior
from streamrbf.numerics.state import Array, Indices

UNBOUNDED = 2**60  # the budget of a kernel that keeps every row
_CHECKED_ROWS = 256
_HIDDEN_ERROR = 1e-3  # of the residuals that a ridge leaves anyway
_RESCUING_RIDGE = 1e-11  # of the matrix's largest entry, for each row


class LeftOut(NamedTuple):
    """Rows as predicted from all of the others. Both arrays are (rows, targets)."""

    errors: Array
    variances: Array  # the prediction's variance, in units of the noise of a row of weight 1


def fit(
    basis: Basis, penalty: Penalty, rows: Rows, validated: Indices
) -> tuple[Posterior, LeftOut]:
    """The weights, without factors, for rows that are the basis's centres in order.

    Notes the rows' weights and nuggets in `basis`, and leaves out each of the `validated` in turn.
    """
    strengths, rotation = penalty.latents()
    basis.row_weights = rows.w
    norm = norm_of(basis)
    norm.set_nuggets(penalty.ridge / strengths.max(initial=1.0))

    # The last rows of a triangular factor are the cheapest to leave out.
    order = np.r_[np.setdiff1d(np.arange(rows.size), validated), validated]
    ordered = basis.copy()
    ordered.centers, ordered.rates = basis.centers[:, order], basis.rates[order]
    offset, rows = solving.target_offset(basis, rows), rows.take(order)
    y, weights = equations(basis, rows._replace(y=rows.y - offset))
    if not len(strengths):
        strengths, rotation = np.ones(y.shape[1]), np.eye(y.shape[1])
    y = y @ rotation

    # Without a ridge the function passes through every row, whatever its weight.
    roots = np.sqrt(weights if penalty.ridge else np.sign(weights))
    last = slice(len(y) - len(validated) * basis.n_components, None)
    solved = np.zeros((basis.n_weights, y.shape[1]))
    errors, spreads = y[last].copy(), np.zeros_like(y[last])
    for group, strength in _equal_strengths(strengths):
        ridge = penalty.ridge / strength
        system, solved[:, group] = _trusted_solve(ordered, rows.x, y[:, group], roots, ridge)
        errors[:, group], variances = system.leave_out(solved[:, group], len(errors))
        noise = norm.unit_noise(max(penalty.ridge, penalty.flat) / strength, rows.w.mean())
        spreads[:, group] = variances[:, None] / noise
        del system  # its matrix must go before the next is built

    by_center = solved[basis.n_tail :].reshape(rows.size, basis.n_components, -1)
    by_center[order] = by_center.copy()
    solved = solving.add_offset(basis, solved @ rotation.T, offset)
    shape = len(validated), rows.y.shape[1]
    left_out = LeftOut(
        (errors @ rotation.T).reshape(shape), (spreads @ rotation.T**2).reshape(shape)
    )
    return solving.assemble(norm, penalty, solved, []), left_out


def _equal_strengths(strengths: Array) -> list[tuple[np.ndarray, float]]:
    """Groups of latent targets that can share a factorisation, less those that the kernel omits."""
    levels = np.round(np.log(strengths), 11)
    groups = [levels == level for level in np.unique(levels[strengths > solving.NO_STRENGTH])]
    return [(group, float(strengths[group].mean())) for group in groups]


def _trusted_solve(
    basis: Basis, x: Array, y: Array, roots: Array, ridge: float
) -> tuple[System, Array]:
    """Solve, and check the answer on some rows. If it is noise, warn and add a small ridge."""
    system = System(basis, x, roots, ridge)
    weights = system.solve(y)

    matrix = design(basis, x[:_CHECKED_ROWS])
    checked = np.flatnonzero(roots[: len(matrix)])
    matrix = matrix[checked]
    shrinkage = ridge * weights[basis.n_tail + checked] / roots[checked, None] ** 2
    misfit = np.abs(matrix @ weights + shrinkage - y[checked])
    rounding = np.finfo(float).eps * np.abs(matrix) @ np.abs(weights)
    lost_in_residuals = _HIDDEN_ERROR * np.abs(shrinkage).mean(axis=0) if len(checked) else 0.0
    if np.all(misfit + rounding <= TRUSTED_ERROR * np.abs(y).max() + lost_in_residuals):
        return system, weights

    solving.warn_ill_conditioned()
    largest = np.abs(matrix[:, basis.n_tail :]).max() * roots.max() ** 2 or 1.0
    del system
    ridge += basis.function.sign * _RESCUING_RIDGE * len(y) * largest
    system = System(basis, x, roots, ridge)
    return system, system.solve(y)


def with_factors(model: Expansion, selector: Selector) -> tuple[Basis, Posterior]:
    """The posterior of an exact fit, with the factors that it left for later. O(centres³)."""
    basis, old = model.basis, model.posterior
    weights = solving.weights_of(basis, old)
    penalty = selector.penalty(old.ridge, weights.shape[1] * basis.n_components)
    noises, nuggets = (
        np.repeat(values[: basis.count], basis.n_components)
        for values in (1.0 / basis.row_weights, basis.nuggets)
    )
    matrix = center_design(basis)
    np.einsum("ii->i", matrix[:, basis.n_tail :])[:] += nuggets
    norm, roots = norm_of(basis), []
    for strength in old.strengths if len(old.strengths) else [1.0]:
        # A nugget is part of its row's noise, so it comes out of that.
        rest = np.maximum(noises - nuggets * strength / old.ridge, 0.5 * noises)
        observations = norm.with_side_conditions(matrix / np.sqrt(rest)[:, None])
        roots.append(solving.extended(penalty.root(norm, strength), observations))
    posterior = solving.assemble(norm, penalty, weights, roots)
    posterior.weights, posterior.freedom = old.weights, old.freedom
    return basis, posterior

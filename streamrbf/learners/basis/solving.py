"""From least-squares statistics to a `Posterior`, and back."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning, lapack, solve_triangular

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.building import Sliced, design, equations, evaluate
from streamrbf.learners.basis.norms import WeightNorm
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis, Posterior
from streamrbf.numerics import threads
from streamrbf.numerics.fortran import triangle
from streamrbf.numerics.state import Array

FLAT_PRIOR = 1e-14  # the precision of a weight that is not penalised
NO_STRENGTH = 1e-40  # stands for a coupling's eigenvalue of 0
TRUSTED_ERROR = 1e-6  # a fit warns if rounding may reach this share of the targets' size
JITTER = 1e-12  # of the normal equations' diagonal: more than rounding can take away
_SLICE_WORK = 3e7  # multiplications in one slice of a rebuild: about a millisecond


class Penalty(NamedTuple):
    """What is added to the squared error."""

    ridge: float
    on_slopes: float = FLAT_PRIOR  # a tuned model steadies its linear tail too
    flat: float = FLAT_PRIOR  # on the intercept, and the least ridge
    coupling: Array | None = None

    def latents(self) -> tuple[Array, Array]:
        """The coupling's eigenvalues and eigenvectors; both empty if there is none."""
        if self.coupling is None:
            return np.zeros(0), np.zeros((0, 0))
        strengths, rotation = np.linalg.eigh(self.coupling)
        negligible = strengths <= 1e-13 * strengths.max()
        return np.where(negligible, NO_STRENGTH, strengths), rotation

    def root(self, norm: WeightNorm, strength: float = 1.0) -> Array:
        """The upper triangular R for which the penalty is |R·weights|²."""
        basis, n_tail = norm.basis, norm.basis.n_tail
        root = np.eye(basis.n_weights) * self.flat**0.5
        if basis.tail == LINEAR_TAIL:
            root[range(1, n_tail), range(1, n_tail)] = self.on_slopes**0.5
        root[n_tail:, n_tail:] = np.sqrt(max(self.ridge, self.flat) / strength) * norm.root
        return root


class Normal(NamedTuple):
    """The normal equations, gram · weights = cross, for targets less their `offset`."""

    gram: Array
    cross: Array
    offset: Array

    def plus(self, other: Normal, share: float = 1.0) -> Normal:
        return Normal(self.gram + share * other.gram, self.cross + share * other.cross, self.offset)


def warn_ill_conditioned() -> None:
    warnings.warn(
        "the linear system is too ill-conditioned to trust: use a smaller width or a larger ridge",
        LinAlgWarning,
        stacklevel=2,
    )


def slices(n_rows: int, n_weights: int, n_products: int = 1) -> list[slice]:
    """Blocks of rows, each about one slice of work."""
    return threads.blocks(n_rows, max(64, int(_SLICE_WORK / (n_products * (n_weights + 30) ** 2))))


def target_offset(basis: Basis, rows: Rows) -> Array:
    """The targets' means if the tail can give them back, else zeros."""
    weights = rows.w[:, None] * ~np.isnan(rows.y)
    # Measured from the lowest, so that a constant target has no deviation from rounding.
    lowest = np.nan_to_num(np.fmin.reduce(rows.y))
    rest = np.nansum(weights * (rows.y - lowest), axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return (lowest + rest) * bool(basis.tail)


def weighted_system(basis: Basis, rows: Rows, offset: Array) -> tuple[Array, Array, Array]:
    """Design and targets, each row times the root of its weight, and the rows' nearest measures."""
    matrix, nearest, _ = evaluate(basis, rows.x)
    y, weights = equations(basis, rows._replace(y=rows.y - offset))
    if np.any(weights != 1.0):
        roots = np.sqrt(weights)[:, None]
        matrix *= roots
        y = y * roots
    return matrix, y, nearest


def normal_equations(basis: Basis, rows: Rows, offset: Array | None = None) -> Sliced[Normal]:
    """Sum the rows' statistics. Also sets the basis's `reach`."""
    offset, size = target_offset(basis, rows) if offset is None else offset, basis.n_weights
    gram, cross = np.zeros((size, size)), np.zeros((size, len(offset) // basis.n_components))
    for block in slices(rows.size, size * basis.n_components):
        matrix, y, nearest = weighted_system(basis, rows.take(block), offset)
        gram += matrix.T @ matrix
        cross += matrix.T @ y
        basis.reach = max(basis.reach, nearest.max())
        yield
    return Normal(gram, cross, offset)


def _factored(inverse: Array) -> tuple[Array, Array]:
    """S Sᵀ in the form that `rls` updates, for the upper triangular S = `inverse`."""
    pivots = inverse.diagonal()
    return np.triu(inverse / pivots, 1).T, pivots**2


def covariance_root(posterior: Posterior, size: int, factor: int = 0) -> Array:
    """The upper triangular S for which the weights' covariance is S Sᵀ."""
    unit_upper = posterior.upper[factor, :size, :size].T + np.eye(size)
    return unit_upper * np.sqrt(posterior.diagonal[factor, :size])


def assemble(norm: WeightNorm, penalty: Penalty, weights: Array, roots: list[Array]) -> Posterior:
    """A posterior with these (weights, targets), and a factor for each root of the information."""
    strengths, rotation = penalty.latents()
    basis = norm.basis
    size, n_tail = basis.n_weights, basis.n_tail
    posterior = Posterior(
        latents=weights.shape[1],
        weights=basis.capacity,
        factors=len(roots),
        coupled=len(strengths),
        priors=int(bool(roots) and not norm.is_diagonal),
    )
    posterior.ridge, posterior.freedom = max(penalty.ridge, penalty.flat), max(size, 1)
    posterior.strengths, posterior.rotation = strengths, rotation
    posterior.weights[:, :size] = (weights @ rotation if len(strengths) else weights).T
    for factor, root in enumerate(roots):
        posterior.upper[factor, :size, :size], posterior.diagonal[factor, :size] = _factored(
            lapack.dtrtri(root)[0] if size else root
        )
    if len(posterior.prior_upper):
        upper, posterior.prior_diagonal[0, n_tail:size] = _factored(norm.inverse_root)
        posterior.prior_upper[0, n_tail:size, n_tail:size] = upper
    return posterior


def weights_of(basis: Basis, posterior: Posterior) -> Array:
    """(weights, targets), with any coupling undone; (weights, 1) for a field."""
    weights = posterior.weights[:, : basis.n_weights].T
    return weights @ posterior.rotation.T if len(posterior.strengths) else weights.copy()


def estimates(basis: Basis, posterior: Posterior, x: Array) -> Array:
    """(rows, targets): the model's function at `x`."""
    return (design(basis, x) @ weights_of(basis, posterior)).reshape(len(x), -1)


def add_offset(basis: Basis, weights: Array, offset: Array) -> Array:
    """Raise each target's intercept, in place."""
    if basis.tail:
        weights[: basis.n_components] += offset.reshape(basis.n_components, -1)
    return weights


def solve(
    norm: WeightNorm, penalty: Penalty, statistics: Normal | Array, offset: Array
) -> Posterior:
    """Minimise the penalised squared error of targets less `offset`.

    The statistics are the normal equations, which are quick to sum, or the triangular factor of
    [design, targets], which does not square the condition number.
    """
    strengths, rotation = penalty.latents()
    basis, roots, solutions = norm.basis, [], []
    for strength in strengths if len(strengths) else [1.0]:
        prior = penalty.root(norm, strength)
        if isinstance(statistics, Normal):
            root, reduced = _penalised_normal(prior, statistics, norm.is_diagonal)
        else:
            root, reduced = penalised(prior, statistics)
        roots.append(root)
        solutions.append(solve_triangular(root, reduced, check_finite=False))
    weights = solutions[0]
    if len(strengths):  # each latent target takes the solution for its own strength
        weights = np.einsum("lwt,tl->wl", solutions, rotation) @ rotation.T
    return assemble(norm, penalty, add_offset(basis, weights, offset), roots)


def penalised(prior: Array, factor: Array) -> tuple[Array, Array]:
    """The triangular R and the z for which R·weights = z, from the factor of [design, targets]."""
    size = len(prior)
    joint = triangle(np.vstack([np.pad(prior, ((0, 0), (0, factor.shape[1] - size))), factor]))
    return joint[:size, :size], joint[:size, size:]


def _penalised_normal(prior: Array, normal: Normal, is_diagonal: bool) -> tuple[Array, Array]:
    """As `penalised`, from the normal equations."""
    information = normal.gram + (prior**2 if is_diagonal else prior.T @ prior)
    information[np.diag_indices_from(prior)] *= 1 + JITTER
    root = np.asarray(np.linalg.cholesky(information, upper=True), float)
    return root, solve_triangular(root, normal.cross, trans="T", check_finite=False)


def extended(root: Array, rows: Array) -> Array:
    """The triangular factor of the triangular `root` over `rows`."""
    return np.triu(lapack.dtpqrt(0, min(len(root), 32), root, rows)[0])


def loosen(basis: Basis, posterior: Posterior, factor: float) -> None:
    """Multiply the information by `factor`, but let no pivot grow wider than the prior's."""
    size, n_tail = basis.n_weights, basis.n_tail
    prior = np.full(size, 1.0 / posterior.ridge)
    prior[:n_tail] *= 1e3
    prior[n_tail:] *= posterior.prior_diagonal[:, n_tail:size].prod(axis=0)
    prior = np.outer(posterior.strengths if len(posterior.strengths) else 1.0, prior)
    pivots = posterior.diagonal[:, :size]
    pivots /= factor + (1.0 - factor) * np.minimum(pivots / prior, 1.0)

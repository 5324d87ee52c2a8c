"""Merges RBF networks or kernels: a fit on their reservoirs, and what other rows taught."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Learner
from streamrbf.learners.basis import solving
from streamrbf.learners.basis.building import design, finish
from streamrbf.learners.basis.imputation import fill_missing, scarce_targets
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.rebuilding import remembered
from streamrbf.learners.basis.selector import Selector
from streamrbf.learners.basis.solving import Normal
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis, Expansion, Posterior
from streamrbf.learners.basis.transfer import transfer
from streamrbf.numerics.state import Array

_POOLED_ROWS = 12_000
_EVEN_SHARE = 0.2  # of the pooled rows is split evenly, so that a small shard's region is seen
_PROBE_ROWS = 64


class _Shard(NamedTuple):
    learner: Learner[Expansion]
    reservoir: Rows
    mass: float  # the weight of all the rows that it remembers

    @staticmethod
    def of(learner: Learner[Expansion]) -> _Shard:
        rows, mass = remembered(learner.state, learner.example.forgetting)
        # The pooled rows will give better stand-ins for missing targets than one shard's can.
        rows = rows._replace(y=np.where(np.isnan(learner.state.reservoir.rows().y), np.nan, rows.y))
        return _Shard(learner, rows, max(mass, rows.w.sum()))

    @property
    def unsampled(self) -> float:
        """The share of the mass that the reservoir does not hold."""
        return 1.0 - self.reservoir.w.sum() / self.mass


def follow_order(model: Expansion, features: list[int], targets: list[int]) -> None:
    """After the columns have been put in these orders, mend what refers to them by number."""
    basis, posterior = model.basis, model.posterior
    basis.columns = np.argsort(features)[basis.features]
    if len(posterior.rotation):
        posterior.rotation = posterior.rotation[targets]
    elif len(posterior.weights) == len(targets):  # else the parameters fix the order
        posterior.weights = posterior.weights[targets]


def merge(
    learner: Learner[Expansion], selector: Selector, others: Sequence[Learner[Expansion]]
) -> Array | None:
    """Teach a new learner, whose stream is already pooled, what the others know."""
    shards = [_Shard.of(other) for other in others if other.state.reservoir.count]
    if not shards:  # each has only just started over
        return None
    if all(shard.unsampled < 1e-9 for shard in shards):  # no row has been let go
        return learner.fit(Dataset(Rows.join([shard.reservoir for shard in shards])))
    random = np.random.default_rng(learner.parameters["seed"])
    mass = sum(shard.mass for shard in shards)
    shares = [(1 - _EVEN_SHARE) * s.mass / mass + _EVEN_SHARE / len(shards) for s in shards]
    size = max(_POOLED_ROWS, learner.state.reservoir.limit)
    pooled = Rows.join(
        [
            shard.reservoir.at_most(1 + int(share * min(size, learner.example.rows)), random)
            for shard, share in zip(shards, shares, strict=True)
        ]
    )
    # This chooses the basis and the ridge. Its weights know only these rows, and are replaced.
    scaled_errors = learner.fit(Dataset(pooled, max(learner.example.rows, pooled.size + 1)))

    model, basis = learner.state, learner.state.basis
    statistics: Normal | Array
    if all(_is_exact_on(basis, shard) for shard in shards):
        offset = solving.target_offset(basis, pooled)
        statistics = np.vstack([_own_rows(s.learner, selector, basis, offset) for s in shards])
    else:
        statistics = _transferred(shards, basis, model.posterior)
        offset = statistics.offset
    penalty = selector.penalty(model.posterior.ridge, len(learner.example.y))
    posterior = solving.solve(norm_of(basis), penalty, statistics, offset)
    posterior.freedom = model.posterior.freedom
    model.posterior, model.mass = posterior, mass
    return scaled_errors


def _transferred(shards: Sequence[_Shard], basis: Basis, sampled: Posterior) -> Normal:
    """As in a rebuild: each reservoir speaks for itself, and a transfer for its other rows."""
    rows = fill_missing(basis, Rows.join([shard.reservoir for shard in shards]))
    gram, cross, offset = finish(solving.normal_equations(basis, rows))
    weights = solving.add_offset(basis, solving.weights_of(basis, sampled), -offset)
    for shard in shards:
        old = shard.learner.state
        if shard.unsampled < 1e-9 or not old.basis.n_weights:
            continue
        steps = transfer(old.basis, old.posterior, shard.mass, basis, shard.reservoir.x, offset)
        carried = finish(steps)
        is_scarce = scarce_targets(basis, shard.reservoir.y)
        carried.cross[:, is_scarce] = carried.gram @ weights[:, is_scarce]
        gram += shard.unsampled * carried.gram
        cross += shard.unsampled * carried.cross
    return Normal(gram, cross, offset)


def _is_exact_on(basis: Basis, shard: _Shard) -> bool:
    """Whether the shard's posterior is plain least squares on the same centres as `basis` has."""
    learner, x = shard.learner, shard.reservoir.x[:_PROBE_ROWS]
    old = learner.state.basis
    has_forgotten = learner.example.forgetting < 1.0 or learner.state.has_forgotten
    if has_forgotten or not norm_of(old).is_diagonal or old.count != basis.count:
        return False
    return np.allclose(design(old, x, old.n_tail), design(basis, x, basis.n_tail), 1e-9, 1e-12)


def _own_rows(
    learner: Learner[Expansion], selector: Selector, basis: Basis, offset: Array
) -> Array:
    """Rows of [design, targets] on `basis` that have the normal equations of the rows learned.

    The prior is taken out where the posterior is white, so the condition number is never squared.
    """
    old, posterior = learner.state.basis, learner.state.posterior
    covariance_root = solving.covariance_root(posterior, old.n_weights)
    root = solve_triangular(covariance_root, np.eye(old.n_weights))
    prior = selector.penalty(posterior.ridge, len(offset)).root(norm_of(old)) @ covariance_root
    prior_shares, directions = np.linalg.eigh(prior.T @ prior)
    strengths = np.sqrt(np.maximum(1.0 - prior_shares, 1e-14))[:, None]
    observed = directions.T @ root
    weights = solving.add_offset(old, solving.weights_of(old, posterior), -offset)
    matrix = strengths * observed @ _change_of_tail(old, basis, learner.example.features.mean)
    return np.hstack([matrix, observed @ weights / strengths])


def _change_of_tail(old: Basis, new: Basis, means: Array) -> Array:
    """M such that design(new) = design(old) @ M. A feature that `old` lacks is at its mean."""
    change = np.zeros((old.n_weights, new.n_weights))
    change[old.n_tail :, new.n_tail :] = np.eye(old.count)
    if new.tail:
        origin = means.copy()
        origin[old.features] = old.shift
        change[0, : new.n_tail] = design(new, origin[None])[0, : new.n_tail]
    if new.tail == LINEAR_TAIL:
        is_same = old.features[:, None] == new.features
        change[1 : old.n_tail, 1 : new.n_tail] = is_same * new.tail_scale / old.tail_scale[:, None]
    return change

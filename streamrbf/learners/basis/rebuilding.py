"""A rebuild: a new basis from the reservoir, with weights that keep what earlier rows taught."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis import scoring, solving
from streamrbf.learners.basis.building import Sliced, equations
from streamrbf.learners.basis.imputation import fill_missing, scarce_targets
from streamrbf.learners.basis.scoring import Score
from streamrbf.learners.basis.selector import Selector
from streamrbf.learners.basis.solving import estimates
from streamrbf.learners.basis.state import Basis, Expansion, Pilot, Posterior
from streamrbf.learners.basis.transfer import transfer
from streamrbf.learners.basis.tuning_set import TuningSet
from streamrbf.numerics.state import Array

_TRANSFER_ROWS = 1024
_LEAST_GAIN = 0.01
_OUTDATED = 1.5  # an old function with so many times the new one's error has nothing to pass on
_STANDARD_ERRORS = 1.0  # of a measured gain are put down to luck
_RESERVOIR_NOISE = 0.03  # the error that fitting a reservoir adds, as a share of the whole
_STALE_WEIGHT = 0.04
_SMALL_BASIS = 48  # centres


class Rebuilt(NamedTuple):
    basis: Basis
    posterior: Posterior
    pilot: Pilot
    noise: Array  # each target's validation error
    has_moved_on: bool = False  # the old basis did not suit the latest rows


def _memory(model: Expansion, forgetting: float) -> float:
    """The rows that a posterior remembers under directional forgetting."""
    freedom = model.posterior.freedom
    return freedom / min(1.0 - forgetting**freedom, 0.5)


def remembered(model: Expansion, forgetting: float) -> tuple[Rows, float]:
    """The reservoir, filled in and discounted, and the weight of the rows behind the posterior.

    What a row loses to forgetting, the model's own estimate partly makes up. So the row follows a
    change where the stream has been, and keeps the old function where it has not.
    """
    reservoir, mass = model.reservoir, model.mass
    rows, n_targets = reservoir.rows(), len(model.posterior.weights) * model.basis.n_components
    rows = fill_missing(model.basis, rows._replace(y=rows.y[:, :n_targets]))
    share = reservoir.freshness[: rows.size, None]
    if forgetting < 1.0:
        memory = _memory(model, forgetting)
        mass = min(mass, memory * rows.w.mean())
        share = share * np.exp((reservoir.serials[: rows.size, None] - reservoir.serial) / memory)
    if np.all(share == 1.0):
        return rows, mass
    stale = _STALE_WEIGHT * (1.0 - share)
    y = (share * rows.y + stale * estimates(model.basis, model.posterior, rows.x)) / (share + stale)
    return Rows(rows.x, y, rows.w * (share + stale)[:, 0]), mass


def _gain(old: Basis, ridge: float, new: Score, tuning: TuningSet) -> Sliced[float]:
    """The share of the old basis's error that the new one surely saves; 1 if they are unalike."""
    is_alike = np.array_equal(old.columns, new.basis.columns) and old.count == len(old.points)
    if not is_alike or not tuning.held_out.any():
        return 1.0
    validation = tuning.validation(may_use_all=False)
    before = yield from scoring.score(old, tuning, validation, ridge)
    after = yield from scoring.score(new.basis, tuning, validation, new.ridge)
    savings = before.losses - after.losses
    luck = _STANDARD_ERRORS * savings.std() * len(savings) ** 0.5
    return (savings.sum() - luck) / before.error if before.error else 0.0


def _error(model: Expansion, tuning: TuningSet) -> float:
    """The old function's error on the validation rows, in the units of `Score.error`."""
    rows = tuning.validation(may_use_all=not tuning.held_out.any()).rows
    errors = rows._replace(y=rows.y - estimates(model.basis, model.posterior, rows.x))
    residuals, weights = equations(model.basis, errors)
    return float(weights @ residuals**2 @ tuning.importance / weights.sum())


def _distil(model: Expansion, new: Basis, rows: Rows, offset: Array) -> Sliced[Array]:
    """The right side of the normal equations, had the rows held the old model's estimates."""
    cross = np.zeros((new.n_weights, len(offset) // new.n_components))
    for block in solving.slices(rows.size, new.n_weights * new.n_components):
        part = rows.take(block)
        y = np.where(np.isnan(part.y), np.nan, estimates(model.basis, model.posterior, part.x))
        matrix, y, _ = solving.weighted_system(new, part._replace(y=y), offset)
        cross += matrix.T @ y
        yield
    return cross


def rebuild(model: Expansion, selector: Selector) -> Sliced[Rebuilt]:
    """Work from a frozen copy of the model. The result depends on nothing else."""
    yield  # making the copy was a slice's work
    old, (rows, mass) = model.basis, remembered(model, model.forgetting)
    n_targets = rows.y.shape[1]
    is_scarce = scarce_targets(old, model.reservoir.rows().y[:, :n_targets])
    random = np.random.default_rng([model.seed, model.rebuilds])
    pilot = model.pilot if n_targets == len(model.noise) else model.pilot.resized(targets=n_targets)
    tuning = TuningSet(
        rows,
        model.reservoir.serials[: rows.size],
        np.flatnonzero(model.live),
        old,
        pilot,
        random,
        new_rows=int(model.since),
        round=model.rebuilds,
        thorough=False,
    )
    yield
    score, pilot = yield from selector.select(tuning)
    basis, penalty = score.basis, selector.penalty(score.ridge, n_targets)
    normal, offset, spoken_for = score.normal, score.normal.offset, rows.w.sum()
    noise = score.noise if rows.size >= 8 else np.zeros(0)

    # Late in a stream the reservoir's noise can outweigh what a new basis gains.
    is_late = mass > 1.01 * spoken_for and old.n_weights > 0
    has_moved_on = bool(is_late and _error(model, tuning) > _OUTDATED * score.error)
    # A small basis varies most with the luck of the draw, and is cheap to check.
    is_small = old.count == basis.count <= _SMALL_BASIS < rows.size // 4
    may_keep = model.forgetting == 1.0 and not is_scarce.any() and not has_moved_on
    may_keep &= not model.is_lost  # the validation rows may hold none from the new ground
    if may_keep and (mass > 2.0 * spoken_for or is_small):
        kept = old.copy()  # scoring and learning write to a basis, and the snapshot must not change
        gain = yield from _gain(kept, model.posterior.ridge * spoken_for / mass, score, tuning)
        if gain < _LEAST_GAIN:
            return Rebuilt(kept, model.posterior.copy(), pilot, noise)
        # The smaller the gain, the closer the new function is held to the old.
        copies = min(_RESERVOIR_NOISE / gain, 0.5 * max(mass / spoken_for - 1.0, 0.0))
        distilled = normal._replace(cross=(yield from _distil(model, basis, rows, offset)))
        normal, spoken_for = normal.plus(distilled, copies), (1.0 + copies) * spoken_for

    # The reservoir speaks for itself; the transfer speaks for the rest of the rows.
    if is_late and not has_moved_on:
        x = rows.at_most(_TRANSFER_ROWS, random).x
        carried = yield from transfer(old, model.posterior, mass, basis, x, offset)
        if is_scarce.any():
            # The old weights for such a target rest on stand-ins: prefer what the reservoir says.
            own = solving.weights_of(
                basis, solving.solve(score.norm, penalty, score.normal, 0 * offset)
            )
            carried.cross[:, is_scarce] = carried.gram @ own[:, is_scarce]
        normal = normal.plus(carried, 1.0 - spoken_for / mass)
    yield
    posterior = solving.solve(score.norm, penalty, normal, offset)
    posterior.freedom = max(score.freedom, 1.0)
    return Rebuilt(basis, posterior, pilot, noise, has_moved_on)

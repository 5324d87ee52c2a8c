"""A rebuild: a new basis from the sample, with weights that keep what earlier rows taught."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamrbf.learners.basis import scoring, solving
from streamrbf.learners.basis.brief import Brief
from streamrbf.learners.basis.building import Frame, Steps, design
from streamrbf.learners.basis.designer import Designer
from streamrbf.learners.basis.scoring import Score
from streamrbf.learners.basis.solving import Normal
from streamrbf.learners.basis.state import Basis, Draft, Expansion, Posterior
from streamrbf.learners.basis.transfer import transfer
from streamrbf.learners.dataset import Rows
from streamrbf.numerics.state import Array

_TRANSFER_ROWS = 1024
_LEAST_GAIN = 0.01
_STANDARD_ERRORS = 1.0  # of a measured gain are put down to luck
_SAMPLE_NOISE = 0.03  # the error that fitting a sample adds, as a share of the whole
_STALE_WEIGHT = 0.04
_CLOCKLIKE = 0.9  # a feature's correlation with the rows' order


class Rebuilt(NamedTuple):
    basis: Basis
    posterior: Posterior
    draft: Draft


def estimates(basis: Basis, posterior: Posterior, x: Array) -> Array:
    """(rows, targets): the model's function at `x`."""
    return (design(basis, x) @ solving.weights_of(basis, posterior)).reshape(len(x), -1)


def fill_missing(basis: Basis, rows: Rows) -> Rows:
    """Stand a ridge regression on the other rows in for each missing target."""
    missing = np.isnan(rows.y)
    if basis.field or not missing.any():
        return rows
    matrix, y = design(basis, rows.x), rows.y.copy()
    matrix /= max(np.abs(matrix[:, basis.n_tail :]).max(initial=0.0), 1.0)
    for target in np.flatnonzero(missing.any(axis=0)):
        known, lacking = ~missing[:, target], missing[:, target]
        weights = rows.w[known] / rows.w.max()
        mean = np.average(y[known, target], weights=weights) if known.any() else 0.0
        weighted = matrix[known].T * weights
        gram = weighted @ matrix[known]
        gram[np.diag_indices_from(gram)] += 1e-2 + 1e-12 * gram.trace()
        y[lacking, target] = mean + matrix[lacking] @ np.linalg.solve(
            gram, weighted @ (y[known, target] - mean)
        )
    return rows._replace(y=y)


def _memory(model: Expansion, forgetting: float) -> float:
    """The rows that a posterior remembers under directional forgetting."""
    freedom = model.posterior.freedom
    return freedom / min(1.0 - forgetting**freedom, 0.5)


def remembered(model: Expansion, forgetting: float) -> tuple[Rows, float]:
    """The sample, filled in and discounted, and the weight of the rows behind the posterior.

    What a row loses to forgetting, the model's own estimate partly makes up. So the row follows a
    change where the stream has been, and keeps the old function where it has not.
    """
    sample, mass = model.sample, model.mass
    rows, n_targets = sample.rows(), len(model.posterior.weights) * model.basis.n_components
    rows = fill_missing(model.basis, rows._replace(y=rows.y[:, :n_targets]))
    share = sample.freshness[: rows.size, None]
    if forgetting < 1.0:
        memory = _memory(model, forgetting)
        mass = min(mass, memory * rows.w.mean())
        share = share * np.exp((sample.born[: rows.size, None] - sample.serial) / memory)
    if np.all(share == 1.0):
        return rows, mass
    stale = _STALE_WEIGHT * (1.0 - share)
    y = (share * rows.y + stale * estimates(model.basis, model.posterior, rows.x)) / (share + stale)
    return Rows(rows.x, y, rows.w * (share + stale)[:, 0]), mass


def _gain(old: Basis, new: Score, brief: Brief, designer: Designer) -> Steps[float]:
    """The share of the old basis's error that the new one surely saves; 1 if they are unalike."""
    is_alike = np.array_equal(old.columns, new.basis.columns) and old.count == len(old.points)
    if not is_alike or not brief.held_out.any():
        return 1.0
    judges = brief.judges(all_may_judge=False)
    before = yield from scoring.score(old, brief, judges, designer.ridge)
    after = yield from scoring.score(new.basis, brief, judges, new.ridge)
    savings = before.losses - after.losses
    luck = _STANDARD_ERRORS * savings.std() * len(savings) ** 0.5
    return (savings.sum() - luck) / before.error if before.error else 0.0


def _has_a_clock(brief: Brief) -> bool:
    """Whether a feature keeps pace with the stream, and so will leave any old basis behind."""
    table = np.c_[brief.serials, brief.rows.x[:, brief.columns]]
    scores = Frame.of(table, np.ones(len(table)), np.arange(table.shape[1])).standardise(table)
    return bool(np.any(np.abs(scores[:, 0] @ scores[:, 1:]) > _CLOCKLIKE * len(scores)))


def _echo(model: Expansion, new: Basis, rows: Rows, offset: Array) -> Steps[Array]:
    """The right side of the normal equations, had the rows held the old model's estimates."""
    cross = np.zeros((new.n_weights, 1 if new.field else len(offset)))
    for block in solving.slices(rows.size, new.n_weights * new.n_components):
        part = rows.take(block)
        y = np.where(np.isnan(part.y), np.nan, estimates(model.basis, model.posterior, part.x))
        matrix, y, _ = solving.weighted_system(new, part._replace(y=y), offset)
        cross += matrix.T @ y
        yield
    return cross


def rebuild(model: Expansion, designer: Designer) -> Steps[Rebuilt]:
    """Work from a frozen copy of the model. The result depends on nothing else."""
    old, (rows, mass) = model.basis, remembered(model, model.forgetting)
    n_targets = rows.y.shape[1]
    is_scarce = np.isnan(model.sample.rows().y[:, :n_targets]).mean(axis=0) > 0.5
    random = np.random.default_rng([model.seed, model.rebuilds])
    draft = model.draft if n_targets == len(model.noise) else model.draft.resized(targets=n_targets)
    brief = Brief(
        rows,
        model.sample.born[: rows.size],
        np.flatnonzero(model.live),
        old,
        draft,
        random,
        new_rows=int(model.since),
        round=model.rebuilds,
        thorough=False,
    )
    score, draft = yield from designer.design(brief)
    basis, (gram, cross, offset) = score.basis, score.normal
    spoken_for = rows.w.sum()

    # Late in a stream the sample's noise can outweigh what a new basis gains.
    if mass > 2.0 * spoken_for and model.forgetting == 1.0 and not is_scarce.any():
        kept = old.copy()  # scoring and learning write to a basis, and the snapshot must not change
        gain = yield from _gain(kept, score, brief, designer)
        if gain < _LEAST_GAIN and not _has_a_clock(brief):
            return Rebuilt(kept, model.posterior.copy(), draft)
        # The smaller the gain, the closer the new function is held to the old.
        echoes = min(_SAMPLE_NOISE / max(gain, _LEAST_GAIN), 0.5 * (mass / spoken_for - 1.0))
        cross = cross + echoes * (yield from _echo(model, basis, rows, offset))
        gram, spoken_for = (1.0 + echoes) * gram, (1.0 + echoes) * spoken_for

    # The sample speaks for itself; the transfer speaks for the rest of the rows.
    if (unsampled := 1.0 - spoken_for / mass) > 0.01 and old.n_weights:
        x = rows.at_most(_TRANSFER_ROWS, random).x
        carried = yield from transfer(old, model.posterior, mass, basis, x, offset)
        if not basis.field and is_scarce.any():
            # The old weights for such a target rest on stand-ins: prefer what the sample says.
            own = solving.solve(
                basis, designer.penalty(score.ridge, n_targets), score.normal, 0 * offset
            )
            carried.cross[:, is_scarce] = (
                carried.gram @ solving.weights_of(basis, own)[:, is_scarce]
            )
        gram, cross = gram + unsampled * carried.gram, cross + unsampled * carried.cross
    yield
    penalty = designer.penalty(score.ridge, n_targets)
    posterior = solving.solve(basis, penalty, Normal(gram, cross, offset), offset)
    posterior.freedom = max(score.freedom, 1.0)
    return Rebuilt(basis, posterior, draft)

"""Merges NGnets, by EM on rows made up to match what their units remember."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Learner
from streamrbf.learners.ngnet import fitting
from streamrbf.learners.ngnet.draws import draw, unit_weights
from streamrbf.learners.ngnet.online import Network
from streamrbf.learners.ngnet.state import UNSOLVED

_DRAWS = 12_000
_DRAWS_FOR_A_ROW = 2.0
_ITERATIONS = 20  # run to convergence, EM predicts worse where there are categories
_ENDLESS = 2**60  # the rows that the draws are a sample of
_DOMINANT = 0.6  # of the weight
_MOST_NOVEL = 0.1  # of the weight; more deserves units of its own, for which there may be no room


def merge(merged: Learner[Network], shards: Sequence[Learner[Network]]) -> None:
    """Teach a new learner, whose scales are already pooled, what the others know."""
    random = np.random.default_rng(merged.parameters["seed"])
    heaviest, *others = sorted(shards, key=_weight, reverse=True)
    total = sum(map(_weight, shards))
    if not total:  # each has only just started over
        return
    # Every refit blurs the function a little, which would add up in a model merged again and again.
    if _weight(heaviest) >= _DOMINANT * total:
        others = [shard for shard in others if not _is_stray(shard, heaviest)]
        known, novel = _split_by_agreement(others, heaviest, merged.example.mean_weight, random)
        if sum(rows.w.sum() for rows in novel) <= _MOST_NOVEL * total:
            _absorb(merged, heaviest, known + novel, random)
            return
    _refit(merged, shards, random)


def _weight(shard: Learner[Network]) -> float:
    return float(unit_weights(shard).sum())


def _is_stray(shard: Learner[Network], reference: Learner[Network]) -> bool:
    """Whether it has too few rows for a unit, and a label that the reference has never seen.

    Such rows would only stretch the gate that took them, and so lower it for all its own.
    """
    own, known = shard.example.features, reference.example.features
    has_new_label = np.any((known.variance == 0) & (own.mean != known.mean))
    return bool(has_new_label) and shard.example.rows < fitting.rows_for_a_unit(reference.example)


def _split_by_agreement(
    shards: Sequence[Learner[Network]],
    reference: Learner[Network],
    row_weight: float,
    random: np.random.Generator,
) -> tuple[list[Rows], list[Rows]]:
    """Rows for the shards' units: those that agree with the reference, and those that do not."""
    density = _DRAWS_FOR_A_ROW / row_weight
    density /= max(1.0, density * sum(map(_weight, shards)) / _DRAWS)
    known, novel = [], []
    for shard in shards:
        for unit in draw(shard, density, random):
            if unit.agrees_with(reference):
                known.append(unit.discounted(reference).rows(reference))
            else:
                novel.append(unit.rows(shard))
    return known, novel


def _absorb(
    merged: Learner[Network],
    heaviest: Learner[Network],
    parts: list[Rows],
    random: np.random.Generator,
) -> None:
    """Keep one shard's units, and let them learn the others' rows online."""
    absorber = type(merged)().join(merged.parameters, merged.example.copy())
    absorber.example.forgetting, absorber.example.detects_change = 1.0, 0
    absorber.state = heaviest.state.copy()
    absorber.state.unsolved[:] = UNSOLVED  # they were solved in the shard's own scales
    if parts:
        rows = Rows.join(parts)
        absorber.learn_rows(rows.take(random.permutation(rows.size)))
    network = absorber.state.resized(iterations=0)
    network.born[:] = merged.example.rows
    merged.state = network


def _refit(
    merged: Learner[Network], shards: Sequence[Learner[Network]], random: np.random.Generator
) -> None:
    """Batch EM on all the rows: first bent as their own shards are, then as that first fit is."""
    example, total, limit = merged.example, sum(map(_weight, shards)), merged.state.limit
    n_rows = total / example.mean_weight
    count = int(np.clip(n_rows // fitting.rows_for_a_unit(example), 1, limit))
    units = [(unit, shard) for shard in shards for unit in draw(shard, _DRAWS / total, random)]
    _fit(merged, Rows.join([unit.rows(shard) for unit, shard in units]), count, random)
    rows = Rows.join([unit.rows(merged) for unit, _ in units])
    _fit(merged, rows, count, random)

    # From here on, the network is as sure as the real rows allow, not the made-up ones.
    network = merged.state
    for weights in network.moments.weight, network.received, network.age, network.next_review:
        weights *= n_rows / rows.size
    network.support[: network.count] = network.moments.weight[: network.count]
    network.limit = limit
    merged.state = network.resized(units=min(network.count + 1, limit), iterations=0)


def _fit(merged: Learner[Network], rows: Rows, count: int, random: np.random.Generator) -> None:
    merged.start()
    template, example = merged.state, merged.example
    template.limit = count
    data = Dataset(rows._replace(w=rows.w * (example.mean_weight / rows.w.mean())), _ENDLESS)
    merged.state = fitting.fit(template, example, data, random, _ITERATIONS, 0.0, 1)[0]

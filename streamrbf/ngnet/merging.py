"""Merges NGnets, by EM on rows made up to match what their units remember."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.ngnet import batch, growth
from streamrbf.ngnet.draws import Draws, draw, unit_weights
from streamrbf.ngnet.engine import NGnetEngine
from streamrbf.ngnet.state import UNSOLVED
from streamrbf.stream.dataset import Dataset, Rows

_DRAWS = 12_000
_DRAWS_FOR_A_ROW = 2.0
_ITERATIONS = 20
_ENDLESS = 2**60  # the rows that the draws are a sample of
_DOMINANT = 0.6  # of the weight
_AGREEING = 0.99  # of the other shards' weight


def merge(engine: NGnetEngine, shards: Sequence[NGnetEngine]) -> None:
    """Teach a new engine, whose stream is already pooled, what the others know."""
    random = np.random.default_rng(engine.parameters["seed"])
    heaviest, *others = sorted(shards, key=_weight, reverse=True)
    total = sum(map(_weight, shards))
    if not total:  # each has only just started over
        return
    # Every refit blurs the function a little, which would add up in a model merged again and again.
    if _weight(heaviest) >= _DOMINANT * total:
        density = _DRAWS_FOR_A_ROW / engine.stream.mean_weight
        density /= max(1.0, density * (total - _weight(heaviest)) / _DRAWS)
        units = [unit for shard in others for unit in draw(shard, density, random)]
        agreeing = sum(unit.weight for unit in units if unit.agrees_with(heaviest))
        if agreeing >= _AGREEING * sum(unit.weight for unit in units):
            _absorb(engine, heaviest, units, random)
            return
    _refit(engine, shards, random)


def _weight(shard: NGnetEngine) -> float:
    return float(unit_weights(shard).sum())


def _absorb(
    engine: NGnetEngine, heaviest: NGnetEngine, units: list[Draws], random: np.random.Generator
) -> None:
    """Keep one shard's units, and let them learn the others' rows online."""
    pupil = NGnetEngine({**engine.parameters, "forgetting_factor": 1.0, "track_level": False})
    pupil.install(engine.stream.copy(), heaviest.learner.copy())
    pupil.learner.unsolved[:] = UNSOLVED  # they were solved in the shard's own scales
    if units:
        rows = Rows.join([unit.discounted(heaviest).rows(heaviest) for unit in units])
        pupil.learn_rows(rows.take(random.permutation(rows.size)))
    network = pupil.learner.resized(iterations=0)
    network.born[:] = engine.stream.rows
    engine.install(engine.stream, network)


def _refit(engine: NGnetEngine, shards: Sequence[NGnetEngine], random: np.random.Generator) -> None:
    """Batch EM on all the rows: first bent as their own shards are, then as that first fit is."""
    stream, total = engine.stream, sum(map(_weight, shards))
    n_rows = total / stream.mean_weight
    rows_for_a_unit = growth.FIRST_REVIEW * (np.count_nonzero(stream.features.variance) + 1)
    count = int(np.clip(n_rows // rows_for_a_unit, 1, engine.learner.limit))
    units = [(unit, shard) for shard in shards for unit in draw(shard, _DRAWS / total, random)]
    _fit(engine, Rows.join([unit.rows(shard) for unit, shard in units]), count, random)
    rows = Rows.join([unit.rows(engine) for unit, _ in units])
    _fit(engine, rows, count, random)

    # From here on, the network is as sure as the real rows allow, not the made-up ones.
    network, limit = engine.learner, engine.parameters["n_units"]
    for weights in network.moments.weight, network.received, network.age, network.next_review:
        weights *= n_rows / rows.size
    network.support[: network.count] = network.moments.weight[: network.count]
    network.limit = limit
    engine.install(stream, network.resized(units=min(network.count + 1, limit), iterations=0))


def _fit(engine: NGnetEngine, rows: Rows, count: int, random: np.random.Generator) -> None:
    template, stream = engine.new_learner(*engine.shape), engine.stream
    template.limit = count
    data = Dataset(rows._replace(w=rows.w * (stream.mean_weight / rows.w.mean())), _ENDLESS)
    engine.install(stream, batch.fit(template, stream, data, random, _ITERATIONS, 0.0, 1)[0])

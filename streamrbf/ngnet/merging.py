"""Merges NGnets, by EM on rows made up to match what their units remember."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.ngnet import batch
from streamrbf.ngnet.draws import draw, unit_weights
from streamrbf.ngnet.engine import NGnetEngine
from streamrbf.ngnet.state import UNSOLVED
from streamrbf.stream.dataset import Dataset, Rows

_DRAWS = 12_000
_DRAWS_FOR_A_ROW = 2.0
_ITERATIONS = 20
_ENDLESS = 2**60  # the rows that the draws are a sample of
_DOMINANT = 0.6  # of the weight
_MOST_NEWS = 0.1  # of the weight; more deserves units of its own, for which there may be no room


def merge(engine: NGnetEngine, shards: Sequence[NGnetEngine]) -> None:
    """Teach a new engine, whose stream is already pooled, what the others know."""
    random = np.random.default_rng(engine.parameters["seed"])
    heaviest, *others = sorted(shards, key=_weight, reverse=True)
    total = sum(map(_weight, shards))
    if not total:  # each has only just started over
        return
    # Every refit blurs the function a little, which would add up in a model merged again and again.
    if _weight(heaviest) >= _DOMINANT * total:
        known, news = _sort_out(others, heaviest, engine.stream.mean_weight, random)
        if sum(rows.w.sum() for rows in news) <= _MOST_NEWS * total:
            _absorb(engine, heaviest, known + news, random)
            return
    _refit(engine, shards, random)


def _weight(shard: NGnetEngine) -> float:
    return float(unit_weights(shard).sum())


def _sort_out(
    shards: Sequence[NGnetEngine],
    judge: NGnetEngine,
    row_weight: float,
    random: np.random.Generator,
) -> tuple[list[Rows], list[Rows]]:
    """Rows for the shards' units: those that agree with the judge, and those that do not."""
    density = _DRAWS_FOR_A_ROW / row_weight
    density /= max(1.0, density * sum(map(_weight, shards)) / _DRAWS)
    known, news = [], []
    for shard in shards:
        for unit in draw(shard, density, random):
            if unit.agrees_with(judge):
                known.append(unit.discounted(judge).rows(judge))
            else:
                news.append(unit.rows(shard))
    return known, news


def _absorb(
    engine: NGnetEngine, heaviest: NGnetEngine, parts: list[Rows], random: np.random.Generator
) -> None:
    """Keep one shard's units and calibration, and let the units learn the others' rows online."""
    engine.stream.plain = heaviest.stream.plain.copy()
    engine.stream.levelled = heaviest.stream.plain.copy()
    pupil = NGnetEngine({**engine.parameters, "forgetting_factor": 1.0, "track_level": False})
    pupil.install(engine.stream.copy(), heaviest.learner.copy())
    pupil.learner.unsolved[:] = UNSOLVED  # they were solved in the shard's own scales
    if parts:
        rows = Rows.join(parts)
        pupil.learn_rows(rows.take(random.permutation(rows.size)))
    network = pupil.learner.resized(iterations=0)
    network.born[:] = engine.stream.rows
    engine.install(engine.stream, network)


def _refit(engine: NGnetEngine, shards: Sequence[NGnetEngine], random: np.random.Generator) -> None:
    """Batch EM on all the rows: first bent as their own shards are, then as that first fit is."""
    stream, total = engine.stream, sum(map(_weight, shards))
    n_rows = total / stream.mean_weight
    count = int(np.clip(n_rows // batch.rows_for_a_unit(stream), 1, engine.learner.limit))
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

"""Merges NGnets, by batch EM on rows made up to match what their units remember.

A unit remembers the mean and covariance of its rows, their linear trend and the noise about it.
Rows drawn to match those exactly lack only the way that the function bends within the unit. A
network fitted to the rows of all units shows that, so each round lends its bends to the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamrbf.ngnet import batch, growth
from streamrbf.ngnet.engine import NGnetEngine
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Dataset, Rows
from streamrbf.stream.scales import inverse_roots

_DRAWS = 12_000
_ROUNDS = 3
_ITERATIONS = 20
_ENDLESS = 2**60  # the rows that the draws are a sample of


class _Draws(NamedTuple):
    """Points with one unit's mean and covariance."""

    x: Array
    trend: Array  # (points, targets): the unit's linear model
    deviation: Array  # (targets,): of its residuals
    linear: Array  # an orthonormal basis for the linear functions of the points
    weight: float  # of all the points together

    def rows(self, guide: Array) -> Rows:
        """Each point twice: above and below the trend, bent as the values of `guide` are."""
        bend = guide - self.linear @ (self.linear.T @ guide)
        y = np.vstack([self.trend + bend + sign * self.deviation for sign in (1, -1)])
        return Rows(np.vstack([self.x, self.x]), y, np.full(len(y), self.weight / len(y)))


def merge(engine: NGnetEngine, shards: Sequence[NGnetEngine]) -> None:
    """Teach a new engine, whose stream is already pooled, what the others know."""
    stream, random = engine.stream, np.random.default_rng(engine.parameters["seed"])
    total = sum(_weights(shard).sum() for shard in shards)
    if not total:  # each has only just started over
        return
    n_rows = total / stream.mean_weight
    units = [draws for shard in shards for draws in _draw(shard, total, random)]
    rows_for_a_unit = growth.FIRST_REVIEW * (np.count_nonzero(stream.features.variance) + 1)
    count = int(np.clip(n_rows // rows_for_a_unit, 1, engine.learner.limit))

    x = np.vstack([unit.x for unit in units])
    ends = np.cumsum([len(unit.x) for unit in units[:-1]], dtype=int)
    guide = np.zeros((len(x), engine.shape[1]))
    for _ in range(_ROUNDS if count > 1 else 1):
        rows = Rows.join(list(map(_Draws.rows, units, np.split(guide, ends))))
        _fit(engine, rows, count, random)
        guide = engine.predict_rows(x.__getitem__, len(x), False, False)[0]

    # From here on, the network is as sure as the real rows allow, not the made-up ones.
    network, limit = engine.learner, engine.parameters["n_units"]
    for weights in network.moments.weight, network.received, network.age, network.next_review:
        weights *= n_rows / rows.size
    network.support[: network.count] = network.moments.weight[: network.count]
    network.limit = limit
    engine.install(stream, network.resized(units=min(network.count + 1, limit), iterations=0))


def _weights(shard: NGnetEngine) -> Array:
    """The weight of the rows behind each unit."""
    return shard.learner.received[: shard.learner.count] * shard.stream.mean_weight


def _draw(shard: NGnetEngine, total: float, random: np.random.Generator) -> Iterator[_Draws]:
    """Points for each unit, in proportion to its share of the `total` weight."""
    network, stream, n_features = shard.learner, shard.stream, shard.shape[0]
    moments = network.moments
    for unit, weight in enumerate(_weights(shard)):
        half = random.normal(
            size=(max(n_features + 1, int(_DRAWS / 2 * weight / total)), n_features)
        )
        points = np.vstack([half, -half])
        linear = np.linalg.qr(np.c_[np.ones(len(points)), points])[0]
        offsets = len(points) ** 0.5 * linear[:, 1:] @ _root(moments.cov_xx[unit])
        trend = moments.mean_y[unit] + offsets @ network.slopes[unit].T
        deviation = np.sqrt(network.noise[unit] * stream.targets.variance)
        yield _Draws(moments.mean_x[unit] + offsets, trend, deviation, linear, weight)


def _root(covariance: Array) -> Array:
    """R with RᵀR = `covariance`, which may be singular and hold features of any scale."""
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    scale = inverse_roots(covariance.diagonal())
    variances, directions = np.linalg.eigh(scale[:, None] * covariance * scale)
    return (directions * np.sqrt(np.maximum(variances, 0.0))).T * deviations


def _fit(engine: NGnetEngine, rows: Rows, count: int, random: np.random.Generator) -> None:
    template, stream = engine.new_learner(*engine.shape), engine.stream
    template.limit = count
    data = Dataset(rows._replace(w=rows.w * (stream.mean_weight / rows.w.mean())), _ENDLESS)
    engine.install(stream, batch.fit(template, stream, data, random, _ITERATIONS, 0.0, 1)[0])

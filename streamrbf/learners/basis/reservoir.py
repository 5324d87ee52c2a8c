"""A bounded sample of the stream, which goes on covering every region it has visited."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.learner import NO_VARIANCE
from streamrbf.learners.basis.state import Reservoir
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.hashing import split_mix
from streamrbf.numerics.state import Array

RESERVOIR_ROWS = 4096
BACKLOG_SHARE = 0.25  # of the reservoir's limit: the most rows that may wait for a rebuild
_CANDIDATES = 6  # a new row evicts the nearest of this many, so a stuck stream evicts itself
_HEAVIEST_REPEAT = 20.0


@inlined
def uniform(seed: int, count: int) -> float:
    """The `count`-th number in [0, 1) of the sequence `seed`."""
    return float(split_mix(np.uint64(seed), count) >> np.uint64(11)) * 2.0**-53


@compiled
def put(reservoir: Reservoir, slot: int, x: Array, y: Array, weight: float) -> None:
    vector.copy(reservoir.x[slot], x)
    vector.copy(reservoir.y[slot], y)
    reservoir.w[slot], reservoir.serials[slot], reservoir.freshness[slot] = (
        weight,
        reservoir.serial,
        1.0,
    )
    reservoir.count, reservoir.latest = max(reservoir.count, slot + 1), slot + 1


@compiled
def repeat(reservoir: Reservoir, y: Array, weight: float) -> None:
    """Average in a row that has the same features as the last."""
    if reservoir.latest:
        slot = reservoir.latest - 1
        share = weight / (reservoir.w[slot] + weight)
        reservoir.w[slot] = max(
            reservoir.w[slot], min(reservoir.w[slot] + weight, _HEAVIEST_REPEAT * weight)
        )
        for target in range(len(y)):
            if math.isnan(reservoir.y[slot, target]):
                reservoir.y[slot, target] = y[target]
            elif not math.isnan(y[target]):
                reservoir.y[slot, target] += share * (y[target] - reservoir.y[slot, target])


@compiled
def choose_slot(reservoir: Reservoir, seed: int, x: Array, variances: Array, is_novel: bool) -> int:
    """Where to keep a new row, or -1. One from unknown territory is always kept."""
    reservoir.serial += 1
    reservoir.offered += 1.0
    reservoir.latest = 0
    if reservoir.count < len(reservoir.w):
        return reservoir.count
    draw = reservoir.serial * (_CANDIDATES + 1)
    if not reservoir.count or (
        uniform(seed, draw) * reservoir.offered > reservoir.count and not is_novel
    ):
        return -1
    chosen, lowest = 0, math.inf
    for candidate in range(1, _CANDIDATES + 1):
        slot, distance = int(uniform(seed, draw + candidate) * reservoir.count), 0.0
        for j in range(len(x)):
            distance += (x[j] - reservoir.x[slot, j]) ** 2 / (variances[j] + NO_VARIANCE)
        distance *= reservoir.w[slot] * (reservoir.freshness[slot] + 0.5)  # faded rows go first
        if distance < lowest:
            chosen, lowest = slot, distance
    return chosen

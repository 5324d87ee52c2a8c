"""Keeps a bounded sample of the stream that goes on covering every region it has visited."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.learners.basis.state import Sample
from streamrbf.learners.protocol import NO_VARIANCE
from streamrbf.numerics import vector
from streamrbf.numerics.jit import compiled, inlined
from streamrbf.numerics.state import Array

SAMPLE_ROWS = 4096
_CANDIDATES = 6  # a new row evicts the nearest of this many, so a stuck stream evicts itself
_HEAVIEST_REPEAT = 20.0


@inlined
def uniform(seed: int, count: int) -> float:
    """The `count`-th number in [0, 1) of the sequence `seed`, by the SplitMix64 hash."""
    bits = np.uint64(seed) + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def put(sample: Sample, slot: int, x: Array, y: Array, weight: float) -> None:
    vector.copy(sample.x[slot], x)
    vector.copy(sample.y[slot], y)
    sample.w[slot], sample.born[slot], sample.freshness[slot] = weight, sample.serial, 1.0
    sample.count, sample.latest = max(sample.count, slot + 1), slot + 1


@compiled
def repeat(sample: Sample, y: Array, weight: float) -> None:
    """Average in a row that has the same features as the last."""
    if sample.latest:
        slot = sample.latest - 1
        share = weight / (sample.w[slot] + weight)
        sample.w[slot] = max(
            sample.w[slot], min(sample.w[slot] + weight, _HEAVIEST_REPEAT * weight)
        )
        for target in range(len(y)):
            if math.isnan(sample.y[slot, target]):
                sample.y[slot, target] = y[target]
            elif not math.isnan(y[target]):
                sample.y[slot, target] += share * (y[target] - sample.y[slot, target])


@compiled
def choose_slot(sample: Sample, seed: int, x: Array, variances: Array, is_strange: bool) -> int:
    """Where to keep a new row, or -1. One from unknown territory is always kept."""
    sample.serial += 1
    sample.offered += 1.0
    sample.latest = 0
    if sample.count < len(sample.w):
        return sample.count
    draw = sample.serial * (_CANDIDATES + 1)
    if not sample.count or (uniform(seed, draw) * sample.offered > sample.count and not is_strange):
        return -1
    chosen, lowest = 0, math.inf
    for candidate in range(1, _CANDIDATES + 1):
        slot, distance = int(uniform(seed, draw + candidate) * sample.count), 0.0
        for j in range(len(x)):
            distance += (x[j] - sample.x[slot, j]) ** 2 / (variances[j] + NO_VARIANCE)
        distance *= sample.w[slot] * (sample.freshness[slot] + 0.5)  # faded rows go first
        if distance < lowest:
            chosen, lowest = slot, distance
    return chosen

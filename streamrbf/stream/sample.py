"""A small reservoir of rows as they were given, on which features' importances are measured."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.hashing import scramble
from streamrbf.numerics.state import Array, State, array, whole
from streamrbf.numerics.vector import copy

SIZE = 128
_MEMORY = 8192  # rows: from then on the sample leans to recent ones


class Sample(State):
    offered: int = whole()
    x: Array = array(SIZE, "features", fill=math.nan)

    @property
    def rows(self) -> Array:
        return self.x[: self.offered]

    def start_from(self, x: Array, n_rows: int) -> None:
        """Keep some of `x`, which stands for so many rows."""
        kept = x[np.random.default_rng(0).permutation(len(x))[:SIZE]]
        self.x[: len(kept)], self.offered = kept, n_rows if len(kept) == SIZE else len(kept)

    def pool(self, shards: Sequence[Sample]) -> None:
        offered = sum(shard.offered for shard in shards)
        shares = [shard.rows[: -(-SIZE * shard.offered // max(offered, 1))] for shard in shards]
        self.start_from(np.vstack(shares), offered)


def thinned(x: Array) -> Array:
    """Enough rows for a sample, at even steps."""
    return x[:: max(len(x) // SIZE, 1)]


@inlined
def offer(sample: Sample, features: Array) -> None:
    slot = sample.offered
    sample.offered += 1
    if slot >= SIZE:
        slot = (scramble(slot) >> 1) % min(sample.offered, _MEMORY)
    if slot < SIZE:
        copy(sample.x[slot], features)

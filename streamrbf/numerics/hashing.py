"""Hashing of integers, the same in every process."""

from __future__ import annotations

import numpy as np

from streamrbf.numerics.compile.jit import inlined


@inlined
def _finalise(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def split_mix(seed: np.uint64, count: int) -> np.uint64:
    """The `count`-th number of the SplitMix64 sequence that starts from `seed`."""
    return _finalise(seed + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15))


@inlined
def scramble(number: int) -> int:
    """SplitMix64's finaliser, made odd so that it is never zero."""
    return np.int64(_finalise(np.uint64(number))) | 1  # type: ignore[return-value]

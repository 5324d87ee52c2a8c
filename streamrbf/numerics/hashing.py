"""Hashing of integers, the same in every process."""

from __future__ import annotations

import numpy as np

from streamrbf.numerics.compile.jit import inlined


@inlined
def scramble(number: int) -> int:
    """SplitMix64's finaliser, made odd so that it is never zero."""
    bits = np.uint64(number)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31))) | 1  # type: ignore[return-value]

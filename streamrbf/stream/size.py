"""How `max_size` is shared out beyond the learners, which each know their own share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from streamrbf.core.protocol import Learner
from streamrbf.learners.effects.keys import Keys
from streamrbf.stream.parts import Parts

DEFAULT_MAX_SIZE = 32  # MiB
_KEYS_SHARE = 0.25
_LEAST_WAITING_SHARE = 0.03
# The bytes that no share bounds: for each feature, each target, and each pair of one of each.
_FEATURE_BYTES, _TARGET_BYTES, _PAIR_BYTES = 5000, 22_000, 300
_SPREAD_BYTES = 14_000  # more for each target that has intervals
_COLUMNS_SHARE = 0.36  # as much as the other shares leave unused


def check_columns(max_size: float, n_features: int, n_targets: int, has_spread: bool) -> None:
    per_target = _TARGET_BYTES + _SPREAD_BYTES * has_spread + _PAIR_BYTES * n_features
    n_bytes = n_features * _FEATURE_BYTES + n_targets * per_target
    if (needed := n_bytes / _COLUMNS_SHARE / 2**20) > max_size:
        raise ValueError(
            f"{n_features} features and {n_targets} targets or classes do not fit within "
            f"max_size={max_size:g}: use fewer, or a max_size of at least {math.ceil(needed)}"
        )


def key_bytes(max_size: float) -> int:
    return int(_KEYS_SHARE * max_size * 2**20)


def waiting_bytes(
    max_size: float, parts: Parts, learners: Sequence[Learner[Any]], keys: Keys | None
) -> float:
    """The rows that wait for labels may have what all else can never need."""
    taken = parts.nbytes - parts.waiting.nbytes + sum(each.most_bytes for each in learners)
    if keys:
        taken += key_bytes(max_size) + keys.nbytes - keys.table.nbytes - keys.trail.nbytes
    return max(max_size * 2**20 - taken, _LEAST_WAITING_SHARE * max_size * 2**20)

"""How `max_size` is shared out beyond the learners, which each know their own share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

DEFAULT_MAX_SIZE = 32  # MiB
_WEIGHTS_SHARE, _BAGS_SHARE = 0.13, 0.04
_EFFECTS_PART = 0.72  # of the effects' share: the rest goes to the hashed learner
_LEAST_PENDING_SHARE = 0.03
# The bytes that no share bounds: for each feature, and each pair of a feature and a target.
_FEATURE_BYTES, _PAIR_BYTES = 5000, 300
_COLUMNS_SHARE = 0.36  # at most
_SHRINKAGE, _MOST_STEPS = 0.9, 18  # the local learners keep some of their shares
_WINDOWS_LEAD = 1.4  # windows are always in use, so they give way later than the effects do


def _size_needed(n_features: int, n_targets: int, target_bytes: int) -> float:
    n_bytes = n_features * _FEATURE_BYTES + n_targets * (target_bytes + _PAIR_BYTES * n_features)
    return n_bytes / _COLUMNS_SHARE / 2**20


def check_columns(
    parameters: Mapping[str, Any], n_features: int, n_targets: int, target_bytes: int
) -> None:
    max_size = parameters.get("max_size", math.inf)
    if (needed := _size_needed(n_features, n_targets, target_bytes)) > max_size:
        raise ValueError(
            f"{n_features} features and {n_targets} targets or classes do not fit within "
            f"max_size={max_size:g}: use fewer, or a max_size of at least {math.ceil(needed)}"
        )


def sparse_bytes(
    parameters: Mapping[str, Any], n_features: int, n_targets: int, target_bytes: int
) -> tuple[int, int]:
    """For the weights of words and for the last rows' bags, out of what the columns leave."""
    max_size = parameters["max_size"]
    free = max(max_size - _size_needed(n_features, n_targets, target_bytes), 0.1 * max_size) * 2**20
    return int(_WEIGHTS_SHARE * free), int(_BAGS_SHARE * free)


def local_size(max_size: float, most_bytes: Callable[[float], int]) -> float:
    """The MiB of which the local learners take their shares: `max_size`, if all then fits.

    `most_bytes` tells what the whole model may grow to, if they are given so many.
    """
    room = (1 - _LEAST_PENDING_SHARE) * max_size * 2**20
    sizes = [max_size * _SHRINKAGE**step for step in range(_MOST_STEPS + 1)]
    return next((size for size in sizes if most_bytes(size) <= room), sizes[-1])


def split(local: float, max_size: float) -> tuple[float, float]:
    """A `local_size` as the effects take it, and as the windows do."""
    return _EFFECTS_PART * local, min(_WINDOWS_LEAD * local, max_size)


def left_over(parameters: Mapping[str, Any], taken: float) -> float:
    """The rows that wait for labels may have the bytes that all else can never need."""
    n_bytes = parameters.get("max_size", DEFAULT_MAX_SIZE) * 2**20
    return max(n_bytes - taken, _LEAST_PENDING_SHARE * n_bytes)

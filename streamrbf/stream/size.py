"""How `max_size` is shared out beyond the learners, which each know their own share."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamrbf.core.learner import Learner
from streamrbf.core.transformer import Transformer

DEFAULT_MAX_SIZE = 32  # MiB
_WEIGHTS_SHARE, _BAGS_SHARE = 0.13, 0.04
_LEAST_PENDING_SHARE = 0.03
# The bytes that no share bounds: for each feature, and each pair of a feature and a target.
_FEATURE_BYTES, _PAIR_BYTES = 5000, 300
_COLUMNS_SHARE = 0.36  # at most
_SHRINKAGE, _MOST_STEPS = 0.9, 18  # the local learners keep some of their shares
_WINDOW_LEAD = 1.4  # the window is always in use, so it gives way later than the effects do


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


def share_out(
    parameters: dict[str, Any],
    learners: Sequence[Learner[Any]],
    most_bytes: Callable[[], int],
    bag_bytes: int,
) -> None:
    """Give the local learners a smaller `max_size` than the model's, until `most_bytes` fits."""
    max_size = parameters["max_size"]

    def give(size: float) -> None:
        window = min(_WINDOW_LEAD * size, max_size)
        for learner in learners:
            if learner.is_local:
                own = size if isinstance(learner, Transformer) else window
                learner.parameters = ChainMap({"max_size": own}, learner.settings, parameters)

    # What a transformer has beyond its share changes between installs, so it cannot count: a
    # model that was loaded would choose otherwise than one that carried on.
    give(0.0)
    other = bag_bytes - sum(each.most_bytes for each in learners if isinstance(each, Transformer))
    for step in range(_MOST_STEPS + 1):
        give(max_size * _SHRINKAGE**step)
        if most_bytes() + other <= (1 - _LEAST_PENDING_SHARE) * max_size * 2**20:
            return


def left_over(parameters: Mapping[str, Any], taken: float) -> float:
    """The rows that wait for labels may have the bytes that all else can never need."""
    n_bytes = parameters.get("max_size", DEFAULT_MAX_SIZE) * 2**20
    return max(n_bytes - taken, _LEAST_PENDING_SHARE * n_bytes)

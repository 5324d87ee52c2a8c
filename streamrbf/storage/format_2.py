"""Format 2's arrays as those of format 3."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def upgrade(old: Mapping[str, NDArray[Any]]) -> Arrays:
    return {**old, **_over_shares(old, "softmax.plain."), **_over_shares(old, "softmax.levelled.")}


def _over_shares(old: Mapping[str, NDArray[Any]], prefix: str) -> Arrays:
    """The softmax's terms 1 and 2 now have term 3, the log of the class's share, taken off."""
    prior, departure = old[prefix + "prior"].copy(), old[prefix + "departure"].copy()
    change = np.eye(len(prior))
    change[1:3, 3] = -1.0
    departure[:, 3] = (prior + departure)[:, 1:4].sum(axis=1) - 1.0
    prior[3] = 1.0
    return {
        prefix + "prior": prior,
        prefix + "departure": departure,
        prefix + "gram": change @ old[prefix + "gram"] @ change.T,
        prefix + "gradient": old[prefix + "gradient"] @ change.T,
    }

"""The distinct points of some rows, and draws from them."""

from __future__ import annotations

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.building import Space, totals
from streamrbf.numerics.state import Array, Indices


def weighted_points(space: Space, rows: Rows) -> tuple[Array, Array]:
    """The distinct points in order of appearance, and the weight of the rows at each."""
    points = space.points(rows.x)
    first, labels = distinct_rows(points)
    return points[first], totals(labels, rows.w)


def distinct_rows(x: Array) -> tuple[Indices, Indices]:
    """Where each distinct row first occurs, in order, and each row's number among those."""
    if not x.shape[1]:
        return np.zeros(1, np.intp), np.zeros(len(x), np.intp)
    whole_rows = np.ascontiguousarray(x + 0.0).view(f"V{8 * x.shape[1]}").ravel()
    places: dict[bytes, int] = {}
    originals = np.fromiter(map(places.setdefault, whole_rows.tolist(), range(len(x))), np.intp)
    is_first = originals == np.arange(len(x))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[originals]


def draw(odds: Array, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` distinct indices, each as likely as its odds, which may be zero."""
    keys = -odds / random.exponential(size=len(odds))
    count = min(count, int(np.count_nonzero(odds)))
    chosen = np.argpartition(keys, count - 1)[:count] if count else np.zeros(0, np.intp)
    return chosen[np.argsort(keys[chosen])]

"""The distinct points of some rows, as candidates for centres."""

from __future__ import annotations

from streamrbf.basis.building import Space, totals
from streamrbf.basis.designer import distinct_rows
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Rows


def weighted_points(space: Space, rows: Rows) -> tuple[Array, Array]:
    """The distinct points in order of appearance, and the weight of the rows at each."""
    points = space.points(rows.x)
    first, labels = distinct_rows(points)
    return points[first], totals(labels, rows.w)

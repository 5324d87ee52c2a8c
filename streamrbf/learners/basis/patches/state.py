"""The points, the tree of cells over them, and the patch on each leaf."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamrbf.numerics.state import Array, State, array, real, scratch, whole

Indices32 = NDArray[np.int32]

NONE = -1  # in place of a node, a patch or a point
NOWHERE = 1e150  # further than any position
OVERLAP = 0.1  # a cell's *support* reaches past each face by this share of its side


class Patches(State):
    """Never stored: the same points in the same order always give the same patches.

    A patch interpolates its *stencil*: every point in its support, and some around it.
    """

    shape: int = whole()  # its place in `SHAPES`, and two of its attributes
    sign: float = real()
    power: int = whole()
    ridge: float = real()
    most_inside: int = whole()  # the points that a support may hold
    most_members: int = whole()  # and a stencil

    # A position is (point − origin) × scale.
    origin: Array = array("axes")
    scale: Array = array("axes")

    n_points: int = whole()
    points: Array = array("points", "axes")
    positions: Array = array("points", "axes")
    values: Array = array("points", "targets")
    weights: Array = array("points")

    # A node's children are `child[node]` and `after[child[node]]`.
    root: int = whole()
    lower: Array = array("nodes", "axes")
    upper: Array = array("nodes", "axes")
    lowest: Array = array("nodes", "axes", fill=NOWHERE)  # the box around its own points
    highest: Array = array("nodes", "axes", fill=-NOWHERE)
    child: Indices32 = array("nodes", fill=NONE, dtype=np.int32)
    parent: Indices32 = array("nodes", fill=NONE, dtype=np.int32)
    after: Indices32 = array("nodes", fill=NONE, dtype=np.int32)  # the next, past its descendants
    patch: Indices32 = array("nodes", dtype=np.int32)
    reach: Array = array("nodes")  # no point with a larger `gap` can join a stencil below it

    n_patches: int = whole(1)
    leaf: Indices32 = array("patches", dtype=np.int32)
    n_inside: Indices32 = array("patches", dtype=np.int32)
    n_members: Indices32 = array("patches", dtype=np.int32)
    members: Indices32 = array("patches", "members", dtype=np.int32)  # those inside come first
    rates: Array = array("patches")  # 1/width²
    spike_rates: Array = array("patches")  # likewise for its spikes, in widths; 0 if it has none
    coefficients: Array = array("patches", "targets", "members", padded=True)
    tails: Array = array("patches", "targets", "terms")  # slopes, then the value at member 0
    across: Array = array("patches", "axes", "axes")  # projects on what the stencil does not span

    n_stale: int = whole()
    is_stale: Indices32 = array("patches", dtype=np.int32)  # it must be solved before it is used
    listed: Indices32 = array("patches", dtype=np.int32)  # working space, which threads never use

    position: Array = scratch("axes")
    stencil: Array = scratch("axes", "members", padded=True)  # the members' positions
    measures: Array = scratch("members", padded=True)
    heights: Array = scratch("members", padded=True)
    offsets: Array = scratch("members", "axes")
    directions: Array = scratch("axes", "axes")
    spreads: Array = scratch("targets")
    # Each of these is a gradient, then a value.
    weight: Array = scratch("terms")
    total_weight: Array = scratch("terms")
    local: Array = scratch("terms")
    totals: Array = scratch("targets", "terms")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"nodes": 2 * sizes.get("patches", 0), "terms": sizes.get("axes", 0) + 1}

    def footprint(self, axis: str) -> tuple[int, int]:
        """The length of "points" or of "patches", and the bytes that grow with it."""
        axes = {axis, "nodes"} if axis == "patches" else {axis}
        growing = (field.name for field in self._arrays if field.axes[0] in axes)
        return self._sizes[axis], sum(getattr(self, name).nbytes for name in growing)

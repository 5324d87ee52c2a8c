"""`Interpolant`: drives the compiled parts, and finds them memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.patches import blending, solving, tree
from streamrbf.learners.basis.patches.state import Indices32, Patches
from streamrbf.learners.basis.patches.trend import Trend, add_rows
from streamrbf.learners.basis.shapes import SHAPES, Shape
from streamrbf.numerics import threads
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array, Indices

MOST_GLOBAL = 500  # up to this many points, one patch holds them all
# The most points in a support and in a stencil, for 1, 2, … axes. Smoothing needs more.
_SIZES = (16, 32), (40, 64), (64, 88), (96, 152), (128, 200)
_SMOOTHING_SIZES = 96, 128
_GROWTH = 1.5
_PATCHES_AT_ONCE, _ROWS_AT_ONCE = 256, 8192


class PatchForm(NamedTuple):
    shape: type[Shape]
    ridge: float
    scale: tuple[float, ...]  # of each axis


class Interpolant:
    """The interpolant of some rows, in one form. Patches are solved when an answer needs them."""

    def __init__(self, form: PatchForm, rows: Rows, most_bytes: float, trend: Trend | None = None):
        """A `trend` that is given already holds the rows."""
        self.form, self.most_bytes = form, most_bytes
        self.trend = trend or Trend(axes=rows.x.shape[1], targets=rows.y.shape[1])
        self.patches = self._empty(rows.x[0], MOST_GLOBAL, MOST_GLOBAL, side=1e140)
        self.add(rows, to_trend=trend is None)

    @property
    def rows(self) -> Rows:
        """The distinct points, with their mean values and total weights."""
        patches, count = self.patches, self.patches.n_points
        return Rows(patches.points[:count], patches.values[:count], patches.weights[:count])

    @property
    def nbytes(self) -> int:
        return self.patches.nbytes + self.trend.nbytes

    def _empty(self, origin: Array, most_inside: int, most_members: int, side: float) -> Patches:
        form, patches = self.form, _smallest(len(origin), len(self.trend.squares), most_members)
        patches.shape, patches.sign = SHAPES.index(form.shape), form.shape.sign
        patches.power, patches.ridge = form.shape.power, form.ridge
        patches.most_inside, patches.most_members = most_inside, most_members
        patches.origin, patches.scale = origin, np.array(form.scale)
        patches.lower[0], patches.upper[0] = -side / 3, 2 * side / 3
        return patches

    def _divided(self, whole: Patches) -> Patches:
        """Local patches in place of the global one."""
        most_inside, most_members = _sizes(len(whole.origin), bool(whole.ridge))
        side = tree.ROOT_SIDE * np.abs(whole.positions).max()
        empty = self._empty(whole.origin, most_inside, most_members, side)
        known = slice(whole.n_points)
        patches = self._place(empty, whole.points[known])[0]
        patches.values[known], patches.weights[known] = whole.values[known], whole.weights[known]
        return patches

    def _place(self, patches: Patches, x: Array) -> tuple[Patches, Indices32]:
        indices, done = np.empty(len(x), np.int32), 0
        while (done := done + tree.place(patches, x[done:], indices[done:])) < len(x):
            is_full = patches.n_points == patches.most_inside == MOST_GLOBAL
            patches = self._divided(patches) if is_full else self._enlarged(patches)
        return patches, indices

    def _enlarged(self, patches: Patches) -> Patches:
        """A copy with room for another point and another patch, and more if the limit allows."""
        may_split = patches.most_inside < MOST_GLOBAL
        needed = {"points": patches.n_points + 1, "patches": patches.n_patches + may_split}
        growing, fixed = 0.0, patches.nbytes + self.trend.nbytes
        for axis, count in needed.items():
            length, n_bytes = patches.footprint(axis)
            growing, fixed = growing + n_bytes / length * count, fixed - n_bytes
        if (factor := min((self.most_bytes - fixed) / growing, _GROWTH)) < 1:
            raise ValueError(
                f"max_size={self.most_bytes / 2**20:g} MiB is full at about {patches.n_points:,} "
                "points, so these rows were not learned: raise max_size, or thin the points"
            )
        return patches.resized(**{axis: int(factor * count) for axis, count in needed.items()})

    def add(self, rows: Rows, to_trend: bool = True) -> None:
        """Learn all the rows, or raise `ValueError` and learn none."""
        self._stand_in: Patches | None = None
        known, counts = self.rows, (self.patches.n_points, self.patches.n_patches)
        try:
            self.patches, indices = self._place(self.patches, rows.x)
        except BaseException:
            if known.size and counts != (self.patches.n_points, self.patches.n_patches):
                self.patches = Interpolant(self.form, known, math.inf, self.trend).patches
            raise
        tree.average_in(self.patches, indices, rows.y, rows.w)
        if to_trend:
            add_rows(self.trend, self.patches.origin, rows.x, rows.y)

    def solved(self, x: Array | None = None) -> Patches:
        """Patches that are ready to answer: everywhere, or at these points.

        If the points' spacing varies too widely for one global patch, local ones stand in for it.
        """
        _solve(self.patches, x)
        if self.patches.most_inside < MOST_GLOBAL or not self.patches.spike_rates[0]:
            return self.patches
        self._stand_in = self._stand_in or self._divided(self.patches)
        _solve(self._stand_in, x)
        return self._stand_in

    def _evaluate(self, x: Array, n_terms: int) -> Array:
        answers = np.empty((len(x), len(self.trend.squares), n_terms))

        def work(own: Patches, chosen: Any) -> None:
            part = answers[chosen]
            blending.evaluate(own, self.trend, x[chosen], part)
            answers[chosen] = part

        self.trend.fit(self.patches.scale)
        _share(work, self.solved(x), x, _ROWS_AT_ONCE)
        return answers

    def values(self, x: Array) -> Array:
        """(rows, targets)."""
        return self._evaluate(x, 1)[:, :, 0]

    def gradients(self, x: Array) -> Array:
        """(rows, targets, axes)."""
        return self._evaluate(x, x.shape[1] + 1)[:, :, :-1]


def _sizes(n_axes: int, is_smoothed: bool) -> tuple[int, int]:
    sizes = _SIZES[min(n_axes, len(_SIZES)) - 1]
    return max(sizes, _SMOOTHING_SIZES) if is_smoothed else sizes


def _smallest(n_axes: int, n_targets: int, most_members: int) -> Patches:
    members = most_members + -most_members % WIDTH
    return Patches(axes=n_axes, targets=n_targets, members=members, points=1, patches=1)


def check_room(rows: Rows, most_bytes: float) -> None:
    """Refuse, before any work, rows that would not fit even if every patch were full."""
    if rows.size <= MOST_GLOBAL:
        return
    n_axes, n_targets, costs = rows.x.shape[1], rows.y.shape[1], []
    for most_inside, most_members in _sizes(n_axes, False), _sizes(n_axes, True):
        one = _smallest(n_axes, n_targets, most_members)
        costs.append(one.footprint("points")[1] + one.footprint("patches")[1] / most_inside)
    if rows.size > (most := max(most_bytes / min(costs), MOST_GLOBAL)):
        # Equal points have equal sums, so this counts no point twice.
        sums = sum(column * math.pi**-axis for axis, column in enumerate(rows.x.T))
        if (n_points := len(np.unique(sums))) > most:
            raise ValueError(
                f"max_size={most_bytes / 2**20:g} MiB is full before {most:,.0f} points, and these "
                f"rows make {n_points:,}, so none was learned: raise max_size, or thin the points"
            )


def _solve(patches: Patches, x: Array | None) -> None:
    if x is None or len(x) > patches.n_patches:
        stale = np.flatnonzero(patches.is_stale).astype(np.int32)
    else:
        stale = patches.listed[: patches.n_stale and tree.list_stale(patches, x)]
    if not len(stale):
        return
    size = min(patches.most_members, patches.n_points) + sum(patches.totals.shape)
    width = (size // WIDTH + 2 | 1) * WIDTH  # an odd number of lines spreads over the cache

    def work(own: Patches, chosen: Any) -> None:
        heap = np.empty((patches.n_points + 2 * patches.n_patches, 2))
        solving.solve(own, stale[chosen], heap, np.empty((size, width)))

    _share(work, patches, patches.lower[patches.leaf[stale]], _PATCHES_AT_ONCE)
    solving.settle(patches, stale)


def _share(work: Callable[..., None], patches: Patches, places: Array, at_once: int) -> None:
    """Deal work out to threads. Doing neighbours in turn keeps their data in the cache."""
    if len(places) <= at_once:
        work(patches, slice(None))
    else:
        order, blocks = _by_neighbourhood(places), threads.blocks(len(places), at_once)
        threads.for_each(lambda block: work(patches.borrow(), order[block]), blocks)


def _by_neighbourhood(places: Array) -> Indices:
    """An order that goes through a grid of 65,536 cells, row by row."""
    n_bins, cells = int(2 ** (16 / places.shape[1])), np.zeros(len(places), np.uint16)
    for column in places.T / 4:  # so that no difference overflows
        low, high = np.quantile(column[:: len(column) // 256], [0.05, 0.95])
        low, high = low - (high - low) / 16, high + (high - low) / 16
        shares = (column.clip(low, high) - low) / (high - low or 1.0)
        cells = cells * np.uint16(min(n_bins, 65535)) + (shares * (n_bins - 1)).astype(np.uint16)
    return np.argsort(cells, kind="stable")

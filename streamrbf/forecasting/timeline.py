"""The names of the series, and where each one has come to on the grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.forecasting import grid as grids
from streamrbf.forecasting.grid import Grid
from streamrbf.forecasting.schema import OFFSET, REGRESSORS, TIME, SeriesRows, label
from streamrbf.forecasting.tables import rank_within
from streamrbf.forecasting.times import TimeType
from streamrbf.numerics.state import Array, State, array

# Two rows can mislead about the step. So rows are kept, to be learned again on another grid, until
# some series has more than this many.
_EARLY_ROWS = 24
NEAR = 10  # steps: a row further from the last of its series may have a wrong time
# A series has longer steps of its own if its mean gap is within this ratio of its shortest, and if
# rows that go missing at random would so rarely leave no shorter one.
_REGULAR, _CHANCE = 1.5, 1e-6


class OffGridError(ValueError):
    """A row's time does not follow from those before it."""


class Clocks(State):
    time: Array = array("series", fill=math.nan)  # of the last row
    position: Array = array("series", fill=math.nan)
    step: Array = array("series", fill=math.nan)
    first_step: Array = array("series", fill=math.nan)
    n_gaps: Array = array("series")
    shortest_gap: Array = array("series", fill=math.nan)  # in steps
    early: Array = array("series", "early", "columns", fill=math.nan)


class Timeline:
    def __init__(self, grid: Grid, names: Sequence[Any] = (), clocks: Clocks | None = None) -> None:
        self.grid, self.ids = grid, {name: at for at, name in enumerate(names)}
        self.clocks = clocks or Clocks(series=0, early=_EARLY_ROWS, columns=REGRESSORS)
        self.longest = int(self._n_early(slice(None)).max(initial=0))

    @property
    def is_settled(self) -> bool:
        return not self.clocks.early.shape[1]

    def check(self, n_names: int) -> None:
        self.grid.check()
        clocks = self.clocks
        has_rows = ~np.isnan([clocks.time, clocks.position, clocks.step])
        if not n_names == len(self.ids) <= len(clocks.time) or not has_rows[:, :n_names].all():
            raise ValueError("the names of the series do not match their times")

    def bytes_per_series(self, n_columns: int) -> int:
        return 8 * (6 + self.clocks.early.shape[1] * n_columns)

    def _n_early(self, ids: Any) -> np.ndarray:
        return (~np.isnan(self.clocks.early[ids, :, TIME])).sum(axis=1)

    def find(self, names: Sequence[Any]) -> np.ndarray:
        """The ids of series that must be known."""
        if unknown := [name for name in names if name not in self.ids]:
            known = f"{list(self.ids)[:10]}{' and more' * (len(self.ids) > 10)}"
            if unknown[0] is None:
                raise ValueError(f"name the series to forecast: there are {known}")
            raise ValueError(f"{label(unknown[0])} is unknown: the series learned are {known}")
        return np.array([self.ids[name] for name in names], np.int64)

    def _latest(self, values: Array, names: Sequence[Any]) -> Array:
        return np.array([values[self.ids[n]] if n in self.ids else math.nan for n in names], float)

    def times_of(self, names: Sequence[Any]) -> tuple[np.ndarray, Array]:
        """The early times of these series, or else their last, each with its place in `names`."""
        places = np.array([at for at, name in enumerate(names) if name in self.ids], np.int64)
        ids, clocks = self.find([names[at] for at in places]), self.clocks
        times = clocks.time[ids, None] if self.is_settled else clocks.early[ids, :, TIME]
        rows, ranks = np.nonzero(~np.isnan(times))
        return places[rows], times[rows, ranks]

    def ends(self) -> Array:
        """About the first and the last time of each series that has rows enough to be sure."""
        clocks = self.clocks
        first = clocks.time - (clocks.step - clocks.first_step) * self.grid.step
        is_sure = ~np.isnan(first) & (self.is_settled | (clocks.n_gaps > 1))
        return np.r_[first[is_sure], clocks.time[is_sure]]

    def fill_times(self, rows: SeriesRows, time_type: TimeType) -> None:
        """Give the rows the times that come next in their series."""
        self._refuse_longer_steps(rows)
        last = np.nan_to_num(self._latest(self.clocks.time, rows.names), nan=-1.0)[rows.series]
        ahead = 1 + rank_within(rows.series)
        if self.grid.follows_wall_clock:
            times = time_type.from_wall_clock(
                self.grid.after(last + time_type.offsets(last), ahead)
            )
        else:
            times = self.grid.after(last, ahead)
        rows.values[:, TIME], rows.values[:, OFFSET] = times, time_type.offsets(times)

    def _refuse_longer_steps(self, rows: SeriesRows) -> None:
        """A monthly series among daily ones would be forecast for the next days."""
        clocks, present = self.clocks, np.unique(rows.series)
        names = [name for at in present.tolist() if (name := rows.names[at]) in self.ids]
        ids = self.find(names)
        shortest, n_gaps = clocks.shortest_gap[ids], clocks.n_gaps[ids]
        mean = (clocks.step[ids] - clocks.first_step[ids]) / np.maximum(n_gaps, 1)
        chance = (1 - (shortest - 1) / mean) ** (n_gaps - 1)
        is_apart = (mean < _REGULAR * shortest) & (chance < _CHANCE)
        if is_apart.any() and (clocks.shortest_gap == 1).any():
            raise OffGridError(
                f"{label(names[is_apart.argmax()])} has a row only every "
                f"{mean[is_apart][0]:.0f} steps, but the series share {self.grid}: learn it in a "
                "model of its own, or give the times to forecast"
            )

    def steps(self, rows: SeriesRows, time_type: TimeType) -> np.ndarray:
        """Each row's step, or an error for the first that has none. Nothing changes."""
        positions = self.grid.positions(rows.values[:, TIME], rows.values[:, OFFSET])
        last = [self._latest(each, rows.names) for each in (self.clocks.position, self.clocks.step)]
        steps = np.empty(len(positions), np.int64)
        if (at := grids.count_steps(rows.series, positions, last[0], last[1], steps)) == len(steps):
            return steps
        own = rows.values[:at, TIME][rows.series[:at] == rows.series[at]]
        before = (
            own[-1] if len(own) else self._latest(self.clocks.time, rows.names)[rows.series[at]]
        )
        time = rows.values[at, TIME]
        start = f"{rows.label(at)} has the time {time_type.show(time)}"
        if time == before:
            hint = " If the rows are of several series, name their column as `series`."
            raise OffGridError(
                f"{start} twice: a repeated time must be summed, averaged or dropped."
                + hint * (rows.names == [None])
                + " If another column holds the time of day, name both as `time`."
                * (time_type.is_dated and not (time + rows.values[at, OFFSET]) % grids.DAY)
            )
        if time < before:
            raise OffGridError(f"{start}, which goes backward from {time_type.show(before)}")
        after = f" after {time_type.show(before)}" if before == before else ""
        raise OffGridError(
            f"{start}{after}, which is irregular for {self.grid}: resample to regular times"
        )

    def grid_for(self, rows: SeriesRows, time_type: TimeType) -> Grid:
        """The grid that the early rows and these show together."""
        if self.is_settled:
            return self.grid
        ids = [self.ids[name] for name in rows.names if name in self.ids]
        if self._n_early(ids).max(initial=0) + np.bincount(rows.series).max() <= self.longest:
            try:  # the grid is looked at again only as often as the longest series grows
                self.steps(rows, time_type)
                return self.grid
            except OffGridError:
                pass
        every = self.with_early_rows(rows)
        known = self.grid._replace(is_dated=time_type.is_dated)
        return grids.infer(known, every.series, every.values[:, TIME], every.values[:, OFFSET])

    def early_rows(self, width: int) -> SeriesRows:
        kept = self.clocks.resized(columns=width).early
        series, ranks = np.nonzero(~np.isnan(kept[:, :, TIME]))
        return SeriesRows(list(self.ids), series, kept[series, ranks]).in_time_order()

    def with_early_rows(self, rows: SeriesRows) -> SeriesRows:
        return SeriesRows.join([self.early_rows(rows.values.shape[1]), rows])

    def advance_one(self, name: Any, row: Array) -> tuple[np.ndarray, np.ndarray] | None:
        """Move a known series on, and give the id and the step, if the row is in order."""
        if not (self.is_settled and name in self.ids):
            return None
        clocks, ids, steps = self.clocks, np.array([self.ids[name]]), np.empty(1, np.int64)
        if math.isnan(row[0, TIME]):
            row[0, TIME] = clocks.time[ids[0]] + 1
        positions = self.grid.positions(row[:, TIME], row[:, OFFSET])
        before = clocks.step[own := ids[0]]
        is_far = positions[0] - clocks.position[own] > NEAR
        if is_far or not grids.count_steps(ids, positions, clocks.position, clocks.step, steps):
            return None
        clocks.time[own] = row[0, TIME]
        clocks.n_gaps[own] += 1
        if not clocks.shortest_gap[own] <= (gap := clocks.step[own] - before):
            clocks.shortest_gap[own] = gap
        return ids, steps

    def advance(self, rows: SeriesRows, steps: np.ndarray, capacity: int) -> np.ndarray:
        """Move the series on to these checked rows, and return each row's id."""
        known = [self.ids.setdefault(name, len(self.ids)) for name in rows.names]
        ids, values, clocks = np.array(known)[rows.series], rows.values, self.clocks
        if clocks.early.shape[::2] != (capacity, values.shape[1]):
            clocks = self.clocks = clocks.resized(series=capacity, columns=values.shape[1])
        self._count_gaps(ids, steps.astype(float))
        # Times rise within a series, so its greatest is its last.
        np.fmax.at(clocks.time, ids, values[:, TIME])
        np.fmax.at(clocks.position, ids, self.grid.positions(values[:, TIME], values[:, OFFSET]))
        np.fmax.at(clocks.step, ids, steps.astype(float))
        if not self.is_settled:
            ranks = self._n_early(known)[rows.series] + rank_within(ids)
            self.longest = max(self.longest, int(ranks.max()) + 1)
            if self.longest > clocks.early.shape[1]:
                self.clocks = clocks.resized(early=0)
            else:
                clocks.early[ids, ranks] = values
        return ids

    def _count_gaps(self, ids: np.ndarray, steps: Array) -> None:
        clocks, order = self.clocks, np.argsort(ids, kind="stable")
        ids, steps = ids[order], steps[order]
        gaps = steps - np.where(np.diff(ids, prepend=-1), clocks.step[ids], np.roll(steps, 1))
        np.fmin.at(clocks.first_step, ids, steps)
        np.fmin.at(clocks.shortest_gap, ids, gaps)
        np.add.at(clocks.n_gaps, ids, np.isfinite(gaps).astype(float))

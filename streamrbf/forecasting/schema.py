"""What the columns of a table mean, and the checked rows that they give."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrbf.forecasting import tables, times
from streamrbf.forecasting.grid import DAY, HOUR
from streamrbf.forecasting.tables import RawTable
from streamrbf.forecasting.times import TimeType
from streamrbf.inputs.columns import in_sorted_order
from streamrbf.numerics.state import Array

TIME, OFFSET, VALUE, REGRESSORS = range(4)  # the columns of a checked row


class SeriesRows(NamedTuple):
    names: list[Any]  # of the series; `None` stands for the only one, if rows name none
    series: np.ndarray  # each row's place in `names`
    values: Array

    @staticmethod
    def join(parts: Sequence[SeriesRows]) -> SeriesRows:
        ids: dict[Any, int] = {}
        series = [
            np.array([ids.setdefault(name, len(ids)) for name in part.names], np.int64)[part.series]
            for part in parts
        ]
        return SeriesRows(
            list(ids), np.concatenate(series), np.vstack([part.values for part in parts])
        )

    def take(self, chosen: np.ndarray) -> SeriesRows:
        return SeriesRows(self.names, self.series[chosen], self.values[chosen])

    def only(self, chosen: np.ndarray) -> SeriesRows:
        """As `take`, without the names that are left with no row."""
        kept, series = np.unique(self.series[chosen], return_inverse=True)
        return SeriesRows([self.names[at] for at in kept], series, self.values[chosen])

    def in_time_order(self) -> SeriesRows:
        return self.take(np.argsort(self.values[:, TIME], kind="stable"))

    def label(self, row: Any) -> str:
        return label(self.names[self.series[row]])


def label(name: Any) -> str:
    return "the series" if name is None else f"series {name!r}"


class Known(NamedTuple):
    """A regressor, which is known ahead."""

    name: Any
    kind: str = ""  # "numbers" or "text", once it has had a value
    has_gaps: bool = False


class SeriesSchema(NamedTuple):
    time: Any
    series: Any
    time_type: TimeType = TimeType()
    regressors: tuple[Known, ...] = ()
    backend: str | None = None  # of the last frame learned
    clock: Any = None  # the column of times of day, if `time` holds only the days

    @classmethod
    def restored(
        cls, time: Any, series: Any, time_type: Any, regressors: Any, *rest: Any
    ) -> SeriesSchema:
        """From its fields as plain tuples."""
        (time_type := TimeType(*time_type)).check()
        return cls(time, series, time_type, tuple(map(Known._make, regressors)), *rest)

    @property
    def width(self) -> int:
        return REGRESSORS + len(self.regressors)

    def starting_with(self, table: RawTable) -> SeriesSchema:
        """Settle which columns hold the times. If none has their name, the only dates do."""
        for parameter, name in ("time", self.time), ("series", self.series):
            if name != parameter and name not in table.columns:
                raise ValueError(
                    f"{parameter}={name!r}, but the rows have only {list(table.columns)[:20]}"
                )
        time, clock, clocks = self.time, self.clock, table.starting_with(times.is_clock)
        if time not in table.columns or time in clocks:
            if len(dated := set(table.starting_with(times.is_date)) - {self.series}) > 1:
                raise ValueError(f"{in_sorted_order(dated)} all hold dates: name one as `time`")
            time, clock = (*dated, time if time in clocks else clock) if dated else (time, clock)
        time_type, moments, offsets = times.read(time, table.columns.get(time, []))
        if time_type.unit and not time_type.is_dated:
            times.refuse_compact_dates(time, moments)
        clocks = [name for name in clocks if name != self.series]
        if clock is None and len(clocks) == 1 and time_type.is_dated:
            # Beside one row a day, a time of day such as that of sunrise is a regressor.
            series = tables.distinct(table.columns.get(self.series, [None] * table.n_rows))[1]
            days_repeat = len(np.unique([series, moments], axis=1).T) < table.n_rows
            is_time = days_repeat or "time" in re.split(r"[\W_]", str(clocks[0]).casefold())[:1]
            clock = clocks[0] if is_time and not ((moments + offsets) % DAY).any() else None
        if clock is not None:
            if not time_type.is_dated:
                raise ValueError(f"{time!r} must hold dates, as {clock!r} holds their times of day")
            time_type = time_type._replace(unit="us")
        return self._replace(time=time, clock=clock, time_type=time_type)

    def read_past(self, table: RawTable, y: Array) -> tuple[SeriesSchema, SeriesRows]:
        """The rows to learn, and the schema once their regressors have joined it."""
        known = {self.time, self.clock, self.series, *(each.name for each in self.regressors)}
        joining = map(Known, in_sorted_order(table.columns.keys() - known))
        schema, rows = self._replace(regressors=(*self.regressors, *joining))._read(table)
        rows.values[:, VALUE] = y
        lacks_clock = self.clock is not None and self.clock not in table.columns
        if self.time_type.unit and (lacking := np.isnan(rows.values[:, TIME]) | lacks_clock).any():
            raise self._no_time(rows.label(lacking.argmax()))
        learned = rows.values[~np.isnan(y), REGRESSORS:].T
        regressors = [
            each._replace(has_gaps=each.has_gaps or bool(np.isnan(values).any()))
            for each, values in zip(schema.regressors, learned, strict=True)
        ]
        backend = table.backend or self.backend
        return schema._replace(regressors=tuple(regressors), backend=backend), rows

    def read_usual(self, x: Mapping[Any, Any], y: Any) -> Array | None:
        """One row, quickly, if `y` and every regressor are plain numbers, and nothing is new."""
        numbers = [y, *(x.get(each.name) for each in self.regressors if each.kind == "numbers")]
        n_others = len(x) - (self.time in x) - (self.series in x)
        if self.clock is not None or not n_others == len(self.regressors) == len(numbers) - 1:
            return None
        if not all(isinstance(n, float | int) and abs(n) <= tables.LARGEST for n in numbers):
            return None
        found, time, offset = times.read_one(self.time, x.get(self.time))
        is_usual = str(found) == str(self.time_type) and found.zone == self.time_type.zone
        return np.array([[time, offset, *numbers]], float) if is_usual else None

    def read_future(self, table: RawTable) -> SeriesRows:
        """The rows to forecast. Those of a series that was only counted may give step numbers."""
        time_type = self.time_type if self.time_type.unit else TimeType("number")
        rows = self._replace(time_type=time_type)._read(table)[1]
        if 0 < (lacking := np.isnan(rows.values[:, TIME])).sum() < table.n_rows:
            raise self._no_time(rows.label(lacking.argmax()))
        return rows

    def _no_time(self, owner: str) -> ValueError:
        either = f" or no {self.clock!r}" * (self.clock is not None)
        return ValueError(f"a row of {owner} has no {self.time!r}{either}")

    def require_regressors(self, rows: SeriesRows, table: RawTable | None) -> None:
        """One may be missing from a row of the future only if it has been in the past."""
        for each, values in zip(self.regressors, rows.values[:, REGRESSORS:].T, strict=True):
            is_given = table is not None and (not table.backend or each.name in table.columns)
            if each.kind and not (is_given and each.has_gaps) and np.isnan(values).any():
                raise ValueError(
                    f"the future of {rows.label(np.isnan(values).argmax())} lacks the regressor "
                    f"{each.name!r}: give its value for each step ahead, or learn without it"
                )

    def _read(self, table: RawTable) -> tuple[SeriesSchema, SeriesRows]:
        time_type, regressors = self.time_type, self.regressors
        names, series = [None], np.zeros(table.n_rows, np.int64)
        if self.series in table.columns:
            names, series = tables.distinct(table.columns[self.series])
            if (lacking := np.array(list(map(tables.is_missing, names)), bool)[series]).any():
                raise ValueError(f"row {lacking.argmax()} names no series in {self.series!r}")
        values = np.full((table.n_rows, self.width), math.nan)
        rows, read = SeriesRows(names, series, values), []
        found, moments, offsets = times.read(self.time, table.columns.get(self.time, []))
        if found.unit and str(found) != str(time_type):
            raise TypeError(
                f"the times of {rows.label(0)} are {found}, but those before were {time_type}"
            )
        if found.unit and self.clock in table.columns:
            clocks, places = tables.distinct(table.columns[self.clock])
            added = np.array([times.since_midnight(self.clock, each) for each in clocks])[places]
            if ((walls := moments + offsets) % DAY > 0).any():
                raise ValueError(f"{self.time!r} has times of day, and so has {self.clock!r}")
            moments = np.where(
                np.isnan(walls + added),
                math.nan,
                found.from_wall_clock(np.nan_to_num(walls + added)),
            )
            offsets = found.offsets(moments)
        if found.unit:
            values[:, TIME] = moments
            values[:, OFFSET] = time_type.offsets(moments)
            is_near = np.abs(offsets - values[:, OFFSET]).max() <= HOUR  # by daylight saving
            if is_near and found.is_bare_offset and time_type.is_bare_offset:
                values[:, OFFSET], time_type = offsets, time_type._replace(zone=found.zone)
        for at, each in enumerate(regressors, REGRESSORS):
            if each.name in table.columns:
                column = table.columns[each.name]
                values[:, at], kind = tables.to_numbers("regressor", each.name, column)
                if kind and each.kind and kind != each.kind:
                    raise TypeError(
                        f"regressor {each.name!r} held {each.kind}, but now holds {kind}"
                    )
                each = each._replace(kind=each.kind or kind)
            read.append(each)
        return self._replace(time_type=time_type, regressors=tuple(read)), rows

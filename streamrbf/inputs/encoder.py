"""`Encoder`: names and labels to numbered columns, for dicts, frames, Dask and the commands."""

from __future__ import annotations

import copy
import decimal
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.inputs import columns, dates, frames, kinds, limits, series, spelling
from streamrbf.inputs.columns import (
    NO_COLUMNS,
    Category,
    Columns,
    Layout,
    Name,
    Reading,
    Record,
    category_of,
    feature_of,
    is_zone,
    to_float,
)
from streamrbf.inputs.frames import Batch, Table
from streamrbf.inputs.kinds import Kind, Part
from streamrbf.numerics.state import Array

_NO_QUICK_WAY = -1
# Other types convert to floats too, and should not: NumPy's dates would become nanoseconds.
_NUMBER_TYPES = frozenset(
    {float, int, bool, decimal.Decimal, *(np.dtype(code).type for code in "?bhilqBHILQefd")}
)


class Encoder:
    """Knows a model's columns, and reads them. It never changes: `over` makes a wider one.

    With `takes_raw_rows`, a column may be of any of the `kinds`, and keeps that of its first value.
    The names of its cells record the kind, so the layout is all that the encoder has learned.
    Without it, a column holds numbers or, if it is `categorical`, labels that become indicators.
    """

    def __init__(self, parameters: Mapping[str, Any], takes_raw_rows: bool) -> None:
        self.takes_raw_rows = takes_raw_rows
        self.categorical: Sequence[Name] = parameters["categorical"] or ()
        self.ignore: Sequence[Name] = parameters["ignore"] or ()
        self.absent = 0.0 if parameters["absent"] == "zero" else math.nan
        self._infers_indicators = parameters["absent"] == "auto"
        # Whether each key of a dict fills cells of its own.
        self.is_plain = not self.ignore and (takes_raw_rows or not self.categorical)
        self._take(NO_COLUMNS)

    def _take(self, layout: Layout) -> None:
        self.features, self.targets = layout
        cells = self.features.names
        # The user's own names for the features, in the user's order.
        self.names = tuple(dict.fromkeys(map(feature_of, self.features.as_given)))
        self._kinds = {feature_of(cell): kinds.kind_of_cell(cell) for cell in cells}
        self._blank = [columns.when_absent(cell, self.absent) for cell in cells]
        self._first_zones = {zone.feature: zone.cell for zone in reversed(self.features.zones)}
        # A quick way to the cells of a dict that has just so many names, all known. It lets
        # infinity pass, and raises `KeyError` or `TypeError` at anything else that needs `row`.
        self.n_names = len(self.names) if self.is_plain else _NO_QUICK_WAY
        self.usual_row = _quick_reader(self.features, self._kinds)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "usual_row": None, "_kinds": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._take(self.layout)

    @property
    def layout(self) -> Layout:
        return self.features, self.targets

    def over(self, layout: Layout) -> Self:
        wider = copy.copy(self)
        wider._take(layout)
        return wider

    def is_indicator(self, name: Name, only_ever_one: bool) -> bool:
        """Whether a column is zero, and not missing, where it has no value."""
        if isinstance(name, Reading):
            return False
        return isinstance(name, Category) or (self._infers_indicators and only_ever_one)

    def _kind(self, name: Name) -> Kind | None:
        return self._kinds.get(name, kinds.LABEL if name in self.categorical else None)

    def _in_learned_zone(self, name: Name, cells: dict[Name, Any]) -> dict[Name, Any]:
        """A column's cells, of one row or of many, with dates from other zones in its first."""
        if name not in self._first_zones:
            return cells
        convert = np.vectorize(dates.converted, [float], excluded={2})
        for zone in [cell for cell in cells if is_zone(cell) and cell not in self.features.zones]:
            dated = [cell for cell in cells if kinds.is_date(cell)]
            wall, offsets = np.array(cells[dated[0]]), np.asarray(cells[zone])
            rows = ~np.isnan(offsets)
            wall[rows] = convert(wall[rows], offsets[rows], self._first_zones[name])
            cells |= dict.fromkeys(dated, wall[()])
        return cells

    # A dict.

    def row(self, x: Record, new: dict[Name, float] | None = None) -> list[float]:
        """The checked values of the known cells.

        A row to learn comes with `new`, which is given the cells and zones that it would add.
        """
        columns.check_mapping("feature", x)
        row, places = self._blank.copy(), self.features.position
        for name, value in x.items():
            if name in places:
                if type(value) is float and math.isfinite(value):
                    row[places[name]] = value
                    continue
                row[places[name]] = math.nan
            elif name in self.ignore or (new is None and name not in self._kinds):
                continue
            cells = self._read_value(name, value)
            if new is None:
                cells = self._in_learned_zone(name, cells)
            for cell, number in cells.items():
                if cell in places:
                    row[places[cell]] = number
                elif new is not None and number == number and cell not in self.features.zones:
                    new[cell] = number
        if new:  # indicators are listed after the numbers that join with them
            new |= {cell: new.pop(cell) for cell in list(new) if isinstance(cell, Category)}
        return row

    def _read_value(self, name: Name, value: Any) -> dict[Name, float]:
        if not self.takes_raw_rows:
            if name not in self.categorical:
                return {name: to_float("feature", name, value)}
            return {category: 1.0} if (category := category_of(name, value)) else {}
        if (kind := self._kind(name)) is None:
            kind = kinds.kind_of(name, value) or kinds.NUMBER
            spelling.warn_if_local(name, value)
        parts = kinds.read(kind, name, value)
        return {cell: number for part, number in parts for cell in kinds.names_of(name, part)}

    # A batch.

    def table(self, batch: Batch) -> Table:
        """Every column to learn from, checked."""
        batch = self._matched(batch)
        names = [name for name in batch.names if name not in self.ignore]
        return self._read_batch(batch, names, is_to_learn=True)

    def known_table(self, batch: Batch) -> Table:
        """The columns to predict from, checked."""
        batch, width = self._matched(batch), self.features.array_width
        if batch.frame is None and width and len(batch.names) != width:
            raise ValueError(
                f"X has {len(batch.names)} columns, but the model learned from arrays of {width}: "
                "give the same columns in the same order, with NaN for one that is missing"
            )
        names = [name for name in batch.names if name in self._kinds]
        if self.names and not names:
            raise ValueError(
                f"none of the columns {batch.names[:20]} is known to this model, "
                f"which expects {list(self.names)}"
            )
        return self._read_batch(batch, names, is_to_learn=False)

    def _matched(self, batch: Batch) -> Batch:
        """The batch, unless it misspells a name. An index of dates need not have the right one."""
        if batch.is_index and list(self._kinds.values()) == [kinds.DATE]:
            return Batch(batch.index_as(self.names[0]))
        if self.absent != 0:  # or else names come and go, as the words of a text do
            frames.check_spelling(batch, self.names, self.ignore)
        return batch

    def _read_batch(self, batch: Batch, names: Sequence[Name], is_to_learn: bool) -> Table:
        limits.check_columns(len(names), 0)
        table: Table = {}
        is_clean = batch.is_finite_array()
        for name in names:
            column, kind = batch.column(name), self._kind(name)
            if name in self.categorical and not self.takes_raw_rows:
                known = None if is_to_learn else self.features.position
                table |= _indicators(name, column, known, len(table))
            elif is_clean and kind in (None, kinds.NUMBER):
                table[name] = column
            elif not self.takes_raw_rows:
                table[name] = frames.to_floats("feature", name, column)
            else:
                parts = series.read(kind, name, column)
                cells = {cell: parts[part] for part in parts for cell in kinds.names_of(name, part)}
                cells = cells or {name: np.full(batch.n_rows, np.nan)}  # missing, and not absent
                table |= cells if is_to_learn else self._in_learned_zone(name, cells)
        return table

    def matrix(self, features: Table, rows: slice) -> Array:
        """Some rows of a table, with the known columns in their places."""
        return frames.stack(features, self.features.names, rows, self.absent)

    def rows(self, features: Table, targets: Table, weights: Array, rows: slice) -> Rows:
        y = frames.stack(targets, self.targets.names, rows, math.nan)
        return Rows(self.matrix(features, rows), y, weights[rows])

    # What tells apart rows that are otherwise equal.

    def ignored(self, x: Record) -> float:
        """A number for the values of the ignored columns; 0 if there are none."""
        return kinds.digest((name, x.get(name)) for name in self.ignore)

    def ignored_in(self, batch: Batch) -> Array:
        """`ignored` for each row."""
        names = [name for name in self.ignore if name in batch.names]
        if not names:
            return np.zeros(batch.n_rows)
        rows = zip(*(frames.to_list(batch.column(name)) for name in names), strict=True)
        return np.array([kinds.digest(zip(names, row, strict=True)) for row in rows], float)


def _indicators(name: Name, column: Any, known: Collection[Name] | None, n_others: int) -> Table:
    """A column for each label, or for each that is `known`, with 1 in its rows."""
    rows_of: dict[Category | None, list[int]] = {}
    for row, value in enumerate(frames.to_list(column)):
        rows_of.setdefault(category_of(name, value), []).append(row)
    wanted = [c for c in rows_of if c is not None and (known is None or c in known)]
    limits.check_columns(n_others + len(wanted), 0)
    table: Table = {}
    for category in wanted:
        table[category] = np.full(len(column), np.nan)
        table[category][rows_of[category]] = 1.0
    return table


def _quick_reader(
    features: Columns, known: Mapping[Name, Kind]
) -> Callable[[Record], Sequence[Any]]:
    values_of = features.values_of

    def read_numbers(x: Record) -> Sequence[Any]:
        values = values_of(x)
        try:  # A sum is the quickest test of types, and one that starts at NaN cannot overflow.
            if isinstance(sum(values, math.nan), float):
                return values
        except (TypeError, OverflowError):
            pass
        return list(map(_number, values))

    numbers = [(name, features.position[name]) for name in known if name in features.position]
    others = [
        (name, kind.read, _places(features, name, kind))
        for name, kind in known.items()
        if kind is not kinds.NUMBER
    ]
    blank = [math.nan] * len(features)

    def read_row(x: Record) -> Sequence[Any]:
        row = blank.copy()
        for name, place in numbers:
            value = x[name]
            row[place] = value if type(value) in _NUMBER_TYPES else _number(value)
        for name, read, places in others:
            for part, number in read(x[name]):
                for place in places[part]:
                    row[place] = number
        return row

    return read_row if others else read_numbers


def _number(value: Any) -> float:
    if value is not None and type(value) not in _NUMBER_TYPES:
        raise TypeError
    return math.nan if value is None else value


def _places(features: Columns, name: Name, kind: Kind) -> dict[Part, list[int]]:
    """The places in the row of each part that this column has had."""
    cells = {part: kinds.names_of(name, part) for part in kind.parts}
    places = {
        part: [features.position[cell] for cell in cells[part]]
        for part in cells
        if all(cell in features.position for cell in cells[part])
    }
    return places | {(zone.cell,): [] for zone in features.zones if zone.feature == name}

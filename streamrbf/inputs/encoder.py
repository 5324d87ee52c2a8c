"""`Encoder`: names and labels to numbered columns, for dicts, frames, Dask and the commands."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.inputs import frames, kinds, limits
from streamrbf.inputs.columns import (
    NO_COLUMNS,
    Category,
    Layout,
    Name,
    Reading,
    Record,
    category_of,
    check_mapping,
    feature_of,
    when_absent,
)
from streamrbf.inputs.frames import Batch, Table
from streamrbf.numerics.state import Array

_NO_QUICK_WAY = -1


class Encoder:
    """Knows a model's columns, and reads them. It never changes: `over` makes a wider one."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.categorical: Sequence[Name] = parameters["categorical"] or ()
        self.ignore: Sequence[Name] = parameters["ignore"] or ()
        self.absent = 0.0 if parameters["absent"] == "zero" else math.nan
        self._infers_indicators = parameters["absent"] == "auto"
        self.is_plain = not (self.categorical or self.ignore)  # each key of a dict is a column
        self._take(NO_COLUMNS)

    def _take(self, layout: Layout) -> None:
        self.features, self.targets = layout
        # The user's own names for the features, in the user's order.
        self.names = tuple(dict.fromkeys(map(feature_of, self.features.as_given)))
        # A quick way to the cells of a dict that has just so many names, all known. It checks no
        # number, and may raise `KeyError` or `TypeError`: `row` can then say what is wrong.
        self.n_names = len(self.features) if self.is_plain else _NO_QUICK_WAY
        self.usual_row: Callable[[Record], Sequence[Any]] = self.features.values_of

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "usual_row": None}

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

    # A dict.

    def row(self, x: Record, new: dict[Name, float] | None = None) -> list[float]:
        """The checked values of the known columns. Unknown ones that have a value go into `new`."""
        if not self.is_plain:
            check_mapping("feature", x)
            x = {name: value for name, value in x.items() if name not in self.ignore}
            for name in self.categorical:
                if category := category_of(name, x.pop(name, None)):
                    x[category] = 1.0
        return self.features.read("feature", x, self.absent, new)

    # A batch.

    def table(self, batch: Batch) -> Table:
        """Every column to learn from, checked."""
        return self._read(batch, [name for name in batch.names if name not in self.ignore], None)

    def known_table(self, batch: Batch) -> Table:
        """The columns to predict from, checked."""
        known = self.names
        names = [name for name in batch.names if name in known]
        if known and not names:
            raise ValueError(
                f"none of the columns {batch.names[:20]} is known to this model, "
                f"which expects {list(known)}"
            )
        return self._read(batch, names, self.features.position)

    def _read(self, batch: Batch, names: Sequence[Name], known: Collection[Name] | None) -> Table:
        """These columns as floats. `known`, if given, limits a categorical one's indicators."""
        limits.check_columns(len(names), 0)
        table: Table = {}
        is_clean = batch.is_finite_array()
        for name in names:
            column = batch.column(name)
            if name not in self.categorical:
                table[name] = column if is_clean else frames.to_floats("feature", name, column)
                continue
            rows_of: dict[Category | None, list[int]] = {}
            for row, value in enumerate(frames.to_list(column)):
                rows_of.setdefault(category_of(name, value), []).append(row)
            wanted = [c for c in rows_of if c is not None and (known is None or c in known)]
            limits.check_columns(len(table) + len(wanted), 0)
            for category in wanted:
                table[category] = np.full(batch.n_rows, np.nan)
                table[category][rows_of[category]] = 1.0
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


class RawEncoder(Encoder):
    """Reads text, dates, times and durations too. A column keeps the kind of its first value.

    The names of a column's cells record its kind, so the layout is still all that it knows.
    """

    def _take(self, layout: Layout) -> None:
        super()._take(layout)
        cells = self.features.names
        self._kinds = {feature_of(cell): kinds.kind_of_cell(cell) for cell in cells}
        self._places: dict[Name, list[int]] = {name: [] for name in self._kinds}
        for place, cell in enumerate(cells):
            self._places[feature_of(cell)].append(place)
        self._blank = [when_absent(cell, self.absent) for cell in cells]
        self.is_plain = not self.ignore
        self.n_names = len(self._kinds) if self.is_plain else _NO_QUICK_WAY
        readers = [
            (name, kind.read, self._places[name])
            for name, kind in self._kinds.items()
            if kind is not kinds.NUMBER
        ]
        if readers:
            self.usual_row = _quick_reader([feature_of(cell) for cell in cells], readers)

    def _kind(self, name: Name) -> kinds.Kind | None:
        return kinds.LABEL if name in self.categorical else self._kinds.get(name)

    def row(self, x: Record, new: dict[Name, float] | None = None) -> list[float]:
        check_mapping("feature", x)
        cells = self._blank.copy()
        for name, given in x.items():
            if (kind := self._kinds.get(name)) is not None:
                value = kinds.read(kind, name, given)
                for place in self._places[name]:
                    cells[place] = value
            elif new is not None and name not in self.ignore:
                kind = self._kind(name) or kinds.kind_of(name, given)
                if kind and not math.isnan(value := kinds.read(kind, name, given)):
                    new |= dict.fromkeys(kind.cells(name), value)
                    if kind is kinds.TEXT:
                        kinds.warn_if_misread(name, given)
        return cells

    def _read(self, batch: Batch, names: Sequence[Name], known: Collection[Name] | None) -> Table:
        limits.check_columns(len(names), 0)
        table: Table = {}
        for name in names:
            kind, values = kinds.read_column(self._kind(name), name, batch.column(name))
            table |= dict.fromkeys(kind.cells(name), values)
        return table


def _quick_reader(
    sources: Sequence[Name], readers: Sequence[tuple[Name, Callable[[Any], float], list[int]]]
) -> Callable[[Record], list[Any]]:
    get = operator.itemgetter(*sources, sources[0])  # one more, so that it always gives a tuple

    def read_row(x: Record) -> list[Any]:
        cells = [math.nan if cell is None else cell for cell in get(x)]
        cells.pop()
        for name, read, places in readers:
            value = read(x[name])
            for place in places:
                cells[place] = value
        return cells

    return read_row

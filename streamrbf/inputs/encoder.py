"""`Encoder`: names and labels to numbered columns, for dicts, frames, Dask and the commands."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.bags import Bags
from streamrbf.core.dataset import Rows
from streamrbf.inputs import columns, dates, frames, kinds, limits, quick, series, sparse, spelling
from streamrbf.inputs.columns import (
    NO_COLUMNS,
    WORDS,
    Category,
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
from streamrbf.inputs.kinds import Kind
from streamrbf.numerics.state import Array

_HASHED_ROWS = 1024


class Features(Table):
    """A batch's checked cells and, for each cell that has bags, the bag of each of its values."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self.bags: dict[Name, dict[float, bytes]] = {}


class Encoder:
    """Knows a model's columns, and reads them. It never changes: `over` makes a wider one.

    With `takes_raw_rows`, a column may be of any of the `kinds`, and keeps that of its first value.
    The names of its cells record the kind, so the layout is all that the encoder has learned.
    Without it, a column holds numbers or, if it is `categorical`, labels that become indicators.

    With `takes_bags`, words and tags are put in bags, as are numbers that outgrow the columns.
    """

    def __init__(
        self, parameters: Mapping[str, Any], takes_raw_rows: bool, takes_bags: bool = False
    ) -> None:
        self.takes_raw_rows, self.takes_bags = takes_raw_rows, takes_bags
        self.categorical: Sequence[Name] = parameters["categorical"] or ()
        self.ignore: Sequence[Name] = parameters["ignore"] or ()
        self.absent = 0.0 if parameters["absent"] == "zero" else math.nan
        self._infers_indicators = parameters["absent"] == "auto"
        self._take(NO_COLUMNS)

    def _take(self, layout: Layout) -> None:
        self.features, self.targets = layout
        cells = self.features.names
        # The user's own names for the features, in the user's order.
        self.names = tuple(dict.fromkeys(map(feature_of, self.features.as_given)))
        self._kinds = {feature_of(cell): kinds.kind_of_cell(cell) for cell in cells}
        self._blank = [columns.when_absent(cell, self.absent) for cell in cells]
        zones = filter(is_zone, reversed(self.features.marks))
        self._first_zones = {zone.feature: zone.cell for zone in zones}
        self._numbers = [cell for cell in cells if not isinstance(cell, Reading)]
        self._when_absent = dict.fromkeys([*self._kinds, *self.ignore]) | dict.fromkeys(
            self._numbers, self.absent
        )
        self._named = {*self._kinds, *self.categorical, *self.ignore}
        self.hashes_numbers = sparse.CELL in self.features.position
        bagged = [cell for cell in cells if self._has_bags(cell, self.features.marks)]
        # The cells that have bags, each with its column, its place and its salt.
        self._bagged = {
            cell: (feature_of(cell), self.features.position[cell], found.salt)
            for cell, found in zip(bagged, kinds.cells_of(bagged), strict=True)
        }
        salts = {feature: salt for feature, _, salt in self._bagged.values()}
        self._read_known = quick.reader(self.features, self._kinds, salts)
        # A quick way to read a dict of `n_names` names or, if numbers are hashed, of any.
        usual = self._read_any_names if self.hashes_numbers else self._read_known
        readers = [usual, self._read_any_names]
        # Numbers alone are read as quickly as they are compared, and tags may change in place.
        if len(self._numbers) < len(cells) and kinds.TAGS not in self._kinds.values():
            readers = list(map(quick.remembering, readers))
        self.usual_row, self._any_row = readers
        self.is_quick = not (self.ignore or (self.categorical and not self.takes_raw_rows))
        self.n_names = len(self.names)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["usual_row", "_any_row", "_read_known", "_kinds"])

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

    def _has_bags(self, cell: Name, marks: Collection[Name]) -> bool:
        if not (self.takes_bags and kinds.is_category(cell)):
            return False
        kind = kinds.kind_of_cell(cell)
        return kind in (kinds.TAGS, kinds.SPARSE) or Reading(feature_of(cell), WORDS) in marks

    def _in_learned_zone(self, name: Name, cells: dict[Name, Any]) -> dict[Name, Any]:
        """A column's cells, of one row or of many, with dates from other zones in its first."""
        if name not in self._first_zones:
            return cells
        convert = np.vectorize(dates.converted, [float], excluded={2})
        for zone in [cell for cell in cells if is_zone(cell) and cell not in self.features.marks]:
            dated = [cell for cell in cells if kinds.is_date(cell)]
            wall, offsets = np.array(cells[dated[0]]), np.asarray(cells[zone])
            rows = ~np.isnan(offsets)
            wall[rows] = convert(wall[rows], offsets[rows], self._first_zones[name])
            cells |= dict.fromkeys(dated, wall[()])
        return cells

    # A dict.

    def row(self, x: Record, new: dict[Name, float] | None = None) -> list[float]:
        """The checked values of the known cells.

        A row to learn comes with `new`, which is given the cells and marks that it would add.
        """
        return self.row_and_bags(x, new)[0]

    def row_and_bags(
        self, x: Record, new: dict[Name, float] | None = None
    ) -> tuple[list[float], Bags]:
        """As `row`, with its bags."""
        columns.check_mapping("feature", x)
        if self.takes_raw_rows and type(x) is dict:
            with contextlib.suppress(KeyError, TypeError, OverflowError):
                row, bags = self._any_row(x)
                if not any(map(math.isinf, row)):
                    return list(map(float, row)), bags
        numbers, rest = self._split_numbers(x) if self.hashes_numbers else ({}, x)
        limits.check_entries(len(rest))
        row = self._read_row(rest, new)
        if new and self.takes_bags:
            self._hash_if_too_many(row, new)
        bags = {
            int(row[place]) ^ salt: kinds.bag_of(x[feature])
            for cell, (feature, place, salt) in self._bagged.items()
            if cell != sparse.CELL and row[place] == row[place]
        }
        return row, (bags | self._bag_of_numbers(row, numbers) if self.hashes_numbers else bags)

    def _read_any_names(self, x: Record) -> quick.Row:
        """The quick way, though `x` may lack names."""
        numbers, rest = self._split_numbers(x) if self.hashes_numbers else ({}, x)
        if len(whole := {**self._when_absent, **rest}) > len(self._when_absent):
            raise KeyError
        found = self._read_known(whole)
        if self.hashes_numbers:
            found = (row := list(found[0])), {**found[1], **self._bag_of_numbers(row, numbers)}
        return found

    def _bag_of_numbers(self, row: list[float], numbers: Mapping[Name, float]) -> dict[int, bytes]:
        """It also fills a cell of the row."""
        (_, place, salt), bag = self._bagged[sparse.CELL], sparse.bag_of_dict(numbers)
        row[place] = sparse.code_of_bytes(bag)
        return {int(row[place]) ^ salt: bag}

    def _may_be_number(self, name: Name) -> bool:
        return self._kind(name) in (None, kinds.NUMBER) and name not in self.ignore

    def _split_numbers(self, x: Record) -> tuple[dict[Name, float], Record]:
        """All of a row's numbers, and the entries that have columns or may get them."""
        limits.check_entries(len(x))
        numbers, rest = {}, {}
        for name, value in x.items():
            if name not in self._named and type(value) in (float, int) and abs(value) < 1e300:
                if value:
                    numbers[name] = value
                continue
            is_known = name in self._kinds
            if self._may_be_number(name) and (is_known or kinds.is_number(value)):
                for _, number in kinds.read(kinds.NUMBER, name, value):
                    numbers[name] = number
                if not is_known:
                    continue
            rest[name] = value
        return numbers, rest

    def entry_names(self, x: Record, words: bool) -> Iterator[tuple[int, Name, list[Name]]]:
        """For the row's bag of numbers and, if asked, the others: its place, column and names."""
        row = self.row(x)
        for cell, (feature, place, _) in self._bagged.items():
            if cell == sparse.CELL:
                yield place, feature, sparse.names_in_bag(self._split_numbers(x)[0])
            elif words and row[place] == row[place]:
                yield place, feature, [f"{feature}: {word}" for word in kinds.words_of(x[feature])]

    def _hash_if_too_many(self, row: list[float], new: dict[Name, float]) -> None:
        names = [name for name in new if not isinstance(name, Reading)]
        known = [row[self.features.position[name]] for name in self._numbers]
        if sparse.outgrows_columns(known, [new[name] for name in names]):
            for name in names:
                del new[name]
            new[sparse.CELL] = 0.0

    def _read_row(self, x: Record, new: dict[Name, float] | None) -> list[float]:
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
                elif new is not None and number == number and cell not in self.features.marks:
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

    def table(self, batch: Batch, chosen: Any = None, is_set: bool = False) -> Features:
        """Every column to learn from, checked, in the `chosen` rows.

        The rows come one after another, unless they are a set that is fitted at once.
        """
        batch = self._matched(batch)
        names = [name for name in batch.names if name not in self.ignore]
        table = self._read_batch(batch, names, is_to_learn=True)
        rows = np.arange(batch.n_rows)
        if chosen is not None and not chosen.all():
            table, rows = {name: column[chosen] for name, column in table.items()}, rows[chosen]
        return self._with_bags(table, batch, rows, self._first_hashed_row(table, batch, is_set))

    def known_table(self, batch: Batch) -> Features:
        """The columns to predict from, checked."""
        batch, width = self._matched(batch), self.features.array_width
        if batch.frame is None and width and batch.width != width:
            raise ValueError(
                f"X has {batch.width} columns, but the model learned from arrays of {width}: "
                "give the same columns in the same order, with NaN for one that is missing"
            )
        names = [name for name in batch.names if name in self._kinds]
        if self.hashes_numbers:
            limits.check_dense(len(batch.names))
            new = (name for name in batch.names if name not in self._named)
            names += [name for name in new if series.holds_numbers(batch.column(name))]
        elif self.names and not names and batch.matrix is None:
            raise ValueError(
                f"none of the columns {batch.names[:20]} is known to this model, "
                f"which expects {list(self.names)}"
            )
        table = self._read_batch(batch, names, is_to_learn=False)
        rows = np.arange(batch.n_rows)
        return self._with_bags(table, batch, rows, 0 if self.hashes_numbers else None)

    def _first_hashed_row(self, table: Table, batch: Batch, is_set: bool) -> int | None:
        if self.hashes_numbers or (batch.matrix and not batch.matrix.is_among(self._numbers)):
            return 0
        numbers = {name: table[name] for name in table if not isinstance(name, Reading)}
        if not self.takes_bags or len({*numbers, *self._numbers}) <= sparse.FEW_NUMBERS:
            return None
        if is_set:
            return 0 if len(numbers) > limits.MAX_FEATURES else None
        firsts = frames.first_rows(numbers, self.features.position)
        return sparse.first_sparse_row(numbers, self._numbers, firsts)

    def _with_bags(self, table: Table, batch: Batch, rows: Any, start: int | None) -> Features:
        """`table` has these rows of the batch. Its numbers are hashed from its row `start` on."""
        features, marks = Features(table), {*self.features.marks, *table}
        for cell in (cell for cell in table if self._has_bags(cell, marks)):
            values = frames.to_list(batch.column(feature_of(cell)))
            found = dict(zip(table[cell].tolist(), rows.tolist(), strict=True))
            features.bags[cell] = {c: kinds.bag_of(values[found[c]]) for c in found if c == c}
        if start is not None:
            numbers = {name: table[name] for name in table if not isinstance(name, Reading)}
            for name in numbers.keys() - self.features.position.keys():
                if np.isnan(numbers[name][:start]).all():
                    del features[name]
            bags = list(self._bags_of_numbers(numbers, batch, rows, start))
            codes = list(map(sparse.code_of_bytes, bags))
            features[sparse.CELL] = np.r_[np.full(start, np.nan), codes]
            features.bags[sparse.CELL] = dict(zip(codes, bags, strict=True))
        return features

    def _bags_of_numbers(
        self, numbers: Table, batch: Batch, rows: Any, start: int
    ) -> Iterator[bytes]:
        names = [name for name in numbers if batch.matrix is None or name in batch.names]
        hashes, unwanted = sparse.hashes_of(names), sparse.hashes_of(self.ignore)
        for first in range(start, len(rows), _HASHED_ROWS):
            block = slice(first, min(first + _HASHED_ROWS, len(rows)))
            for row, values in zip(
                rows[block], frames.stack(numbers, names, block, 0), strict=True
            ):
                if batch.matrix is None:
                    yield sparse.bag_of_numbers(hashes, values)
                    continue
                more, entries = batch.matrix.row(row)
                entries = np.where(np.isin(more, unwanted), 0, entries) if self.ignore else entries
                yield sparse.bag_of_numbers(
                    *map(np.concatenate, [(hashes, more), (values, entries)])
                )

    def _matched(self, batch: Batch) -> Batch:
        """The batch, unless it misspells a name. An index of dates need not have the right one."""
        if batch.is_index and list(self._kinds.values()) == [kinds.DATE]:
            return Batch(batch.index_as(self.names[0]))
        if (
            self.absent != 0 and not self.hashes_numbers
        ):  # or else names come and go, as the words of a text do
            frames.check_spelling(batch, self.names, self.ignore)
        return batch

    def _read_batch(self, batch: Batch, names: Sequence[Name], is_to_learn: bool) -> Table:
        if self.takes_bags:
            limits.check_dense(len(names))
        else:
            limits.check_columns(len(names), 0)
        table: Table = {}
        if batch.matrix is not None:  # as a dict would, it leaves out what it lacks
            absent = 0.0 if self.features.array_width or batch.frame is not None else self.absent
            table = batch.matrix.columns(self._numbers, absent)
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

    def bags(self, features: Features, rows: Any = slice(None)) -> Bags:
        """Those of some rows of a table."""
        return {
            int(code) ^ salt: features.bags[cell][code]
            for cell, (_, _, salt) in self._bagged.items()
            if cell in features.bags
            for code in features[cell][rows].tolist()
            if code == code
        }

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

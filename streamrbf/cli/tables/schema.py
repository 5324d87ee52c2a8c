"""Turning a table's rows into a model's features and targets."""

from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from streamrbf.cli.tables.cells import MISSING_CLASS, Numbers, as_category
from streamrbf.cli.tables.dates import Ambiguous, Dates, read_duration, read_time
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.names import listed, position
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.terminal import notice

Values = dict[Hashable, Any]

CHUNK_ROWS = 8192
ARROW_TYPES = {Kind.NUMBER: "float64", Kind.CATEGORY: "string", Kind.CLASS: "string"}
ARROW_TYPES |= {Kind.DATE: "timestamp[us]", Kind.TIME: "time64[us]", Kind.DURATION: "duration[us]"}


class BadRow(ValueError):
    """A fault that belongs to one row, so the rows after it can still be used."""


class Column(NamedTuple):
    """`name` is the model's name for the column, which the file may spell otherwise."""

    name: Hashable
    position: int
    kind: Kind = Kind.NUMBER


@dataclass
class Schema:
    """The columns that a model reads from a table."""

    features: list[Column]
    targets: list[Column]
    numbers: Numbers
    dates: Dates
    left_out: dict[str, Kind] = field(default_factory=dict)
    guessed_text: list[Column] = field(default_factory=list)  # only the sample vouches for these
    skips_bad_rows: bool = False

    @property
    def columns(self) -> list[Column]:
        return self.features + self.targets

    @property
    def target_names(self) -> list[Hashable]:
        return [column.name for column in self.targets]

    def names_of(self, kind: Kind) -> list[Hashable]:
        return [column.name for column in self.features if column.kind is kind]

    def split(self, row: Row) -> tuple[Values, Values]:
        """Return the row's features and its targets, with None for what is missing."""
        if row.fault:
            raise BadRow(f"{row.place}: {row.fault}.")
        return self._read(row, self.features), self._read(row, self.targets)

    def within(self, header: list[str], source: str, without: Container[str] = ()) -> "Schema":
        """Return the same columns, where another header has them."""
        features, targets = (
            [Column(n, position(n, header, source), kind) for n, _, kind in own if n not in without]
            for own in (self.features, self.targets)
        )
        return replace(self, features=features, targets=targets)

    def collect(self, rows: Iterable[Row]) -> pa.Table:
        """Return the features and targets of all rows."""
        types = [(str(c.name), ARROW_TYPES[c.kind]) for c in self.columns]
        values = ((*x.values(), *y.values()) for x, y in self.sound(rows))
        layout, batches = pa.schema(types), []
        while chunk := list(islice(values, CHUNK_ROWS)):
            batches.append(pa.record_batch(list(zip(*chunk, strict=True)), schema=layout))
        return pa.Table.from_batches(batches, layout)

    def announce(self) -> None:
        """Say which columns are not taken as numbers, and refuse a table with no features."""
        if self.left_out:
            reasons = (f"{name!r} ({kind.value})" for name, kind in self.left_out.items())
            notice(f"Left out: {', '.join(reasons)}.")
        if {Kind.DATE, Kind.FREE_TEXT}.intersection(self.left_out.values()):
            notice("--model auto uses dates, times and text of many values.")
        for kind in ARROW_TYPES:
            if kind is not Kind.NUMBER and (names := self.names_of(kind)):
                notice(f"Read as {kind.value}: {listed(names)}.")
        if not self.features:
            raise ValueError("No column is left to predict from. See --columns and --categorical.")

    def sound(self, rows: Iterable[Row]) -> Iterator[tuple[Values, Values]]:
        """Split each row, and report or raise for a bad one."""
        for row in rows:
            try:
                yield self.split(row)
            except BadRow as error:
                if not self.skips_bad_rows:
                    raise
                notice(f"Skipped {error}")

    def _read(self, row: Row, columns: list[Column]) -> Values:
        values = {}
        cells, as_number, number = row.cells, self.numbers.read, Kind.NUMBER
        for name, i, kind in columns:
            try:
                values[name] = as_number(cells[i]) if kind is number else self._text(cells[i], kind)
            except ValueError as error:
                fault = ValueError if isinstance(error, Ambiguous) else BadRow
                hint = " A target of classes needs --classify." * (columns is self.targets)
                raise fault(f"{row.place}, column {name!r}: {error}.{hint}") from None
        return values

    def _text(self, cell: object, kind: Kind) -> object:
        text = as_category(cell, MISSING_CLASS) if kind is Kind.CLASS else as_category(cell)
        if text is None or kind in (Kind.CATEGORY, Kind.CLASS):
            return text
        if kind is Kind.DATE:
            return self.dates.read(text)
        return read_time(text) if kind is Kind.TIME else read_duration(text)

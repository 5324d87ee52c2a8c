"""Turning a table's rows into a model's features and targets."""

from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from streamrbf.cli.tables.cells import Numbers, as_category
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.names import listed, position
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.terminal import notice

CHUNK_ROWS = 8192
ARROW_TYPES = {Kind.NUMBER: pa.float64(), Kind.CATEGORY: pa.string()}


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
    left_out: dict[str, Kind] = field(default_factory=dict)
    guessed_text: list[Column] = field(default_factory=list)  # only the sample vouches for these
    skips_bad_rows: bool = False

    @property
    def columns(self) -> list[Column]:
        return self.features + self.targets

    @property
    def target_names(self) -> list[Hashable]:
        return [column.name for column in self.targets]

    @property
    def categories(self) -> list[Hashable]:
        return [column.name for column in self.features if column.kind is Kind.CATEGORY]

    def split(self, row: Row) -> tuple[dict[Hashable, Any], dict[Hashable, Any]]:
        """Return the row's features and its targets, with None for what is missing."""
        if row.fault:
            raise BadRow(f"{row.place}: {row.fault}.")
        return self._read(row, self.features), self._read(row, self.targets)

    def within(self, header: list[str], source: str, without: Container[str] = ()) -> "Schema":
        """Return the same columns, as features, where another header has them."""
        kept = (column for column in self.columns if column.name not in without)
        moved = [c._replace(position=position(c.name, header, source)) for c in kept]
        return replace(self, features=moved, targets=[])

    def collect(self, rows: Iterable[Row]) -> pa.Table:
        """Return the features and targets of all rows."""
        types = [(str(c.name), ARROW_TYPES[c.kind]) for c in self.columns]
        layout, values = pa.schema(types), self._values(rows)
        batches = []
        while chunk := list(islice(values, CHUNK_ROWS)):
            batches.append(pa.record_batch(list(zip(*chunk, strict=True)), schema=layout))
        return pa.Table.from_batches(batches, layout)

    def announce(self) -> None:
        """Say which columns are not taken as numbers, and refuse a table with no features."""
        if self.left_out:
            reasons = (f"{name!r} ({kind.value})" for name, kind in self.left_out.items())
            notice(f"Left out: {', '.join(reasons)}.")
        if self.categories:
            notice(f"Read as categories: {listed(self.categories)}.")
        if not self.features:
            raise ValueError("No column is left to predict from. See --columns and --categorical.")

    def _values(self, rows: Iterable[Row]) -> Iterator[tuple[object, ...]]:
        for row in rows:
            try:
                x, y = self.split(row)
                yield *x.values(), *y.values()
            except BadRow as error:
                if not self.skips_bad_rows:
                    raise
                notice(f"Skipped {error}")

    def _read(self, row: Row, columns: list[Column]) -> dict[Hashable, Any]:
        values = {}
        cells, as_number, number = row.cells, self.numbers.read, Kind.NUMBER
        for name, i, kind in columns:
            try:
                values[name] = as_number(cells[i]) if kind is number else as_category(cells[i])
            except ValueError as error:
                raise BadRow(f"{row.place}, column {name!r}: {error}.") from None
        return values

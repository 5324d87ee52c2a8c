"""Turning a table's rows into a model's features and targets."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from streamrbf.cli.tables.cells import Numbers, as_category
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.names import listed
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.terminal import notice

CHUNK_ROWS = 8192


class BadRow(ValueError):
    """A fault that belongs to one row, so the rows after it can still be used."""


class Column(NamedTuple):
    """`name` is the model's name for the column, which the file may spell otherwise."""

    name: Hashable
    position: int
    is_text: bool = False


@dataclass
class Schema:
    """The columns that a model reads from a table."""

    features: list[Column]
    targets: list[Column]
    numbers: Numbers
    left_out: dict[str, Kind] = field(default_factory=dict)

    @property
    def target_names(self) -> list[Hashable]:
        return [column.name for column in self.targets]

    def split(self, row: Row) -> tuple[dict[Hashable, Any], dict[Hashable, Any]]:
        """Return the row's features and its targets, with None for what is missing."""
        if row.fault:
            raise BadRow(f"{row.place}: {row.fault}.")
        return self._read(row, self.features), self._read(row, self.targets)

    def collect(self, rows: Iterable[Row]) -> pa.Table:
        """Return the features and targets of all rows."""
        layout = pa.schema(
            (str(column.name), pa.string() if column.is_text else pa.float64())
            for column in self.features + self.targets
        )
        values = ((*x.values(), *y.values()) for x, y in map(self.split, rows))
        batches = []
        while chunk := list(islice(values, CHUNK_ROWS)):
            batches.append(pa.record_batch(list(zip(*chunk, strict=True)), schema=layout))
        return pa.Table.from_batches(batches, layout)

    def leave_out(self, column: Column, kind: Kind) -> None:
        self.features.remove(column)
        self.left_out[str(column.name)] = kind

    def announce(self) -> None:
        """Say which columns are not taken as numbers, and refuse a table with no features."""
        if self.left_out:
            reasons = (f"{name!r} ({kind.value})" for name, kind in self.left_out.items())
            notice(f"Left out: {', '.join(reasons)}.")
        if texts := [column.name for column in self.features if column.is_text]:
            notice(f"Read as categories: {listed(texts)}.")
        if not self.features:
            raise ValueError("No column is left to predict from. See --columns and --categorical.")

    def _read(self, row: Row, columns: list[Column]) -> dict[Hashable, Any]:
        values = {}
        cells, as_number = row.cells, self.numbers.read
        for name, i, is_text in columns:
            try:
                values[name] = as_category(cells[i]) if is_text else as_number(cells[i])
            except ValueError as error:
                raise BadRow(f"{row.place}, column {name!r}: {error}.") from None
        return values

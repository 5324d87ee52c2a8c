"""Which columns of a table a model reads, and turning its rows into features and targets."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.contents import Content, content_of
from streamrbf.cli.tables.dates import Ambiguous
from streamrbf.cli.tables.names import listed
from streamrbf.cli.tables.rows import BLOCK_ROWS, Block, Parts, Row
from streamrbf.cli.tables.values import ARROW_TYPES, Reader, cells_of
from streamrbf.cli.terminal import notice

Values = dict[Hashable, Any]


class BadRow(ValueError):
    """A fault that belongs to one row, so the rows after it can still be used."""


class Column(NamedTuple):
    """`name` is the model's name for the column, and `key` the table's."""

    name: Hashable
    key: str
    kind: Content = Content.NUMBER


@dataclass
class Schema:
    """The columns that a model reads. Others of a `usable` kind join at their first values."""

    reader: Reader
    features: list[Column]
    targets: list[Column]
    usable: Collection[Content] = ()
    chosen: Collection[str] = ()  # if there are any, only these may join, and they must
    decided: set[str] = field(default_factory=set)
    left_out: dict[str, Content] = field(default_factory=dict)
    is_announced: bool = False
    needs_every_feature: bool = False

    @property
    def columns(self) -> list[Column]:
        return self.features + self.targets

    @property
    def target_names(self) -> list[Hashable]:
        return [column.name for column in self.targets]

    def names_of(self, kind: Content) -> list[Hashable]:
        return [column.name for column in self.features if column.kind is kind]

    def undecided(self, keys: Iterable[str]) -> list[str]:
        waiting = (key for key in keys if key not in self.decided) if self.usable else ()
        return [key for key in waiting if not self.chosen or key in self.chosen]

    def decide(self, key: str, cells: Sequence[object]) -> None:
        """Make a column a feature or leave it out, unless these cells of it are all missing."""
        cells = [cell for cell in cells if as_category(cell, self.reader.marks)]
        raw = Content.DATE in self.usable
        kind = content_of(None if self.chosen else key, cells, raw, key in self.reader.typed)
        if kind is Content.EMPTY:
            return
        self.decided.add(key)
        if kind in self.usable:
            self.features.append(Column(key, key, kind))
        elif self.chosen:
            raise ValueError(
                f"Column {key!r} holds {kind.value}. Turn it into numbers, name it in "
                "--categorical or, for dates and text, use --model auto."
            )
        else:
            self.left_out[key] = kind
        if self.is_announced:
            fate = "Left out" if key in self.left_out else "Added"
            notice(f"{fate}: {key!r} ({kind.value}), which the first rows lack.")

    def announce(self) -> None:
        """Say which columns are not taken as numbers."""
        self.is_announced = True
        if self.left_out:
            reasons = (f"{name!r} ({kind.value})" for name, kind in self.left_out.items())
            notice(f"Left out: {', '.join(reasons)}.")
        if {Content.DATE, Content.FREE_TEXT}.intersection(self.left_out.values()):
            notice("--model auto uses dates, times and text of many values.")
        for kind in ARROW_TYPES:
            if kind is not Content.NUMBER and (names := self.names_of(kind)):
                notice(f"Read as {kind.value}: {listed(names)}.")

    def no_features(self) -> ValueError:
        use = "predict from" if self.targets else "watch"
        return ValueError(f"No column is left to {use}. See --columns and --categorical.")

    def split(self, row: Row) -> tuple[Values, Values] | None:
        """Return the row's features and targets, with None for what is missing; or skip it."""
        try:
            if row.fault:
                raise BadRow(f"{row.place}: {row.fault}.")
            x, y = self._read(row, self.features), self._read(row, self.targets)
            if self.needs_every_feature and (empty := [name for name in x if x[name] is None]):
                raise BadRow(f"{row.place}, column {empty[0]!r}: a coordinate is missing.")
            if row.cells.keys() <= self.decided:
                return x, y
            for key in self.undecided(row.cells):
                self.decide(key, [row.cells[key]])
            return x | self._read(row, self.features[len(x) :]), y
        except BadRow as error:
            if not self.reader.spelling.skips_bad_rows:
                raise
            notice(f"Skipped {error}")
            return None

    def batches(self, parts: Parts) -> Iterator[tuple[Iterable[Row], pa.Table]]:
        """Yield runs of sound rows, each with a table of its features and targets."""
        for kind, run in groupby(parts, type):
            for part in run if kind is Block else [run]:
                if not isinstance(part, Block):
                    yield from self._by_row(part)  # type: ignore[arg-type]
                elif (data := self._by_column(part)) is None:
                    yield from self._by_row(part.rows())  # which names the fault and its line
                else:
                    yield part.rows(), data

    def collect(self, parts: Parts) -> pa.Table:
        """Return the features and targets of all rows."""
        tables = [data for _, data in self.batches(parts)]
        return pa.concat_tables([self._table([]), *tables], promote_options="default")

    def labelled(self, rows: pa.Table, source: str) -> pa.Table:
        """Return those of the collected rows that have a target."""
        if not len(rows):
            raise ValueError(f"{source} has a header but no rows that can be read.")
        kept = rows.filter(reduce(pc.or_, (rows[str(n)].is_valid() for n in self.target_names)))
        if not len(kept):
            raise ValueError(f"No row of {source} has a value of {listed(self.target_names)}.")
        if len(kept) < len(rows):
            notice(f"Rows left out for want of a target: {len(rows) - len(kept):,}.")
        return kept

    def _by_column(self, block: Block) -> pa.Table | None:
        columns, read = block.columns, self.reader.read_column
        for key in self.undecided(columns):
            self.decide(key, cells_of(columns[key].drop_null()))
        with suppress(ValueError, KeyError, pa.ArrowException):
            data = pa.table({str(n): read(kind, columns[key]) for n, key, kind in self.columns})
            needed = self.features if self.needs_every_feature else ()
            return None if any(data[str(column.name)].null_count for column in needed) else data
        return None

    def _by_row(self, rows: Iterator[Row]) -> Iterator[tuple[list[Row], pa.Table]]:
        while chunk := list(islice(rows, BLOCK_ROWS // 4)):
            sound, values, fault = [], [], None
            try:
                for row in chunk:
                    if found := self.split(row):
                        sound.append(row)
                        values.append(found[0] | found[1])
            except BadRow as error:
                fault = error
            if sound:
                yield sound, self._table(values)
            if fault:
                raise fault

    def _table(self, rows: list[Values]) -> pa.Table:
        types = {name: ARROW_TYPES[kind] for name, _, kind in self.columns}
        return pa.table({str(n): pa.array([r.get(n) for r in rows], types[n]) for n in types})

    def _read(self, row: Row, columns: list[Column]) -> Values:
        values, read = {}, self.reader.read
        for name, key, kind in columns:
            try:
                values[name] = read(kind, row.cells.get(key))
            except ValueError as error:
                fault = ValueError if isinstance(error, Ambiguous) else BadRow
                raise fault(
                    f"{row.place}, column {name!r}: {error}.{self._hint(row, key)}"
                ) from None
        return values

    def _hint(self, row: Row, key: str) -> str:
        texts = [str(row.cells.get(k)) for _, k, kind in self.columns if kind is Content.NUMBER]
        if len(texts) > 1 and not any(re.search(r"^\W*\d", text) for text in texts):
            return " The row looks like an extra line of the header, such as one of units."
        if any(key == column.key for column in self.targets):
            return " A target of classes needs --classify." * bool(self.usable)
        takes_labels = bool(self.usable) and not self.needs_every_feature
        return " A column of labels needs --categorical." * takes_labels

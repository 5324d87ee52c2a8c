"""The CSV that `predict` and `stream` write: the input's columns, then the predictions."""

import csv
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

from streamrbf.cli.classes import has_types
from streamrbf.cli.tables.cells import BOOLEANS, as_text, readings
from streamrbf.cli.tables.kinds import Kind, kind_of
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import notice

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]\s*\S")


class Output:
    """Writes commas and decimal points, however the input was spelled."""

    def __init__(
        self, table: Table, schema: Schema, added: list[str], *, flush: bool, defuse: bool
    ) -> None:
        self._plain = csv.writer(sys.stdout, lineterminator="\n")
        self._quoted = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_ALL)
        self._numbers = schema.numbers
        self._table, self._schema = table, schema
        self._flush = flush
        self._spell_class = _spelled if has_types(table) else as_text
        self._defuse = defuse
        names = [*table.header_as_saved, *(_unused(name, table.header) for name in added)]
        self._write(list(map(str, names)), [])

    def write(self, row: Row, predictions: Sequence[Any]) -> None:
        cells = [cell if isinstance(cell, str) else _spelled(cell) for cell in row.cells]
        if self._numbers.mark == ",":
            self._respell_numbers(row, cells)
        if not isinstance(predictions[0], float):  # A class is the user's text, as cells are.
            cells.append(self._spell_class(predictions[0]))
            predictions = predictions[1:]
        self._write(cells, predictions)

    def _respell_numbers(self, row: Row, cells: list[str]) -> None:
        for i, is_sure in self._numeric_columns.items():
            text = cells[i].strip()
            is_number = "," in text or (is_sure and text.casefold() not in BOOLEANS)
            if is_number and type(row.cells[i]) is str:
                with suppress(ValueError):
                    cells[i] = self._numbers.plain(text)

    @cached_property
    def _numeric_columns(self) -> dict[int, bool]:
        """The positions of numbers, each with whether a cell without a comma is surely one.

        In a column that the model does not read, `1.200` may be a code, unless others have commas.
        """
        used = self._schema.columns
        numeric = {column.position: True for column in used if column.kind is Kind.NUMBER}
        for i in set(range(len(self._table.header))) - {column.position for column in used}:
            cells = self._table.sampled(i)
            if kind_of(self._table.header[i], cells) is Kind.NUMBER:
                numeric[i] = any("," in as_text(cell) for cell in cells)
        return numeric

    def _write(self, cells: list[str], predictions: Sequence[float | None]) -> None:
        if self._defuse:
            cells = list(map(_defused, cells))
        # Before Python 3.13 the csv module does not always quote a lone carriage return.
        writer = self._quoted if "\r" in "".join(cells) else self._plain
        writer.writerow([*cells, *predictions])
        if self._flush:
            sys.stdout.flush()


def _defused(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. A signed number is no formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not readings(cell.strip()) else cell


def _spelled(cell: object) -> str:
    return as_text(cell).lower() if isinstance(cell, bool) else as_text(cell)


def _unused(name: str, header: list[str]) -> str:
    if name not in header:
        return name
    unused = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in header)
    notice(f"The input already has a column {name!r}, so the new one is {unused!r}.")
    return unused

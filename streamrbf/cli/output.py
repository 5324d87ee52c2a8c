"""The CSV that commands write: the input's columns, then the predictions."""

import csv
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from streamrbf.cli.tables.cells import BOOLEANS, as_text, readings
from streamrbf.cli.tables.contents import Content, content_of
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import notice

# A leading space already makes a cell text to a spreadsheet.
_FORMULA = re.compile(r"[\t\r\n]*[-=+@＝＋－＠]\s*\S")


class Output:
    """Writes commas and decimal points, however the input was spelled."""

    def __init__(
        self, table: Table, schema: Schema, added: list[str], *, flush: bool, defuse: bool
    ) -> None:
        self._table, self._schema, self._numbers = table, schema, table.reader.numbers
        self._flush, self._defuse = flush, defuse
        self._spell_class = _spelled if table.has_types else as_text
        # In a column that the model does not read, 1.200 may be a code, unless others have commas.
        self._unused_numbers = {
            key: any("," in as_text(cell) for cell in cells)
            for key in table.header.keys() - {column.key for column in schema.columns}
            if content_of(key, cells := table.sampled(key)) is Content.NUMBER
        }
        self._write([*table.header.values(), *(_unused(name, table.header) for name in added)])

    def write(self, row: Row, predictions: Sequence[Any]) -> None:
        given = self._with_points(row.cells) if self._numbers.mark == "," else row.cells
        cells = [c if type(c) is str else _spelled(c) for c in map(given.get, self._table.header)]
        if not isinstance(predictions[0], float):  # A class is the user's text, as cells are.
            cells.append(self._spell_class(predictions[0]))
            predictions = predictions[1:]
        self._write([*cells, *predictions])

    def _with_points(self, given: dict[str, Any]) -> dict[str, Any]:
        used = {key: True for _, key, kind in self._schema.columns if kind is Content.NUMBER}
        cells = dict(given)
        for key, is_sure in (self._unused_numbers | used).items():
            text = cell.strip() if isinstance(cell := cells.get(key), str) else ""
            if "," in text or (is_sure and text.casefold() not in BOOLEANS):
                with suppress(ValueError):
                    cells[key] = self._numbers.plain(text)
        return cells

    def _write(self, cells: list[Any]) -> None:
        write_row(cells, self._defuse)
        if self._flush:
            sys.stdout.flush()


def write_row(cells: Sequence[Any], defuse: bool) -> None:
    if defuse:
        cells = [_defused(cell) if type(cell) is str else cell for cell in cells]
    # Before Python 3.13 the csv module does not always quote a lone carriage return.
    has_return = "\r" in "".join([cell for cell in cells if type(cell) is str])
    quoting: Any = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
    csv.writer(sys.stdout, lineterminator="\n", quoting=quoting).writerow(cells)


def _defused(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. A signed number is no formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not readings(cell.strip()) else cell


def _spelled(cell: object) -> str:
    return as_text(cell).lower() if isinstance(cell, bool) else as_text(cell)


def _unused(name: str, header: Collection[str]) -> str:
    if name not in header:
        return name
    unused = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in header)
    notice(f"The input already has a column {name!r}, so the new one is {unused!r}.")
    return unused

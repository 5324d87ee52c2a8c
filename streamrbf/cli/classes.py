"""From the text of a cell to a classifier's class, and back to the same text."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from streamrbf.cli.tables.cells import MISSING_CLASS, as_category
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Table


class Classes:
    """Gives each class the type that Python would read from the file: 1, True or "007"."""

    def __init__(self, table: Table, schema: Schema, model: Any) -> None:
        self._known = {as_category(known, MISSING_CLASS): known for known in model.classes}
        sampled = table.sampled(schema.targets[0].position)
        cells = [cell for cell in sampled if as_category(cell, MISSING_CLASS)]
        if not has_types(table):
            cells = [_literal(cell.strip()) for cell in cells]
        self._are_text = any(isinstance(value, str) for value in model.classes or cells)

    def __call__(self, text: str) -> Hashable:
        if text not in self._known:
            self._known[text] = text if self._are_text else _literal(text)
        return self._known[text]


def has_types(table: Table) -> bool:
    """Whether the file tells the number 1 from the text "1", as JSON and Parquet do."""
    return any(not isinstance(cell, str) for row in table.sample for cell in row.cells)


def _literal(text: str) -> Hashable:
    """Return the value that is written exactly so, or else the text."""
    for parse in ({"True": True, "False": False}.__getitem__, int, float):
        with suppress(KeyError, ValueError):
            if str(value := parse(text)) == text:
                return value
    return text

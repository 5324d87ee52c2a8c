"""From the text of a cell to a classifier's class, and back to the same text."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from streamrbf.cli.models import is_classifier
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.contents import Content
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Table


class Classes:
    """Gives each class the type that Python would read from the file: 1, True or "007".

    The labels of a model of numbers pass as they are.
    """

    def __init__(self, table: Table, schema: Schema, model: Any) -> None:
        self.are_used = is_classifier(model)
        learned = model.classes if self.are_used else ()
        self._known: dict[Any, Hashable] = {as_category(known, ()): known for known in learned}
        for known in learned:  # These show whether NA is a class, as the table's own do.
            table.reader.read(Content.CLASS, known)
        sampled = table.sampled(schema.targets[0].key) if self.are_used else []
        cells = [cell for cell in sampled if table.reader.read(Content.CLASS, cell)]
        values = cells if table.has_types else [_literal(cell.strip()) for cell in cells]
        self._are_text = any(isinstance(value, str) for value in learned or values)

    def __call__(self, label: Any) -> Any:
        if not self.are_used or label is None:
            return label
        if label not in self._known:
            self._known[label] = label if self._are_text else _literal(label)
        return self._known[label]

    def of(self, column: Any) -> Any:
        """Return an Arrow column of labels as an array."""
        if self.are_used:
            return np.fromiter(map(self, column.to_pylist()), object)
        return np.asarray(column, float)


def _literal(text: str) -> Hashable:
    """Return the value that is written exactly so, or else the text."""
    for parse in ({"True": True, "False": False}.__getitem__, int, float):
        with suppress(KeyError, ValueError):
            if str(value := parse(text)) == text:
                return value
    return text

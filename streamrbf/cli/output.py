"""The CSV that `predict` and `stream` write: the input's columns, then the predictions."""

import csv
import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from streamrbf.cli.models import has_several_targets
from streamrbf.cli.tables.cells import as_text
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.terminal import notice


class Predictor:
    """Gives, for each target in turn, its prediction and, with a coverage, its two bounds."""

    def __init__(
        self, model: Any, targets: Sequence[Hashable], coverage: float | None, *, level: bool
    ) -> None:
        self._model = model
        self._targets = targets if has_several_targets(model) else None
        self._coverage = coverage
        self._level = level
        endings = ["pred"] if coverage is None else ["pred", "lower", "upper"]
        self.names = [f"{target}_{ending}" for target in targets for ending in endings]
        self.per_target = len(endings)

    def __call__(self, x: Mapping[Hashable, Any]) -> list[float | None]:
        results = [self._model.predict_one(x, level=self._level)]
        if self._coverage is not None:
            results += self._model.predict_interval_one(x, self._coverage, level=self._level)
        if self._targets is None:
            return results
        # A target that has not been learned yet gets 0, as in a model of one target, and no bounds.
        return [
            result.get(target, None if i else 0.0)
            for target in self._targets
            for i, result in enumerate(results)
        ]


class Output:
    """Writes commas and decimal points, however the input was spelled."""

    def __init__(self, header: list[str], schema: Schema, added: list[str], *, flush: bool) -> None:
        self._plain = csv.writer(sys.stdout, lineterminator="\n")
        self._quoted = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_ALL)
        self._numbers = schema.numbers
        self._is_text = {c.position: c.is_text for c in schema.features + schema.targets}
        self._flush = flush
        self._write(header + [_unused(name, header) for name in added], [])

    def write(self, row: Row, predictions: Sequence[float | None]) -> None:
        cells = [cell if isinstance(cell, str) else as_text(cell) for cell in row.cells]
        if self._numbers.mark == ",":
            self._respell_numbers(row, cells)
        self._write(cells, predictions)

    def _respell_numbers(self, row: Row, cells: list[str]) -> None:
        for i, cell in enumerate(row.cells):
            # In a column that the model does not read, only a decimal comma marks a number.
            if isinstance(cell, str) and not self._is_text.get(i, "," not in cell):
                with suppress(ValueError):
                    cells[i] = self._numbers.plain(cell.strip())

    def _write(self, cells: list[str], predictions: Sequence[float | None]) -> None:
        # Before Python 3.13 the csv module does not always quote a lone carriage return.
        writer = self._quoted if "\r" in "".join(cells) else self._plain
        writer.writerow([*cells, *predictions])
        if self._flush:
            sys.stdout.flush()


def _unused(name: str, header: list[str]) -> str:
    if name not in header:
        return name
    unused = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in header)
    notice(f"The input already has a column {name!r}, so the new one is {unused!r}.")
    return unused

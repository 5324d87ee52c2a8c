"""The row that every file format produces."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamrbf.cli.tables.cells import Missing, as_category

MOST_BAD_ROWS_AHEAD = 100


class Row(NamedTuple):
    """One record, and where it came from. If it could not be split, `fault` says why."""

    origin: str
    number: int
    cells: Sequence[Any]
    fault: str | None = None

    @property
    def place(self) -> str:
        return f"{self.origin} {self.number}"


class Sheet(NamedTuple):
    """One file's column names as saved, and its rows, read as they are asked for."""

    header: Sequence[object]
    rows: Iterator[Row]
    semicolons: bool = False


def read_ahead(rows: Iterator[Row], n_sound: int) -> list[Row]:
    ahead, n_bad = [], 0
    for row in rows:
        ahead.append(row)
        n_bad += bool(row.fault)
        if len(ahead) - n_bad == n_sound or n_bad == MOST_BAD_ROWS_AHEAD:
            break
    return ahead


def marking_missing(rows: Iterator[Row], marks: Sequence[str]) -> Iterator[Row]:
    def marked(cell: object) -> object:
        return Missing(cell) if (as_category(cell) or "").casefold() in folded else cell

    folded = {text.casefold() for text in map(as_category, marks) if text}
    return (row._replace(cells=list(map(marked, row.cells))) for row in rows) if folded else rows

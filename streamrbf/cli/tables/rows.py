"""The row that every file format produces."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

MOST_BAD_ROWS_AHEAD = 100

Record = TypeVar("Record", bound=tuple)


class Row(NamedTuple):
    """One record, and where it came from. If it could not be split, `fault` says why."""

    origin: str
    number: int
    cells: Sequence[object]
    fault: str | None = None

    @property
    def place(self) -> str:
        return f"{self.origin} {self.number}"


class Sheet(NamedTuple):
    """One file's column names, and its rows, read as they are asked for."""

    header: list[str]
    rows: Iterator[Row]
    semicolons: bool = False


def read_ahead(records: Iterator[Record], n_sound: int) -> list[Record]:
    """Take records, each of which ends in its fault or None, until `n_sound` are sound."""
    ahead = []
    n_bad = 0
    for record in records:
        ahead.append(record)
        n_bad += record[-1] is not None
        if len(ahead) - n_bad == n_sound or n_bad == MOST_BAD_ROWS_AHEAD:
            break
    return ahead

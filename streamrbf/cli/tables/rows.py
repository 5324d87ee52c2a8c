"""What every file format produces: single rows, and blocks of rows that Arrow has parsed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

BLOCK_ROWS = 32_768


class Row(NamedTuple):
    """One record, and where it came from. If it could not be split, `fault` says why."""

    origin: str
    number: int
    cells: dict[str, Any]
    fault: str | None = None

    @property
    def place(self) -> str:
        return f"{self.origin} {self.number}"


class Block(NamedTuple):
    """Arrow's columns, and a slower way to the same cells that knows the place of each."""

    columns: dict[str, Any]
    rows: Callable[[], Iterator[Row]]


Parts = Iterator[Row | Block]


class Sheet(NamedTuple):
    """One file: its format or delimiter, its column names as saved, and its rows."""

    format: str
    header: Sequence[str]
    parts: Parts


def rows_of(parts: Iterable[Row | Block]) -> Iterator[Row]:
    for part in parts:
        yield from part.rows() if isinstance(part, Block) else [part]

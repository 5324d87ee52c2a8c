"""Opening one or more files, or standard input, as one table."""

import glob
import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamrbf.cli.tables.cells import Numbers
from streamrbf.cli.tables.delimited import read_delimited
from streamrbf.cli.tables.json_lines import read_json_lines
from streamrbf.cli.tables.names import listed, position
from streamrbf.cli.tables.parquet import read_parquet
from streamrbf.cli.tables.rows import Row, Sheet, read_ahead

STANDARD_INPUT = "-"
DEFAULT_ENCODING = "utf-8-sig"
SAMPLE_ROWS = 2000
PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
ARCHIVE_SUFFIXES = {".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz"}
JSON_START = re.compile(r"\s*(\[?\s*{|\[\s*$)")  # Arrays too, so that they are named.
DAMAGE = (OSError, EOFError, zlib.error, UnicodeError, OverflowError, pa.ArrowException)


@dataclass(frozen=True)
class Spelling:
    """What the user said about how the files are written."""

    encoding: str = DEFAULT_ENCODING
    decimal_mark: str | None = None


@dataclass
class Table:
    """`rows` yields every row, including those of `sample`, which were read ahead."""

    source: str
    header: list[str]
    sample: list[Row]
    rows: Iterator[Row]
    numbers: Numbers

    def position(self, name: object) -> int:
        return position(name, self.header, self.source)


def expand(patterns: Sequence[str]) -> list[str]:
    """Return the files that the patterns name, each pattern's in sorted order."""
    paths = []
    for pattern in patterns:
        if Path(pattern).is_dir():
            raise ValueError(f"{pattern} is a folder. Name its files, as in '{pattern}/*.parquet'.")
        if pattern == STANDARD_INPUT or Path(pattern).exists():
            paths.append(pattern)
        elif found := sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207 (may be absolute)
            paths += found
        else:
            raise ValueError(f"No file is named {pattern}.")
    return paths


def is_pipe(path: str) -> bool:
    return path == STANDARD_INPUT or not Path(path).is_file()


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() in PARQUET_SUFFIXES


@contextmanager
def open_table(
    paths: Sequence[str], spelling: Spelling, wanted: Sequence[str], *, live: bool = False
) -> Iterator[Table]:
    """Open files with the same columns as one table. The `wanted` names locate its header.

    A `live` table reads one row ahead at the start and none later, so it never waits for a row
    that has not been asked for.
    """
    n_ahead = 1 if live else SAMPLE_ROWS
    with closing(_sheets(paths, spelling.encoding, wanted, n_ahead)) as sheets:
        source, first = next(sheets)
        rows = chain(first.rows, chain.from_iterable(_aligned(*s, first.header) for s in sheets))
        ahead = read_ahead(rows, n_ahead)
        sample = [row for row in ahead if not row.fault]
        numbers = Numbers(spelling.decimal_mark, semicolons=first.semicolons)
        yield Table(source, first.header, sample, chain(ahead, rows), numbers)


def _sheets(
    paths: Sequence[str], encoding: str, wanted: Sequence[str], n_ahead: int
) -> Generator[tuple[str, Sheet], None, None]:
    """Keep each file open until the next is asked for."""
    for path in paths:
        source = "standard input" if path == STANDARD_INPUT else path
        with ExitStack() as stack:
            with naming_damage(source):
                sheet = _open_sheet(path, source, encoding, wanted, n_ahead, stack)
            if twice := [name for name, n in Counter(sheet.header).items() if name and n > 1]:
                raise ValueError(f"{source} has more than one column named {listed(twice)}.")
            yield source, sheet._replace(rows=_guarded(sheet.rows, source))


def _open_sheet(
    path: str, source: str, encoding: str, wanted: Sequence[str], n_ahead: int, stack: ExitStack
) -> Sheet:
    suffix = Path(path).suffix.lower()
    if suffix in SPREADSHEET_SUFFIXES:
        raise ValueError(f"{source} is a spreadsheet. Save it as CSV first.")
    if suffix in ARCHIVE_SUFFIXES:
        raise ValueError(f"{source} is an archive. Unpack it first: only .gz is read as it is.")
    opener: Any = gzip.open if suffix == ".gz" else open
    file = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(opener(path, "rb"))
    if is_parquet(path):
        return read_parquet(file, source)

    text = io.TextIOWrapper(file, encoding, newline="")
    stack.callback(text.detach)  # Standard input is not ours to close.
    lines = _lines(text, source)
    start = []
    for line in lines:
        start.append(line)
        if line.strip():
            if suffix in JSON_SUFFIXES or JSON_START.match(line):
                return read_json_lines(chain(start, lines), source, wanted, n_ahead)
            break
    return read_delimited(chain(start, lines), source, wanted, live=n_ahead == 1)


def _lines(text: io.TextIOWrapper, source: str) -> Iterator[str]:
    try:
        yield from iter(text.readline, "")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source} is not {text.encoding.removesuffix('-sig')} text: it has the byte "
            f"{error.object[error.start]:#04x}. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16."
        ) from error


def _aligned(source: str, sheet: Sheet, header: list[str]) -> Iterator[Row]:
    """Put a later file's cells in the order of the first file's columns."""
    if sheet.header == header:
        return sheet.rows
    order = [position(name, sheet.header, source) for name in header]
    if extra := [name for i, name in enumerate(sheet.header) if i not in order]:
        raise ValueError(f"{source} has columns that the first file lacks: {listed(extra)}.")
    return (
        row if row.fault else row._replace(cells=[row.cells[i] for i in order])
        for row in sheet.rows
    )


def _guarded(rows: Iterator[Row], source: str) -> Iterator[Row]:
    with naming_damage(source):
        yield from rows


@contextmanager
def naming_damage(source: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(f"Cannot read {source}: {error}") from error

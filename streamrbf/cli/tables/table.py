"""Opening one or more files, or standard input, as one table."""

import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain, tee
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from streamrbf.cli.paths import STANDARD_INPUT, is_parquet, partition
from streamrbf.cli.tables.cells import Numbers
from streamrbf.cli.tables.dates import Dates
from streamrbf.cli.tables.delimited import read_delimited
from streamrbf.cli.tables.json_lines import read_json_lines
from streamrbf.cli.tables.names import listed, matches, position, split_lists, tidy
from streamrbf.cli.tables.parquet import BATCH_ROWS, as_rows
from streamrbf.cli.tables.rows import Row, Sheet, marking_missing, read_ahead

DEFAULT_ENCODING = "utf-8-sig"
SAMPLE_ROWS = 2000
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
ARCHIVE_SUFFIXES = {".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz"}
JSON_START = re.compile(r"\s*(\[?\s*{|\[\s*$)")  # Arrays too, so that they are named.
DAMAGE = (OSError, EOFError, zlib.error, UnicodeError, OverflowError, pa.ArrowException)


class Spelling(NamedTuple):
    """What the user said about how the files are written."""

    encoding: str = DEFAULT_ENCODING
    decimal_mark: str | None = None
    missing: Sequence[str] = ()
    date_formats: tuple[str, ...] = ()


@dataclass
class Table:
    """`rows` yields every row, including those of `sample`, which were read ahead."""

    source: str
    header: list[str]
    header_as_saved: Sequence[object]
    sample: list[Row]
    rows: Iterator[Row]
    numbers: Numbers
    dates: Dates

    def sampled(self, i: int) -> list[Any]:
        return [row.cells[i] for row in self.sample]

    def position(self, name: object) -> int:
        return position(name, self.header, self.source)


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
        header = list(map(tidy, first.header))
        later = chain.from_iterable(_aligned(*sheet, header) for sheet in sheets)
        rows = marking_missing(chain(first.rows, later), spelling.missing)
        ahead = read_ahead(rows, n_ahead)
        sample = [row for row in ahead if not row.fault]
        numbers = Numbers(spelling.decimal_mark, spelling.missing, semicolons=first.semicolons)
        dates = Dates(spelling.date_formats)
        yield Table(source, header, first.header, sample, chain(ahead, rows), numbers, dates)


def _sheets(
    paths: Sequence[str], encoding: str, wanted: Sequence[str], n_ahead: int
) -> Generator[tuple[str, Sheet], None, None]:
    """Keep each file open until the next is asked for."""
    # A folder that all the files share only says where they are kept, unless it is asked for.
    shared = set.intersection(*(set(partition(path).items()) for path in paths))
    shared = {pair for pair in shared if not matches(pair[0], split_lists(wanted, [pair[0]]))}
    for path in paths:
        source = "standard input" if path == STANDARD_INPUT else path
        with ExitStack() as stack:
            with naming_damage(source, encoding):
                sheet = _open_sheet(path, source, encoding, wanted, n_ahead, stack)
            header = list(map(tidy, sheet.header))
            if twice := [name for name, n in Counter(header).items() if name and n > 1]:
                raise ValueError(f"{source} has more than one column named {listed(twice)}.")
            pairs = partition(path).items()
            added = dict(p for p in pairs if p not in shared and not matches(p[0], header))
            rows = _completed(sheet.rows, list(added.values()), source, encoding)
            yield source, Sheet([*sheet.header, *added], rows, sheet.semicolons)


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
        stored = pq.ParquetFile(file)
        return Sheet(stored.schema_arrow.names, as_rows(stored.iter_batches(BATCH_ROWS), source, 0))
    text = io.TextIOWrapper(file, encoding, newline="")
    stack.callback(text.detach)  # Standard input is not ours to close.
    lines, preview = tee(iter(text.readline, ""))
    first = next(filter(str.strip, preview), "")
    if first and (suffix in JSON_SUFFIXES or JSON_START.match(first)):
        return read_json_lines(lines, source, wanted, n_ahead)
    return read_delimited(lines, source, wanted, live=n_ahead == 1)


def _aligned(source: str, sheet: Sheet, header: list[str]) -> Iterator[Row]:
    """Put a later file's cells in the order of the first file's columns."""
    if (own := list(map(tidy, sheet.header))) == header:
        return sheet.rows
    order = [position(name, own, source) for name in header]
    if extra := [name for i, name in enumerate(own) if i not in order]:
        raise ValueError(f"{source} has columns that the first file lacks: {listed(extra)}.")
    return (r if r.fault else r._replace(cells=[r.cells[i] for i in order]) for r in sheet.rows)


def _completed(rows: Iterator[Row], added: list[str], source: str, encoding: str) -> Iterator[Row]:
    with naming_damage(source, encoding):
        yield from (row._replace(cells=[*row.cells, *added]) for row in rows) if added else rows


@contextmanager
def naming_damage(source: str, encoding: str = DEFAULT_ENCODING) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        if isinstance(error, UnicodeDecodeError) and not is_parquet(source):
            raise ValueError(
                f"{source} is not {encoding.removesuffix('-sig')} text: it has the byte "
                f"{error.object[error.start]:#04x}. Name its encoding, as in --encoding cp1252 or "
                "--encoding utf-16."
            ) from error
        raise ValueError(f"Cannot read {source}: {error}") from error

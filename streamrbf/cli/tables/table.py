"""Opening one or more files, or standard input, as one table."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from streamrbf.cli.paths import STANDARD_INPUT, is_parquet, partition
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.delimited import DELIMITERS, MOST_MARGIN_LINES
from streamrbf.cli.tables.formats import naming_damage, open_parquet, open_sheet
from streamrbf.cli.tables.names import find, keys_of, listed, matches, split_lists
from streamrbf.cli.tables.rows import Block, Parts, Row, Sheet, rows_of
from streamrbf.cli.tables.values import Reader, Spelling

SAMPLE_ROWS = 2000


@dataclass
class Table:
    """`parts` yields every row once, including those of `sample`, which were read ahead."""

    source: str
    format: str
    header: dict[str, str]  # each column's key in a row, and its name as saved
    sample: list[Row]
    parts: Parts
    reader: Reader

    @property
    def has_types(self) -> bool:
        """Whether the file tells the number 1 from the text "1"."""
        return self.format not in DELIMITERS

    def sampled(self, key: str) -> list[Any]:
        """The column's first cells, without those that the user has marked as missing."""
        cells = (row.cells.get(key) for row in self.sample)
        return [cell for cell in cells if as_category(cell, self.reader.marks)]

    def find(self, name: object) -> str:
        if len(self.header) == 1 and not self.has_types and not matches(name, self.header):
            raise ValueError(
                f"{self.source} has no column {name!r}, only {listed(self.header)}. The header "
                f"must be within {MOST_MARGIN_LINES} lines of the top, and split by commas, "
                "semicolons, tabs or |."
            )
        return find(name, self.header, self.source)

    def find_all(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.find, split_lists(names, self.header))))


@contextmanager
def open_table(
    paths: Sequence[str],
    spelling: Spelling,
    wanted: Sequence[str],
    *,
    live: bool = False,
    groups: range | None = None,
) -> Iterator[Table]:
    """Open files with the same columns as one table. The `wanted` names locate its header.

    A `live` table reads one row ahead at the start and none later, so it never waits for a row
    that has not been asked for. `groups` picks some of a Parquet file's row groups.
    """
    n_ahead = 1 if live else SAMPLE_ROWS
    with closing(_read(paths, spelling.encoding, wanted, n_ahead, groups)) as parts:
        source, file_format, header = next(parts)
        ahead, sample = list[Row | Block](), list[Row]()
        for part in islice(parts, SAMPLE_ROWS):
            ahead.append(part)
            sample += islice((r for r in rows_of([part]) if not r.fault), n_ahead - len(sample))
            if len(sample) == n_ahead:
                break
        typed = header.keys() - partition(paths[0]) if file_format == "parquet" else ()
        reader = Reader(spelling, file_format, typed)
        yield Table(source, file_format, header, sample, chain(ahead, parts), reader)


def _read(
    paths: Sequence[str], encoding: str, wanted: Sequence[str], n_ahead: int, groups: range | None
) -> Generator[Any, None, None]:
    """Yield the first file's name, format and header, then every file's parts under that header."""
    # A folder that all the files share only says where they are kept, unless it is asked for.
    shared = set.intersection(*(set(partition(path).items()) for path in paths))
    shared = {pair for pair in shared if not matches(pair[0], split_lists(wanted, [pair[0]]))}
    header: dict[str, str] | None = None
    for path in paths:
        source = "standard input" if path == STANDARD_INPUT else path
        with ExitStack() as stack, naming_damage(source, encoding):
            if is_parquet(path):
                sheet = open_parquet(path, groups, stack)
            else:
                sheet = open_sheet(path, source, encoding, wanted, n_ahead, stack)
            keys = keys_of(sheet.header, source)
            pairs = partition(path).items()
            added = dict(p for p in pairs if p not in shared and not matches(p[0], keys))
            if header is None:
                header = dict(zip([*keys, *added], [*sheet.header, *added], strict=True))
                yield source, sheet.format, header
            renamed = _renaming([*keys, *added], header, sheet, source)
            yield from (_aligned(p, added, renamed) if added or renamed else p for p in sheet.parts)


def _renaming(own: list[str], header: dict[str, str], sheet: Sheet, source: str) -> dict[str, str]:
    """The first file's keys for those that a later one spells otherwise. JSON may have any."""
    is_free = sheet.format == "json"
    keys = {find(key, own, source): key for key in header if not is_free or matches(key, own)}
    if not is_free and (extra := [key for key in own if key not in keys]):
        raise ValueError(f"{source} has columns that the first file lacks: {listed(extra)}.")
    return {old: new for old, new in keys.items() if old != new}


def _aligned(part: Any, added: dict[str, str], renamed: dict[str, str]) -> Any:
    if isinstance(part, Row):
        return part._replace(cells={renamed.get(k, k): v for k, v in (part.cells | added).items()})
    n_rows = len(next(iter(part.columns.values())))
    columns = part.columns | {key: pa.repeat(cell, n_rows) for key, cell in added.items()}
    return Block(
        {renamed.get(key, key): column for key, column in columns.items()},
        lambda: (_aligned(row, added, renamed) for row in part.rows()),
    )

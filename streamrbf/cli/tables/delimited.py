"""CSV and its relatives: finding the header and the delimiter, then splitting rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from streamrbf.cli.tables.cells import readings
from streamrbf.cli.tables.names import fold, split_lists, tidy
from streamrbf.cli.tables.rows import Row, Sheet
from streamrbf.cli.terminal import notice

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 50
TOTAL_LABELS = {"total", "totals", "total:", "grand total", "sum"}

_OPEN_CELL = re.compile(rf'(^|[{DELIMITERS}])"[^"]*$')


class Candidate(NamedTuple):
    """A line split at one delimiter. The greatest candidate is the header."""

    has_wanted_name: bool
    has_several_names: bool
    width: int
    is_mostly_words: bool
    earliness: int
    delimiter: str


def read_delimited(lines: Iterator[str], source: str, wanted: Sequence[str], live: bool) -> Sheet:
    """Read from the header on: the first of the widest lines that name a wanted column."""
    head, best = _find_header(lines, wanted, live)
    n_titles = -best.earliness
    records = _records(chain(head[n_titles:], lines), best.delimiter, f"{source}, line", n_titles)
    first = next(records, None)
    if first is None:
        raise ValueError(f"{source} is empty.")
    if first.fault:
        raise ValueError(f"{first.place}: {first.fault}.")
    header = list(map(tidy, first.cells))
    while header and not header[-1]:
        header.pop()
    rows = _without_totals(_body(records, header, first.cells))
    return Sheet(header, rows, semicolons=best.delimiter == ";")


def _find_header(
    lines: Iterator[str], wanted: Sequence[str], live: bool
) -> tuple[list[str], Candidate]:
    folded = {fold(name) for name in [*wanted, *split_lists(wanted, [])]}
    head: list[str] = []
    best = Candidate(False, False, 0, False, 0, ",")
    for line in lines:
        start, is_data = len(head), False
        head.append(line)
        while _ends_inside_cell(line) and len(head) <= MOST_TITLE_LINES:
            head.append(next(lines, ""))
            line += head[-1]
        for delimiter in DELIMITERS:
            cells = _split(line, delimiter)
            names = [fold(cell) for cell in cells if cell.strip()]
            n_numbers = sum(bool(readings(name)) for name in names)
            is_data |= n_numbers > max(1, len(cells) / 2)
            has_wanted = not folded.isdisjoint(names)
            # Titles and group labels are padded to the table's width with empty cells.
            is_words = len(names) - n_numbers > len(cells) / 2
            candidate = Candidate(
                has_wanted, len(names) > 1, len(cells), is_words, -start, delimiter
            )
            if names and candidate[:-1] > best[:-1]:
                best = candidate
        if is_data or len(head) > MOST_TITLE_LINES or (live and best.has_wanted_name):
            break
    return head, best


def _ends_inside_cell(text: str) -> bool:
    return text.count('"') % 2 == 1 and bool(_OPEN_CELL.search(text))


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _records(lines: Iterator[str], delimiter: str, origin: str, n_before: int) -> Iterator[Row]:
    """Yield each record that is not blank, numbered by the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        start = n_before + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            end = n_before + reader.line_num
            yield Row(origin, start, (), f"check the quotes, up to line {end} ({error})")
        else:
            if "".join(cells).strip():
                yield Row(origin, start, cells)


def _body(records: Iterator[Row], header: list[str], as_saved: Sequence[object]) -> Iterator[Row]:
    width, names = len(header), list(map(tidy, as_saved))
    # Files joined end to end repeat their header. Under the header 0,1 the same row is data.
    may_repeat = not all(map(readings, filter(None, header)))
    for row in records:
        ends_alike = may_repeat and row.cells[-1:] == as_saved[-1:]
        if ends_alike and list(map(tidy, row.cells)) == names:
            continue
        if row.fault or len(row.cells) == width:
            yield row
        elif len(row.cells) > width and not "".join(map(str, row.cells[width:])).strip():
            yield row._replace(cells=row.cells[:width])
        else:
            fault = f"the header has {width} cells, this row {len(row.cells)}"
            yield row._replace(fault=f"{fault}, starting with {str(row.cells[0])[:40]!r}")


def _without_totals(rows: Iterator[Row]) -> Iterator[Row]:
    """Drop a spreadsheet's closing row of sums. A label that comes earlier is a category."""
    for row in rows:
        if row.cells and str(row.cells[0]).strip().casefold() in TOTAL_LABELS:
            if (following := next(rows, None)) is None:
                notice(f"{row.place}: left out the closing row, {row.cells[0]!r}.")
                return
            yield from chain([row, following], rows)
        else:
            yield row

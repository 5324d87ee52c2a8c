"""CSV and its relatives: finding the header and the delimiter, then splitting rows."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from streamrbf.cli.tables.cells import readings
from streamrbf.cli.tables.names import fold, split_lists, tidy
from streamrbf.cli.tables.rows import Row, Sheet
from streamrbf.cli.terminal import notice

DELIMITERS = ",;\t|"
MOST_MARGIN_LINES = 50  # of titles above the header, or of notes below the rows
LONGEST_CELL = 10_000_000  # characters: bounds the memory that an unclosed quote can take
TOTAL_LABELS = {"total", "totals", "total:", "grand total", "sum"}

_QUOTED = r'"[^"]*(?:""[^"]*)*'  # up to its closing quote
_PADDED = {d: re.compile(rf'(^|[{d}]) *({_QUOTED}"?)') for d in DELIMITERS}
_OPEN_CELL = re.compile(rf'(^|[{DELIMITERS}])"[^"]*$')
_NOTE = re.compile(r"[#*]+\s?\w+\s|[^\d:]+:(\s|$)")  # "* provisional figures", "Source: …"
_WORDS = re.compile(r"[^\W\d]{2} \w")  # unlike a row that was cut short


class Candidate(NamedTuple):
    """A line split at one delimiter, which may be the header."""

    n_wanted: int = 0
    has_several_names: bool = False
    width: int = 0
    is_words: bool = False
    start: int = 0
    delimiter: str = ","


def read_delimited(lines: Iterator[str], source: str, wanted: Sequence[str], live: bool) -> Sheet:
    csv.field_size_limit(LONGEST_CELL)
    head, (*_, n_titles, delimiter) = _find_header(lines, wanted, live)
    records = _records(chain(head[n_titles:], lines), delimiter, f"{source}, line", n_titles + 1)
    if (first := next(records, None)) is None:
        raise ValueError(f"{source} is empty.")
    if first.fault:
        raise ValueError(f"{first.place}: {first.fault}.")
    header = list(first.cells)
    while header and not tidy(header[-1]):
        header.pop()
    return Sheet(header, _without_footer(_body(records, header)), semicolons=delimiter == ";")


def _find_header(
    lines: Iterator[str], wanted: Sequence[str], live: bool
) -> tuple[list[str], Candidate]:
    """Read up to a row of numbers below a wanted name. A live table stops at either one."""
    folded = {fold(name) for name in [*wanted, *split_lists(wanted, [])]}
    head: list[str] = []
    candidates, latest, is_below_data = [Candidate()], {",": Candidate()}, False
    for line in lines:
        start, is_data = len(head), False
        head.append(line)
        while line.count('"') % 2 and _OPEN_CELL.search(line) and len(head) <= MOST_MARGIN_LINES:
            head.append(next(lines, ""))
            line += head[-1]
        for delimiter in DELIMITERS if line.strip() else "":
            cells = _split(line, iter(()), delimiter, None)[0]
            names = [fold(cell) for cell in cells if cell.strip()]
            n_numbers = sum(bool(readings(name)) for name in names)
            is_data |= n_numbers > max(1, len(cells) / 2)
            # Titles and group labels are padded to the table's width with empty cells.
            is_words = len(names) - n_numbers > len(cells) / 2
            rank = len(folded.intersection(names)), len(names) > 1, len(cells), is_words
            latest[delimiter] = Candidate(*rank, start, delimiter)
            if names and (is_words or not is_below_data):
                candidates.append(latest[delimiter])
        is_below_data |= is_data
        is_named = max(candidates).n_wanted > 0
        if len(head) > MOST_MARGIN_LINES or (is_data or is_named if live else is_data and is_named):
            break

    def merit(line: Candidate) -> tuple[float, ...]:
        """A line as wide as the row below it beats one that is merely wider."""
        row = latest[line.delimiter]
        width = math.inf if line.width == row.width and line.start < row.start else line.width
        return line.n_wanted, line.has_several_names, width, line.is_words, -line.start

    return head, max(candidates, key=merit)


def _split(
    line: str, later: Iterator[str], delimiter: str, width: int | None
) -> tuple[list[str], int, str | None]:
    """Return the cells of the record that starts with `line`, its number of lines, and a fault."""
    cells = line.rstrip("\r\n").split(delimiter)
    if '"' not in line and len(line) <= LONGEST_CELL:
        return cells, 1, None
    # Most writers of tabs quote nothing, so in a line that is a whole row a stray quote is text.
    if delimiter == "\t" and len(cells) == width and not re.fullmatch(_QUOTED, cells[-1]):
        quoted = (re.fullmatch(f' *({_QUOTED})"', cell) or cell for cell in cells)
        return [q if isinstance(q, str) else q[1][1:].replace('""', '"') for q in quoted], 1, None
    # Only the spaces before a quote are padding. A later line starts inside a quoted cell.
    rest = (_PADDED[delimiter].sub(r"\1\2", '"' + text)[1:] for text in later)
    line = _PADDED[delimiter].sub(r"\1\2", line) if ' "' in line else line
    reader = csv.reader(chain([line], rest), delimiter=delimiter, strict=True)
    try:
        return next(reader), reader.line_num, None
    except csv.Error as error:
        return [] if width else cells, reader.line_num, str(error)


def _records(lines: Iterator[str], delimiter: str, origin: str, number: int) -> Iterator[Row]:
    """Yield each record that is not blank, numbered by the line on which it starts."""
    width = None
    for line in lines:
        cells, n_lines, error = _split(line, lines, delimiter, width)
        if error:
            fault = f"check the quotes, up to line {number + n_lines - 1} ({error})"
            if n_lines > 1 or len(line) > LONGEST_CELL:  # The next line may be inside the cell.
                raise ValueError(f"{origin} {number}: {fault}.")
            yield Row(origin, number, (), fault)
        elif "".join(cells).strip():
            width = width or len(cells)
            yield Row(origin, number, cells)
        number += n_lines


def _body(records: Iterator[Row], header: Sequence[object]) -> Iterator[Row]:
    width, names = len(header), list(map(tidy, header))
    # Files joined end to end repeat their header. Under the header 0,1 the same row is data.
    may_repeat = not all(map(readings, filter(None, names)))
    for row in records:
        if len(row.cells) > width and not any(map(tidy, row.cells[width:])):
            row = row._replace(cells=row.cells[:width])
        if may_repeat and row.cells[-1:] == header[-1:] and list(map(tidy, row.cells)) == names:
            continue
        if not row.fault and len(row.cells) != width:
            fault = f"the header has {width} cells, this row {len(row.cells)}"
            row = row._replace(fault=f"{fault}, starting with {str(row.cells[0])[:40]!r}")
        yield row


def _without_footer(rows: Iterator[Row]) -> Iterator[Row]:
    """Drop the sums and notes that close a file. A Total that comes earlier is a category."""
    held: list[Row] = []
    totals = set(TOTAL_LABELS)
    for row in rows:
        label = str(row.cells[0]).strip().casefold() if row.cells else ""
        is_odd = row.fault or (len(row.cells) > 1 and not any(map(tidy, row.cells[1:])))
        is_note = is_odd and (_NOTE.match(label) or (len(row.cells) == 1 and _WORDS.search(label)))
        if (label in totals or is_note) and len(held) < MOST_MARGIN_LINES:
            totals.discard(label)
            held.append(row)
        else:
            yield from (*held, row)
            held.clear()
    for row in held:
        notice(f"{row.place}: left out the closing row, {str(row.cells[0])[:40]!r}.")

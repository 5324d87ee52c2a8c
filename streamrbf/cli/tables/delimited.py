"""CSV and its relatives: finding the header and the delimiter, then splitting rows."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from streamrbf.cli.tables.cells import readings
from streamrbf.cli.tables.names import fold, keys_of, split_lists, tidy
from streamrbf.cli.tables.rows import BLOCK_ROWS, Block, Parts, Row, Sheet
from streamrbf.cli.terminal import notice

Line = tuple[int, str]

DELIMITERS = ",;\t|"
MOST_MARGIN_LINES = 50  # of titles above the header, or of notes below the rows
LONGEST_CELL = 10_000_000  # characters: bounds the memory that an unclosed quote can take
TOTAL_LABELS = {"total", "totals", "total:", "grand total", "sum"}

_QUOTED = r'"[^"]*(?:""[^"]*)*'  # up to its closing quote
_PADDED = {d: re.compile(rf'(^|[{d}]) *({_QUOTED}"?)') for d in DELIMITERS}
_OPEN_CELL = re.compile(rf'(^|[{DELIMITERS}])"[^"]*$')
_NOTE = re.compile(r"[#*]+\s?\w+\s|[^\d:]+:(\s|$)")  # "* provisional figures", "Source: …"
_WORDS = re.compile(r"[^\W\d]{2} \w")  # unlike a row that was cut short
_ROW_NAMES = ". If that is one of R's row names, add a first name to the header, such as id"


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
    later = chain(head[n_titles:], lines)
    header, n_lines, error = _split(next(later, ""), later, delimiter, None)
    if error:
        raise ValueError(
            f"{source}, line {n_titles + 1}: check the quotes ({error}), and that commas, "
            "semicolons, tabs or | split the cells."
        )
    while header and not tidy(header[-1]):
        header.pop()
    if not header:
        raise ValueError(f"{source} is empty.")
    body = Body(f"{source}, line", delimiter, header, keys_of(header, source))
    numbered = enumerate(later, n_titles + n_lines + 1)
    parts = body.rows(numbered) if live else body.blocks(numbered)
    return Sheet(delimiter, header, _without_footer(parts))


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


class Body(NamedTuple):
    """Splits the lines below a header."""

    origin: str
    delimiter: str
    header: list[str]
    keys: list[str]

    def blocks(self, lines: Iterator[Line]) -> Parts:
        """Let Arrow parse each run of regular lines, short of the last few, which may be notes."""
        for first in lines:
            chunk = [first]
            try:
                chunk.extend(islice(lines, BLOCK_ROWS))
            except (OSError, UnicodeError):
                yield from self.rows(chunk)  # The rows before the damage are still of use.
                raise
            n_lines = max(0, len(chunk) - MOST_MARGIN_LINES)
            text = "".join([line for _, line in chunk[:n_lines]])
            while text.count('"') % 2 and n_lines < len(chunk):
                text, n_lines = text + chunk[n_lines][1], n_lines + 1
            if columns := self._parse(text):
                yield Block(columns, partial(self.rows, chunk[:n_lines]))
            yield from self.rows(chunk[n_lines:] if columns else chunk, lines)

    def _parse(self, text: str) -> dict[str, Any]:
        """Return the columns, or none if `rows` would have something to pass over or to refuse."""
        d, whole = f"\\x{ord(self.delimiter):02x}", pa.scalar(text, pa.large_string())
        well_quoted = rf'^(({_QUOTED}"|[^"{d}\r\n]*)([{d}\r\n]|$))*$'
        has_blank_row = rf'(^|[\r\n])[\pZ\t"{d}]+([\r\n]|$)'
        is_so = partial(pc.match_substring_regex, whole)
        if is_so(has_blank_row).as_py() or ('"' in text and not is_so(well_quoted).as_py()):
            return {}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(whole.as_buffer()),
                arrow_csv.ReadOptions(use_threads=False, column_names=self.keys),
                arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.keys, pa.string())),
            )
        except pa.ArrowInvalid:
            return {}
        if not len(table) or pc.any(pc.equal(table[-1], self.header[-1])).as_py():
            return {}
        return {key: table[key].combine_chunks() for key in self.keys}

    def rows(self, lines: Iterable[Line], later: Iterable[Line] = ()) -> Iterator[Row]:
        """Yield each record that starts in `lines` and is not blank. It may end in `later`."""
        lines, width, names = iter(lines), len(self.keys), list(map(tidy, self.header))
        rest = (text for _, text in chain(lines, later))
        # Files joined end to end repeat their header. Under the header 0,1 the same row is data.
        may_repeat = not all(map(readings, filter(None, names)))
        for number, line in lines:
            cells, n_lines, fault = _split(line, rest, self.delimiter, width)
            if not any(map(tidy, cells[width:])):
                del cells[width:]
            if fault:
                fault = f"check the quotes, up to line {number + n_lines - 1} ({fault})"
                if n_lines > 1 or len(line) > LONGEST_CELL:  # The next line may be in the cell.
                    raise ValueError(f"{self.origin} {number}: {fault}.")
            elif not "".join(cells).strip() or (
                may_repeat and cells[-1] == self.header[-1] and list(map(tidy, cells)) == names
            ):
                continue
            elif len(cells) != width:
                fault = f"the header has {width} cells, this row {len(cells)}, starting with "
                fault += repr(cells[0][:40]) + _ROW_NAMES * (len(cells) == width + 1)
            yield Row(self.origin, number, dict(zip(self.keys, cells, strict=False)), fault)


def _without_footer(parts: Parts) -> Parts:
    """Drop the sums and notes that close a file. A Total that comes earlier is a category."""
    held: list[tuple[Row, str]] = []
    totals = set(TOTAL_LABELS)
    for part in parts:
        if isinstance(part, Block):
            labels = pc.utf8_lower(pc.utf8_trim_whitespace(next(iter(part.columns.values()))))
            totals -= set(labels.filter(pc.is_in(labels, pa.array(TOTAL_LABELS))).to_pylist())
        else:
            first, *others = part.cells.values() or [""]
            label = first.strip().casefold()
            is_odd = part.fault or (others and not any(map(tidy, others)))
            is_note = is_odd and (_NOTE.match(label) or (not others and _WORDS.search(label)))
            if (label in totals or is_note) and len(held) < MOST_MARGIN_LINES:
                totals.discard(label)
                held.append((part, first))
                continue
        yield from (*(row for row, _ in held), part)
        held.clear()
    for row, first in held:
        notice(f"{row.place}: left out the closing row, {first[:40]!r}.")

"""JSON Lines: one object a line, laid out as the columns of a table."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain

from streamrbf.cli.tables.names import matches, split_lists, tidy
from streamrbf.cli.tables.rows import Row, Sheet, read_ahead
from streamrbf.cli.terminal import notice

MOST_LATE_KEYS_NAMED = 20


def read_json_lines(
    lines: Iterator[str], source: str, wanted: Sequence[str], n_ahead: int
) -> Sheet:
    """Take the columns from the keys of the first `n_ahead` objects."""
    records = (_parse(f"{source}, line", *line) for line in enumerate(lines, 1) if line[1].strip())
    ahead = read_ahead(records, n_ahead)
    as_saved = {tidy(key): key for record in ahead for key, _ in record.cells}
    if not (header := list(as_saved)):
        raise ValueError(f"{ahead[0].place}: {ahead[0].fault or 'the object has no keys'}.")
    if n_ahead == 1:  # One object cannot show every key: a target often comes later.
        for name in split_lists(wanted, header):
            if not matches(name, header):
                notice(f"The first object of {source} has no key {name!r}.")
                header.append(name)
    return Sheet([as_saved.get(n, n) for n in header], _rows(chain(ahead, records), header))


def _parse(origin: str, number: int, line: str) -> Row:
    """Return a row whose cells are pairs of a key and its value."""
    try:
        if line.lstrip().startswith("["):
            raise ValueError("not an array; jq -c '.[]' converts one")
        record = json.loads(line)
        if "\\u" in line:  # JSON can escape half of a character, which no table can hold.
            json.dumps(record, ensure_ascii=False).encode()
        if isinstance(record, dict):
            return Row(origin, number, list(record.items()))
        cause = "not a single value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg}: character {error.pos + 1}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    return Row(origin, number, (), f"JSON Lines needs one whole JSON object on each line ({cause})")


def _rows(records: Iterator[Row], header: list[str]) -> Iterator[Row]:
    positions = {name: [i] for i, name in enumerate(header)}
    late: set[str] = set()
    for record in records:
        cells: list[object] = [None] * len(header)
        for key, value in record.cells:
            if found := positions.get(key) or matches(tidy(key), header):
                cells[found[0]] = value
            elif key not in late and len(late) < MOST_LATE_KEYS_NAMED:
                late.add(key)
                notice(f"{record.place}: left out {key!r}, a key that the first rows lack.")
        yield Row(record.origin, record.number, cells, record.fault)

"""JSON Lines: one object a line, laid out as the columns of a table."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from streamrbf.cli.tables.names import matches, split_lists, tidy
from streamrbf.cli.tables.rows import Row, Sheet, read_ahead
from streamrbf.cli.terminal import notice

MOST_LATE_KEYS_NAMED = 20
NOT_AN_OBJECT = "JSON Lines needs one whole JSON object on each line"

Record = tuple[int, dict[str, Any], str | None]


def read_json_lines(
    lines: Iterator[str], source: str, wanted: Sequence[str], n_ahead: int
) -> Sheet:
    """Take the columns from the keys of the first `n_ahead` objects."""
    records = (_parse(n, line) for n, line in enumerate(lines, 1) if line.strip())
    ahead = read_ahead(records, n_ahead)
    header = list(dict.fromkeys(tidy(key) for _, record, _ in ahead for key in record))
    if not header:
        number, _, fault = ahead[0]
        raise ValueError(f"{source}, line {number}: {fault or 'the object has no keys'}.")
    if n_ahead == 1:  # One object cannot show every key: a target often comes later.
        for name in split_lists(wanted, header):
            if not matches(name, header):
                notice(f"The first object of {source} has no key {name!r}.")
                header.append(name)
    return Sheet(header, _rows(chain(ahead, records), header, f"{source}, line"))


def _parse(number: int, line: str) -> Record:
    if line.lstrip().startswith("["):
        return number, {}, f"{NOT_AN_OBJECT}, not an array; jq -c '.[]' converts one"
    try:
        record = json.loads(line)
        if "\\u" in line:  # JSON can escape half of a character, which no table can hold.
            json.dumps(record, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        return number, {}, f"{NOT_AN_OBJECT} ({error.msg}: character {error.pos + 1})"
    except (ValueError, RecursionError) as error:
        return number, {}, f"{NOT_AN_OBJECT} ({error})"
    return (number, record, None) if isinstance(record, dict) else (number, {}, NOT_AN_OBJECT)


def _rows(records: Iterator[Record], header: list[str], origin: str) -> Iterator[Row]:
    positions = {name: [i] for i, name in enumerate(header)}
    late: set[str] = set()
    for number, record, fault in records:
        cells: list[object] = [None] * len(header)
        for key, value in record.items():
            if found := positions.get(key) or matches(tidy(key), header):
                cells[found[0]] = value
            elif key not in late and len(late) < MOST_LATE_KEYS_NAMED:
                late.add(key)
                notice(f"{origin} {number}: left out {key!r}, a key that the first rows lack.")
        yield Row(origin, number, cells, fault)

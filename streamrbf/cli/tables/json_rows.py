"""JSON: an object for each row, either one to a line or all in an array."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from streamrbf.cli.tables.names import matches, split_lists, tidy
from streamrbf.cli.tables.rows import Row, Sheet
from streamrbf.cli.terminal import notice

_SHAPE = "a table in JSON is an object for each row, one to a line or all in an array"


def read_json(
    lines: Iterator[str], source: str, wanted: Sequence[str], n_ahead: int, is_array: bool
) -> Sheet:
    """The keys of the first `n_ahead` objects are the header. Later rows may have others."""
    if is_array:
        items = _parse("".join(lines))
        if isinstance(items, Exception):
            raise ValueError(f"{source}: {_SHAPE} ({items}).")
        rows = (_row(f"{source}, item", *item) for item in enumerate(items, 1))
    else:
        filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip())
        rows = (_row(f"{source}, line", n, _parse(line.rstrip())) for n, line in filled)
    ahead = list(islice(rows, n_ahead))
    if n_ahead > 1 and ahead and all(row.fault for row in ahead):
        raise ValueError(f"{ahead[0].place}: {ahead[0].fault}.")
    header = {tidy(key): key for row in ahead for key in row.cells}
    for name in split_lists(wanted, header) if len(ahead) == n_ahead or not header else ():
        if not matches(name, header):  # A target often comes later.
            notice(f"The start of {source} has no key {name!r}.")
            header[name] = name
    column = lru_cache(4096)(lambda key: [*matches(tidy(key), header), tidy(key)][0])
    rows = (r._replace(cells={column(k): r.cells[k] for k in r.cells}) for r in chain(ahead, rows))
    return Sheet("json", list(header.values()), rows)


def _parse(text: str) -> Any:
    try:
        value = json.loads(text)
        if "\\u" in text:  # JSON can escape half of a character, which no table can hold.
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        return error
    return value


def _row(origin: str, number: int, item: Any) -> Row:
    if isinstance(item, dict) and not (item and {*map(type, item.values())} <= {dict, list}):
        return Row(origin, number, item)
    cause = item if isinstance(item, Exception) else "in pandas, use orient='records'"
    return Row(origin, number, {}, f"{_SHAPE} ({cause})")

"""`NamedRows`: the rows that were asked about under an id, until their labels come."""

from __future__ import annotations

import datetime as dt
import enum
import hashlib
import json
import numbers
import sys
from collections import OrderedDict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from streamrbf.inputs import kinds
from streamrbf.inputs.columns import Name, Record, is_pandas, label_of
from streamrbf.storage import file

Id = str | int

_ENTRY_BYTES = 120  # that the dict takes for each


def to_id(given: Any) -> Id:
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral):
        raise TypeError(f"an id must be text or an integer, not {given!r:.60}")
    return str(given) if isinstance(given, str) else int(given)


def key_of(id: Id, text: str) -> float:
    """The number, never 0, by which the step knows the row."""
    digest = hashlib.blake2b(f"{id!r} {text}".encode(errors="surrogatepass"), digest_size=6)
    return 1.0 + int.from_bytes(digest.digest())


def to_text(x: Record, ignored: Collection[Name]) -> str:
    kept = {name: _storable(value) for name, value in x.items() if name not in ignored}
    return json.dumps(file.encode(kept), separators=(",", ":"))


def to_row(text: str) -> Record:
    return file.decode(json.loads(text))


def _storable(value: Any) -> Any:
    """A value that a file can hold, and that is read as this one is."""
    if type(value) in (float, str, int):
        return value
    if hasattr(value, "as_py"):
        value = value.as_py()
    if kinds.is_missing(value):
        return None
    if isinstance(value, list | set | frozenset | np.ndarray):
        return [_storable(each) for each in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if is_pandas(value, "Period"):
        return value.start_time
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name
    if isinstance(value, numbers.Number) and not isinstance(value, int | np.generic):
        return float(value)  # type: ignore[arg-type]
    storable = int | np.generic | dt.date | dt.time | dt.timedelta | Collection
    return value if isinstance(value, storable) else label_of(value)


class NamedRows:
    """Each is kept as JSON, so that its size is known and it can be saved. The oldest give way."""

    def __init__(self, rows: Iterable[tuple[Id, str]] = (), n_evicted: int = 0) -> None:
        self._rows: OrderedDict[Id, str] = OrderedDict()
        self.nbytes, self._n_evicted = 0, int(n_evicted)
        for id, text in rows:
            self.add(to_id(id), str(text), sys.maxsize)

    @property
    def state(self) -> list[Any]:
        """The arguments that make these rows again."""
        return [list(self._rows.items()), self._n_evicted]

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, id: Id, text: str, most_bytes: float) -> None:
        if id in self._rows:
            self.remove(id)
        self._rows[id] = text
        self.nbytes += _size(id, text)
        while self.nbytes > most_bytes and self._rows:
            self.remove(next(iter(self._rows)))
            self._n_evicted += 1

    def remove(self, id: Id) -> None:
        self.nbytes -= _size(id, self._rows.pop(id))

    def __getitem__(self, id: Id) -> str:
        if id in self._rows:
            return self._rows[id]
        cause = "is unknown: it was never asked about, or has had its label"
        if self._n_evicted:
            cause += f", or it is among the {self._n_evicted:,} evicted to keep within max_size"
        raise KeyError(f"the id {id!r} {cause}")


def _size(id: Id, text: str) -> int:
    return _ENTRY_BYTES + sys.getsizeof(id) + sys.getsizeof(text)

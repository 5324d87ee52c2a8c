"""Makes bags of words, of tags and of numbers, and says when numbers are too many for columns."""

from __future__ import annotations

import collections
import hashlib
import itertools
import math
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.core.bags import ENTRY
from streamrbf.inputs import limits
from streamrbf.inputs.columns import Name, Reading, plain
from streamrbf.numerics.state import Array

CELL = Reading("(sparse)", "entries")  # that of all the numbers that are hashed
FEW_NUMBERS = 64  # so many always have columns
CODE_BYTES = 6  # a float holds so many exactly

_LARGEST = float(np.finfo(np.float32).max)
_AS_NAME, _ONE = struct.Struct("<I").pack, struct.pack("<f", 1.0)  # the halves of an `ENTRY`


def code_of_bytes(data: bytes) -> float:
    return float(int.from_bytes(hashlib.blake2b(data, digest_size=CODE_BYTES).digest()))


def hash_of(name: Name) -> int:
    """32 bits, the same in every process. A column 7 is also the column "7" of a file."""
    text = name if type(name) is str else str(plain(name))
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def bag_of_words(words: Iterable[str]) -> bytes:
    return _ONE.join([*map(_AS_NAME, map(hash_of, words)), b""])


def bag_of_numbers(hashes: Any, values: Array) -> bytes:
    """In order of hash, without zeros and missing values."""
    singles = np.maximum(np.minimum(values, _LARGEST), -_LARGEST).astype(np.float32)
    kept = np.flatnonzero(np.abs(singles) > 0)
    limits.check_entries(len(kept))
    names = np.asarray(hashes, np.uint32)[kept]
    entries, order = np.empty(len(kept), ENTRY), names.argsort(kind="stable")
    entries["name"], entries["value"] = names[order], singles[kept[order]]
    return entries.tobytes()


def bag_of_dict(numbers: Mapping[Name, float]) -> bytes:
    values = np.fromiter(numbers.values(), float, len(numbers))
    return bag_of_numbers(list(map(hash_of, numbers)), values)


def names_in_bag(numbers: Mapping[Name, float]) -> list[Name]:
    names = dict(zip(map(hash_of, numbers), numbers, strict=True))
    return [names[each] for each in np.frombuffer(bag_of_dict(numbers), ENTRY)["name"].tolist()]


def hashes_of(names: Iterable[Name]) -> Any:
    return np.fromiter(map(hash_of, names), np.uint32)


def outgrows_columns(known: Sequence[float], new: Sequence[float]) -> bool:
    """Whether a row's new numbers, and all later ones, are to be hashed.

    They are if they would be too many or, once there are more than a few, if the row lacks most of
    those that are known. A first text has few that are known, but its counts give it away.
    """
    if not new or len(known) + len(new) <= FEW_NUMBERS:
        return False
    commonest, n_alike = collections.Counter(new).most_common(1)[0]
    is_counted = commonest == 1 or math.isclose(math.hypot(*new), 1.0)  # as TF-IDF is scaled
    is_text = is_counted and commonest == min(new) > 0 and 2 * n_alike > max(len(new), FEW_NUMBERS)
    lacks_most = 4 * sum(abs(value) > 0 for value in known) < len(known)
    return is_text or lacks_most or len(known) + len(new) > limits.MAX_FEATURES


def first_sparse_row(
    numbers: Mapping[Name, Any], known: Iterable[Name], first_rows: Mapping[Name, int]
) -> int | None:
    """The first row of a batch that `outgrows_columns`, given the row at which each name is new."""
    names = list(known)
    for row, group in itertools.groupby(
        sorted(first_rows, key=first_rows.__getitem__), first_rows.get
    ):
        new = list(group)
        values = [numbers[name][row] if name in numbers else math.nan for name in names]
        if outgrows_columns(values, [numbers[name][row] for name in new]):
            return row
        names += new
    return None

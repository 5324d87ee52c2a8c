"""Matching column names, whatever their case and padding."""

import unicodedata
from collections.abc import Iterable, Sequence

MOST_LISTED = 60
ZERO_WIDTH_SPACES = "\u200b\u2060\ufeff"


def tidy(name: object) -> str:
    """Put a column's name on one line, without padding, visible or not."""
    return " ".join(str(name).splitlines()).strip(ZERO_WIDTH_SPACES).strip()


def fold(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", tidy(name)).split()).casefold()


def matches(name: object, header: Sequence[str]) -> list[int]:
    """Return the positions that `name` could mean. Its exact spelling wins."""
    if name in header:
        return [header.index(name)]
    folded = fold(name)
    return [i for i, column in enumerate(header) if fold(column) == folded]


def position(name: object, header: Sequence[str], source: str, noun: str = "column") -> int:
    """Return the one position that `name` means in the header of `source`."""
    found = matches(name, header)
    if not found:
        raise ValueError(f"{source} has no {noun} {name!r}. Its {noun}s are {listed(header)}.")
    if len(found) > 1:
        raise ValueError(f"{name!r} could be any of {listed(header[i] for i in found)}.")
    return found[0]


def split_lists(names: Iterable[str], header: Sequence[str]) -> list[str]:
    """Split each name at its commas, unless a column is named just so."""
    lists = ([name] if matches(name, header) else name.split(",") for name in names)
    return [part.strip() for parts in lists for part in parts]


def listed(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - MOST_LISTED} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + rest

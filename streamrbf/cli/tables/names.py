"""Matching column names, whatever their case and padding."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

MOST_LISTED = 60
ZERO_WIDTH_SPACES = "\u200b\u2060\ufeff"
TIME_NAME = re.compile(r"^ts?$|(\b|_)(time|timestamp|date|day|week|month|year|epoch)s?(\b|_)", re.I)


def tidy(name: object) -> str:
    """Put a column's name on one line, without padding, visible or not."""
    return " ".join(str(name).splitlines()).strip(ZERO_WIDTH_SPACES).strip()


def fold(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", tidy(name)).split()).casefold()


def keys_of(header: Iterable[str], source: str) -> list[str]:
    """Return a distinct, tidy name for each column."""
    names = list(map(tidy, header))
    if twice := [name for name, n in Counter(names).items() if name and n > 1]:
        raise ValueError(f"{source} has more than one column named {listed(twice)}.")
    return [name or (f"Unnamed: {i}" if i else "") for i, name in enumerate(names)]


def matches(name: object, header: Collection[str]) -> list[str]:
    """Return the columns that `name` could mean. Its exact spelling wins."""
    return [str(name)] if name in header else [key for key in header if fold(key) == fold(name)]


def find(name: object, header: Collection[str], source: str, noun: str = "column") -> str:
    """Return the one column of `source` that `name` means."""
    if not (found := matches(name, header)):
        raise ValueError(f"{source} has no {noun} {name!r}. Its {noun}s are {listed(header)}.")
    if len(found) > 1:
        raise ValueError(f"{name!r} could be any of {listed(found)}.")
    return found[0]


def split_lists(names: Iterable[str], header: Collection[str]) -> list[str]:
    """Split each name at its commas, unless a column is named just so."""
    lists = ([name] if matches(name, header) else name.split(",") for name in names)
    return [part.strip() for parts in lists for part in parts]


def listed(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - MOST_LISTED} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + rest

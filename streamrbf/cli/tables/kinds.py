"""Telling, from a sample, what kind of thing a column holds."""

import re
from collections.abc import Sequence
from enum import Enum

from streamrbf.cli.tables.cells import DATE, Seconds, as_category, is_meant_as_number
from streamrbf.cli.tables.dates import DURATION

MOST_CATEGORIES = 50
FEWEST_ROWS_TO_TELL_IDENTIFIERS = 10

_IDENTIFIER_NAME = re.compile(r"|id|uuid|guid|unnamed: \d+|__index_level_\d+__", re.I)
_IDENTIFIER_END = re.compile(r"(?i:[-_ .]id|^index|^row)$|[a-z]I[dD]$")
_TEMPORAL = DATE.match, re.compile(r"\d\d?:").match, DURATION.fullmatch


class Kind(Enum):
    """Each value is the reason that a notice gives."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    DATE = "dates or times"
    TIME = "times of day"
    DURATION = "durations"
    CLASS = "classes"
    IDENTIFIER = "identifiers"
    FREE_TEXT = f"text with over {MOST_CATEGORIES} values"
    NESTED = "lists or objects"
    EMPTY = "empty"


def kind_of(name: str | None, cells: Sequence[object], raw: bool = False) -> Kind:
    """Go by the majority, so that a mistyped number is an error later and not a category now.

    `raw` is for a model that takes any text, and tells dates, times and durations apart.
    """
    if name is not None and _IDENTIFIER_NAME.fullmatch(name):
        return Kind.IDENTIFIER
    if any(isinstance(cell, dict | list | bytes) for cell in cells):
        return Kind.NESTED
    texts = [text for text in map(as_category, cells) if text is not None]
    n_distinct = len(set(texts))
    never_repeats = n_distinct == len(texts) >= FEWEST_ROWS_TO_TELL_IDENTIFIERS
    n_dates, n_clocks, n_long = (sum(map(bool, map(p, texts))) for p in _TEMPORAL)
    if raw and (Seconds in map(type, cells) or (n_long and 2 * (n_long + n_clocks) > len(texts))):
        return Kind.DURATION
    if 2 * n_dates > len(texts):
        return Kind.TIME if raw and 2 * n_clocks > n_dates else Kind.DATE
    if never_repeats and _IDENTIFIER_END.search(name or "") and not set(".,") & set("".join(texts)):
        return Kind.IDENTIFIER
    if 2 * sum(map(is_meant_as_number, texts)) >= len(texts):
        return Kind.NUMBER
    if raw or (n_distinct <= MOST_CATEGORIES and not never_repeats):
        return Kind.CATEGORY
    return Kind.IDENTIFIER if never_repeats else Kind.FREE_TEXT

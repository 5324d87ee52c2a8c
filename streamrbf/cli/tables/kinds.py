"""Telling, from a sample, what kind of thing a column holds."""

import re
from collections.abc import Sequence
from enum import Enum

from streamrbf.cli.tables.cells import as_category, is_date, is_meant_as_number

MOST_CATEGORIES = 50
FEWEST_ROWS_TO_TELL_IDENTIFIERS = 10

_IDENTIFIER_NAME = re.compile(r"|id|uuid|guid|unnamed: \d+|__index_level_\d+__", re.I)
_IDENTIFIER_END = re.compile(r"(?i:[-_ .]id|^index|^row)$|[a-z]I[dD]$")


class Kind(Enum):
    """Each value is the reason that a notice gives."""

    NUMBER = "numbers"
    CATEGORY = "text"
    DATE = "dates or times"
    IDENTIFIER = "identifiers"
    FREE_TEXT = f"text with over {MOST_CATEGORIES} values"
    NESTED = "lists or objects"
    EMPTY = "empty"


def kind_of(name: str | None, cells: Sequence[object]) -> Kind:
    """Go by the majority, so that a mistyped number is an error later and not a category now."""
    if name is not None and _IDENTIFIER_NAME.fullmatch(name):
        return Kind.IDENTIFIER
    if any(isinstance(cell, dict | list | bytes) for cell in cells):
        return Kind.NESTED
    texts = [text for text in map(as_category, cells) if text is not None]
    n_distinct = len(set(texts))
    never_repeats = n_distinct == len(texts) >= FEWEST_ROWS_TO_TELL_IDENTIFIERS
    if never_repeats and _IDENTIFIER_END.search(name or "") and not set(".,") & set("".join(texts)):
        return Kind.IDENTIFIER
    if 2 * sum(map(is_meant_as_number, texts)) >= len(texts):
        return Kind.NUMBER
    if 2 * sum(map(is_date, texts)) > len(texts):
        return Kind.DATE
    if never_repeats:
        return Kind.IDENTIFIER
    return Kind.CATEGORY if n_distinct <= MOST_CATEGORIES else Kind.FREE_TEXT

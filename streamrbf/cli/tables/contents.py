"""Telling, from a sample, what kind of thing a column holds."""

import re
from collections.abc import Sequence
from enum import Enum

from streamrbf.cli.tables.cells import Seconds, as_category, readings
from streamrbf.cli.tables.dates import DATE, DURATION, are_dotted_times

MOST_CATEGORIES = 50
FEWEST_ROWS_TO_TELL_IDENTIFIERS = 10

_IDENTIFIER_NAME = re.compile(r"|id|uuid|guid|unnamed: \d+|__index_level_\d+__", re.I)
_IDENTIFIER_END = re.compile(r"(?i:[-_ .]id|^index|^row)$|[a-z]I[dD]$")
# Amounts such as $5 or 5% count as numbers, so that they are refused rather than taken as text.
_AMOUNT = re.compile(r"[-+−(<>]*[$€£¥]?\s?[-+−]?\d[\d.,\s]*[%$€£¥)-]?|[-+]?inf(inity)?", re.I)
_TEMPORAL = DATE.match, re.compile(r"\d\d?:").match, DURATION.fullmatch


class Content(Enum):
    """Each value is the reason that a notice gives."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    DATE = "dates or times"
    TIME = "times of day"
    DURATION = "durations"
    TAGS = "lists of text"
    CLASS = "classes"
    IDENTIFIER = "identifiers"
    FREE_TEXT = f"text with over {MOST_CATEGORIES} values"
    NESTED = "lists or objects"
    EMPTY = "empty"


def is_tags(cell: object) -> bool:
    return isinstance(cell, list) and all(isinstance(tag, str | None) for tag in cell)


def content_of(
    name: str | None, cells: Sequence[object], raw: bool = False, typed: bool = False
) -> Content:
    """Go by the majority, so that a mistyped number is an error later and not a category now.

    `raw` is for a model that takes any text, and tells dates, times and durations apart.
    In a `typed` file, text is never a number, and a date only if it can hardly be anything else.
    """
    if name is not None and _IDENTIFIER_NAME.fullmatch(name):
        return Content.IDENTIFIER
    if any(isinstance(cell, dict | list | bytes) for cell in cells):
        if not (raw and all(is_tags(cell) for cell in cells if cell is not None)):
            return Content.NESTED
        return Content.TAGS if any(cells) else Content.EMPTY
    texts = [text for text in map(as_category, cells) if text is not None]
    is_text = typed and any(isinstance(cell, str) for cell in cells)
    if not texts:
        return Content.CATEGORY if is_text else Content.EMPTY
    n_distinct = len(set(texts))
    never_repeats = n_distinct == len(texts) >= FEWEST_ROWS_TO_TELL_IDENTIFIERS
    n_dates, n_clocks, n_long = (sum(map(bool, map(p, texts))) for p in _TEMPORAL)
    if is_text and not all(DATE.match(t) and re.search(r"\d{4}|:", t) for t in texts):
        n_dates = n_clocks = n_long = 0  # 1.2.10 may be a version
    if raw and (Seconds in map(type, cells) or (n_long and 2 * (n_long + n_clocks) > len(texts))):
        return Content.DURATION
    if 2 * n_dates > len(texts):
        return (
            Content.TIME
            if raw and (2 * n_clocks > n_dates or are_dotted_times(texts))
            else Content.DATE
        )
    if never_repeats and _IDENTIFIER_END.search(name or "") and not set(".,") & set("".join(texts)):
        return Content.IDENTIFIER
    n_numbers = sum(bool(_AMOUNT.fullmatch(t) or readings(t)) and not DATE.match(t) for t in texts)
    if 2 * n_numbers >= len(texts) and not is_text:
        return Content.NUMBER
    if raw or (n_distinct <= MOST_CATEGORIES and not never_repeats):
        return Content.CATEGORY
    return Content.IDENTIFIER if never_repeats else Content.FREE_TEXT

"""What a text spells: a number, or a date or a time in ISO 8601."""

from __future__ import annotations

import contextlib
import datetime as dt
import math
import re
import warnings
from typing import Any

# How programs write a missing value among numbers or dates. Among text, these are categories.
_GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "."}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MONTH = re.compile(r"\d{4}-\d\d")
_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ])|\d{8}T|\d{4}-W")
_TIME = re.compile(r"\d\d:\d\d")
_LOCAL_SPELLINGS = (
    (
        re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d(:[\d.]+)?"),
        "a date or a time, but not in ISO 8601",
        "parse it, as with datetime.strptime or pandas.to_datetime",
    ),
    (
        re.compile(r"[-+]?[$€£]?\.?\d[\d,.]*%?"),
        "a number, but with a separator or a unit",
        "convert it to a float",
    ),
)


def is_gap(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in _GAPS


def is_word(text: str) -> bool:
    """Whether it is no gap, and no number, date or time in any spelling that we know of."""
    is_local = any(pattern.fullmatch(text.strip()) for pattern, _, _ in _LOCAL_SPELLINGS)
    return not (is_local or is_gap(text) or _NUMBER.fullmatch(text.strip()) or parse(text))


def parse(text: str) -> float | dt.datetime | dt.time | None:
    """The finite number, the date or the time that all of `text` spells, if any."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return number if math.isfinite(number := float(text)) else None
    with contextlib.suppress(ValueError):
        if _MONTH.fullmatch(text):
            return dt.datetime.fromisoformat(f"{text}-01")
        if _DATE.match(text):
            return dt.datetime.fromisoformat(text)
        if _TIME.match(text):
            return dt.time.fromisoformat(text)
    return None


def warn_if_local(feature: Any, value: Any) -> None:
    """Say so if a column's first text is a number or a date only by some country's custom."""
    if not isinstance(value, str) or parse(value) is not None:
        return
    for pattern, meaning, remedy in _LOCAL_SPELLINGS:
        if pattern.fullmatch(value.strip()):
            warnings.warn(
                f"feature {feature!r} holds the text {value!r:.60}, which looks like {meaning}, so "
                f"it is read as a category: {remedy}, or list it in `categorical` if it is one",
                stacklevel=5,  # the caller of `learn_one`
            )
            return

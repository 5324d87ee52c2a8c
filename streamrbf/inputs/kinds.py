"""The kinds of column, and how each reads one value as floats.

A value is read in *parts*. A part is the names of the cells that one float fills: a date's seconds
fill six. Text has a part for its category, and another for the number or the date that it spells.
A date in a zone has a part for that zone, whose float is its offset, and which fills no cell.
Nor does the part by which text says that it has several words.
"""

from __future__ import annotations

import datetime as dt
import enum
import functools
import math
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.row import Cell
from streamrbf.inputs import dates, frames, limits, sparse, spelling, words
from streamrbf.inputs.columns import (
    WORDS,
    Name,
    Reading,
    feature_of,
    is_mark,
    is_null,
    is_pandas,
    label_of,
)
from streamrbf.inputs.dates import EPOCH, SECOND

Part = tuple[str, ...]
Read = tuple[tuple[Part, float], ...]  # empty for a missing value
Found = TypeVar("Found")

_TEXTS_CACHED, _LONGEST_CACHED = 4096, 64  # under 6 MiB in all
_MEASURED_DECIMALS = 5  # no code has so many, and a measurement's categories are only noise

_DATE_ROLES = {
    "trend": calendar.TREND,
    "day sine": calendar.DAY_SINE,
    "day cosine": calendar.DAY_COSINE,
    "weekend": calendar.WEEKEND,
    "year sine": calendar.YEAR_SINE,
    "year cosine": calendar.YEAR_COSINE,
}
_TIME_ROLES = {"time sine": calendar.DAY_SINE, "time cosine": calendar.DAY_COSINE}
_ROLES = {
    **dict.fromkeys(["text", "label", "tags", sparse.CELL.cell], calendar.CATEGORY),
    **dict.fromkeys(["seconds", "spelled number"], calendar.NUMBER),
    **_DATE_ROLES,
    **_TIME_ROLES,
    **{f"spelled {cell}": role for cell, role in (_DATE_ROLES | _TIME_ROLES).items()},
}
_NUMBER: Part = ()  # a number's cell has the feature's own name
_CATEGORY, _LABEL, _SECONDS = ("text",), ("label",), ("seconds",)
_TAGS, _WORDS = ("tags",), (WORDS,)
_DATE, _TIME = tuple(_DATE_ROLES), tuple(_TIME_ROLES)
_SPELLED: dict[Part, Part] = {
    part: tuple(f"spelled {cell}" for cell in part or ["number"])
    for part in (_NUMBER, _DATE, _TIME)
}


class Kind(NamedTuple):
    """What a column holds, and the parts in which its values may be read."""

    noun: str
    types: Any  # a first value of one of these gives a column this kind
    read: Callable[[Any], Read]
    parts: tuple[Part, ...]


class _AnotherKindError(TypeError):
    """A value is not of the kind that was to be read. Whoever knows the column names it."""


def is_missing(value: Any) -> bool:
    """Null, NaN or NaT."""
    is_scalar = isinstance(value, numbers.Number | dt.date | np.generic)
    return is_null(value) or (is_scalar and bool(value != value))


def is_number(value: Any) -> bool:
    value = _plain(value)
    return isinstance(value, NUMBER.types) and not isinstance(value, np.timedelta64)


def code_of(text: str) -> float:
    """A category's number, which is the same in every process."""
    return sparse.code_of_bytes(label_of(text).encode(errors="surrogatepass"))


def _cached_if_short(read: Callable[[str], Found]) -> Callable[[str], Found]:
    cached = functools.lru_cache(_TEXTS_CACHED)(read)
    return lambda text: cached(text) if len(text) <= _LONGEST_CACHED else read(text)


def _missing(value: Any) -> Read:
    if is_missing(value):
        return ()
    raise _AnotherKindError


def _as_spelled(kind: Kind, value: Any) -> Read:
    """Where numbers or dates belong, text must spell one, or a gap."""
    if spelling.is_gap(value):
        return ()
    if isinstance(value, str) and isinstance(parsed := spelling.parse(value), kind.types):
        return kind.read(parsed)
    return _missing(value)


def _read_number(value: Any) -> Read:
    if isinstance(value, np.timedelta64) or not isinstance(value, NUMBER.types):
        return _as_spelled(NUMBER, value)
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    except TypeError:
        raise _AnotherKindError from None
    return () if number != number else ((_NUMBER, number),)


def _read_date(value: Any) -> Read:
    if type(value) is dt.datetime and value.tzinfo is None:
        return ((_DATE, (value - EPOCH).total_seconds()),)
    if is_pandas(value, "Period"):
        value = value.start_time
    if not isinstance(value, DATE.types) or value != value:
        return _as_spelled(DATE, value)
    if isinstance(value, np.datetime64):
        return ((_DATE, float(dates.wall_seconds(value))),)
    if not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    wall = _DATE, (dt.datetime.combine(value, value.time(), None) - EPOCH) / SECOND
    if (offset := value.utcoffset()) is None:
        return (wall,)
    return wall, ((dates.zone_of(value.tzinfo, offset / SECOND),), offset / SECOND)


def _read_time(value: Any) -> Read:
    if not isinstance(value, dt.time):
        return _as_spelled(TIME, value)
    return ((_TIME, (dt.datetime.combine(EPOCH, value, None) - EPOCH) / SECOND),)


def _read_duration(value: Any) -> Read:
    if not isinstance(value, DURATION.types) or value != value:
        return _as_spelled(DURATION, value)
    is_numpy = isinstance(value, np.timedelta64)
    return ((_SECONDS, float(dates.seconds(value)) if is_numpy else value / SECOND),)


@_cached_if_short
def _read_str(text: str) -> Read:
    limits.check_text(len(text))
    category = _CATEGORY, code_of(text)
    if (parsed := spelling.parse(text)) is None:
        return (category, (_WORDS, 1.0)) if words.has_several(text) else (category,)
    kind = next(kind for kind in (NUMBER, DATE, TIME) if isinstance(parsed, kind.types))
    spelled = tuple((_SPELLED.get(part, part), number) for part, number in kind.read(parsed))
    if kind is NUMBER and len(text.strip().partition(".")[2]) >= _MEASURED_DECIMALS:
        return spelled
    return category, *spelled


def _read_text(value: Any) -> Read:
    """A number or a date among text is read as the text that spells it."""
    if type(value) is str:
        return _read_str(value)
    if is_pandas(value, "Interval"):  # its ends turn to floats beside a gap
        ends = f"{label_of(value.left)}, {label_of(value.right)}"
        return ((_CATEGORY, code_of(f"{str(value)[0]}{ends}{str(value)[-1]}")),)
    is_spelled = isinstance(value, (TEXT.types, NUMBER.types, DATE.types, TIME.types))
    if not is_spelled or is_missing(value) or isinstance(value, np.timedelta64):
        return _missing(value)
    return _read_str(_name_of(value))


def _name_of(value: Any) -> str:
    if isinstance(value, enum.Enum):  # a frame holds its value, if that is text
        return value.value if isinstance(value.value, str) else value.name
    return label_of(value)


@_cached_if_short
def _read_str_label(text: str) -> Read:
    return ((_LABEL, code_of(text)),)


def _read_label(value: Any) -> Read:
    if type(value) is str:
        return _read_str_label(value)
    is_container = isinstance(value, Collection) and not isinstance(value, tuple | TEXT.types)
    if is_container or is_missing(value):
        return _missing(value)
    return _read_str_label(_name_of(value))


def _is_tags(value: Any) -> bool:
    if not isinstance(value, TAGS.types) or getattr(value, "ndim", 1) != 1:
        return False
    limits.check_entries(len(value))
    return all(isinstance(tag, TEXT.types) or is_missing(tag) for tag in value)


def _tags(value: Any) -> list[str]:
    return sorted({_name_of(tag).casefold() for tag in value if not is_missing(tag)})


def _read_tags(value: Any) -> Read:
    if not _is_tags(value):
        return _missing(value)
    return ((_TAGS, sparse.code_of_bytes(sparse.bag_of_words(_tags(value)))),)


def words_of(value: Any) -> list[str]:
    """Of a value that has been read as text or as tags, in the order of its bag."""
    value = _plain(value)
    return _tags(value) if isinstance(value, TAGS.types) else words.split(_name_of(value))


@_cached_if_short
def _bag_of_str(text: str) -> bytes:
    # Texts of one category must have the same words, and "5.0" is the category "5".
    return sparse.bag_of_words(words.split(label_of(text) if ".0" in text else text))


def bag_of(value: Any) -> bytes:
    return _bag_of_str(value) if type(value) is str else sparse.bag_of_words(words_of(value))


NUMBER = Kind("numbers", numbers.Number | np.bool_, _read_number, (_NUMBER,))
TEXT = Kind("text", str | enum.Enum, _read_text, (_CATEGORY, *_SPELLED.values()))
TAGS = Kind("lists of text", list | tuple | set | frozenset | np.ndarray, _read_tags, (_TAGS,))
SPARSE = Kind("sparse numbers", (), _missing, ((sparse.CELL.cell,),))
LABEL = Kind("categories", (), _read_label, (_LABEL,))  # where declared so
DATE = Kind("dates", dt.date | np.datetime64, _read_date, (_DATE,))
TIME = Kind("times of day", dt.time, _read_time, (_TIME,))
DURATION = Kind("durations", dt.timedelta | np.timedelta64, _read_duration, (_SECONDS,))
# NumPy's durations pass for numbers too, so numbers come last.
_KINDS = TEXT, TAGS, SPARSE, LABEL, DATE, TIME, DURATION, NUMBER
_KIND_OF_CELL = {cell: kind for kind in _KINDS for part in kind.parts for cell in part}


def names_of(feature: Name, part: Part) -> list[Name]:
    """The names of the cells that this part of a feature fills."""
    return [Reading(feature, cell) for cell in part] or [feature]


def kind_of_cell(name: Name) -> Kind:
    if not isinstance(name, Reading):
        return NUMBER
    if name.cell not in _KIND_OF_CELL:
        raise ValueError(f"{name.cell!r} is no way to read the feature {name.feature!r}")
    return _KIND_OF_CELL[name.cell]


def is_category(name: Name) -> bool:
    return isinstance(name, Reading) and _ROLES.get(name.cell) == calendar.CATEGORY


def is_date(name: Name) -> bool:
    return isinstance(name, Reading) and name.cell in (*_DATE, *_SPELLED[_DATE])


def clash(cells: Iterable[Name]) -> str | None:
    """Says which feature these cells, from several sources, read in two ways, if any."""
    found: dict[Name, Kind] = {}
    for cell in (cell for cell in cells if not is_mark(cell)):
        feature, kind = feature_of(cell), kind_of_cell(cell)
        if found.setdefault(feature, kind) is not kind:
            return f"feature {feature!r} holds both {found[feature].noun} and {kind.noun}"
    return None


def cells_of(names: Iterable[Name]) -> list[Cell]:
    """What the keys need to know of these cells."""
    return [
        Cell(
            _ROLES[name.cell] if isinstance(name, Reading) else calendar.NUMBER,
            salt=int(code_of(f"{name} {type(name).__name__}")),
        )
        for name in names
    ]


def _plain(value: Any) -> Any:
    is_arrow = type(value).__module__.startswith("pyarrow.")
    return frames.in_microseconds(value).as_py() if is_arrow else value


def kind_of(feature: Name, value: Any) -> Kind | None:
    """The kind that its first value gives a column; `None` if the value is missing."""
    if is_missing(value := _plain(value)):
        return None
    for kind in _KINDS:
        if isinstance(value, kind.types) and (kind is not TAGS or _is_tags(value)):
            return kind
    for name, kind in ("Period", DATE), ("Interval", TEXT):
        if is_pandas(value, name):
            return kind
    raise TypeError(
        f"feature {feature!r} holds {value!r:.60}, which is not a number, text, a list of text, "
        "a date, a time or a duration: convert it, give each of its entries a column, or "
        "list it in `ignore`"
    )


def read(kind: Kind, feature: Name, value: Any) -> Read:
    """The parts of a value, checked."""
    try:
        parts = kind.read(value := _plain(value))
    except _AnotherKindError:
        kind_of(feature, value)  # which refuses what no column can hold
        raise another_kind(kind, feature, f"{value!r:.60}") from None
    if parts and math.isinf(parts[0][1]):
        raise ValueError(f"feature {feature!r} is infinite: leave the value out, or drop the row")
    return parts


def another_kind(kind: Kind, feature: Name, found: str) -> TypeError:
    return TypeError(
        f"feature {feature!r} has held {kind.noun}, but now holds {found}: convert it, give None "
        "for what is missing, or list a column of mixed labels in `categorical`"
    )


def digest(cells: Iterable[tuple[Name, Any]]) -> float:
    """A number for named values of any sort, whatever their order. Missing ones do not count."""
    total = 0
    for name, given in cells:
        value = _plain(given)
        if not is_missing(value):
            kind = next((kind for kind in (DATE, DURATION) if isinstance(value, kind.types)), None)
            text = f"{name}={label_of(value) if kind is None else kind.read(value)[0][1]}"
            total += int(code_of(text))
    return float(total % 256**sparse.CODE_BYTES)

"""Raw values to floats: text, labels, dates, times and durations, one at a time or a column."""

from __future__ import annotations

import datetime as dt
import enum
import functools
import hashlib
import math
import numbers
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from streamrbf.core import calendar
from streamrbf.core.row import Cell
from streamrbf.inputs import frames
from streamrbf.inputs.columns import Name, Reading, feature_of, is_null, label_of, to_float
from streamrbf.numerics.state import Array

_CODE_BYTES = 6  # a float holds so many exactly
_CODES_CACHED = 4096
_EPOCH = dt.datetime(1970, 1, 1)
_SECOND = dt.timedelta(seconds=1)
_SPELLINGS = (
    (
        re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d(:[\d.]+)?"),
        "a date or a time",
        "parse it, as with datetime.fromisoformat or pandas.to_datetime",
    ),
    (
        re.compile(r"[-+]?[$€£]?\.?\d[\d,.]*([eE][-+]?\d+)?%?"),
        "a number",
        "convert it, as with float or pandas.to_numeric",
    ),
)


class _AnotherKindError(TypeError):
    """A value is not of the kind that was to be read. Whoever knows the column names it."""


def is_missing(value: Any) -> bool:
    """Null, NaN or NaT."""
    is_scalar = isinstance(value, numbers.Number | dt.date | np.generic)
    return is_null(value) or (is_scalar and bool(value != value))


def _missing(value: Any) -> float:
    if is_missing(value):
        return math.nan
    raise _AnotherKindError


@functools.lru_cache(_CODES_CACHED)
def code_of(text: str) -> float:
    """A category's number, which is the same in every process."""
    spelling = label_of(text).encode(errors="surrogatepass")
    return float(int.from_bytes(hashlib.blake2b(spelling, digest_size=_CODE_BYTES).digest()))


def _read_text(value: Any) -> float:
    if type(value) is str:
        return code_of(value)
    if isinstance(value, enum.Enum):  # a frame holds its value, if that is text
        return code_of(value.value if isinstance(value.value, str) else value.name)
    return code_of(str(value)) if isinstance(value, str) else _missing(value)


def _read_label(value: Any) -> float:
    if isinstance(value, str | enum.Enum):
        return _read_text(value)
    if is_missing(value) or (isinstance(value, Collection) and not isinstance(value, tuple)):
        return _missing(value)
    return code_of(label_of(value))


def _read_date(value: Any) -> float:
    if type(value) is dt.datetime and value.tzinfo is None:
        return (value - _EPOCH) / _SECOND
    if isinstance(value, np.datetime64):
        return float(_wall_seconds(value))
    if not isinstance(value, dt.date) or value != value:
        return _missing(value)
    clock = value.time() if isinstance(value, dt.datetime) else dt.time()
    return (dt.datetime.combine(value, clock, None) - _EPOCH) / _SECOND


def _wall_seconds(moments: Any) -> Any:
    return (moments.astype("M8[us]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "s")


def _read_time(value: Any) -> float:
    if not isinstance(value, dt.time):
        return _missing(value)
    return _read_date(dt.datetime.combine(_EPOCH, value))


def _read_duration(value: Any) -> float:
    if isinstance(value, np.timedelta64):
        return float(_seconds(value))
    return value / _SECOND if isinstance(value, dt.timedelta) else _missing(value)


def _seconds(durations: Any) -> Any:
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):  # these become their average lengths
        durations = durations.astype("m8[s]")
    return durations / np.timedelta64(1, "s")


class Kind(NamedTuple):
    """What a column holds, how a value becomes a float, and the cells which that float fills."""

    noun: str
    types: Any
    read: Callable[[Any], float]
    roles: dict[str, int]  # by the cell's name

    def cells(self, feature: Name) -> list[Name]:
        return [Reading(feature, cell) for cell in self.roles] or [feature]


NUMBER = Kind("numbers", numbers.Number | np.bool_, float, {})
TEXT = Kind("text", str | enum.Enum, _read_text, {"text": calendar.CATEGORY})
LABEL = Kind("categories", (), _read_label, {"label": calendar.CATEGORY})  # where declared so
DATE = Kind(
    "dates",
    dt.date | np.datetime64,
    _read_date,
    {
        "trend": calendar.TREND,
        "day sine": calendar.DAY_SINE,
        "day cosine": calendar.DAY_COSINE,
        "weekend": calendar.WEEKEND,
        "year sine": calendar.YEAR_SINE,
        "year cosine": calendar.YEAR_COSINE,
    },
)
TIME = Kind(
    "times of day",
    dt.time,
    _read_time,
    {"time sine": calendar.DAY_SINE, "time cosine": calendar.DAY_COSINE},
)
DURATION = Kind(
    "durations", dt.timedelta | np.timedelta64, _read_duration, {"seconds": calendar.NUMBER}
)
_KINDS = TEXT, LABEL, DATE, TIME, DURATION, NUMBER  # NumPy's durations pass for numbers too
_KIND_OF_CELL = {cell: kind for kind in _KINDS for cell in kind.roles}


def kind_of_cell(name: Name) -> Kind:
    if not isinstance(name, Reading):
        return NUMBER
    if name.cell not in _KIND_OF_CELL:
        raise ValueError(f"{name.cell!r} is no way to read the feature {name.feature!r}")
    return _KIND_OF_CELL[name.cell]


def clash(cells: Iterable[Name]) -> str | None:
    """Says which feature these cells, from several sources, read in two ways, if any."""
    found: dict[Name, Kind] = {}
    for cell in cells:
        feature, kind = feature_of(cell), kind_of_cell(cell)
        if found.setdefault(feature, kind) is not kind:
            return f"feature {feature!r} holds both {found[feature].noun} and {kind.noun}"
    return None


def cells_of(names: Iterable[Name]) -> list[Cell]:
    """What the keys need to know of these cells."""
    return [
        Cell(
            kind_of_cell(name).roles[name.cell] if isinstance(name, Reading) else calendar.NUMBER,
            salt=int(code_of(f"{name} {type(name).__name__}")),
        )
        for name in names
    ]


def _plain(value: Any) -> Any:
    return value.as_py() if type(value).__module__.startswith("pyarrow.") else value


def kind_of(feature: Name, value: Any) -> Kind | None:
    """The kind that its first value gives a column; `None` if the value is missing."""
    if is_missing(value := _plain(value)):
        return None
    for kind in _KINDS:
        if isinstance(value, kind.types):
            return kind
    raise TypeError(
        f"feature {feature!r} holds {value!r:.60}, which is not a number, text, a date, a time or "
        "a duration: convert it, give each of its entries a column, or list it in `ignore`"
    )


def read(kind: Kind, feature: Name, value: Any) -> float:
    """A value as a float, NaN if it is missing."""
    value = _plain(value)
    try:
        if kind is not NUMBER:
            return kind.read(value)
        if kind_of(feature, value) is NUMBER:
            return to_float("feature", feature, value)
        return _missing(value)
    except _AnotherKindError:
        raise _another_kind(kind, feature, f"{value!r:.60}") from None


def _another_kind(kind: Kind, feature: Name, found: str) -> TypeError:
    return TypeError(
        f"feature {feature!r} has held {kind.noun}, but now holds {found}: convert it, give None "
        "for what is missing, or list a column of mixed labels in `categorical`"
    )


def warn_if_misread(feature: Name, text: Any) -> None:
    """Say so if the first text of a column looks as if it was meant to be something else."""
    for pattern, meaning, remedy in _SPELLINGS:
        if pattern.fullmatch(str(text).strip()):
            warnings.warn(
                f"feature {feature!r} holds the text {text!r:.60}, which spells {meaning} but is "
                f"read as a category: {remedy}, or list it in `categorical` if that is what it is",
                stacklevel=6,  # the caller of `learn_one`
            )
            return


# Columns of a batch.


def read_column(kind: Kind | None, feature: Name, column: Any) -> tuple[Kind, Array]:
    """The column's kind, which is found if it is not given, and what `read` gives for each cell."""
    if kind is not LABEL and (typed := _read_typed(feature, column)):
        if kind is None or kind is typed[0]:
            return typed
        if not np.isnan(typed[1]).all():
            raise _another_kind(kind, feature, typed[0].noun)
        return kind, typed[1]
    values = frames.to_list(column)
    is_coded = isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)
    if kind is None or (is_coded and kind is NUMBER):
        first = next((value for value in values if not is_missing(value)), None)
        found = kind_of(feature, first)
        if is_coded and found not in (None, TEXT):
            found = LABEL
        if kind is not None and found is not None:
            raise _another_kind(kind, feature, LABEL.noun)
        if found is TEXT:
            warn_if_misread(feature, first)
        kind = found or NUMBER
    return kind, _read_each(functools.partial(read, kind, feature), values)


def _read_each(read_one: Callable[[Any], float], values: list[Any]) -> Array:
    # Mixed types may be equal and yet be read differently, as True and 1 are, or be unhashable.
    types = set(map(type, values))
    if types <= {str, float, type(None)} or types <= {str, int, type(None)}:
        read_one = {value: read_one(value) for value in dict.fromkeys(values)}.__getitem__
    return np.fromiter(map(read_one, values), float, len(values))


def _read_typed(feature: Name, column: Any) -> tuple[Kind, Array] | None:
    """Convert at once a column whose type says that it holds numbers, dates or durations."""
    if isinstance(column, nw.Series):
        dtype = column.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            return NUMBER, frames.to_floats("feature", feature, column)
        if dtype not in (nw.Date, nw.Datetime, nw.Duration):
            return None
        if getattr(dtype, "time_zone", None):
            column = column.dt.replace_time_zone(None)
        column = column.to_numpy()
    if column.dtype.kind == "M":
        return DATE, _wall_seconds(column)
    if column.dtype.kind == "m":
        return DURATION, _seconds(column)
    is_numeric = column.dtype.kind in "biuf"
    return (NUMBER, frames.to_floats("feature", feature, column)) if is_numeric else None


def digest(cells: Iterable[tuple[Name, Any]]) -> float:
    """A number for named values of any sort, whatever their order. Missing ones do not count."""
    total = 0
    for name, given in cells:
        value = _plain(given)
        if not is_missing(value):
            kind = next((kind for kind in (DATE, DURATION) if isinstance(value, kind.types)), None)
            text = f"{name}={label_of(value) if kind is None else kind.read(value)}"
            total += int(code_of(text))
    return float(total % 256**_CODE_BYTES)

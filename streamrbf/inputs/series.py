"""A column of a batch as floats: what `kinds.read` gives for each of its values, but at once."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from streamrbf.inputs import dates, frames, kinds, spelling
from streamrbf.inputs.columns import Name, is_pandas
from streamrbf.inputs.kinds import DATE, DURATION, LABEL, NUMBER, TEXT, Kind, Part
from streamrbf.numerics.state import Array

Parts = dict[Part, Array]


def read(kind: Kind | None, feature: Name, column: Any) -> Parts:
    """Each part that some row has, with NaN in the other rows. `kind` is found if not given."""
    typed = _kind_of_type(column)
    if typed is not None and kind in (None, typed):
        return _read_typed(typed, feature, column)
    values = frames.to_list(column)
    is_coded = isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)
    if kind is None or (is_coded and kind is NUMBER):
        first = next((value for value in values if not kinds.is_missing(value)), None)
        found = kinds.kind_of(feature, first)
        if is_coded and found not in (None, TEXT) and not is_pandas(first, "Period"):
            found = LABEL
        if found is NUMBER and kind is None and _holds_words(values):
            found = TEXT  # as it would be if one of those came first
        if kind is not None and found is LABEL:
            raise kinds.another_kind(kind, feature, LABEL.noun)
        spelling.warn_if_local(feature, first)
        kind = kind or found or NUMBER
    return _read_each(kind, feature, values)


def _holds_words(values: list[Any]) -> bool:
    return any(map(spelling.is_word, {value for value in values if isinstance(value, str)}))


def holds_numbers(column: Any) -> bool:
    if (kind := _kind_of_type(column)) is not None:
        return kind is NUMBER
    return kinds.is_number(
        next((v for v in frames.to_list(column) if not kinds.is_missing(v)), None)
    )


def _read_each(kind: Kind, feature: Name, values: list[Any]) -> Parts:
    rows: Any = slice(None)
    # Mixed types may be equal and yet be read differently, as True and 1 are, or be unhashable.
    types = set(map(type, values))
    if types <= {str, float, type(None)} or types <= {str, int, type(None)}:
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        rows, values = np.fromiter(map(places.__getitem__, values), np.intp), list(places)
    parts: Parts = {}
    for place, value in enumerate(values):
        for part, number in kinds.read(kind, feature, value):
            if part not in parts:
                parts[part] = np.full(len(values), np.nan)
            parts[part][place] = number
    return {part: numbers[rows] for part, numbers in parts.items()}


def _kind_of_type(column: Any) -> Kind | None:
    """The kind of a column whose type says that it holds numbers, dates or durations."""
    if not isinstance(column, nw.Series):
        letter = column.dtype.kind
        return NUMBER if letter in "biuf" else {"M": DATE, "m": DURATION}.get(letter)
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return NUMBER
    if column.dtype in (nw.Date, nw.Datetime):
        return DATE
    return DURATION if column.dtype == nw.Duration else None


def _read_typed(kind: Kind, feature: Name, column: Any) -> Parts:
    (part,) = kind.parts
    if kind is NUMBER:
        return {part: frames.to_floats("feature", feature, column)}
    if isinstance(column, nw.Series):
        column = frames.out_of_pandas(column)
        if getattr(column.dtype, "time_zone", None):
            return _read_zoned(column)
        column = column.to_numpy()
    return {part: dates.wall_seconds(column) if kind is DATE else dates.seconds(column)}


def _read_zoned(column: nw.Series[Any]) -> Parts:
    wall, utc = (
        dates.wall_seconds(moments.dt.replace_time_zone(None).to_numpy())
        for moments in (column, column.dt.convert_time_zone("UTC"))
    )
    parts, offsets = {DATE.parts[0]: wall}, np.round(wall - utc)
    firsts = np.sort(np.unique(offsets, return_index=True)[1])
    for row in firsts[~np.isnan(offsets[firsts])].tolist():
        zone = (dates.zone_of(frames.to_list(column[row : row + 1])[0].tzinfo, offsets[row]),)
        parts[zone] = np.where(offsets == offsets[row], offsets, parts.get(zone, np.nan))
    return parts

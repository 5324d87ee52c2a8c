"""Times as users write them, to floats and back. Dates become microseconds since 1970 in UTC."""

from __future__ import annotations

import datetime as dt
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.forecasting.grid import DAY, HOUR
from streamrbf.inputs.columns import is_null, to_float
from streamrbf.numerics.state import Array

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d.*)?)?")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", re.I)
_UNITS = "", "number", "D", "s", "ms", "us", "ns"


class TimeType(NamedTuple):
    unit: str = ""  # empty where rows have no time, and are only counted
    zone: str | None = None

    def __str__(self) -> str:
        if self.is_dated:
            return "dates with a time zone" if self.zone else "dates without a time zone"
        return "numbers" if self.unit else "absent"

    def check(self) -> None:
        if self.unit not in _UNITS:
            raise ValueError(f"{self.unit!r} is not a unit of time")
        self.offsets(np.zeros(1))

    @property
    def is_dated(self) -> bool:
        return self.unit in _UNITS[2:]

    @property
    def is_bare_offset(self) -> bool:
        """Such as ISO text has. It knows nothing of daylight saving."""
        return self.zone is not None and self.zone.startswith(("+", "-", "UTC"))

    def offsets(self, times: Array) -> Array:
        """How far the zone's wall clock is ahead at these times."""
        if not self.zone:
            return np.zeros(len(times))
        moments = pa.array(np.nan_to_num(times).astype(np.int64), pa.timestamp("us", self.zone))
        return _microseconds(pc.local_timestamp(moments)) - _microseconds(moments)

    def from_wall_clock(self, walls: Array) -> Array:
        if not self.zone:
            return walls
        naive = pa.array(walls.astype(np.int64), pa.timestamp("us"))
        return _microseconds(
            pc.assume_timezone(naive, self.zone, ambiguous="earliest", nonexistent="latest")
        )

    def to_arrow(self, times: Array) -> pa.Array:
        if not self.is_dated:
            is_whole = not (times % 1).any() and np.abs(times).max(initial=0) < 2**63
            return pa.array(times.astype(np.int64) if is_whole else times)
        moments = pa.array(times.astype(np.int64), pa.timestamp("us", self.zone))
        if self.unit == "D":
            return moments if (times % DAY).any() else moments.cast(pa.date32())
        return moments.cast(pa.timestamp(self.unit, self.zone), safe=False)

    def show(self, time: float) -> str:
        return str(self.to_arrow(np.array([time]))[0].as_py()).removesuffix(" 00:00:00")


def _microseconds(moments: pa.Array) -> Array:
    counts = moments.cast(pa.timestamp("us", getattr(moments.type, "tz", None)), safe=False)
    return counts.cast(pa.int64()).to_numpy(zero_copy_only=False).astype(float)


def is_date(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_ISO.fullmatch(value))
    return isinstance(value, dt.date | np.datetime64) or hasattr(value, "to_timestamp")


def is_clock(value: Any) -> bool:
    return isinstance(value, dt.time) or (isinstance(value, str) and bool(_CLOCK.fullmatch(value)))


def since_midnight(name: Any, value: Any) -> float:
    """A time of day, a duration or a number of hours, in microseconds. A missing one is NaN."""
    if is_null(value) or value != value:
        return math.nan
    hours = math.inf
    if found := _CLOCK.fullmatch(str(value)) if is_clock(value) else None:
        hour, minute, second, half = found.groups("0")
        hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "pm")
        hours += int(minute) / 60 + float(second) / 3600
    elif isinstance(value, dt.timedelta | np.timedelta64):
        hours = np.timedelta64(value) / np.timedelta64(1, "h")
    elif isinstance(value, numbers.Real):
        hours = float(value)
    if not 0 <= hours <= 24:
        raise ValueError(
            f"{value!r:.60} in {name!r} is neither a time of day, such as 14:30, nor 0 to 24 hours"
        )
    return round(hours * HOUR)


def read(name: Any, values: pa.Array | Sequence[Any]) -> tuple[TimeType, Array, Array]:
    """The type of the latest in a column of times, their values, and their own offsets from UTC.

    A missing time is NaN.
    """
    if isinstance(values, pa.Array):
        kind = values.type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            found = TimeType(getattr(kind, "unit", "D"), getattr(kind, "tz", None))
            return found, (times := _microseconds(values)), found.offsets(times)
        coded = values.dictionary_encode(null_encoding="encode")
        found, times, offsets = read(name, coded.dictionary.to_pylist())
        return found, times[places := coded.indices.to_numpy()], offsets[places]
    each = [read_one(name, value) for value in values]
    present = [(time, kind) for kind, time, _ in each if kind.unit]
    if len(kinds := sorted({str(kind) for _, kind in present})) > 1:
        raise TypeError(f"the times in {name!r} mix {kinds[0]} with {kinds[1]}")
    times, offsets = np.array([one[1:] for one in each], float).reshape(-1, 2).T
    return max(present, key=lambda pair: pair[0])[1] if present else TimeType(), times, offsets


def refuse_compact_dates(name: Any, times: Array) -> None:
    """Taken as numbers, 20240131 and 20240201 would be 70 steps apart."""
    texts = [f"{time:.15g}" for time in np.unique(times)[:1000]]
    spans_years = len({text[:4] for text in texts}) > 1
    if all(_COMPACT.fullmatch(text) and (len(text) == 8 or spans_years) for text in texts):
        raise ValueError(f"{name!r} holds dates as numbers, such as {texts[0]}: parse them first")


def read_one(name: Any, value: Any) -> tuple[TimeType, float, float]:
    """As `read`, for one value."""
    if is_null(value) or value != value:
        return TimeType(), math.nan, 0.0
    if isinstance(value, str):
        value = _parse(name, value)
    elif isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    elif hasattr(value, "to_timestamp"):  # a period of pandas
        value = value.to_timestamp()
    if not isinstance(value, dt.date):
        return TimeType("number"), to_float("time", name, value), 0.0
    if not isinstance(value, dt.datetime):
        return TimeType("D"), (value - _EPOCH.date()).days * DAY, 0.0
    offset, wall = value.utcoffset(), dt.datetime.combine(value, value.time(), None)
    zone = None if offset is None else pa.scalar(value).type.tz
    offset = offset or dt.timedelta()
    return TimeType("us", zone), (wall - _EPOCH - offset) / _MICROSECOND, offset / _MICROSECOND


def _parse(name: Any, text: str) -> dt.date:
    try:
        if len(text) > len("2024-01-31"):
            return dt.datetime.fromisoformat(text)
        return dt.date.fromisoformat(f"{text}-01" if len(text) == len("2024-01") else text)
    except ValueError:
        raise ValueError(
            f"the time {text!r:.60} in {name!r} is not a date such as 2024-01-31 or "
            "2024-01-31T09:00: parse it first"
        ) from None

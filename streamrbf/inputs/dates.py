"""Dates and durations in seconds, and the names and clocks of time zones."""

from __future__ import annotations

import datetime as dt
import math
import zoneinfo
from typing import Any

import numpy as np

from streamrbf.inputs.columns import ZONE

EPOCH = dt.datetime(1970, 1, 1)
SECOND = dt.timedelta(seconds=1)
_UTC_NAMES = None, "UTC", "Etc/UTC"


def wall_seconds(moments: Any) -> Any:
    """NumPy's dates as seconds since 1970."""
    return (moments.astype("M8[us]") - np.datetime64(EPOCH)) / np.timedelta64(1, "s")


def seconds(durations: Any) -> Any:
    """NumPy's durations in seconds."""
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):  # these become their average lengths
        durations = durations.astype("m8[s]")
    return durations / np.timedelta64(1, "s")


def zone_of(clock: dt.tzinfo | None, offset: float) -> str:
    """A zone is known by its IANA name or, if it has none, by its seconds ahead of UTC."""
    name = getattr(clock, "key", None) or getattr(clock, "zone", None)  # zoneinfo's, and pytz's
    return f"{ZONE}{round(offset) if name in _UTC_NAMES else name}"


def converted(wall: float, offset: float, zone: str) -> float:
    """What the clock of `zone` shows when one that is `offset` ahead of UTC shows `wall`."""
    name, instant = zone.removeprefix(ZONE), wall - offset
    if name.removeprefix("-").isdecimal():
        return instant + int(name)
    try:
        ahead = dt.datetime.fromtimestamp(math.floor(instant), zoneinfo.ZoneInfo(name)).utcoffset()
    except (OverflowError, ValueError):  # the year 1 or 9999, which stands for "never"
        return wall
    return instant + (ahead or dt.timedelta()) / SECOND

"""Names to positions: turns a dict into a checked row of floats."""

from __future__ import annotations

import datetime as dt
import math
import numbers
import operator
import struct
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

from streamrbf.core.row import HEAVIEST
from streamrbf.inputs import spelling
from streamrbf.storage.records import Category, Name, Reading

Record = Mapping[Any, Any]
ZONE = "zone "  # starts the name of a reading that is a time zone, and no cell
WORDS = "words"  # the reading of a column of text that has had several words in one value


def feature_of(name: Name) -> Name:
    return name.feature if isinstance(name, Category | Reading) else name


def is_zone(name: Name) -> TypeGuard[Reading]:
    return isinstance(name, Reading) and name.cell.startswith(ZONE)


def is_mark(name: Name) -> TypeGuard[Reading]:
    """Whether this reading fills no cell, and only notes what a column has held."""
    return isinstance(name, Reading) and (name.cell == WORDS or is_zone(name))


def is_pandas(value: Any, class_name: str) -> bool:
    """pandas may not be installed, and is slow to import."""
    return isinstance(value, getattr(sys.modules.get("pandas"), class_name, ()))


def plain(name: Name) -> Name:
    if isinstance(name, np.datetime64 | np.timedelta64) and isinstance(name.item(), int):
        return name.astype(f"{name.dtype.kind}8[us]").item()  # Python has no nanoseconds
    return name.item() if isinstance(name, np.generic) else name


def in_sorted_order(names: Iterable[Name]) -> list[Name]:
    """Numbers, then text, then anything else, so that keys of mixed types can be sorted."""

    def key(name: Any) -> tuple[int, Any]:
        if isinstance(name, numbers.Real):
            return 0, name
        return (1, name) if isinstance(name, str) else (2, repr(name))

    return sorted(names, key=key)


def is_null(value: Any) -> bool:
    # pandas.NA is known by name, as pandas may not be installed.
    return value is None or value is np.ma.masked or type(value).__name__ == "NAType"


def category_of(feature: Name, value: Any) -> Category | None:
    return None if is_null(value) or value != value else Category(feature, label_of(value))


def label_of(value: Any) -> str:
    """Spellings that look the same, such as a composed and a decomposed ü, are one category."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = plain(value)
    elif isinstance(value, dt.timedelta):  # pandas spells its own differently
        value = dt.timedelta(value.days, value.seconds, value.microseconds)
    # A column of whole numbers turns to floats in pandas as soon as one cell is empty.
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    text = unicodedata.normalize("NFC", " ".join(str(int(value) if is_whole else value).split()))
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():  # and is saved as such
        text = text[:-2]
    return text


def not_numeric(role: str, name: Name, found: str) -> TypeError:
    remedy = "convert it to a number"
    if role == "feature":
        remedy += (
            " (a date by .timestamp()), encode it with river.preprocessing.OneHotEncoder, "
            "list it in `categorical` or `ignore`, or use streamrbf.Regressor, which reads text "
            "and dates"
        )
    return TypeError(f"{role} {name!r} must be numeric, but holds {found}: {remedy}")


def to_float(role: str, name: Name, value: Any) -> float:
    """A value as a float, NaN if it is missing. A target or a weight may be spelled as text."""
    if not isinstance(value, float):
        if is_null(value):
            return math.nan
        if isinstance(value, str) and role != "feature":
            if spelling.is_gap(value):
                return math.nan
            if isinstance(number := spelling.parse(value), float):
                return number
        if isinstance(value, np.timedelta64) or not isinstance(value, numbers.Number | np.bool_):
            raise not_numeric(role, name, f"{value!r:.60}")
        try:
            value = float(value)  # type: ignore[arg-type]
        except OverflowError:
            value = math.inf
        except TypeError:
            raise not_numeric(role, name, repr(value)) from None
    if math.isinf(value):
        raise ValueError(f"{role} {name!r} is infinite: leave the value out, or drop the row")
    return value


def to_target(name: Name, value: Any) -> float:
    target = to_float("target", name, value)
    if math.isnan(target):
        raise ValueError(
            f"target {name!r} is {value or repr(value)}: a row needs a finite target to be learned"
        )
    return target


def to_weight(value: Any) -> float:
    weight = to_float("weight", "w", value)
    if not 0 <= weight <= HEAVIEST:
        raise ValueError(f"weight w must be from 0 to {HEAVIEST:g}, never negative, not {value}")
    return weight


def when_absent(name: Name, absent: float) -> float:
    """What stands for an absent column. Only a number can be taken for zero."""
    return math.nan if isinstance(name, Category | Reading) else absent


def check_mapping(role: str, record: Any) -> None:
    if not hasattr(record, "items"):
        raise TypeError(f"{role}s must be given as a dict, not as {type(record).__name__}")


def getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`operator.itemgetter`, but with a tuple however few the keys are."""
    if len(keys) > 1:
        return operator.itemgetter(*keys)
    return lambda container: tuple([container[key] for key in keys])


class Columns:
    """An ordered set of names, features or targets, and a fast way to read them from a dict.

    `names` is the pipeline's order, and `as_given` the user's. `array_width` is that of the widest
    array that they have come in: its columns keep their places, whenever they first had a value.
    `marks` has their dates' time zones, in the order in which they were learned, and their words.
    """

    def __init__(
        self,
        names: Sequence[Name] = (),
        as_given: Sequence[Name] = (),
        array_width: int = 0,
        marks: Iterable[Reading] = (),
    ) -> None:
        if type(array_width) is not int or array_width < 0:
            raise ValueError(f"{array_width!r} cannot be the width of an array")
        self.marks = dict.fromkeys(marks)
        if not all(map(is_mark, self.marks)):
            raise ValueError(f"{list(self.marks)} cannot be time zones or words")
        self.names, self.array_width = tuple(names), array_width
        self.as_given = tuple(sorted(as_given, key=self._place_in_array))
        self.position = {name: index for index, name in enumerate(names)}
        if Counter(as_given) != Counter(names) or len(self.position) < len(names):
            raise ValueError(f"the names {self.names} and {self.as_given} do not pair up")
        self.shown = [self.position[name] for name in self.as_given]
        self.write = struct.Struct(f"{len(names)}d").pack_into
        self.values_of = getter(names)

    def _place_in_array(self, name: Name) -> int:
        place = feature_of(name)
        if isinstance(place, int) and 0 <= place < self.array_width:
            return place
        return self.array_width

    @property
    def state(self) -> list[Any]:
        """The arguments that make these columns again."""
        return [self.names, self.as_given, self.array_width, tuple(self.marks)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, tuple(self.state)

    def __len__(self) -> int:
        return len(self.names)

    def extended(self, names: Sequence[Name], as_given: Sequence[Name]) -> Columns:
        """These columns with more names, among which may be marks."""
        given = list(map(plain, dict.fromkeys([*as_given, *names])))
        return Columns(
            [*self.names, *(plain(name) for name in names if not is_mark(name))],
            [*self.as_given, *(name for name in given if not is_mark(name))],
            self.array_width,
            [*self.marks, *filter(is_mark, given)],
        )

    def shown_as(self, order: Iterable[Name], array_width: int) -> Columns:
        """The same columns to the pipeline. The user sees those in `order` first."""
        shown = dict.fromkeys([*map(plain, order), *self.as_given])
        known = [name for name in shown if name in self.position]
        return Columns(self.names, known, max(self.array_width, array_width), self.marks)

    def read(
        self, role: str, record: Record, absent: float, new: dict[Name, float] | None = None
    ) -> list[float]:
        """The checked values of the known names. Unknown ones that have a value go into `new`."""
        check_mapping(role, record)
        values = [absent] * len(self.names)
        for name, value in record.items():
            index = self.position.get(name)
            if index is not None:
                values[index] = to_float(role, name, value)
            elif new is not None and not math.isnan(number := to_float(role, name, value)):
                new[name] = number
        return values

    def label(self, values: Sequence[Any]) -> dict[Any, Any]:
        return dict(zip(self.as_given, map(values.__getitem__, self.shown), strict=True))


Layout = tuple[Columns, Columns]  # features and targets
NO_COLUMNS: Layout = Columns(), Columns()


def array_width(names: Iterable[Name]) -> int:
    """The number of columns if they are named 0, 1, … as an array's are; else 0."""
    given = list(names)
    return len(given) if given == list(range(len(given))) else 0

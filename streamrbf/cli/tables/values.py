"""From cells to the values that a model takes, one at a time or a column at once."""

import json
import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.cli.tables.cells import MISSING, Numbers, Seconds, as_category, readings
from streamrbf.cli.tables.contents import Content, is_tags
from streamrbf.cli.tables.dates import Dates, read_duration, read_time

DEFAULT_ENCODING = "utf-8-sig"
ARROW_TYPES = {Content.NUMBER: "float64", Content.CATEGORY: "string", Content.CLASS: "string"}
ARROW_TYPES |= {
    Content.DATE: "timestamp[us]",
    Content.TIME: "time64[us]",
    Content.DURATION: "duration[us]",
}
ARROW_TYPES[Content.TAGS] = pa.list_(pa.string())
TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_MOMENT = r"^(?P<day>[^:]*\d)[ T](?P<clock>(?:[01]?\d|2[0-3]):.*)$"
_is_plain = re.compile(r"-?[0-9]{1,30}(\.[0-9]*)?").fullmatch


class Spelling(NamedTuple):
    """How the files are written. What is `usual` for a model holds where a table leaves doubt."""

    encoding: str = DEFAULT_ENCODING
    decimal_mark: str | None = None
    missing: Sequence[str] = ()
    date_formats: Sequence[str] = ()
    skips_bad_rows: bool = False
    usual_decimal_mark: str | None = None
    usual_date_formats: Sequence[str] = ()


def _read_tags(text: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if is_tags(tags := json.loads(text)):
            return tags
    raise ValueError(f'{text[:40]!r} is not a list of text, such as ["new", "red"]')


class Reader:
    """Reads the cells of one table. Its file declares the types of the `typed` columns."""

    def __init__(self, spelling: Spelling, file_format: str, typed: Collection[str]) -> None:
        self.spelling, self.typed = spelling, typed
        mark = spelling.decimal_mark
        self.numbers = Numbers(mark, spelling.usual_decimal_mark, semicolons=file_format == ";")
        self.dates = Dates(spelling.date_formats, spelling.usual_date_formats)
        self.marks = {"", *(" ".join(text.split()).casefold() for text in spelling.missing)}
        found = filter(None, map(readings, spelling.missing))  # So -999 also marks -999.00.
        self._marked = {float(plain.get(mark or ".") or min(plain.values())) for plain in found}
        self._missing = dict.fromkeys(ARROW_TYPES, self.marks | MISSING)
        # These are usual names for a category or a class. Parquet has nulls of its own.
        for kind, names in {Content.CATEGORY: {"na", "none"}, Content.CLASS: {"none", "-"}}.items():
            self._missing[kind] = self.marks | (set() if typed else MISSING - names)

    def read(self, kind: Content, cell: object) -> Any:
        """Return the cell's value, or None if it is missing."""
        if kind is Content.NUMBER:
            return None if (number := self._number(cell)) in self._marked else number
        if (text := as_category(cell, self._missing[kind])) is None:
            return None
        if kind is Content.CLASS and not readings(text):  # Among words, NA is one more.
            self._missing[kind] -= {"na"} - self.marks
        if kind in (Content.CATEGORY, Content.CLASS):
            return text
        if kind is Content.TAGS:
            return _read_tags(text)
        if kind is Content.DATE:
            return self.dates.read(text)
        return read_time(text) if kind is Content.TIME else read_duration(text)

    def _number(self, cell: object) -> float | None:
        if type(cell) is str and _is_plain(cell) and (self.numbers.mark == "." or "." not in cell):
            return float(cell)  # Nearly every cell ends here.
        if (text := as_category(cell, self._missing[Content.NUMBER])) is None:
            return None
        is_typed = type(cell) in (int, float, Seconds, Decimal)
        if not math.isfinite(number := float(text if is_typed else self.numbers.plain(text))):
            raise ValueError(f"{text[:40]!r} is too large")
        return number

    def read_column(self, kind: Content, column: pa.Array) -> pa.Array:
        """Return what `read` gives for each cell, without calling it twice for the same one."""
        if kind is Content.TAGS:
            return pa.array([self.read(kind, cell) for cell in cells_of(column)], ARROW_TYPES[kind])
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        with suppress(pa.ArrowException):
            if (values := self._cast(kind, column)) is not None:
                return values
        return self._each(kind, column)

    def _each(self, kind: Content, column: pa.Array) -> pa.Array:
        coded = column.dictionary_encode()
        distinct = [self.read(kind, cell) for cell in cells_of(coded.dictionary)]
        return pa.array(distinct, ARROW_TYPES[kind]).take(coded.indices)

    def _cast(self, kind: Content, column: pa.Array) -> pa.Array | None:
        """Let Arrow convert plain numbers and the usual dates, or return None."""
        if kind is Content.DATE:
            text = self._with_nulls(column.cast(pa.string()))
            with suppress(pa.ArrowInvalid):
                return text.cast("timestamp[ns]").cast(ARROW_TYPES[kind], safe=False)
            # Moments seldom repeat, but their days and their times of day do.
            day, clock = pc.extract_regex(text, _MOMENT).flatten()
            if day.null_count > text.null_count:
                return None
            since_midnight = self._each(Content.TIME, clock).cast(pa.int64()).cast("duration[us]")
            return pc.add(self._each(kind, day), since_midnight)
        if kind is not Content.NUMBER or pa.types.is_temporal(column.type):
            return None
        if column.type in (pa.string(), pa.large_string()):
            if self.numbers.mark != "." and pc.any(pc.match_substring(column, ".")).as_py():
                return None
            column = self._with_nulls(column)
            column = pc.replace_substring(column, ",", ".") if self.numbers.mark == "," else column
        elif pa.types.is_decimal(column.type):  # Arrow's own cast may miss the nearest float.
            column = column.cast(pa.string())
        numbers = column.cast(pa.float64(), safe=False)
        is_missing = pc.or_(
            pc.is_nan(numbers), pc.is_in(numbers, pa.array(self._marked, "float64"))
        )
        return None if pc.any(pc.is_inf(numbers)).as_py() else pc.if_else(is_missing, None, numbers)

    def _with_nulls(self, text: pa.Array) -> pa.Array:
        marks = pa.array(self._missing[Content.NUMBER], text.type)
        return pc.if_else(pc.is_in(pc.ascii_lower(text), marks), None, text)


def cells_of(column: pa.Array) -> list[object]:
    if pa.types.is_duration(column.type):
        ticks, per_second = column.cast(pa.int64()).to_pylist(), TICKS_PER_SECOND[column.type.unit]
        return [None if n is None else Seconds(n / per_second) for n in ticks]
    # Python's own dates cannot hold nanoseconds.
    return (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()

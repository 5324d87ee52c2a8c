"""Dicts and frames, in and out, as columns."""

from __future__ import annotations

import enum
import importlib.util
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from streamrbf.forecasting import times
from streamrbf.forecasting.grid import DAY
from streamrbf.inputs import columns
from streamrbf.numerics.state import Array

LARGEST = 1e100

Column = Any  # an Arrow array, or a list


class RawTable(NamedTuple):
    """Rows as the user gave them, by column."""

    columns: dict[Any, Column]
    n_rows: int
    backend: str | None = None  # the library of a frame

    @classmethod
    def of_dicts(cls, given: Sequence[Mapping[Any, Any] | None]) -> RawTable:
        rows = [{} if row is None else row for row in given]
        for row in rows:
            columns.check_mapping("feature", row)
        names = {name: None for row in rows for name in row}
        return cls({name: [row.get(name) for row in rows] for name in names}, len(rows))

    @classmethod
    def of_frame(cls, argument: str, data: Any, indexed: Sequence[Any]) -> RawTable:
        """A pandas index is read too if it holds dates, or has one of the names `indexed`.

        Dates in an index that has no name take the first of those names.
        """
        if isinstance(data, np.ndarray) and data.ndim == 2:
            return cls({at: to_column(column) for at, column in enumerate(data.T)}, len(data))
        data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(
                f"{argument} must be a data frame or a 2-D array, not {type(data).__name__}"
            )
        found = {name: to_column(frame.get_column(name)) for name in frame.columns}
        if (index := nw.maybe_get_index(frame)) is not None:
            for level, name in enumerate(index.names):
                values = index.get_level_values(level)
                if name in indexed or (len(values) and times.is_date(values[0])):
                    column = nw.from_native(values.to_series(), series_only=True)
                    found.setdefault(indexed[0] if name is None else name, to_column(column))
        return cls(found, len(frame), frame.implementation.value)

    def starting_with(self, is_so: Callable[[Any], bool]) -> list[Any]:
        """The names of the columns whose first value is so."""
        return [name for name, own in self.columns.items() if any(map(is_so, to_list(own[:1])))]


def to_column(series: nw.Series[Any] | np.ndarray) -> Column:
    if isinstance(series, np.ndarray):
        return pa.array(series) if series.dtype.kind in "biuf" else list(series)
    if series.dtype in (nw.Object, nw.Unknown):
        return series.to_list()
    column = series.to_arrow()
    if isinstance(column, pa.ChunkedArray):  # as after pandas.concat
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):  # Arrow cannot decode polars' views of text
        return column.dictionary.cast(_without_views(column.type.value_type)).take(column.indices)
    return column.cast(_without_views(column.type))


def _without_views(kind: pa.DataType) -> pa.DataType:
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def to_list(column: Column) -> list[Any]:
    return column.to_pylist() if isinstance(column, pa.Array) else column


def distinct(column: Column) -> tuple[list[Any], np.ndarray]:
    """A column's values in the order in which they first come, and each row's place among them."""
    if isinstance(column, pa.Array) and not pa.types.is_nested(column.type):
        coded = column.dictionary_encode(null_encoding="encode")
        return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64)
    places: dict[Any, int] = {}
    codes = [places.setdefault(columns.plain(value), len(places)) for value in to_list(column)]
    return list(places), np.array(codes, np.int64)


def is_missing(value: Any) -> bool:
    return columns.is_null(value) or value != value


def to_numbers(role: str, name: Any, column: Column) -> tuple[Array, str]:
    """A column as floats, with NaN for what is missing, and what it holds, if anything.

    A regressor may hold text, which is given as codes, or dates, which are given as days.
    """
    kind, holds = getattr(column, "type", pa.null()), "numbers"
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        found, codes = distinct(column)
        present = [value for value in found if role == "regressor" and not is_missing(value)]
        if present and all(map(times.is_date, present)):
            numbers: Any = times.read(name, found)[1] / DAY
        elif any(isinstance(value, str | enum.Enum) for value in present):
            numbers, holds = list(map(_code, found)), "text"
        else:
            numbers = [columns.to_float(role, name, value) for value in found]
        values = np.array(numbers, float)[codes]
    if (is_huge := np.abs(values) > LARGEST).any():
        raise ValueError(
            f"{role} {name!r} is {values[is_huge][0]} in row {is_huge.argmax()}, but must be "
            f"within ±{LARGEST:g}: leave the value missing"
        )
    return values, "" if np.isnan(values).all() else holds


def _code(value: Any) -> float:
    if is_missing(value):
        return math.nan
    return zlib.crc32(columns.label_of(value).encode(errors="surrogatepass"))


def rank_within(series: np.ndarray) -> np.ndarray:
    """How many earlier rows each row's series has."""
    order, ranks = np.argsort(series, kind="stable"), np.empty(len(series), np.int64)
    ranks[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return ranks


def names_at(names: Sequence[Any], places: np.ndarray) -> pa.Array:
    """The name at each place. No column can mix types, so mixed names are given as text."""
    is_mixed = len(set(map(type, names))) > 1 or isinstance(names[0], tuple)
    return pa.array(list(map(str, names)) if is_mixed else names).take(places)


def to_frame(named: Mapping[Any, Any], backend: str | None) -> Any:
    """A frame of this library, if it is installed; else of pandas, or else of Arrow."""
    table = pa.table({str(name): column for name, column in named.items()})
    choices = (name for name in (backend, "pandas") if name in ("pandas", "polars", "pyarrow"))
    chosen: Any = next((name for name in choices if importlib.util.find_spec(name)), "pyarrow")
    return nw.from_arrow(table, backend=chosen).to_native()

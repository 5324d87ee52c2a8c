"""Batches in and out: pandas, polars, Arrow or NumPy to checked columns of floats, and back."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from streamrbf.inputs import limits, matrices, sparse
from streamrbf.inputs.columns import (
    Layout,
    Name,
    array_width,
    is_pandas,
    not_numeric,
    to_float,
    to_weight,
    when_absent,
)
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.storage.records import Points

Table = dict[Name, Array]
_STACKED_ROWS = 16_384  # few enough to stay in the cache while their columns are written


def column_names(points: Any) -> list[Any] | None:
    """The names of a frame's columns; `None` for an array."""
    frame = nw.from_native(points, eager_only=True, pass_through=True)
    return list(frame.columns) if isinstance(frame, nw.DataFrame | Points) else None


class NamedArray(NamedTuple):
    """A 2-D array whose columns have names. Unlike Arrow's, its columns may mix types."""

    names: list[Name]
    values: np.ndarray


def is_index_of_dates(data: Any) -> bool:
    """Whether this is a pandas frame that has nothing but dates, in its index."""
    is_empty = is_pandas(data, "DataFrame") and not len(data.columns)
    return is_empty and any(
        is_pandas(data.index, kind) for kind in ("DatetimeIndex", "PeriodIndex")
    )


def with_named_columns(data: Any) -> Any:
    """A record batch or an index of dates as a frame, and anything else as it is."""
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(data, arrow.RecordBatch):
        return arrow.table(data)
    if is_index_of_dates(data):
        return data.index.to_frame(name="index" if data.index.name is None else data.index.name)
    return data


class Batch:
    """A table as the user gave it. Array columns are named 0, 1, …

    If it `takes_sparse` columns and has many, they are the `matrix`, and not among the `names`.
    """

    def __init__(self, data: Any, argument: str = "X", takes_sparse: bool = False) -> None:
        if nw.dependencies.is_dask_dataframe(data):
            raise TypeError(
                f"{argument} is a Dask frame: fit it with streamrbf.distributed.fit, or "
                "compute() it first"
            )
        self.is_index = is_index_of_dates(data)
        frame = nw.from_native(with_named_columns(data), eager_only=True, pass_through=True)
        self.frame = frame if isinstance(frame, nw.DataFrame) else None
        self.matrix = matrices.in_frame(data) if takes_sparse else None
        if self.frame is not None:
            apart = set(self.matrix.names if self.matrix else ())
            self.n_rows, self.width = self.frame.shape
            self.names = [name for name in list[Name](self.frame.columns) if name not in apart]
            return
        if matrices.is_scipy(data) and data.ndim == 2:
            if takes_sparse and data.shape[1] > sparse.FEW_NUMBERS:
                (self.n_rows, self.width), self.matrix = data.shape, matrices.Matrix(data)
                self.names = []
                return
            limits.check_columns(data.shape[1], 0)
            data = data.toarray()
        names, data = data if isinstance(data, NamedArray) else (None, data)
        self.array = to_array(data)
        if self.array.ndim != 2:
            raise ValueError(
                f"{argument} must be a data frame or a 2-D array, not {type(data).__name__} "
                f"of shape {self.array.shape}: reshape one column with [:, None], and collect "
                "a lazy frame"
            )
        self.n_rows, self.names = len(self.array), names or list(range(self.array.shape[1]))
        self.width = len(self.names)
        self._places = {name: place for place, name in enumerate(self.names)}

    @property
    def array_width(self) -> int:
        """The number of columns, if they are named 0, 1, …; else 0."""
        return self.width if self.frame is None else array_width(self.names)

    def rows(self) -> list[dict[Name, Any]]:
        columns = {name: to_list(self.column(name)) for name in self.names}
        return [
            {name: own[row] for name, own in columns.items()}
            | (self.matrix.named_row(row) if self.matrix else {})
            for row in range(self.n_rows)
        ]

    def column(self, name: Any) -> Any:
        if self.frame is None:
            return self.array[:, self._places[name]]
        return self.frame.get_column(name)

    def index_as(self, name: Name) -> Any:
        """The index of a pandas frame, as a frame of one column."""
        assert self.frame is not None
        return self.frame.to_native().index.to_frame(name=name)

    def one_hot_names(self) -> list[Name]:
        """The columns that hold only 0 and 1, in bytes, as one-hot encoders write them."""
        if self.frame is None:
            return []
        columns = map(self.column, self.names)
        in_bytes = (c for c in columns if "int8" in str(_native_type(c)).lower())
        return [column.name for column in in_bytes if set(column.to_list()) <= {0, 1}]

    def is_finite_array(self) -> bool:
        """One sweep over an array is far quicker than a strided check of each column."""
        if self.frame is not None or self.matrix or self.array.dtype != float:
            return False
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.array.sum()))

    def arrange(self, planned: Layout, known: Layout, features: Table, targets: Table) -> Layout:
        """`planned`, with its new names shown in this batch's order, wherever their gaps are."""
        return (
            planned[0].shown_as([*known[0].as_given, *features], self.array_width),
            planned[1].shown_as([*known[1].as_given, *targets], array_width(targets)),
        )

    def series_like(self, values: Array, name: Name) -> Any:
        if self.frame is None:
            return values
        backend = self.frame.implementation
        series = nw.new_series(str(name), values, backend=backend).to_native()
        return self._with_index(series.rename(name)) if backend.is_pandas_like() else series

    def table_like(self, values: Array, names: Sequence[Name]) -> Any:
        if self.frame is None:
            return values
        if self.frame.implementation.is_pandas_like():
            return self._with_index(type(self.frame.to_native())(values, columns=list(names)))
        columns = dict(zip(map(str, names), values.T, strict=True))
        if len(columns) < len(names):
            raise ValueError(f"the names {list(names)} are not distinct as text: use pandas")
        return nw.from_dict(columns, backend=self.frame.implementation).to_native()

    def _with_index(self, result: Any) -> Any:
        assert self.frame is not None
        if (index := nw.maybe_get_index(self.frame)) is not None:
            result.index = index
        return result


def _native_type(column: nw.Series[Any]) -> Any:
    """Narwhals knows no sparse types, and hides whether pandas keeps a column in Arrow."""
    return column.to_native().dtype if column.implementation.is_pandas_like() else column.dtype


def out_of_pandas(column: nw.Series[Any]) -> nw.Series[Any]:
    """A column that pandas keeps in Arrow, as Arrow's own: pandas 2 reads its dates in UTC."""
    if "pyarrow" not in str(_native_type(column)):
        return column
    arrow = nw.dependencies.get_pyarrow()
    return nw.from_native(arrow.table([column.to_arrow()], [""]), eager_only=True).get_column("")


def check_spelling(batch: Batch, learned: Collection[Name], ignored: Collection[Name]) -> None:
    """Refuse a new column that stands in for a learned one, under all but the same name."""

    def folded(name: str) -> str:
        return "".join(unicodedata.normalize("NFKC", name).casefold().split())

    given = set(batch.names)
    lacking = {
        folded(name): name for name in learned if isinstance(name, str) and name not in given
    }
    for name in batch.names if lacking else ():
        meant = lacking.get(folded(name)) if isinstance(name, str) else None
        # Labels that differ in case have one-hot columns of their own, which come and go.
        if meant is not None and name not in (*learned, *ignored, *batch.one_hot_names()):
            raise ValueError(
                f"the batch has a column {name!r}, but the model learned {meant!r}: rename it or, "
                "if they are different columns, give both"
            )


def to_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        is_numeric = data.dtype.kind in "biuf"
        return np.where(
            np.ma.getmaskarray(data), np.nan, data.data.astype(float if is_numeric else object)
        )
    array = np.asarray(data)
    # One text cell in a list would turn every number into text, and hide the culprit.
    return np.asarray(data, object) if array.dtype.kind in "US" else array


def to_list(column: Any) -> list[Any]:
    if isinstance(column, nw.Series):
        if column.implementation.is_pyarrow():
            return in_microseconds(column.to_native()).to_pylist()
        return column.to_list()
    # As Python's objects, NumPy's nanoseconds would be bare integers.
    return list(column) if column.dtype.kind in "mM" else column.tolist()


def in_microseconds(column: Any) -> Any:
    """An Arrow column or scalar without nanoseconds, which only pandas could give to Python."""
    arrow, kind = nw.dependencies.get_pyarrow(), column.type
    if arrow.types.is_dictionary(kind) and arrow.types.is_temporal(kind.value_type):
        return in_microseconds(column.cast(kind.value_type))
    if getattr(kind, "unit", None) != "ns":
        return column
    if arrow.types.is_timestamp(kind):
        return column.cast(arrow.timestamp("us", kind.tz), safe=False)
    coarser = arrow.duration if arrow.types.is_duration(kind) else arrow.time64
    return column.cast(coarser("us"), safe=False)


def to_floats(role: str, name: Name, column: Any) -> Array:
    """One column as floats, with NaN for what is missing."""
    if isinstance(column, nw.Series) and (column.dtype.is_numeric() or column.dtype == nw.Boolean):
        # Arrow refuses to round a large integer, such as a time in nanoseconds.
        in_arrow = column.implementation.is_pyarrow() or "pyarrow" in str(_native_type(column))
        if column.dtype == nw.Decimal:  # a cast would make 19.990000000000002 of 19.99
            column = np.array(column.to_list(), object)
        elif in_arrow and column.dtype.is_integer():
            column = column.to_arrow().to_numpy(zero_copy_only=False)
        else:
            column = column.cast(nw.Float64).to_numpy()
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        raise not_numeric(role, name, f"values of type {column.dtype}")
    if isinstance(column, nw.Series) or column.dtype.kind not in "biuf":
        return np.array([to_float(role, name, value) for value in to_list(column)], float)
    values = column.astype(float, copy=False)
    if (infinite := np.isinf(values)).any():
        raise ValueError(f"{role} {name!r} is infinite in row {infinite.argmax()} of the batch")
    return values


def vector(role: str, argument: str, data: Any, n_rows: int) -> tuple[Name | None, Array]:
    """`one_column`, as floats."""
    name, column = one_column(role, argument, data, n_rows)
    return name, to_floats(role, argument if name is None else name, column)


def one_column(role: str, argument: str, data: Any, n_rows: int) -> tuple[Name | None, Any]:
    """The name, if it has one, and the values of a series, a 1-D array or a one-column table."""
    name: Name | None = None
    column = nw.from_native(data, series_only=True, pass_through=True)
    if isinstance(column, nw.Series):
        name = None if column.name == "" else column.name
    elif np.ndim(data) == 2 and len((batch := Batch(data, argument)).names) == 1:
        name, column = None if batch.frame is None else batch.names[0], batch.column(batch.names[0])
    elif (column := to_array(data)).ndim != 1:
        raise ValueError(
            f"{argument} must hold one value for each row, but has shape {column.shape}"
            + ("; several targets need a Multi… class" if role == "target" and column.ndim else "")
        )
    check_length(argument, len(column), n_rows)
    return name, column


def weights(w: Any, n_rows: int) -> Array:
    if w is None or np.isscalar(w):
        return np.full(n_rows, 1.0 if w is None else to_weight(w))
    values = vector("weight", "w", w, n_rows)[1]
    for extreme in (values.min(initial=0), values.max(initial=0)):
        to_weight(extreme)
    return values


def check_length(argument: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {argument} has {length}")


def first_rows(table: Table, known: Collection[Name] = ()) -> dict[Name, int]:
    """For each unknown column that has a value, the first row that holds one."""
    present = ((name, ~np.isnan(table[name])) for name in table if name not in known)
    return {name: int(rows.argmax()) for name, rows in present if rows.any()}


def require_columns(parameter: str, names: Collection[Name], table: Table) -> None:
    """A misspelt name in a parameter would join the model as a column that never has a value."""
    if lacking := [name for name in names if name not in table]:
        raise ValueError(
            f"{parameter} has the columns {list(names)}, but the batch has no {lacking} among "
            f"{list(table)[:20]}: correct the names, or add those columns, with NaN if need be"
        )


def stack(table: Mapping[Name, Array], names: Sequence[Name], rows: slice, absent: float) -> Array:
    """The rows × names matrix. A column that the table lacks holds `absent`."""
    matrix = np.empty((rows.stop - rows.start, len(names)))
    for block in threads.blocks(len(matrix), _STACKED_ROWS):
        for index, name in enumerate(names):
            values = table[name][rows][block] if name in table else when_absent(name, absent)
            matrix[block, index] = values
    return matrix

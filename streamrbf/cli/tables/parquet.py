"""Parquet, a batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from streamrbf.cli.tables.cells import Seconds
from streamrbf.cli.tables.rows import Row

BATCH_ROWS = 4096
TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def as_rows(batches: Iterable[pa.RecordBatch], source: str, n_before: int) -> Iterator[Row]:
    records = chain.from_iterable(zip(*map(_as_cells, b.columns), strict=True) for b in batches)
    return (Row(f"{source}, row", n, cells) for n, cells in enumerate(records, n_before + 1))


def _as_cells(column: pa.Array) -> list[object]:
    if pa.types.is_duration(column.type):
        ticks, per_second = column.cast(pa.int64()).to_pylist(), TICKS_PER_SECOND[column.type.unit]
        return [None if n is None else Seconds(n / per_second) for n in ticks]
    # Python's own dates cannot hold nanoseconds.
    return (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()

"""Parquet, a batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamrbf.cli.tables.rows import Row, Sheet

BATCH_ROWS = 4096
TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(file: BinaryIO, source: str) -> Sheet:
    parquet = pq.ParquetFile(file)
    return Sheet(parquet.schema_arrow.names, as_rows(parquet.iter_batches(BATCH_ROWS), source, 0))


def as_rows(batches: Iterable[pa.RecordBatch], source: str, n_before: int) -> Iterator[Row]:
    records = chain.from_iterable(zip(*map(_as_cells, b.columns), strict=True) for b in batches)
    return (Row(f"{source}, row", n, cells) for n, cells in enumerate(records, n_before + 1))


def _as_cells(column: pa.Array) -> list[object]:
    if pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        column = pc.divide(ticks, TICKS_PER_SECOND[column.type.unit])
    elif pa.types.is_temporal(column.type):  # Python's own dates cannot hold nanoseconds.
        column = column.cast(pa.string())
    return column.to_pylist()

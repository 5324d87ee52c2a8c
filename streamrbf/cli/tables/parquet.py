"""Parquet, a batch at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from streamrbf.cli.tables.names import tidy
from streamrbf.cli.tables.rows import Row, Sheet

BATCH_ROWS = 4096


def read_parquet(file: BinaryIO, source: str) -> Sheet:
    parquet = pq.ParquetFile(file)
    header = list(map(tidy, parquet.schema_arrow.names))
    return Sheet(header, _rows(parquet, f"{source}, row"))


def _rows(parquet: pq.ParquetFile, origin: str) -> Iterator[Row]:
    number = 0
    for batch in parquet.iter_batches(BATCH_ROWS):
        for cells in zip(*map(as_cells, batch.columns), strict=True):
            number += 1
            yield Row(origin, number, cells)


def as_cells(column: pa.Array) -> list[object]:
    if pa.types.is_temporal(column.type):  # Python's own dates cannot hold nanoseconds.
        column = column.cast(pa.string())
    return column.to_pylist()

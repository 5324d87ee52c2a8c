"""Reading whole parts of files as columns, for a batch fit here or on a worker."""

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamrbf.cli.tables.names import position, tidy
from streamrbf.cli.tables.parquet import as_cells
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Column, Schema
from streamrbf.cli.tables.table import Spelling, is_parquet, naming_damage, open_table

PART_ROWS = 250_000


class Part(NamedTuple):
    """A file, or some of a Parquet file's row groups."""

    path: str
    groups: range | None = None
    n_rows_before: int = 0


def split_file(path: str) -> list[Part]:
    """Cut a Parquet file between its row groups. Any other file is one part."""
    if not is_parquet(path):
        return [Part(path)]
    with naming_damage(path):
        metadata = pq.read_metadata(path)
    parts, first_group, first_row, n_rows = [], 0, 0, 0
    for group in range(metadata.num_row_groups):
        n_rows += metadata.row_group(group).num_rows
        if n_rows - first_row >= PART_ROWS or group == metadata.num_row_groups - 1:
            parts.append(Part(path, range(first_group, group + 1), first_row))
            first_group, first_row = group + 1, n_rows
    return parts or [Part(path)]


def read_part(part: Part, spelling: Spelling, schema: Schema) -> pa.Table:
    if is_parquet(part.path):
        return read_parquet_part(part, schema)
    wanted = [str(column.name) for column in schema.features + schema.targets]
    with open_table([part.path], spelling, wanted) as table:
        features, targets = (
            [column._replace(position=table.position(column.name)) for column in columns]
            for columns in (schema.features, schema.targets)
        )
        return replace(schema, features=features, targets=targets).collect(table.rows)


def read_parquet_part(part: Part, schema: Schema) -> pa.Table:
    """Return what `schema.collect` would, without visiting the cells of numeric columns."""
    columns = schema.features + schema.targets
    with naming_damage(part.path), pq.ParquetFile(part.path) as file:
        names = file.schema_arrow.names
        header = list(map(tidy, names))
        stored = [names[position(column.name, header, part.path)] for column in columns]
        data = (
            file.read(stored) if part.groups is None else file.read_row_groups(part.groups, stored)
        )
        return pa.table(
            {
                column.name: _converted(data[name], column, part, schema)
                for name, column in zip(stored, columns, strict=True)
            }
        )


def _converted(values: pa.ChunkedArray, column: Column, part: Part, schema: Schema) -> pa.Array:
    is_numeric = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
    if is_numeric and not column.is_text:
        numbers = values.cast(pa.float64(), safe=False)
        if not pc.any(pc.is_inf(numbers)).as_py():
            return pc.if_else(pc.is_nan(numbers), None, numbers)
    cells = enumerate(as_cells(values), part.n_rows_before + 1)
    rows = (Row(f"{part.path}, row", number, (cell,)) for number, cell in cells)
    return Schema([column._replace(position=0)], [], schema.numbers).collect(rows).column(0)

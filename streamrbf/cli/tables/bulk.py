"""Reading whole parts of files as columns, for a batch fit here or on a worker."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamrbf.cli.paths import is_parquet, partition
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.names import matches, position, tidy
from streamrbf.cli.tables.parquet import BATCH_ROWS, as_rows
from streamrbf.cli.tables.rows import marking_missing
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Spelling, naming_damage, open_table

PART_ROWS = 250_000


def split_file(path: str) -> list[range | None]:
    """Return a Parquet file's row groups, in parts. Any other file is one part."""
    if not is_parquet(path):
        return [None]
    with naming_damage(path):
        metadata = pq.read_metadata(path)
    groups = range(metadata.num_row_groups)
    step = max(1, PART_ROWS * len(groups) // max(1, metadata.num_rows))
    return [groups[i : i + step] for i in groups[::step]] or [None]


def read_part(path: str, groups: range | None, spelling: Spelling, schema: Schema) -> pa.Table:
    """Return what `schema.collect` would, without visiting the cells of Parquet's numbers."""
    wanted = [str(column.name) for column in schema.columns]
    if not is_parquet(path):
        with open_table([path], spelling, wanted) as table:
            return schema.within(table.header, table.source).collect(table.rows)
    with naming_damage(path), pq.ParquetFile(path) as file:
        groups = groups or range(file.num_row_groups)
        data, ready = _read_columns(file, path, groups, wanted), {}
        by_row = spelling.missing or schema.skips_bad_rows
        for name, (_, _, kind), values in zip(wanted, schema.columns, data.columns, strict=True):
            is_numeric = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
            if is_numeric and kind is Kind.NUMBER and not by_row:
                numbers = values.cast(pa.float64(), safe=False)
                if not pc.any(pc.is_inf(numbers)).as_py():
                    ready[name] = pc.if_else(pc.is_nan(numbers), None, numbers)
        rest = data.drop_columns(list(ready))
        n_before = sum(file.metadata.row_group(i).num_rows for i in range(groups.start))
        rows = as_rows(rest.to_batches(BATCH_ROWS), path, n_before)
        rows = marking_missing(rows, spelling.missing)
        rest = schema.within(rest.column_names, path, without=ready).collect(rows)
    return pa.table({name: ready[name] if name in ready else rest[name] for name in wanted})


def _read_columns(file: pq.ParquetFile, path: str, groups: range, wanted: list[str]) -> pa.Table:
    names = file.schema_arrow.names
    added = {name: cell for name, cell in partition(path).items() if not matches(name, names)}
    header = list(map(tidy, [*names, *added]))
    stored = [[*names, *added][position(name, header, path)] for name in wanted]
    data = file.read_row_groups(groups, stored)
    columns = [pa.repeat(added[n], len(data)) if n in added else data[n] for n in stored]
    return pa.table(columns, wanted)

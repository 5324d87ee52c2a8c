"""Opening one file, or standard input, in whichever format it has."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamrbf.cli.paths import STANDARD_INPUT, is_parquet
from streamrbf.cli.tables.delimited import read_delimited
from streamrbf.cli.tables.json_rows import read_json
from streamrbf.cli.tables.names import keys_of
from streamrbf.cli.tables.rows import BLOCK_ROWS, Block, Parts, Row, Sheet
from streamrbf.cli.tables.values import DEFAULT_ENCODING, cells_of

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".br": "brotli"}
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
OTHER_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".zip", ".xz", ".7z", ".tar", ".tgz"}
NOT_READ = (
    "is in a format that is not read. Save it as CSV, as JSON or as a .parquet file. Unpack it if "
    f"it is an archive: text is decompressed only if its name ends in {', '.join(CODECS)}."
)

_JSON_START = re.compile(r"\s*(\[?\s*{|\[\s*\]?\s*$)")


def open_sheet(
    path: str, source: str, encoding: str, wanted: Sequence[str], n_ahead: int, stack: ExitStack
) -> Sheet:
    """The file stays open as long as `stack` does."""
    name = Path(path.lower())
    file: Any = sys.stdin.buffer
    if path != STANDARD_INPUT:
        file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if codec := CODECS.get(name.suffix):
        file, name = pa.CompressedInputStream(file, codec), Path(name.stem)
    if name.suffix in OTHER_SUFFIXES:
        raise ValueError(f"{source} {NOT_READ}")
    text = io.TextIOWrapper(file, encoding, newline="")
    stack.callback(text.detach)  # Standard input is not ours to close.
    lines, preview = tee(iter(text.readline, ""))
    first = next(filter(str.strip, preview), "")
    if first and (name.suffix in JSON_SUFFIXES or _JSON_START.match(first)):
        return read_json(lines, source, wanted, n_ahead, is_array=first.lstrip().startswith("["))
    return read_delimited(lines, source, wanted, live=n_ahead == 1)


def open_parquet(path: str, groups: range | None, stack: ExitStack) -> Sheet:
    """Read all the row groups, or only some."""
    file = stack.enter_context(pq.ParquetFile(path))
    keys = keys_of(file.schema_arrow.names, path)

    def rows(batch: pa.RecordBatch, first: int) -> Iterator[Row]:
        pieces = pa.table(batch).to_batches(max_chunksize=1024)
        records = (r for p in pieces for r in zip(*map(cells_of, p.columns), strict=True))
        for number, cells in enumerate(records, first):
            yield Row(f"{path}, row", number, dict(zip(keys, cells, strict=True)))

    def blocks() -> Parts:
        first = 1 + sum(
            file.metadata.row_group(i).num_rows for i in range(groups[0] if groups else 0)
        )
        for batch in file.iter_batches(BLOCK_ROWS, groups):
            yield Block(dict(zip(keys, batch.columns, strict=True)), partial(rows, batch, first))
            first += len(batch)

    return Sheet("parquet", file.schema_arrow.names, blocks())


@contextmanager
def naming_damage(source: str, encoding: str = DEFAULT_ENCODING) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, OverflowError, pa.ArrowException) as error:
        if not isinstance(error, UnicodeDecodeError) or is_parquet(source):
            raise ValueError(f"Cannot read {source}: {error}") from error
        if re.match(rb"(?s)(?!\xff\xfe|\xfe\xff).*[\0-\x08]", error.object):  # no text has these
            raise ValueError(f"{source} {NOT_READ}") from error
        raise ValueError(
            f"{source} is not {encoding.removesuffix('-sig')} text: it has the byte "
            f"{error.object[error.start]:#04x}. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16."
        ) from error

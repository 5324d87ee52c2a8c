"""Opening one file, or standard input, in whichever format it has."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamrbf.cli.paths import MODEL, STANDARD_INPUT
from streamrbf.cli.tables.delimited import read_delimited
from streamrbf.cli.tables.json_rows import read_json
from streamrbf.cli.tables.names import keys_of
from streamrbf.cli.tables.rows import BLOCK_ROWS, Block, Parts, Row, Sheet
from streamrbf.cli.tables.values import cells_of

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".br": "brotli"}
# What is not read: its suffixes, or else how it starts.
REFUSED = {
    "a model, not a table": ("", MODEL.start),
    "a spreadsheet. Save it as CSV first": (".xlsx .xlsm .xls .ods .numbers", rb"\xd0\xcf\x11"),
    "Parquet, which is read from a file whose name ends in .parquet": ("", rb"PAR1\x15"),
    f"compressed or an archive. Unpack it first: only {', '.join(CODECS)} are read as they are": (
        ".zip .xz .7z .rar .tar .tgz",
        rb"PK\x03\x04|\x1f\x8b|BZh\d1AY|\x28\xb5\x2f\xfd|\xfd7zXZ|\x04\x22\x4d\x18|(?s:.{257})ustar",
    ),
    "in a format that is not read. Save it as CSV, JSON or Parquet first": (
        ".feather .arrow .orc .avro .pkl .pickle .npy .h5 .hdf5 .nc .mat .rds .rda .rdata .sav "
        ".dta .sas7bdat .db .sqlite .xml .html .pdf",
        rb"ARROW1|SQLite format|%PDF|\x89(HDF|PNG)|\x93NUMPY|\x80[\x02-\x05]|<\?xml|(?i:<!doctype)",
    ),
}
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
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    for what, (suffixes, start) in REFUSED.items():
        if name.suffix in suffixes.split() or re.match(start, file.peek(512)):
            raise ValueError(f"{source} is {what}.")
    text = io.TextIOWrapper(file, encoding, newline="")
    stack.callback(text.detach)  # Standard input is not ours to close.
    lines, preview = tee(iter(text.readline, ""))
    first = next(filter(str.strip, preview), "")
    if first and (name.suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(first)):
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

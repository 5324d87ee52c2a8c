"""`streamrbf fit` on Dask. Only this module of the command line imports it."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, KilledWorker, LocalCluster

from streamrbf import distributed
from streamrbf.cli.classes import Classes
from streamrbf.cli.holdout import MOST_SCORED_ROWS, n_held_out, show_held_out, time_order
from streamrbf.cli.paths import is_parquet, is_pipe
from streamrbf.cli.tables.formats import naming_damage
from streamrbf.cli.tables.names import listed
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Table, open_table
from streamrbf.cli.terminal import working

PART_ROWS = 250_000


def local_cluster(n_workers: int | None, **options: Any) -> Any:
    """Start a cluster that only this machine can reach, with no dashboard."""
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, by default on every interface.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
        **options,
    )


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[None]:
    """Make a running cluster, or else a new local one, the active one."""
    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(local_cluster(workers))
        stack.enter_context(Client(cluster))
        # Dask would turn times of day and classes into text.
        stack.enter_context(dask.config.set({"dataframe.convert-string": False}))
        try:
            yield
        except KilledWorker as error:
            raise ValueError(f"Workers kept dying, perhaps for want of memory: {error}") from error


def read_frame(paths: Sequence[str], schema: Schema) -> Any:
    """Return a lazy frame of the rows with a target, which workers read by the usual rules."""
    if any(map(is_pipe, paths)):
        raise ValueError("Dask's workers read the files themselves, so DATA cannot be a pipe.")
    files = [str(Path(path).absolute()) for path in paths]
    parts = [(file, groups) for file in files for groups in split_file(file)]
    empty = schema.collect(iter(())).to_pandas()
    frame = dd.from_map(_read, parts, schema=schema, meta=empty)
    return frame.dropna(subset=schema.target_names, how="all")


def split_file(path: str) -> list[range | None]:
    """Return a Parquet file's row groups, in parts. Any other file is one part."""
    if not is_parquet(path):
        return [None]
    with naming_damage(path):
        metadata = pq.read_metadata(path)
    groups = range(metadata.num_row_groups)
    step = max(1, PART_ROWS * len(groups) // max(1, metadata.num_rows))
    return [groups[i : i + step] for i in groups[::step]] or [None]


def _read(part: tuple[str, range | None], schema: Schema) -> Any:
    (path, groups), wanted = part, [column.key for column in schema.columns]
    with open_table([path], schema.reader.spelling, wanted, groups=groups) as table:
        features, targets = (
            [column._replace(key=table.find(column.key)) for column in own]
            for own in (schema.features, schema.targets)
        )
        return replace(schema, features=features, targets=targets).collect(table.parts).to_pandas()


def fit_frame(
    model: Any, frame: Any, table: Table, targets: list[str], holdout: float, classes: Classes
) -> Any:
    """Fit all rows, then report the error on held-out ones, of which a bounded number come here."""
    target = targets if len(targets) > 1 else targets[0]

    def fit_to(model: Any, rows: Any) -> Any:
        if classes.are_used:
            rows = rows.map_partitions(
                _with_classes, target, classes, meta=rows._meta.astype({target: object})
            )
        return distributed.fit(model, rows, target)

    with working("Reading"):
        ends = np.cumsum(frame.map_partitions(len).compute().tolist())
    if not (n_rows := int(ends[-1])):
        raise ValueError(f"No row has a value of {listed(targets)}.")
    with working(f"Fitting {n_rows:,} rows"):
        fitted = fit_to(model.clone(), frame)
    if n_test := n_held_out(n_rows, holdout):
        if order := time_order(table, pa.table({}), targets):
            cut = n_rows - n_test if order.is_rising else n_test
            spans = slice(cut, n_rows), slice(0, cut)
            halves = [frame.map_partitions(_within, span, ends, meta=frame._meta) for span in spans]
            test, train = halves if order.is_rising else halves[::-1]
        else:
            test, train = frame.random_split([n_test / n_rows, 1 - n_test / n_rows], random_state=0)
        with working("Fitting, with rows held out"), warnings.catch_warnings(action="ignore"):
            trial = fit_to(model.clone(), train)
            sample = _gather(train.sample(frac=min(1, MOST_SCORED_ROWS / n_rows), random_state=0))
        if len(test := _gather(test)):
            show_held_out((trial, fitted), sample, test, targets, order, classes)
    return fitted


def _within(rows: Any, span: slice, ends: Any, partition_info: Any = None) -> Any:
    """The rows of one partition that lie in a span of the whole frame."""
    first = ends[partition_info["number"]] - len(rows)
    return rows.iloc[max(0, span.start - first) : max(0, span.stop - first)]


def _with_classes(rows: Any, target: str, classes: Classes) -> Any:
    return rows.assign(**{target: np.fromiter(map(classes, rows[target]), object)})


def _gather(frame: Any) -> pa.Table:
    return pa.Table.from_pandas(frame.compute(), preserve_index=False)

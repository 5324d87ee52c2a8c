"""`streamrbf fit` on Dask. Only this module of the command line imports it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
from distributed import Client, KilledWorker, LocalCluster

from streamrbf import distributed
from streamrbf.cli.classes import Classes
from streamrbf.cli.holdout import MOST_SCORED_ROWS, n_held_out, show_held_out
from streamrbf.cli.paths import is_pipe
from streamrbf.cli.tables.bulk import read_part, split_file
from streamrbf.cli.tables.names import listed
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Spelling
from streamrbf.cli.terminal import working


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


def read_frame(paths: Sequence[str], spelling: Spelling, schema: Schema) -> Any:
    """Return a lazy frame of the rows with a target, which workers read by the usual rules."""
    if any(map(is_pipe, paths)):
        raise ValueError("Dask's workers read the files themselves, so DATA cannot be a pipe.")
    files = [str(Path(path).absolute()) for path in paths]
    parts = [(file, groups) for file in files for groups in split_file(file)]
    empty = schema.collect([]).to_pandas()
    frame = dd.from_map(_read, parts, spelling=spelling, schema=schema, meta=empty)
    return frame.dropna(subset=schema.target_names, how="all")


def _read(part: tuple[str, range | None], spelling: Spelling, schema: Schema) -> Any:
    return read_part(*part, spelling, schema).to_pandas()


def fit_frame(
    model: Any, frame: Any, targets: list[str], holdout: float, classes: Classes | None
) -> Any:
    """Report the error on held-out rows, of which a bounded number come here, then fit all."""
    target = targets if len(targets) > 1 else targets[0]

    def fit_to(model: Any, rows: Any) -> Any:
        if classes:
            rows = rows.map_partitions(
                _with_classes, target, classes, meta=rows._meta.astype({target: object})
            )
        return distributed.fit(model, rows, target)

    with working("Reading"):
        n_rows = len(frame)
    if not n_rows:
        raise ValueError(f"No row has a value of {listed(targets)}.")
    if n_test := n_held_out(n_rows, holdout):
        share = n_test / n_rows
        test, train = frame.random_split([share, 1 - share], random_state=0)
        with working("Fitting, with rows held out"):
            trial = fit_to(model.clone(), train)
            sample = train.sample(frac=min(1.0, MOST_SCORED_ROWS / n_rows), random_state=0)
            gathered = [_gather(rows) for rows in (sample, test)]
        show_held_out(trial, gathered[0], gathered[1], targets, classes)
    with working(f"Fitting {n_rows:,} rows"):
        return fit_to(model, frame)


def _with_classes(rows: Any, target: str, classes: Classes) -> Any:
    return rows.assign(**{target: np.fromiter(map(classes, rows[target]), object)})


def _gather(frame: Any) -> pa.Table:
    return pa.Table.from_pandas(frame.compute(), preserve_index=False)

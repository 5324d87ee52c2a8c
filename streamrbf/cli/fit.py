"""`streamrbf fit`."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.cli.classes import Classes
from streamrbf.cli.command import Command
from streamrbf.cli.extras import import_extra
from streamrbf.cli.holdout import MOST_SCORED_ROWS, n_held_out, show_held_out
from streamrbf.cli.matching import column_parameters
from streamrbf.cli.models import Recipe, announce_saved
from streamrbf.cli.options import (
    NEW_FILE,
    bad_row_option,
    check_destination,
    model_options,
    spelling_options,
)
from streamrbf.cli.paths import expand, is_parquet
from streamrbf.cli.tables.bulk import read_part
from streamrbf.cli.tables.kinds import MOST_CATEGORIES, Kind
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Spelling, Table, open_table
from streamrbf.cli.terminal import counting, notice, working


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@model_options
@click.option("--out", type=NEW_FILE, required=True, metavar="MODEL", help="Save the model here.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    metavar="SHARE",
    help="The share of rows on which to measure the error first. 0 skips that.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this running Dask cluster.")
@click.option(
    "--workers", type=click.IntRange(min=1), metavar="N", help="Fit on N local Dask processes."
)
@bad_row_option
@spelling_options
def fit(
    data: tuple[str, ...],
    choice: Choice,
    recipe: Recipe,
    out: Path,
    holdout: float,
    scheduler: str | None,
    workers: int | None,
    on_bad_row: str,
    spelling: Spelling,
) -> None:
    """Fit a model to DATA, report its error, and save it.

    The error is measured on held-out rows; the saved model has learned all rows. DATA is files, a
    quoted pattern, or - for standard input.
    """
    if not choice.targets:
        raise click.UsageError("Name a column to predict with --target.")
    if scheduler and workers:
        raise click.UsageError("Use --scheduler or --workers, not both.")
    paths = expand(data)
    check_destination(out, paths)
    with open_table(paths, spelling, choice.names_wanted()) as table:
        schema = choose_schema(table, choice)
        schema.skips_bad_rows = on_bad_row == "skip"
        targets = [str(name) for name in schema.target_names]
        model = recipe.build(targets, {})  # A bad parameter should not wait for a long read.
        classes = Classes(table, schema, model) if choice.classify else None
        schema.guessed_text = [] if choice.raw else schema.guessed_text
        on_cluster = bool(scheduler or workers)
        rows = None if on_cluster else _read_all(table, paths, spelling, schema)
        schema.announce()
        model = recipe.build(targets, column_parameters(table, schema))
    if rows is None:
        cluster = import_extra("streamrbf.cli.cluster", "dask", "--scheduler or --workers")
        with cluster.connect(scheduler, workers):
            frame = cluster.read_frame(paths, spelling, schema)
            model = cluster.fit_frame(model, frame, targets, holdout, classes)
    else:
        _fit_rows(model, _labelled(rows, targets, table.source), targets, holdout, classes)
    model.save(out)
    announce_saved(model, out)


def _read_all(table: Table, paths: Sequence[str], spelling: Spelling, schema: Schema) -> pa.Table:
    """Read every row, and leave out the columns that the sample made look more useful."""
    if all(map(is_parquet, paths)):
        with working("Reading"):
            rows = pa.concat_tables(read_part(path, None, spelling, schema) for path in paths)
    else:
        with counting("Reading", table.rows) as counted:
            rows = schema.collect(counted)
    if not len(rows):
        raise ValueError(f"{table.source} has a header but no rows that can be read.")
    for column in schema.features:
        values = rows[column.name]
        if values.null_count == len(rows):
            schema.left_out[str(column.name)] = Kind.EMPTY
        elif column in schema.guessed_text and pc.count_distinct(values).as_py() > MOST_CATEGORIES:
            schema.left_out[str(column.name)] = Kind.FREE_TEXT
    schema.features = [c for c in schema.features if c.name not in schema.left_out]
    return rows.select([column.name for column in schema.columns])


def _labelled(rows: pa.Table, targets: Sequence[str], source: str) -> pa.Table:
    for target in targets:
        if rows[target].null_count == len(rows):
            raise ValueError(f"No row of {source} has a value of {target!r}.")
    labelled = rows.filter(reduce(pc.or_, (rows[target].is_valid() for target in targets)))
    if n_dropped := len(rows) - len(labelled):
        notice(f"Rows left out for want of a target: {n_dropped:,}.")
    return labelled


def _fit_rows(
    model: Any, rows: pa.Table, targets: Sequence[str], holdout: float, classes: Classes | None
) -> None:
    def fit_to(model: Any, rows: pa.Table) -> Any:
        y = rows.select(targets) if len(targets) > 1 else rows[targets[0]]
        y = list(map(classes, y.to_pylist())) if classes else y
        with working(f"Fitting {len(rows):,} rows"):
            return model.fit(rows.drop_columns(targets), y)

    if n_test := n_held_out(len(rows), holdout):
        order = np.random.default_rng(0).permutation(len(rows))
        test, train = order[:n_test], order[n_test:]
        trial = fit_to(model.clone(), rows.take(np.sort(train)))
        show_held_out(trial, rows.take(train[:MOST_SCORED_ROWS]), rows.take(test), targets, classes)
    fit_to(model, rows)

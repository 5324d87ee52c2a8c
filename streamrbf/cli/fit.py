"""`streamrbf fit`."""

import warnings
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.cli import options
from streamrbf.cli.classes import Classes
from streamrbf.cli.command import Command
from streamrbf.cli.extras import import_extra
from streamrbf.cli.holdout import MOST_SCORED_ROWS, n_held_out, show_held_out, time_order
from streamrbf.cli.matching import column_parameters, remember_spelling
from streamrbf.cli.models import ModelSpec, announce_saved, is_interpolator
from streamrbf.cli.paths import MODEL, check_output, expand
from streamrbf.cli.tables.contents import MOST_CATEGORIES, Content
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.schema import Column, Schema
from streamrbf.cli.tables.table import Table, open_table
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import working


@click.command(cls=Command)
@options.data
@options.spec
@options.out(required=True)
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
@options.spelling
def fit(
    data: tuple[str, ...],
    spec: ModelSpec,
    out: Path,
    holdout: float,
    scheduler: str | None,
    workers: int | None,
    spelling: Spelling,
) -> None:
    """Fit a model to DATA, report its error, and save it.

    The error is measured on held-out rows; the saved model has learned all rows. DATA is files, a
    quoted pattern, or - for standard input.
    """
    if not (choice := spec.choice).targets:
        raise click.UsageError("Name a column to predict with --target.")
    if scheduler and workers:
        raise click.UsageError("Use --scheduler or --workers, not both.")
    if (scheduler or workers) and choice.coordinates:
        raise click.UsageError("--model interpolate fits on this machine's threads, not on Dask.")
    paths = expand(data)
    check_output(out, MODEL, paths)
    with open_table(paths, spelling, choice.names_wanted()) as table:
        schema = choose_schema(table, choice)
        targets = [str(name) for name in schema.target_names]
        # A bad parameter should not wait for a long read.
        classes = Classes(table, schema, spec.build(targets, {}))
        rows = None if scheduler or workers else _read_all(table, schema, choice)
    # Workers must agree on the columns, so one that starts empty is taken for numbers.
    schema.features += [Column(key, key) for key in schema.undecided(table.header)]
    schema.usable = ()
    schema.announce()
    if not schema.features:
        raise schema.no_features()
    model = spec.build(targets, column_parameters(table, schema, choice))
    if rows is None:
        cluster = import_extra("streamrbf.cli.cluster", "dask", "--scheduler or --workers")
        with cluster.connect(scheduler, workers):
            frame = cluster.read_frame(paths, schema)
            model = cluster.fit_frame(model, frame, table, targets, holdout, classes)
    else:
        _fit_rows(model, rows, table, targets, holdout, classes)
    remember_spelling(model, table.reader)
    model.save(out)
    announce_saved(model, out)


def _read_all(table: Table, schema: Schema, choice: Choice) -> pa.Table:
    """Read the labelled rows, and leave out the columns that the sample made look more useful."""
    with working("Reading"):
        rows = schema.labelled(schema.collect(table.parts), table.source)
    if absent := [key for _, key, _ in schema.targets if rows[key].null_count == len(rows)]:
        raise ValueError(f"No row of {table.source} has a value of {absent[0]!r}.")
    schema.left_out |= dict.fromkeys(schema.undecided(table.header), Content.EMPTY)
    schema.decided |= set(schema.left_out)
    named = table.find_all(choice.categorical)
    for _, key, kind in schema.features:
        is_limited = kind is Content.CATEGORY and not choice.raw and key not in named
        if rows[key].null_count == len(rows):
            schema.left_out[key] = Content.EMPTY
        elif is_limited and pc.count_distinct(rows[key]).as_py() > MOST_CATEGORIES:
            schema.left_out[key] = Content.FREE_TEXT
    schema.features = [c for c in schema.features if c.key not in schema.left_out]
    return rows.select([column.key for column in schema.columns])


def _fit_rows(
    model: Any, rows: pa.Table, table: Table, targets: list[str], holdout: float, classes: Classes
) -> None:
    def fit_to(model: Any, rows: pa.Table) -> Any:
        y = rows.select(targets) if len(targets) > 1 else classes.of(rows[targets[0]])
        with working(f"Fitting {len(rows):,} rows"):
            return model.fit(rows.drop_columns(targets), y)

    fit_to(model, rows)
    if n_test := n_held_out(len(rows), holdout):
        order = None if is_interpolator(model) else time_order(table, rows, targets)
        random = np.random.default_rng(0)
        ranked = order.latest_first(len(rows)) if order else random.permutation(len(rows))
        test, train = np.sort(ranked[:n_test]), random.permutation(ranked[n_test:])
        with warnings.catch_warnings(action="ignore"):  # Only the saved model's are of use.
            trial = fit_to(model.clone(), rows.take(np.sort(train)))
        sample = rows.take(train[:MOST_SCORED_ROWS])
        show_held_out((trial, model), sample, rows.take(test), targets, order, classes)

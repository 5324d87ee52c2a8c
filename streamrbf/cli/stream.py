"""`streamrbf stream`."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click

import streamrbf
from streamrbf.cli.checkpoints import Checkpoints
from streamrbf.cli.models import Recipe, has_several_targets, summary
from streamrbf.cli.options import (
    EXISTING_FILE,
    NEW_FILE,
    check_destination,
    interval_option,
    model_options,
    spelling_options,
)
from streamrbf.cli.output import Output, Predictor
from streamrbf.cli.scores import RunningScores
from streamrbf.cli.signals import (
    Shield,
    Stopped,
    catching_signals,
    output_can_stall,
    wait_for_reader,
)
from streamrbf.cli.tables.names import listed, matches, split_lists
from streamrbf.cli.tables.roles import (
    Choice,
    choose_schema,
    column_parameters,
    rechecking_text,
    resume_schema,
)
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import BadRow, Schema
from streamrbf.cli.tables.table import Spelling, Table, expand, is_pipe, open_table
from streamrbf.cli.terminal import counting, notice


@click.command()
@click.argument("data", nargs=-1, required=True)
@model_options
@click.option("--resume", type=EXISTING_FILE, metavar="MODEL", help="Go on from a saved model.")
@click.option(
    "--skip",
    type=click.IntRange(min=0),
    default=0,
    metavar="ROWS",
    help="Pass over the first rows, which an earlier run has read.",
)
@click.option("--out", type=NEW_FILE, metavar="MODEL", help="Save the model here.")
@click.option(
    "--checkpoint-every",
    type=click.IntRange(min=1),
    default=10_000,
    metavar="ROWS",
    help="Save to --out after this many learned rows, or a minute if that is sooner.",
)
@click.option(
    "--on-bad-row",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    help="Save and stop, or report the row and go on.",
)
@interval_option
@spelling_options
def stream(
    data: tuple[str, ...],
    choice: Choice,
    recipe: Recipe,
    resume: Path | None,
    skip: int,
    out: Path | None,
    checkpoint_every: int,
    on_bad_row: str,
    interval: float | None,
    spelling: Spelling,
) -> None:
    """Predict each row of DATA, then learn it.

    Writes CSV as it goes: the input's columns, then COL_pred for each target. A row without a
    target is only predicted. DATA is files, a quoted pattern, or - for standard input.
    """
    if not (choice.targets or resume):
        raise click.UsageError("Name a column to predict with --target, or a model with --resume.")
    paths = expand(data)
    if out:
        check_destination(out, paths)
    model = streamrbf.load(resume) if resume else None
    wanted = choice.names_wanted() if model is None else _names_wanted(model, choice)
    live = is_pipe(paths[0])
    try:
        with catching_signals() as shield, open_table(paths, spelling, wanted, live=live) as table:
            if model is None:
                schema = choose_schema(table, choice)
                model = recipe.build(schema.target_names, column_parameters(table, schema))
                if live:
                    table.rows = rechecking_text(table, schema, choice)
            else:
                recipe.check_describes(model)
                schema = resume_schema(table, model, _resumed_targets(model, choice), choice)
            schema.announce()
            run = Run(model, table, schema, interval, Checkpoints(model, out, checkpoint_every))
            run.process(table.rows, shield, first=skip, skip_bad=on_bad_row == "skip")
    except Stopped as stop:
        raise click.exceptions.Exit(stop.exit_status) from None


def _names_wanted(model: Any, choice: Choice) -> list[str]:
    return [str(name) for name in (*model.features, *_resumed_targets(model, choice))]


def _resumed_targets(model: Any, choice: Choice) -> Sequence[Hashable]:
    """Return the targets as the model spells them. A model of several may gain more."""
    known = [str(name) for name in model.targets]
    asked = split_lists(choice.targets, known)
    names = [model.targets[found[0]] if (found := matches(n, known)) else n for n in asked]
    if not has_several_targets(model) and set(names) - set(model.targets):
        raise ValueError(f"The saved model predicts {listed(model.targets)}, not {listed(asked)}.")
    return list(dict.fromkeys([*names, *model.targets]))


class Run:
    """One pass over a stream. However it ends, the model is saved as of its last whole row."""

    def __init__(
        self,
        model: Any,
        table: Table,
        schema: Schema,
        coverage: float | None,
        checkpoints: Checkpoints,
    ) -> None:
        self._model = model
        self._schema = schema
        self._checkpoints = checkpoints
        self._has_several_targets = has_several_targets(model)
        self._predictor = Predictor(model, schema.target_names, coverage, level=True)
        self._output = Output(table.header, schema, self._predictor.names, flush=True)
        self._scores = RunningScores(schema.target_names)
        self._n_read = self._n_learned = self._n_bad = 0

    def process(self, rows: Iterator[Row], shield: Shield, *, first: int, skip_bad: bool) -> None:
        self._n_read = first
        can_stall = output_can_stall()
        try:
            with counting("Streaming", islice(rows, first, None), beside_output=True) as counted:
                for row in counted:
                    if can_stall:
                        wait_for_reader()
                    with shield:
                        self._take(row, skip_bad)
        except BrokenPipeError:
            with shield:
                self._checkpoints.save()
            raise
        except BaseException:
            with shield:
                self._finish(early=True)
            raise
        with shield:
            self._finish(early=False)

    def _take(self, row: Row, skip_bad: bool) -> None:
        try:
            x, y = self._schema.split(row)
        except BadRow as error:
            if not skip_bad:
                raise
            notice(f"Skipped {error}")
            self._n_bad += 1
            self._n_read += 1
            return
        known = {name: value for name, value in y.items() if value is not None}
        try:
            predictions = self._predictor(x)
            self._output.write(row, predictions)
            if known:
                self._model.learn_one(x, known if self._has_several_targets else y.popitem()[1])
        except (ValueError, TypeError) as error:
            # The cells are sound, so this is one of the model's limits: later rows would fail too.
            raise ValueError(f"{row.place}: {error}") from error
        self._n_read += 1
        if known:
            self._n_learned += 1
            self._scores.update(known, predictions[:: self._predictor.per_target])
            self._checkpoints.count_row()

    def _finish(self, *, early: bool) -> None:
        saved = self._checkpoints.save()
        skipped = f", skipped {self._n_bad:,} as bad" if self._n_bad else ""
        notice(f"Read {self._n_read:,} rows, learned {self._n_learned:,}{skipped}.")
        if not early:
            self._scores.show()
        if saved:
            notice(f"Saved {self._checkpoints.path} ({summary(self._model)}).")
        if saved and early:
            notice(
                f"To go on, add --resume {self._checkpoints.path} "
                f"and, for the same input, --skip {self._n_read}."
            )
        if not (saved or early) and self._checkpoints.path:
            raise ValueError("No row has a target, so there is no model to save.")

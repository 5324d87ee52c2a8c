"""`streamrbf stream`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import streamrbf
from streamrbf.cli.checkpoints import Checkpoints
from streamrbf.cli.command import Command
from streamrbf.cli.live import rechecking_text
from streamrbf.cli.matching import column_parameters, resume_schema
from streamrbf.cli.models import Recipe, has_several_targets
from streamrbf.cli.options import (
    EXISTING_FILE,
    NEW_FILE,
    bad_row_option,
    check_destination,
    model_options,
    spelling_options,
    spread_options,
    spreadsheet_option,
)
from streamrbf.cli.paths import expand, is_pipe
from streamrbf.cli.predictors import Spread
from streamrbf.cli.run import Pace, Run
from streamrbf.cli.signals import Stopped, catching_signals
from streamrbf.cli.tables.names import listed, matches, split_lists
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.table import Spelling, open_table


@click.command(cls=Command)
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
    "--delay",
    type=click.IntRange(min=0),
    default=0,
    metavar="ROWS",
    help="Learn each label only after this many more rows have been predicted.",
)
@click.option(
    "--report-every",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="Write the model's health to standard error, as a line of JSON.",
)
@bad_row_option
@spread_options
@spreadsheet_option
@spelling_options
def stream(
    data: tuple[str, ...],
    choice: Choice,
    recipe: Recipe,
    resume: Path | None,
    skip: int,
    out: Path | None,
    checkpoint_every: int,
    delay: int,
    report_every: int | None,
    on_bad_row: str,
    spread: Spread,
    spreadsheet_safe: bool,
    spelling: Spelling,
) -> None:
    """Predict each row of DATA, then learn it.

    Writes CSV as it goes: the input's columns, then COL_pred for each target, and for classes
    COL_proba. A row without a target is only predicted. DATA is files, a quoted pattern, or - for
    standard input.
    """
    if not (choice.targets or resume):
        raise click.UsageError("Name a column to predict with --target, or a model with --resume.")
    paths = expand(data)
    if out:
        check_destination(out, paths)
    model = streamrbf.load(resume) if resume else None
    if delay and model is None:
        recipe = replace(recipe, parameters={"late_labels": True, **recipe.parameters})
    wanted = choice.names_wanted() if model is None else _names_wanted(model, choice)
    live = is_pipe(paths[0])
    try:
        with catching_signals() as shield, open_table(paths, spelling, wanted, live=live) as table:
            if model is None:
                schema = choose_schema(table, choice, live=live)
                model = recipe.build(schema.target_names, column_parameters(table, schema))
                if live:
                    table.rows = rechecking_text(table.rows, schema, raw=choice.raw)
            else:
                recipe.check_describes(model)
                schema = resume_schema(table, model, _resumed_targets(model, choice), choice)
            schema.announce()
            checkpoints = Checkpoints(model, out, checkpoint_every)
            pace = Pace(delay, report_every)
            run = Run(model, table, schema, spread, pace, checkpoints, defuse=spreadsheet_safe)
            run.process(table.rows, shield, skip=skip, skip_bad=on_bad_row == "skip")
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

"""`streamrbf stream`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.command import Command
from streamrbf.cli.live import rechecking_text
from streamrbf.cli.matching import column_parameters, joining_kinds, recall_spelling, resume_schema
from streamrbf.cli.models import ModelSpec, has_several_targets, load_predictor
from streamrbf.cli.options import (
    checkpoint_options,
    model_options,
    overwrite_option,
    resume_option,
    spelling_options,
    spreadsheet_option,
    uncertainty_options,
)
from streamrbf.cli.paths import check_checkpoint, expand, is_pipe
from streamrbf.cli.run import Plan, Run, waiting_rows
from streamrbf.cli.signals import Stopped, catching_signals
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.names import listed, matches, split_lists
from streamrbf.cli.tables.roles import NO_FEATURES, Choice, choose_schema
from streamrbf.cli.tables.rows import rows_of
from streamrbf.cli.tables.table import open_table
from streamrbf.cli.tables.values import Spelling


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@model_options
@resume_option
@overwrite_option
@checkpoint_options
@click.option(
    "--delay",
    type=click.IntRange(min=0),
    metavar="ROWS",
    help="Learn each label only after this many more rows have been predicted.",
)
@click.option(
    "--report-every",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="Write the model's health to standard error, as a line of JSON.",
)
@uncertainty_options
@spreadsheet_option
@spelling_options
def stream(
    data: tuple[str, ...],
    choice: Choice,
    spec: ModelSpec,
    resume: Path | None,
    overwrite: bool,
    spelling: Spelling,
    **options: Any,
) -> None:
    """Predict each row of DATA, then learn it.

    Writes CSV as it goes: the input's columns, then COL_pred for each target, and for classes
    COL_proba. A row without a target is only predicted. DATA is files, a quoted pattern, or - for
    standard input.
    """
    if not (choice.targets or resume):
        raise click.UsageError("Name a column to predict with --target, or a model with --resume.")
    paths, plan = expand(data), Plan(**options)
    check_checkpoint(plan.checkpoints.out, paths, resume, overwrite)
    model = load_predictor(resume) if resume else None
    wanted, live = choice.names_wanted(), is_pipe(paths[0])
    if model is not None:
        spec.check_describes(model)
        targets, spelling = _resumed_targets(model, choice), recall_spelling(model, spelling)
        wanted += map(str, (*model.features, *targets))
    elif plan.delay and not choice.coordinates:
        spec = replace(spec, parameters={"late_labels": True, **spec.parameters})
    try:
        with catching_signals() as shield, open_table(paths, spelling, wanted, live=live) as table:
            rows = rows_of(table.parts)
            if model is None:
                schema = choose_schema(table, choice)
                model = spec.build(schema.target_names, column_parameters(table, schema, choice))
                schema.usable, named = joining_kinds(model), table.find_all(choice.categorical)
                guessed = [str(n) for n in schema.names_of(Kind.CATEGORY) if n not in named]
                rows = rechecking_text(rows, guessed, raw=choice.raw) if live else rows
            else:
                schema = resume_schema(table, model, targets, choice)
            schema.announce()
            if not (schema.features or schema.undecided(table.header) or table.format == "json"):
                raise ValueError(NO_FEATURES)
            Run(model, table, schema, plan).process(rows, shield)
    except Stopped as stop:
        raise click.exceptions.Exit(stop.exit_status) from None


def _resumed_targets(model: Any, choice: Choice) -> Sequence[Hashable]:
    """Return the targets as the model spells them. A model of several may gain more."""
    known = {str(name): name for name in model.targets}
    asked = split_lists(choice.targets, known)
    names = [known[found[0]] if (found := matches(n, known)) else n for n in asked]
    if not has_several_targets(model) and set(names) - set(model.targets):
        raise ValueError(f"The saved model predicts {listed(model.targets)}, not {listed(asked)}.")
    waiting = (target for *_, y in waiting_rows(model) for target in y)
    return list(dict.fromkeys([*names, *model.targets, *waiting]))

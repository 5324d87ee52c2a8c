"""`streamrbf detect`."""

from collections import deque
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

import streamrbf
from streamrbf.cli.command import Command
from streamrbf.cli.live import rechecking_text
from streamrbf.cli.matching import column_parameters, recall_spelling, resume_schema
from streamrbf.cli.options import (
    COVERAGE,
    NEW_FILE,
    checkpoint_options,
    column_option,
    overwrite_option,
    resume_option,
    spelling_options,
    spreadsheet_option,
)
from streamrbf.cli.output import Output
from streamrbf.cli.passes import Checkpoints, Pass
from streamrbf.cli.paths import check_checkpoint, expand, is_pipe
from streamrbf.cli.plot import DOTS_PER_INCH, check_picture
from streamrbf.cli.signals import Stopped, catching_signals
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.rows import Row, rows_of
from streamrbf.cli.tables.schema import Schema, Values
from streamrbf.cli.tables.table import open_table
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice

LEAST_SHARE_NAMED = 0.1


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@column_option("--columns", "Watch these columns only. Repeat it, or use commas.")
@column_option("--ignore", "Leave these columns out.")
@column_option("--categorical", "Read these columns as categories, whatever they look like.")
@click.option(
    "--alarm-rate",
    type=COVERAGE,
    metavar="RATE",
    help="The most alarms for each row that noise may raise. By default 0.0005.",
)
@click.option("--max-size", type=float, metavar="MIB", help="The size that the model may grow to.")
@click.option(
    "--plot", type=NEW_FILE, metavar="PICTURE", help="Draw the last rows and their alarms here."
)
@resume_option
@overwrite_option
@checkpoint_options
@spreadsheet_option
@spelling_options
def detect(
    data: tuple[str, ...],
    alarm_rate: float | None,
    max_size: float | None,
    plot: Path | None,
    resume: Path | None,
    overwrite: bool,
    checkpoints: Checkpoints,
    defuse: bool,
    spelling: Spelling,
    **named: Any,
) -> None:
    """Score how unusual each row of DATA is, then learn it. No labels are needed.

    Writes CSV as it goes: the input's columns, anomaly_score from 0 to 1, and alarm, which is 1
    where an episode begins. DATA is files, a quoted pattern, or - for standard input.
    """
    paths, choice = expand(data), Choice(raw=True, **named)
    check_checkpoint(checkpoints.out, paths, resume, overwrite)
    if plot:
        check_picture(plot, checkpoints.out, [*paths, *([resume] if resume else [])])
    wanted, live = choice.names_wanted(), is_pipe(paths[0])
    if model := _resumed(resume, max_size) if resume else None:
        spelling, wanted = recall_spelling(model, spelling), [*wanted, *map(str, model.features)]
    try:
        with catching_signals() as shield, open_table(paths, spelling, wanted, live=live) as table:
            rows = rows_of(table.parts)
            if model:
                schema = resume_schema(table, model, (), choice)
            else:
                schema, texts = choose_schema(table, choice), table.find_all(choice.categorical)
                size: dict[str, Any] = {} if max_size is None else {"max_size": max_size}
                model = streamrbf.AnomalyDetector(
                    **size, **column_parameters(table, schema, choice)
                )
                guessed = [str(n) for n in schema.names_of(Kind.CATEGORY) if n not in texts]
                rows = rechecking_text(rows, guessed, raw=True) if live else rows
            model.alarm_rate = alarm_rate or model.alarm_rate
            schema.announce()
            if not (schema.features or schema.undecided(table.header) or table.format == "json"):
                raise ValueError("No column is left to watch. See --columns and --categorical.")
            output = Output(table, schema, ["anomaly_score", "alarm"], flush=True, defuse=defuse)
            Detection(model, schema, checkpoints, output, plot).process(rows, shield)
    except Stopped as stop:
        raise click.exceptions.Exit(stop.exit_status) from None


def _resumed(path: Path, max_size: float | None) -> Any:
    model = streamrbf.load(path)
    if not isinstance(model, streamrbf.AnomalyDetector):
        raise ValueError(f"{path} holds a {type(model).__name__}, not an AnomalyDetector.")
    if max_size not in (None, model.max_size):
        raise ValueError(f"The saved model has max_size={model.max_size:g}, and cannot change it.")
    return model


class Detection(Pass):
    """Says each alarm as it comes, and draws the picture however the pass ends."""

    def __init__(
        self, model: Any, schema: Schema, saving: Checkpoints, output: Output, plot: Path | None
    ) -> None:
        super().__init__(model, schema, saving)
        self._output, self._plot, self._earlier_alarms = output, plot, model.n_alarms
        self._verdicts = deque[Any](maxlen=streamrbf.plot._anomalies.MOST_ROWS if plot else 0)

    def _take(self, row: Row, x: Values, y: Values) -> None:
        try:
            verdict = self._model._judge(x)
            # A row that cannot be written is not learned, so --skip can go on from it.
            self._output.write(row, [verdict.score, int(verdict.blame is not None)])
            self._model.learn_one(x)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{row.place}: {error}") from error
        self._n_read += 1
        self._verdicts.append(verdict)
        if verdict.blame is not None:
            notice(f"Alarm at {row.place}: {_named(verdict.blame)}.")
        self._count_learned()

    def _summarise(self, *, saved: bool, early: bool) -> None:
        notice(f"Alarms: {self._model.n_alarms - self._earlier_alarms:,}.")
        if self._plot and self._verdicts:
            from matplotlib.figure import Figure

            from streamrbf.storage.file import write_whole  # `--help` needs no Numba.

            figure, form = Figure(figsize=(10, 4.2), layout="constrained"), self._plot.suffix[1:]
            streamrbf.plot._anomalies.draw(self._model, self._verdicts, None, figure.add_subplot())
            write_whole(self._plot, partial(figure.savefig, format=form, dpi=DOTS_PER_INCH))
            notice(f"Saved {self._plot}.")


def _named(shares: Mapping[Hashable, float]) -> str:
    least = min(LEAST_SHARE_NAMED, max(shares.values()))
    return ", ".join(f"{name!r} ({share:.0%})" for name, share in shares.items() if share >= least)

"""`streamrbf detect`."""

from collections import deque
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import click

import streamrbf
from streamrbf.cli import options
from streamrbf.cli.command import Command
from streamrbf.cli.models import load_only
from streamrbf.cli.output import Output
from streamrbf.cli.passes import Checkpoints, Pass
from streamrbf.cli.paths import check_checkpoint, expand
from streamrbf.cli.pictures import check_picture, drawing
from streamrbf.cli.source import Source, open_source
from streamrbf.cli.tables.roles import Choice
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Values
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice

LEAST_SHARE_NAMED = 0.1


@click.command(cls=Command)
@options.data
@options.column("--columns", help="Watch these columns only. Repeat it, or use commas.")
@options.ignore
@options.categorical
@click.option(
    "--alarm-rate",
    type=options.COVERAGE,
    metavar="RATE",
    help="The most alarms for each row that noise may raise. By default 0.0005.",
)
@options.max_size
@click.option(
    "--plot",
    type=options.NEW_FILE,
    metavar="PICTURE",
    help="Draw the last rows and their alarms here.",
)
@options.resume
@options.overwrite
@options.checkpoints
@options.defuse
@options.spelling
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
        check_picture("--plot", plot, [*paths, resume], checkpoints.out)
    model = load_only(resume, streamrbf.AnomalyDetector, "an AnomalyDetector") if resume else None
    if model and max_size not in (None, model.max_size):
        raise ValueError(f"The saved model has max_size={model.max_size:g}, and cannot change it.")

    def build(_: object, columns: dict[str, Any]) -> Any:
        columns |= {} if max_size is None else {"max_size": max_size}
        return streamrbf.AnomalyDetector(**columns)

    with open_source(paths, spelling, choice, build, model) as source:
        source.model.alarm_rate = alarm_rate or source.model.alarm_rate
        Detection(source, checkpoints, plot, defuse).process()


class Detection(Pass):
    """Says each alarm as it comes, and draws the picture however the pass ends."""

    def __init__(
        self, source: Source, saving: Checkpoints, plot: Path | None, defuse: bool
    ) -> None:
        super().__init__(source, saving)
        added = ["anomaly_score", "alarm"]
        self._output = Output(source.table, source.schema, added, flush=True, defuse=defuse)
        self._plot, self._earlier_alarms = plot, source.model.n_alarms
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
            with drawing(self._plot, (10, 4.2)) as figure:
                streamrbf.plot._anomalies.draw(self._model, self._verdicts, None, figure.gca())


def _named(shares: Mapping[Hashable, float]) -> str:
    least = min(LEAST_SHARE_NAMED, max(shares.values()))
    return ", ".join(f"{name!r} ({share:.0%})" for name, share in shares.items() if share >= least)

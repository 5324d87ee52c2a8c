"""`streamrbf stream`."""

import json
from collections import deque
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import click

from streamrbf.cli import options
from streamrbf.cli.classes import Classes
from streamrbf.cli.command import Command
from streamrbf.cli.matching import (
    spellings,
)
from streamrbf.cli.models import ModelSpec, has_several_targets, learn, load_predictor
from streamrbf.cli.output import Output
from streamrbf.cli.passes import Checkpoints, Pass
from streamrbf.cli.paths import check_checkpoint, expand
from streamrbf.cli.predictors import IntervalOptions, Predictor
from streamrbf.cli.scores import Baselines, Scores
from streamrbf.cli.source import Source, open_source
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.names import listed, matches, split_lists
from streamrbf.cli.tables.roles import Choice
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Values
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice, row_count


@click.command(cls=Command)
@options.data
@options.spec
@options.resume
@options.overwrite
@options.checkpoints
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
@options.uncertainty
@options.defuse
@options.spelling
def stream(
    data: tuple[str, ...],
    spec: ModelSpec,
    resume: Path | None,
    overwrite: bool,
    spelling: Spelling,
    **given: Any,
) -> None:
    """Predict each row of DATA, then learn it.

    Writes CSV as it goes: the input's columns, then COL_pred for each target, and for classes
    COL_proba. A row without a target is only predicted. DATA is files, a quoted pattern, or - for
    standard input.
    """
    if not (spec.choice.targets or resume):
        raise click.UsageError("Name a column to predict with --target, or a model with --resume.")
    paths = expand(data)
    check_checkpoint(given["checkpoints"].out, paths, resume, overwrite)
    if model := load_predictor(resume) if resume else None:
        spec.check_describes(model)
    targets = _resumed_targets(model, spec.choice) if model else ()
    with open_source(paths, spelling, spec.choice, spec.build, model, targets) as source:
        Run(source, **given).process()


def _resumed_targets(model: Any, choice: Choice) -> Sequence[Hashable]:
    """Return the targets as the model spells them. A model of several may gain more."""
    known = {str(name): name for name in model.targets}
    asked = split_lists(choice.targets, known)
    names = [known[found[0]] if (found := matches(n, known)) else n for n in asked]
    if not has_several_targets(model) and set(names) - set(model.targets):
        raise ValueError(f"The saved model predicts {listed(model.targets)}, not {listed(asked)}.")
    waiting = (target for *_, y in model._notes.get("waiting", ()) for target in y)
    return list(dict.fromkeys([*names, *model.targets, *waiting]))


class Run(Pass):
    """A pass that predicts each row, and learns its label when that is due."""

    def __init__(
        self,
        source: Source,
        checkpoints: Checkpoints,
        delay: int | None,
        report_every: int | None,
        uncertainty: IntervalOptions,
        defuse: bool,
    ) -> None:
        super().__init__(source, checkpoints)
        model, table, schema, *_ = source
        self._report_every = report_every
        self._classes = Classes(table, schema, model)
        has_late_labels = getattr(model, "late_labels", False)
        # A model knows a row that comes back with its label by these cells too.
        self._identity = spellings(table, model.ignore) if has_late_labels else {}
        self._delay = model._notes.get("delay", 0) if delay is None else delay
        self._waiting = deque(model._notes.get("waiting", ()))
        self._predictor = Predictor(model, schema.target_names, uncertainty)
        self._output = Output(table, schema, self._predictor.names, flush=True, defuse=defuse)
        self._scores, name = Scores(classes=self._classes.are_used), type(model).__name__
        self._baselines = {t: Baselines(self._scores, t, name) for t in schema.target_names}

    def _begin(self) -> None:
        self._learn_due()

    def _take(self, row: Row, x: Values, y: Values) -> None:
        x = x | {n: as_category(row.cells.get(key)) for key, n in self._identity.items()}
        y = {name: self._classes(label) for name, label in y.items() if label is not None}
        try:
            predictions = self._predictor.one(x)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{row.place}: {error}") from error
        self._output.write(row, predictions)
        guesses = predictions[:: self._predictor.per_target]
        for (target, baselines), guess in zip(self._baselines.items(), guesses, strict=True):
            baselines.judge(y.get(target), guess)
        self._waiting.append((row.place, x, y))
        self._n_read += 1
        self._learn_due()
        if self._report_every and self._n_read % self._report_every == 0:
            health = getattr(self._model, "health", {})
            notice(json.dumps({"rows": self._checkpoints.skip + self._n_read, **health}))

    def _learn_due(self) -> None:
        while len(self._waiting) > self._delay:
            place, x, y = self._waiting.popleft()
            try:
                learn(self._model, x, y)
            except (ValueError, TypeError) as error:
                # The cells are sound, so the model has met a limit. The run ends before the row.
                self._n_read -= 1 + len(self._waiting)
                self._waiting.clear()
                raise ValueError(f"{place}: {error}") from error
            for target, label in y.items():
                self._baselines[target].learn(label)
            if y:
                self._count_learned()

    def _prepare_to_save(self) -> bool:
        self._model._notes |= {"delay": self._delay, "waiting": list(self._waiting)}
        return self._model.n_rows > 0 or any(y for *_, y in self._waiting)

    def _summarise(self, *, saved: bool, early: bool) -> None:
        if not early:
            for baselines in self._baselines.values():
                baselines.score()
            self._scores.show(stderr=True)
        if saved and self._waiting:
            notice(
                f"The labels of the last {row_count(len(self._waiting))} wait in the model. "
                "--resume learns each when it is due, or with --delay 0 all at once."
            )

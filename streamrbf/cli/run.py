"""The loop of `streamrbf stream`: predict, write, learn, save."""

import json
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from streamrbf.cli.checkpoints import Checkpoints
from streamrbf.cli.classes import Classes
from streamrbf.cli.matching import spellings
from streamrbf.cli.models import announce_saved, has_several_targets, is_classifier
from streamrbf.cli.output import Output
from streamrbf.cli.predictors import Predictor, Spread
from streamrbf.cli.running_scores import RunningScores
from streamrbf.cli.signals import Shield, output_can_stall, wait_for_reader
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import BadRow, Schema, Values
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import counting, notice, row_count


class Pace(NamedTuple):
    """The rows that a label waits, and the rows between reports of health."""

    delay: int
    report_every: int | None


class Run:
    """One pass over a stream. However it ends, the model is saved as of its last whole row."""

    def __init__(
        self,
        model: Any,
        table: Table,
        schema: Schema,
        spread: Spread,
        pace: Pace,
        checkpoints: Checkpoints,
        *,
        defuse: bool,
    ) -> None:
        self._model = model
        self._schema = schema
        self._pace = pace
        self._checkpoints = checkpoints
        self._classes = Classes(table, schema, model) if is_classifier(model) else None
        # A model knows a row that comes back with its label by these cells too.
        self._identity = spellings(table, model.ignore) if model.late_labels else {}
        self._waiting: deque[tuple[Row, Values, Values]] = deque()
        self._has_several_targets = has_several_targets(model)
        self._predictor = Predictor(model, schema.target_names, spread, level=True)
        self._output = Output(table, schema, self._predictor.names, flush=True, defuse=defuse)
        self._scores = RunningScores(schema.target_names, classes=is_classifier(model))
        self._n_passed = self._n_read = self._n_learned = self._n_bad = 0

    def process(self, rows: Iterator[Row], shield: Shield, *, skip: int, skip_bad: bool) -> None:
        self._n_passed = skip
        ending: BaseException | None = None
        try:
            try:
                self._take_all(_after(rows, skip), shield, skip_bad)
            finally:
                shield.keep_up()  # Only one signal raises, so none can interrupt the saving below.
                self._learn_until(0)
        except BaseException as error:
            ending = error
            raise
        finally:
            saved = self._checkpoints.save()
            if not isinstance(ending, BrokenPipeError):
                self._report(saved=saved, early=ending is not None)
        if self._checkpoints.path and not saved:
            raise ValueError("No row has a target, so there is no model to save.")

    def _take_all(self, rows: Iterator[Row], shield: Shield, skip_bad: bool) -> None:
        can_stall = output_can_stall()
        with counting("Streaming", rows, beside_output=True) as counted:
            for row in counted:
                if can_stall:
                    wait_for_reader()
                with shield:
                    self._take(row, skip_bad)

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
        for i, name in self._identity.items():
            x[name] = as_category(row.cells[i])
        known = {name: value for name, value in y.items() if value is not None}
        if self._classes:
            known = {name: self._classes(text) for name, text in known.items()}
        try:
            predictions = self._predictor(x)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{row.place}: {error}") from error
        self._output.write(row, predictions)
        self._scores.judge(known, predictions[:: self._predictor.per_target])
        self._waiting.append((row, x, known))
        self._n_read += 1
        self._learn_until(self._pace.delay)
        if self._pace.report_every and self._n_read % self._pace.report_every == 0:
            notice(json.dumps({"rows": self._n_passed + self._n_read, **self._model.health}))

    def _learn_until(self, n_waiting: int) -> None:
        while len(self._waiting) > n_waiting:
            row, x, y = self._waiting.popleft()
            if not y:
                continue
            try:
                self._model.learn_one(x, y if self._has_several_targets else next(iter(y.values())))
            except (ValueError, TypeError) as error:
                # The cells are sound, so the model has met a limit. The run ends before the row.
                self._n_read -= 1 + len(self._waiting)
                self._waiting.clear()
                raise ValueError(f"{row.place}: {error}") from error
            self._n_learned += 1
            self._scores.learn(y)
            self._checkpoints.count_row()

    def _report(self, *, saved: bool, early: bool) -> None:
        skipped = f", skipped {self._n_bad:,} as bad" if self._n_bad else ""
        notice(f"Read {row_count(self._n_read)}, learned {self._n_learned:,}{skipped}.")
        if not early:
            self._scores.show()
        if saved:
            announce_saved(self._model, self._checkpoints.path)
        if saved and early:
            notice(
                f"To go on, add --resume {self._checkpoints.path} "
                f"and, for the same input, --skip {self._n_passed + self._n_read}."
            )


def _after(rows: Iterator[Row], skip: int) -> Iterator[Row]:
    if (n_rows := sum(1 for _ in islice(rows, skip))) < skip:
        notice(f"--skip {skip} passes over the whole input, which has only {row_count(n_rows)}.")
    yield from rows

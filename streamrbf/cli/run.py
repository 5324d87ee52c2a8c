"""The loop of `streamrbf stream`: predict, write, learn, save."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamrbf.cli.checkpoints import Checkpoints
from streamrbf.cli.models import announce_saved, has_several_targets
from streamrbf.cli.output import Output, Predictor
from streamrbf.cli.running_scores import RunningScores
from streamrbf.cli.signals import Shield, output_can_stall, wait_for_reader
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import BadRow, Schema
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import counting, notice, row_count


class Run:
    """One pass over a stream. However it ends, the model is saved as of its last whole row."""

    def __init__(
        self,
        model: Any,
        table: Table,
        schema: Schema,
        coverage: float | None,
        checkpoints: Checkpoints,
        *,
        defuse: bool,
    ) -> None:
        self._model = model
        self._schema = schema
        self._checkpoints = checkpoints
        self._has_several_targets = has_several_targets(model)
        self._predictor = Predictor(model, schema.target_names, coverage, level=True)
        self._output = Output(table, schema, self._predictor.names, flush=True, defuse=defuse)
        self._scores = RunningScores(schema.target_names)
        self._n_passed = self._n_read = self._n_learned = self._n_bad = 0

    def process(self, rows: Iterator[Row], shield: Shield, *, skip: int, skip_bad: bool) -> None:
        self._n_passed = skip
        ending: BaseException | None = None
        try:
            try:
                self._take_all(_after(rows, skip), shield, skip_bad)
            finally:
                shield.keep_up()  # Only one signal raises, so none can interrupt the saving below.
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

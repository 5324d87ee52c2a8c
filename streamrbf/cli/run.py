"""The loop of `streamrbf stream`: predict, write, learn, save."""

import json
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from streamrbf.cli.classes import Classes
from streamrbf.cli.matching import remember_spelling, spellings
from streamrbf.cli.models import announce_saved, has_several_targets
from streamrbf.cli.output import Output
from streamrbf.cli.predictors import Predictor, Spread
from streamrbf.cli.scores import Scores
from streamrbf.cli.signals import Shield, output_can_stall, wait_for_reader
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema, Values
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import counting, notice, row_count

MOST_SECONDS_UNSAVED = 60
MOST_ROWS_UNSCORED = 1024


class Plan(NamedTuple):
    """The options that say how the rows pass and where the model goes."""

    out: Path | None
    checkpoint_every: int
    skip: int
    delay: int | None
    report_every: int | None
    spread: Spread
    defuse: bool


def waiting_rows(model: Any) -> Iterator[tuple[str, Values, Values]]:
    """The place, features and labels of each row that --delay holds back in a saved model."""
    for place, x, y in model._notes.get("waiting", ()):
        yield place, {n: timedelta(*v) if type(v) is tuple else v for n, v in x.items()}, y


def learn(model: Any, x: Values, y: Values) -> None:
    if y:
        model.learn_one(x, y if has_several_targets(model) else next(iter(y.values())))


class Run:
    """One pass over a stream. However it ends, the model is saved as of its last whole row."""

    def __init__(self, model: Any, table: Table, schema: Schema, plan: Plan) -> None:
        self._model, self._schema, self._plan = model, schema, plan
        self._classes = Classes(table, schema, model)
        has_late_labels = getattr(model, "late_labels", False)
        # A model knows a row that comes back with its label by these cells too.
        self._identity = spellings(table, model.ignore) if has_late_labels else {}
        self._delay = model._notes.get("delay", 0) if plan.delay is None else plan.delay
        self._waiting = deque(waiting_rows(model))
        self._predictor = Predictor(model, schema.target_names, plan.spread)
        self._output = Output(table, schema, self._predictor.names, flush=True, defuse=plan.defuse)
        self._scores = Scores(classes=self._classes.are_used)
        self._baselines = {t: Baselines(self._classes.are_used) for t in schema.target_names}
        self._n_read = self._n_learned = self._n_bad = 0
        self._saved_at, self._can_save = time.monotonic(), bool(plan.out)

    def process(self, rows: Iterator[Row], shield: Shield) -> None:
        ending: BaseException | None = None
        try:
            try:
                self._take_all(rows, shield)
            finally:
                shield.keep_up()  # Only one signal raises, so none can interrupt the saving below.
        except BaseException as error:
            ending = error
            raise
        finally:
            saved = self._save()
            if not isinstance(ending, BrokenPipeError):
                self._report(saved=saved, early=ending is not None)
        if self._plan.out and not saved:
            raise ValueError("No row has a target, so there is no model to save.")

    def _take_all(self, rows: Iterator[Row], shield: Shield) -> None:
        skip, can_stall = self._plan.skip, output_can_stall()
        if (n_rows := sum(1 for _ in islice(rows, skip))) < skip:
            notice(
                f"--skip {skip} passes over the whole input, which has only {row_count(n_rows)}."
            )
        with shield:
            self._learn_due()
        with counting("Streaming", rows) as counted:
            for row in counted:
                if can_stall:
                    wait_for_reader()
                with shield:
                    self._take(row)

    def _take(self, row: Row) -> None:
        if not (values := self._schema.split(row)):
            self._n_read, self._n_bad = self._n_read + 1, self._n_bad + 1
            return
        x = values[0] | {n: as_category(row.cells.get(key)) for key, n in self._identity.items()}
        y = {name: self._classes(label) for name, label in values[1].items() if label is not None}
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
        if self._n_read % MOST_ROWS_UNSCORED == 0:
            self._score()
        if self._plan.report_every and self._n_read % self._plan.report_every == 0:
            health = getattr(self._model, "health", {})
            notice(json.dumps({"rows": self._plan.skip + self._n_read, **health}))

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
            self._n_learned += bool(y)
            is_overdue = time.monotonic() - self._saved_at >= MOST_SECONDS_UNSAVED
            if y and (is_overdue or self._n_learned % self._plan.checkpoint_every == 0):
                self._save()

    def _save(self) -> bool:
        """Return whether it saved. A model that has seen no label never replaces a file."""
        self._saved_at, model = time.monotonic(), self._model
        if not (self._can_save and (model.n_rows or any(y for *_, y in self._waiting))):
            return False
        remember_spelling(model, self._schema.reader)
        waiting = [(place, _storable(x), y) for place, x, y in self._waiting]
        model._notes |= {"delay": self._delay, "waiting": waiting}
        try:
            model.save(self._plan.out)
        except OSError as error:
            self._can_save = False
            cause = f"{error.strerror or error}. The model was not saved; the file is as it was."
            raise OSError(error.errno, cause, str(self._plan.out)) from error
        return True

    def _score(self) -> None:
        for target, baselines in self._baselines.items():
            baselines.hand_to(self._scores, target, type(self._model).__name__)

    def _report(self, *, saved: bool, early: bool) -> None:
        skipped = f", skipped {self._n_bad:,} as bad" if self._n_bad else ""
        notice(f"Read {row_count(self._n_read)}, learned {self._n_learned:,}{skipped}.")
        if not early:
            self._score()
            self._scores.show(stderr=True)
        if saved:
            announce_saved(self._model, self._plan.out)
        if saved and self._waiting:
            notice(
                f"The labels of the last {row_count(len(self._waiting))} wait in the model. "
                "--resume learns each when it is due, or with --delay 0 all at once."
            )
        if saved and early:
            notice(
                f"To go on, add --resume {self._plan.out} "
                f"and, for the same input, --skip {self._plan.skip + self._n_read}."
            )


def _storable(x: Values) -> Values:
    """A model's file holds no timedelta, so each becomes the arguments that make it."""
    return {
        name: (v.days, v.seconds, v.microseconds) if isinstance(v, timedelta) else v
        for name, v in x.items()
    }


class Baselines:
    """One target's usual label and its last one. They know only what the model has learned."""

    def __init__(self, are_classes: bool) -> None:
        self._counts = Counter[Hashable]() if are_classes else None
        self._n_learned = 0
        self._usual: Any = 0.0
        self._last: Any = None
        self._judged: list[tuple[Any, ...]] = []

    def learn(self, label: Any) -> None:
        self._n_learned, self._last = self._n_learned + 1, label
        if self._counts is None:
            self._usual += (label - self._usual) / self._n_learned
        else:
            self._counts[label] += 1
            self._usual = max(label, self._usual, key=self._counts.__getitem__)

    def judge(self, label: Any, prediction: Any) -> None:
        if self._n_learned:
            self._judged.append((label, prediction, self._usual, self._last))

    def hand_to(self, scores: Scores, target: Hashable, model_name: str) -> None:
        usual, last = ("mean", "value") if self._counts is None else ("commonest", "class")
        names = model_name, f"baseline: the {usual} so far", f"baseline: the last {last}"
        if self._judged:
            truth, *guesses = zip(*self._judged, strict=True)
            scores.add(target, truth, dict(zip(names, guesses, strict=True)))
            self._judged.clear()

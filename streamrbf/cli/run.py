"""The loop of `streamrbf stream`: predict, write, learn, save."""

import json
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from streamrbf.cli.classes import Classes
from streamrbf.cli.matching import spellings
from streamrbf.cli.models import has_several_targets
from streamrbf.cli.output import Output
from streamrbf.cli.passes import Checkpoints, Pass
from streamrbf.cli.predictors import Predictor, Uncertainty
from streamrbf.cli.scores import Scores
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema, Values
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import notice, row_count

MOST_ROWS_UNSCORED = 1024


class Plan(NamedTuple):
    """The options that say how the rows pass and where the model goes."""

    checkpoints: Checkpoints
    delay: int | None
    report_every: int | None
    uncertainty: Uncertainty
    defuse: bool


def waiting_rows(model: Any) -> Iterator[tuple[str, Values, Values]]:
    """The place, features and labels of each row that --delay holds back in a saved model."""
    for place, x, y in model._notes.get("waiting", ()):
        yield place, {n: timedelta(*v) if type(v) is tuple else v for n, v in x.items()}, y


def learn(model: Any, x: Values, y: Values) -> None:
    if y:
        model.learn_one(x, y if has_several_targets(model) else next(iter(y.values())))


class Run(Pass):
    """A pass that predicts each row, and learns its label when that is due."""

    def __init__(self, model: Any, table: Table, schema: Schema, plan: Plan) -> None:
        super().__init__(model, schema, plan.checkpoints)
        self._plan = plan
        self._classes = Classes(table, schema, model)
        has_late_labels = getattr(model, "late_labels", False)
        # A model knows a row that comes back with its label by these cells too.
        self._identity = spellings(table, model.ignore) if has_late_labels else {}
        self._delay = model._notes.get("delay", 0) if plan.delay is None else plan.delay
        self._waiting = deque(waiting_rows(model))
        self._predictor = Predictor(model, schema.target_names, plan.uncertainty)
        self._output = Output(table, schema, self._predictor.names, flush=True, defuse=plan.defuse)
        self._scores = Scores(classes=self._classes.are_used)
        self._baselines = {t: Baselines(self._classes.are_used) for t in schema.target_names}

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
        if self._n_read % MOST_ROWS_UNSCORED == 0:
            self._score()
        if self._plan.report_every and self._n_read % self._plan.report_every == 0:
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
        waiting = [(place, _storable(x), y) for place, x, y in self._waiting]
        self._model._notes |= {"delay": self._delay, "waiting": waiting}
        return self._model.n_rows > 0 or any(y for *_, y in waiting)

    def _score(self) -> None:
        for target, baselines in self._baselines.items():
            baselines.hand_to(self._scores, target, type(self._model).__name__)

    def _summarise(self, *, saved: bool, early: bool) -> None:
        if not early:
            self._score()
            self._scores.show(stderr=True)
        if saved and self._waiting:
            notice(
                f"The labels of the last {row_count(len(self._waiting))} wait in the model. "
                "--resume learns each when it is due, or with --delay 0 all at once."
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

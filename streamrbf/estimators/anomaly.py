"""`AnomalyDetector`: unusual rows and episodes, with no labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from river import base

from streamrbf.core.scaler import FIXED
from streamrbf.estimators import attribution
from streamrbf.estimators.base import Base
from streamrbf.estimators.default import DefaultModel
from streamrbf.estimators.protocols import SingleTarget
from streamrbf.heads.anomaly import Anomaly
from streamrbf.inputs import parameters
from streamrbf.inputs.columns import Name, Record
from streamrbf.inputs.encoder import Encoder
from streamrbf.inputs.frames import Batch
from streamrbf.learners.novelty.course import Course
from streamrbf.learners.novelty.distances import Distances
from streamrbf.learners.novelty.extremes import Extremes
from streamrbf.learners.novelty.rarity import Rarity
from streamrbf.learners.novelty.reference import Reference
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.size import DEFAULT_MAX_SIZE

_DEFAULT_RATE = 1 / 2000


class Verdict(NamedTuple):
    """What is said of a row that is about to be learned."""

    position: int
    x: Record
    score: float
    blame: dict[Name, float] | None  # if it raises an alarm


class _Scorer(DefaultModel, SingleTarget):
    """A model of the label 0, so rows are read, checked and stored as they are for the others."""

    def _configure(self, **given: Any) -> None:
        super()._configure(**given)
        self._encoder = Encoder(self._parameters, takes_raw_rows=True)

    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        head = Anomaly(comes_in_runs=(False, False, False, False, True))  # the last is the course
        parameters = {**parameters, "alarm_rate": _DEFAULT_RATE}
        return Pipeline([Distances(), Extremes(), Rarity(), Course()], head, parameters, FIXED)


class AnomalyDetector(Base, base.AnomalyDetector):
    """Scores how unusual each row is, and raises one alarm for each episode. It needs no labels.

    Rows may hold unscaled numbers, gaps, categories and dates. With a date, each number's recent
    course is watched too. Score a row before you learn it.

    Parameters
    ----------
    alarm_rate
        The most alarms for each row that pure noise may raise. It may be changed at any time.
    max_size
        The MiB that the model may grow to.
    absent
        Whether a number that a row leaves out is "missing" or "zero".
    categorical, ignore
        As for `Regressor`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from streamrbf import AnomalyDetector
    >>> readings = np.random.default_rng(0).normal([230, 5], [2, 1], (500, 2))
    >>> X = pd.DataFrame(readings, columns=["volts", "amps"])
    >>> detector = AnomalyDetector()
    >>> detector.learn_many(X)
    >>> scores = detector.score_many(X)
    >>> surge = {"volts": 260, "amps": 5}
    >>> detector.score_one(surge) > 0.999, next(iter(detector.explain_one(surge)))
    (True, 'volts')
    >>> detector.learn_one(surge)
    >>> detector.alarms
    [500]
    """

    _rules: ClassVar = {
        **DefaultModel._rules,
        "alarm_rate": (parameters.number("a number in (0, 1)", lambda rate: 1e-75 < rate < 1),),
        "absent": ("missing", "zero"),
    }
    _mutable = ("alarm_rate",)
    _own_attributes = ("_scorer",)

    alarm_rate: float
    max_size: float
    absent: str
    categorical: Sequence[Name] | None
    ignore: Sequence[Name] | None

    def __init__(
        self,
        *,
        alarm_rate: float = _DEFAULT_RATE,
        max_size: float = DEFAULT_MAX_SIZE,
        absent: str = "missing",
        categorical: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
    ) -> None:
        self._take_arguments(locals())

    def _configure(self, **given: Any) -> None:
        super()._configure(**given)
        shared = {name: value for name, value in self._parameters.items() if name != "alarm_rate"}
        self._scorer = _Scorer(forgetting_factor=1, track_level=False, late_labels=False, **shared)
        self._scorer._lock = self._lock
        self._obey("alarm_rate", self.alarm_rate)

    def _obey(self, name: str, value: Any) -> None:
        self._scorer._obey(name, value)

    @property
    def _head(self) -> Anomaly:
        return cast(Anomaly, self._scorer._pipeline.head)

    @property
    def features(self) -> tuple[Name, ...]:
        """The names of the features learned so far, in the order in which they were given."""
        return self._scorer.features

    @property
    def n_rows(self) -> int:
        """The number of rows learned."""
        return self._scorer.n_rows

    @property
    def alarms(self) -> list[int]:
        """The positions, from 0, of the learned rows at which an episode began; the last 1,000."""
        with self._lock:
            return self._head.alarms

    @property
    def n_alarms(self) -> int:
        """The number of alarms ever raised. It rises as the first row of an episode is learned."""
        return self._head.state.n_alarms

    def learn_one(self, x: Record) -> None:  # type: ignore[override]
        """Learn one row, which may raise an alarm. A call that raises an error changes nothing.

        See `AnomalyDetector` for an example.
        """
        self._scorer.learn_one(x, 0.0)

    def learn_many(self, X: Any) -> None:
        """Learn the rows in order, with the same result as calling `learn_one` on each.

        See `AnomalyDetector` for an example.
        """
        self._scorer.learn_many(X, np.zeros(Batch(X).n_rows))

    def score_one(self, x: Record) -> float:  # type: ignore[override]
        """From 0 to 1: about the share of ordinary rows that are less unusual than `x`.

        See `AnomalyDetector` for an example.
        """
        with self._lock:
            return self._scorer._predict(x, 0)

    def score_many(self, X: Any) -> Any:
        """What `score_one` gives for each row, in the same kind of container as `X`.

        See `AnomalyDetector` for an example.
        """
        batch = Batch(X)
        with self._lock:
            scores = self._scorer._predict_batch(batch, 0)[0]
        return batch.series_like(scores.sum(axis=1), "anomaly_score")  # no column until it learns

    def explain_one(self, x: Record) -> dict[Name, float]:
        """`{feature: share}` of what is unusual in `x`, largest first.

        The shares sum to 1, or are all 0 if nothing is. See `AnomalyDetector` for an example.
        """
        with self._lock:
            self.score_one(x)
            owners, parts = attribution.owners_of(self._encoder), np.zeros(len(self.features))
            weights = iter(self._head.shares())
            for learner in cast(list[Reference[Any]], self._scorer._pipeline.learners):
                for blame, weight in zip(learner.blame(), weights, strict=False):
                    np.add.at(
                        parts, owners[learner.state.cell], weight * blame / (blame.sum() or 1)
                    )
            pairs = zip(self.features, (parts / (parts.sum() or 1)).tolist(), strict=True)
            return dict(sorted(pairs, key=lambda pair: -pair[1]))

    def _judge(self, x: Record) -> Verdict:
        with self._lock:
            score = self.score_one(x)
            blame = self.explain_one(x) if self._head.state.would_raise_alarm else None
            return Verdict(self.n_rows, x, score, blame)

    @property
    def _encoder(self) -> Encoder:
        return self._scorer._encoder

    @property
    def _nbytes(self) -> int:
        return self._scorer._nbytes

    def _contents(self) -> dict[str, Any]:
        return self._scorer._contents()

    def _restore(self, contents: Mapping[str, Any]) -> None:
        self._scorer._restore(contents)

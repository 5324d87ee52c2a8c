"""`Engine`: drives the compiled steps for one model, and does the rare work between them."""

from __future__ import annotations

import abc
import contextlib
import functools
import operator
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.numerics import threads
from streamrbf.numerics.jit import prepare
from streamrbf.numerics.state import Array
from streamrbf.stream import overshoot, step
from streamrbf.stream.dataset import Dataset, Rows
from streamrbf.stream.drift import HARDEST_FADE
from streamrbf.stream.scales import LARGEST, OPENING, TEXTBOOK_TOLERANCE, Scales
from streamrbf.stream.state import (
    CHANGED,
    LEARNER_CALLS,
    OPENING_COMPLETE,
    WINDOW_COMPLETE,
    Learner,
    Stream,
)

FamilyLearner = TypeVar("FamilyLearner", bound=Learner)

_CHANGES_KEPT = 1000
_LEARNING_BLOCK = 4096  # rows between chances for Ctrl-C


class Engine(abc.ABC, Generic[FamilyLearner]):
    """A stream and a learner, over numbered columns. Each family has a subclass."""

    learner_type: ClassVar[Any]
    recalled_rows: int  # for the level to search: as many as the family's cost for a row allows

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters = dict(parameters)
        self.changes: list[int] = []
        self.start(self.new_stream(0, 0))

    # What a family provides.

    @property
    def is_textbook(self) -> bool:
        """Whether the user has fixed the formula, so that nothing may be scaled or clipped."""
        return False

    @abc.abstractmethod
    def new_learner(self, n_features: int, n_targets: int) -> FamilyLearner: ...

    @abc.abstractmethod
    def check_room(self, n_features: int, n_targets: int, n_new_rows: int) -> None:
        """Raise `ValueError` if the model could not take on so much."""

    @abc.abstractmethod
    def place_feature(self, feature: int, value: float) -> None:
        """Start to use a feature that joined late, as if all earlier rows had held `value`."""

    @abc.abstractmethod
    def place_target(self, target: int, value: float) -> None:
        """Start to learn a target that joined late, from `value` everywhere."""

    @abc.abstractmethod
    def fade(self, factor: float, fresh_rows: int) -> None:
        """Multiply the weight of all but the last `fresh_rows` rows by `factor`."""

    @abc.abstractmethod
    def serve_learner(self) -> None:
        """Do what the compiled update has asked for."""

    @abc.abstractmethod
    def fit_learner(self, data: Dataset, **options: Any) -> Array:
        """Fit clean rows. Return errors over own deviations, as on rows that were not learned."""

    @abc.abstractmethod
    def jacobian(self) -> Array:
        """(targets, features): the derivatives of the estimate at the row last predicted."""

    @abc.abstractmethod
    def contributions(self) -> tuple[list[str], Array, Array]:
        """Each term of the estimate last made: its name, activation, and value for each target."""

    def make_ready(self, n_new_rows: int) -> None:
        """Do or refuse what must precede learning so many rows or, for none, finding a variance.

        While `is_ready` is set, a row may be learned without this call.
        """
        self.is_ready = len(self.stream.y) > 0

    # Bookkeeping.

    def new_stream(self, n_features: int, n_targets: int) -> Stream:
        stream = Stream(features=n_features, targets=n_targets, recalled=self.recalled_rows)
        if self.is_textbook:
            stream.features.tolerance = stream.targets.tolerance = TEXTBOOK_TOLERANCE
            stream.overshoot.enabled = 0
        return stream

    def start(self, stream: Stream) -> None:
        """Carry on with a learner that knows nothing."""
        self.install(stream, self.new_learner(len(stream.x), len(stream.y)))

    def install(self, stream: Stream, learner: FamilyLearner) -> None:
        self.stream, self.learner = stream, learner
        factor = self.parameters["forgetting_factor"]
        stream.detects_change = factor == "auto"
        stream.forgetting = 1.0 if factor == "auto" else factor
        stream.tracks_level = self.parameters["track_level"]
        stream.estimated = 0
        self.is_ready = False
        self.row = memoryview(stream.row.view(np.uint8).data)
        self.write = struct.Struct(f"{len(stream.row)}d").pack_into
        self.__dict__.pop("predict_row", None)
        self.__dict__.pop("learn_row", None)

    @functools.cached_property
    def predict_row(self) -> Any:
        """`step.predict_row` on this engine's states."""
        return self._bind(step.predict_row, True, True)

    @functools.cached_property
    def learn_row(self) -> Any:
        """`step.learn_row` on this engine's states."""
        return self._bind(step.learn_row)

    def _bind(self, function: Any, *examples: bool) -> Any:
        code = prepare(function, self.stream, self.learner, *examples)
        stream, learner = int(self.stream), int(self.learner)
        # Not a `partial`: River measures memory by following references, and stops at functions.
        if examples:
            return lambda with_level, with_deviation: code(
                stream, learner, with_level, with_deviation
            )
        return lambda: code(stream, learner)

    def reconfigure(self, parameters: Mapping[str, Any]) -> None:
        self.parameters = dict(parameters)
        self.install(self.stream, self.learner)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.stream.x), len(self.stream.y)

    @property
    def nbytes(self) -> int:
        return self.stream.nbytes + self.learner.nbytes

    def widen(self, indicators: Sequence[bool], more_targets: int) -> None:
        """Add targets, and a feature for each entry of `indicators`."""
        known, n_targets = self.shape
        sizes = {"features": known + len(indicators), "targets": n_targets + more_targets}
        stream = self.stream.resized(**sizes)
        stream.indicator[known:], features = indicators, stream.features
        if stream.rows == 0:
            features.live[:] = stream.targets.live[:] = 1
            self.start(stream)
            return
        self.install(stream, self.learner.resized(**sizes))
        for feature, is_indicator in enumerate(indicators, known):
            if is_indicator or self.parameters["absent"] == "zero":
                # Earlier rows did hold a value for this feature: zero.
                features.count[feature], features.live[feature] = self.stream.rows, 1
                features.settled[feature] = self.stream.rows >= OPENING
                self.place_feature(feature, 0.0)

    # Learning.

    def attend(self, events: int) -> None:
        """Deal with what `step.learn_row` has reported."""
        if events & LEARNER_CALLS:
            self.serve_learner()
        if events & CHANGED:
            self._follow_change()
        if events & OPENING_COMPLETE:
            self._settle_columns()
        if events & WINDOW_COMPLETE and not self.is_textbook:
            self._check_for_collapse()

    @contextlib.contextmanager
    def keeping_level(self) -> Iterator[None]:
        """Around a jump in the learned function, which the level must then not add again."""
        before = self._values_at_last_row()
        yield
        self.stream.level.rebase(self._values_at_last_row() - before)

    def _values_at_last_row(self) -> Array:
        self.predict_row(False, False)
        self.stream.estimated = 0
        return self.stream.value.copy()

    def _note_change(self) -> None:
        self.changes = [*self.changes[1 - _CHANGES_KEPT :], self.stream.rows]

    def _follow_change(self) -> None:
        stream = self.stream
        self._note_change()
        self.fade(stream.fade, stream.fresh_rows)
        if not stream.fresh_rows:
            return
        # Residuals from before an abrupt change would mislead the level.
        fresh = self.new_stream(*self.shape)
        stream.recall = fresh.recall
        if stream.fade <= HARDEST_FADE:  # so great a change may be one of the targets' scale, too
            stream.level, known = fresh.level, stream.targets
            seen = ~np.isnan(stream.y) & (known.settled > 0)
            known.count[seen], known.mean[seen], known.variance[seen] = 1.0, stream.y[seen], 0.0

    def _check_for_collapse(self) -> None:
        stream = self.stream
        groups = (stream.recent_x, stream.features), (stream.recent_y, stream.targets)
        if stream.collapse.judge(*(extent.has_speck(scales) for extent, scales in groups)):
            for extent, scales in groups:
                extent.impose(scales)
            self._note_change()
            self.start_again()
        stream = self.stream
        stream.recent_x.clear(stream.features)
        stream.recent_y.clear(stream.targets)

    def start_again(self) -> None:
        """Keep what is known of the columns, and nothing else."""
        fresh = self.new_stream(*self.shape)
        for name in ("rows", "mean_weight", "features", "targets", "indicator"):
            setattr(fresh, name, getattr(self.stream, name))
        self.start(fresh)
        self.make_ready(n_new_rows=0)

    def _settle_columns(self) -> None:
        stream = self.stream
        at_start, any_wild = stream.rows == OPENING, False
        groups = (stream.features, self.place_feature), (stream.targets, self.place_target)
        for scales, place in groups:
            ready = scales.count >= np.where(at_start * scales.live, 1, OPENING)
            for column in np.flatnonzero(ready & (scales.settled == 0)).tolist():
                opening = scales.opened_with(column)
                was_live, has_wild = scales.live[column], scales.describe(column, opening)
                if was_live:
                    any_wild |= has_wild
                    continue
                if has_wild and scales is stream.targets:
                    stream.recall = self.new_stream(*self.shape).recall
                    for errors in (stream.level, stream.plain, stream.levelled, stream.overshoot):
                        errors.reset("targets", column)
                place(column, scales.mean[column])
        if at_start and any_wild:
            # The learner has already taken the wild value in. So few rows are no loss.
            self.start_again()

    def learn_rows(self, rows: Rows) -> None:
        done = 0
        while done < rows.size:
            if not self.is_ready:
                self.make_ready(rows.size - done)
            block = rows.take(slice(done, done + _LEARNING_BLOCK))
            count, events = step.learn_rows(self.stream, self.learner, *block)
            self.attend(events)
            done += count

    @threads.serial_blas
    def fit(self, data: Dataset, indicators: Sequence[bool], **options: Any) -> None:
        """Fit a new engine, which has no columns yet."""
        x, y, w = data.at_hand
        self.widen(indicators, y.shape[1])
        stream = self.stream

        def describe(cell: int) -> None:
            if cell >= len(indicators):
                target = cell - len(indicators)
                stream.targets.describe(target, y[:, target].copy(), w)
            else:
                values = np.nan_to_num(x[:, cell]) if indicators[cell] else x[:, cell].copy()
                stream.features.describe(cell, values, w)

        threads.for_each(describe, range(sum(self.shape)))
        for scales in stream.features, stream.targets:
            scales.count *= data.n_rows / len(w)
        if not stream.targets.count.any():
            raise ValueError(f"every target is beyond ±{LARGEST:g}: rescale them")
        stream.rows, stream.mean_weight = data.n_rows, float(w.mean())
        clean = functools.partial(_clean, stream.features, stream.targets, stream.stand_ins())
        scaled_errors = self.fit_learner(data.map(clean), **options)
        self.stream.plain.start_from(scaled_errors)
        self.stream.levelled.start_from(scaled_errors)

    # Predicting.

    def predict_rows(
        self, read: Callable[[slice], Array], n_rows: int, with_level: bool, with_deviations: bool
    ) -> tuple[Array, Array]:
        """Means and deviations, (rows, targets), for rows that `read` gives a block at a time.

        The deviations have no rows unless asked for.
        """
        means = np.empty((n_rows, self.shape[1]))
        deviations = np.empty((n_rows if with_deviations else 0, self.shape[1]))
        pieces = threads.blocks(n_rows, max(1024, min(-(-n_rows // 16), 16384)))

        def predict(piece: slice) -> None:
            stream, learner = self.stream, self.learner
            if len(pieces) > 1:
                stream, learner = stream.borrow(), learner.borrow()
                stream.tracks_level = self.stream.tracks_level
            x = read(piece)
            step.predict_rows(stream, learner, x, with_level, means[piece], deviations[piece])

        threads.for_each(predict, pieces)
        return means, deviations

    def quantiles(self, coverage: float, with_level: bool) -> Array:
        stream = self.stream
        levelled = with_level and stream.tracks_level
        return (stream.levelled if levelled else stream.plain).quantiles(coverage)

    def gradient(self) -> Array:
        """(targets, features): the derivatives of the function at the row last predicted."""
        stream, known = self.stream, self.stream.targets
        slopes = self.jacobian()
        if stream.overshoot.enabled:
            beyond = np.abs(stream.estimate - np.clip(stream.estimate, known.low, known.high))
            trust = stream.overshoot.trust * (
                beyond < overshoot.FURTHEST * (known.high - known.low)
            )
            slopes = slopes * np.where(beyond > 0, trust, 1.0)[:, None]
        given = stream.row[: len(stream.x)]
        return slopes * (np.isnan(given) | (given == stream.x))

    # Storing.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(self.parameters)
        twin.load_arrays(self.to_arrays(), {})
        return twin

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "changes": np.array(self.changes, np.int64),
            **self.stream.to_arrays("stream."),
            **self.learner.to_arrays("learner."),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]) -> None:
        stream = Stream.from_arrays(arrays, sizes, "stream.")
        self.install(stream, self.learner_type.from_arrays(arrays, sizes, "learner."))
        self.changes = [operator.index(row) for row in arrays["changes"]]


def _clean(features: Scales, targets: Scales, stand_ins: Array, rows: Rows) -> Rows:
    """Rows as a learner takes them: no missing feature, nothing wild, and something to learn."""
    x, y = features.believed(rows.x), targets.believed(rows.y)
    np.copyto(x, stand_ins, where=np.isnan(x))
    useful = ~np.isnan(y).all(axis=1)
    return Rows(x, y, rows.w).take(slice(None) if useful.all() else useful)

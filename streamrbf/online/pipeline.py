"""`Pipeline`: drives the compiled step for one model, and does the rare work between rows."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.learners.protocol import Example, Learner
from streamrbf.numerics import threads
from streamrbf.numerics.jit import prepare
from streamrbf.numerics.state import Array
from streamrbf.online import overshoot, step
from streamrbf.online.drift import HARDEST_FADE
from streamrbf.online.parts import (
    CHANGED,
    LEARNER_CALLS,
    OPENING_COMPLETE,
    WINDOW_COMPLETE,
    Parts,
)
from streamrbf.online.scales import LARGEST, OPENING, TEXTBOOK_TOLERANCE, Scales

_CHANGES_KEPT = 1000
_LEARNING_BLOCK = 4096  # rows between chances for Ctrl-C


class Recipe(NamedTuple):
    """What a class of models puts in its pipeline."""

    learners: Mapping[str, type[Learner[Any]]]  # by the name under which each is stored
    neighbours: int  # recent rows for the level to search: as many as the cost of a row allows
    ties_targets: bool = False  # one level for all targets and places, which keeps a field's law


class Pipeline:
    """The scaler, learners, stacker, calibrator and change detector, over numbered columns."""

    def __init__(self, recipe: Recipe, parameters: Mapping[str, Any]) -> None:
        self.recipe, self.parameters = recipe, dict(parameters)
        self.changes: list[int] = []
        blank = Example(features=0, targets=0)
        self.learners = [kind(self.parameters, blank) for kind in recipe.learners.values()]
        self.is_textbook = any(learner.is_textbook for learner in self.learners)
        self.install(self.new_parts(0, 0))

    def new_parts(self, n_features: int, n_targets: int) -> Parts:
        sizes = {"recalled": self.recipe.neighbours, "learners": len(self.learners)}
        parts = Parts(features=n_features, targets=n_targets, **sizes)
        parts.level.tied = self.recipe.ties_targets
        if self.is_textbook:
            parts.features.tolerance = parts.targets.tolerance = TEXTBOOK_TOLERANCE
            parts.overshoot.enabled = 0
        return parts

    def start(self, parts: Parts) -> None:
        """Carry on with learners that know nothing."""
        self.install(parts)
        for learner in self.learners:
            learner.start()

    def install(self, parts: Parts) -> None:
        """Call this after replacing the parts, or anything in them that the example shares."""
        self.parts, example = parts, parts.example
        factor = self.parameters["forgetting_factor"]
        example.detects_change = factor == "auto"
        example.forgetting = 1.0 if factor == "auto" else factor
        example.features, example.targets = parts.features, parts.targets
        example.rows, example.mean_weight = parts.rows, parts.mean_weight
        for learner in self.learners:
            learner.example = example
        parts.tracks_level, parts.estimated = self.parameters["track_level"], 0
        self.is_ready = False  # while it is set, a row may be learned without `make_ready`
        self.row = memoryview(parts.row.view(np.uint8).data)
        self.write = struct.Struct(f"{len(parts.row)}d").pack_into
        self.__dict__.pop("predict_row", None)
        self.__dict__.pop("learn_row", None)

    def _linked(self) -> Parts:
        self.parts.connect([learner.link() for learner in self.learners])
        return self.parts

    # These are no `partial`: River measures memory by following references, and stops at functions.

    @functools.cached_property
    def predict_row(self) -> Callable[[bool, bool], float]:
        """`step.predict_row` on this pipeline's parts."""
        code, parts = prepare(step.predict_row, self._linked(), True, True), int(self.parts)
        return lambda with_level, with_deviation: code(parts, with_level, with_deviation)

    @functools.cached_property
    def learn_row(self) -> Callable[[], int]:
        """`step.learn_row` on this pipeline's parts."""
        code, parts = prepare(step.learn_row, self._linked()), int(self.parts)
        return lambda: code(parts)

    def reconfigure(self, name: str, value: Any) -> None:
        self.parameters[name] = value
        self.install(self.parts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.parts.example.x), len(self.parts.example.y)

    @property
    def nbytes(self) -> int:
        return self.parts.nbytes + sum(learner.nbytes for learner in self.learners)

    def check_room(self, n_features: int, n_targets: int, n_new_rows: int) -> None:
        """Raise `ValueError` if the model could not take on so much."""
        for learner in self.learners:
            learner.check_room(n_features, n_targets, self.parts.rows + n_new_rows)

    def make_ready(self, n_new_rows: int) -> None:
        """Do or refuse what must precede learning so many rows or, for none, finding a variance."""
        if self.is_ready:
            return
        if n_new_rows:
            self.check_room(*self.shape, n_new_rows)
            prepare(step.predict_row, self.parts, True, True)  # now, and not in mid-stream
        are_ready = [learner.make_ready(n_new_rows) for learner in self.learners]
        self.is_ready, self.parts.estimated = all(are_ready) and self.shape[1] > 0, 0

    def widen(self, indicators: Sequence[bool], more_targets: int) -> None:
        """Add targets, and a feature for each entry of `indicators`."""
        known, n_targets = self.shape
        parts = self.parts.resized(
            features=known + len(indicators), targets=n_targets + more_targets
        )
        parts.indicator[known:], features = indicators, parts.features
        if parts.rows == 0:
            features.live[:] = parts.targets.live[:] = 1
            self.start(parts)
            return
        self.install(parts)
        for learner in self.learners:
            learner.widen()
        for feature, is_indicator in enumerate(indicators, known):
            if is_indicator or self.parameters["absent"] == "zero":
                # Earlier rows did hold a value for this feature: zero.
                features.count[feature], features.live[feature] = parts.rows, 1
                features.settled[feature] = parts.rows >= OPENING
                self.place_feature(feature, 0.0)

    def place_feature(self, feature: int, value: float) -> None:
        for learner in self.learners:
            learner.place_feature(feature, value)

    def place_target(self, target: int, value: float) -> None:
        for learner in self.learners:
            learner.place_target(target, value)

    # Learning.

    def attend(self, events: int) -> None:
        """Deal with what `step.learn_row` has reported."""
        if events & LEARNER_CALLS:
            self._serve_learners()
        if events & CHANGED:
            self._follow_change()
        if events & OPENING_COMPLETE:
            self._settle_columns()
        if events & WINDOW_COMPLETE and not self.is_textbook:
            self._check_for_collapse()

    def _serve_learners(self) -> None:
        for learner in self.learners:
            if learner.state.needs_service and (jump := learner.serve()):
                # What the function gains by a jump, the level must not add again.
                before = self._values_at_last_row()
                with threads.serial_blas:
                    jump()
                self.parts.level.rebase(self._values_at_last_row() - before)

    def _values_at_last_row(self) -> Array:
        self.predict_row(False, False)
        self.parts.estimated = 0
        return self.parts.value.copy()

    def _note_change(self) -> None:
        self.changes = [*self.changes[1 - _CHANGES_KEPT :], self.parts.rows]

    def _follow_change(self) -> None:
        parts = self.parts
        self._note_change()
        for learner in self.learners:
            learner.forget(parts.fade, parts.fresh_rows)
        if not parts.fresh_rows:
            return
        # Residuals from before an abrupt change would mislead the level.
        fresh = self.new_parts(*self.shape)
        parts.recall = fresh.recall
        if parts.fade <= HARDEST_FADE:  # so great a change may be one of the targets' scale, too
            parts.level, known = fresh.level, parts.targets
            seen = ~np.isnan(parts.example.y) & (known.settled > 0)
            known.count[seen], known.mean[seen], known.variance[seen] = (
                1.0,
                parts.example.y[seen],
                0.0,
            )

    def _check_for_collapse(self) -> None:
        parts = self.parts
        groups = (parts.recent_x, parts.features), (parts.recent_y, parts.targets)
        if parts.collapse.judge(*(extent.has_speck(scales) for extent, scales in groups)):
            for extent, scales in groups:
                extent.impose(scales)
            self._note_change()
            self.start_again()
        parts = self.parts
        parts.recent_x.clear(parts.features)
        parts.recent_y.clear(parts.targets)

    def start_again(self) -> None:
        """Keep what is known of the columns, and nothing else."""
        fresh = self.new_parts(*self.shape)
        for name in ("rows", "mean_weight", "features", "targets", "indicator"):
            setattr(fresh, name, getattr(self.parts, name))
        self.start(fresh)
        self.make_ready(n_new_rows=0)

    def _settle_columns(self) -> None:
        parts = self.parts
        at_start, any_wild = parts.rows == OPENING, False
        groups = (parts.features, self.place_feature), (parts.targets, self.place_target)
        for scales, place in groups:
            ready = scales.count >= np.where(at_start * scales.live, 1, OPENING)
            for column in np.flatnonzero(ready & (scales.settled == 0)).tolist():
                opening = scales.opened_with(column)
                was_live, has_wild = scales.live[column], scales.describe(column, opening)
                if was_live:
                    any_wild |= has_wild
                    continue
                if has_wild and scales is parts.targets:
                    parts.recall = self.new_parts(*self.shape).recall
                    for errors in (parts.level, parts.plain, parts.levelled, parts.overshoot):
                        errors.reset("targets", column)
                place(column, scales.mean[column])
        if at_start and any_wild:
            # The learner has already taken the wild value in. So few rows are no loss.
            self.start_again()

    def learn_rows(self, rows: Rows) -> None:
        done = 0
        while done < rows.size:
            self.make_ready(rows.size - done)
            block = rows.take(slice(done, done + _LEARNING_BLOCK))
            count, events = step.learn_rows(self._linked(), *block)
            self.attend(events)
            done += count

    @threads.serial_blas
    def fit(self, data: Dataset, indicators: Sequence[bool], **options: Any) -> None:
        """Fit a new pipeline, which has no columns yet."""
        x, y, w = data.at_hand
        self.widen(indicators, y.shape[1])
        parts = self.parts

        def describe(cell: int) -> None:
            if cell >= len(indicators):
                target = cell - len(indicators)
                parts.targets.describe(target, y[:, target].copy(), w)
            else:
                values = np.nan_to_num(x[:, cell]) if indicators[cell] else x[:, cell].copy()
                parts.features.describe(cell, values, w)

        threads.for_each(describe, range(sum(self.shape)))
        for scales in parts.features, parts.targets:
            scales.count *= data.n_rows / len(w)
        if not parts.targets.count.any():
            raise ValueError(f"every target is beyond ±{LARGEST:g}: rescale them")
        parts.rows, parts.mean_weight = data.n_rows, float(w.mean())
        clean = functools.partial(_clean, parts.features, parts.targets, parts.stand_ins())
        self.install(parts)
        (learner,) = self.learners
        self.calibrate(learner.fit(data.map(clean), **options))

    def calibrate(self, scaled_errors: Array) -> None:
        self.parts.plain.start_from(scaled_errors)
        self.parts.levelled.start_from(scaled_errors)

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

        shared = self._linked()

        def predict(piece: slice) -> None:
            parts = shared
            if len(pieces) > 1:
                parts, learners = shared.borrow(), [each.handle.borrow() for each in self.learners]
                parts.connect(learners)
                parts.tracks_level = shared.tracks_level
            step.predict_rows(parts, read(piece), with_level, means[piece], deviations[piece])

        threads.for_each(predict, pieces)
        return means, deviations

    def quantiles(self, coverage: float, with_level: bool) -> Array:
        parts = self.parts
        levelled = with_level and parts.tracks_level
        return (parts.levelled if levelled else parts.plain).quantiles(coverage)

    def gradient(self) -> Array:
        """(targets, features): the derivatives of the function at the row last predicted."""
        parts, known = self.parts, self.parts.targets
        slopes, estimate = self.learners[0].jacobian(), self.learners[0].state.estimate
        if parts.overshoot.enabled:
            beyond = np.abs(estimate - np.clip(estimate, known.low, known.high))
            trust = parts.overshoot.trust * (beyond < overshoot.FURTHEST * (known.high - known.low))
            slopes = slopes * np.where(beyond > 0, trust, 1.0)[:, None]
        given = parts.row[: len(parts.example.x)]
        return slopes * (np.isnan(given) | (given == parts.example.x))

    # Storing.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(self.recipe, self.parameters)
        twin.load_arrays(self.to_arrays(), {})
        return twin

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"changes": np.array(self.changes, np.int64), **self.parts.to_arrays()}
        for name, learner in zip(self.recipe.learners, self.learners, strict=True):
            arrays |= {f"{name}.{key}": values for key, values in learner.to_arrays().items()}
        return arrays

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]) -> None:
        self.install(Parts.from_arrays(arrays, {**sizes, "learners": len(self.learners)}))
        for name, learner in zip(self.recipe.learners, self.learners, strict=True):
            own = (key for key in arrays if key.startswith(f"{name}."))
            learner.load_arrays({key.removeprefix(f"{name}."): arrays[key] for key in own})
        self.changes = [operator.index(row) for row in arrays["changes"]]


def _clean(features: Scales, targets: Scales, stand_ins: Array, rows: Rows) -> Rows:
    """Rows as a learner takes them: no missing feature, nothing wild, and something to learn."""
    x, y = features.believed(rows.x), targets.believed(rows.y)
    np.copyto(x, stand_ins, where=np.isnan(x))
    useful = ~np.isnan(y).all(axis=1)
    return Rows(x, y, rows.w).take(slice(None) if useful.all() else useful)

"""`Pipeline`: drives the compiled step for one model, and does the rare work between rows."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import calendar
from streamrbf.core.dataset import Rows
from streamrbf.core.protocol import Example
from streamrbf.core.scaler import WARM_UP, Scaler
from streamrbf.heads import history
from streamrbf.heads.calibrator import Calibrator
from streamrbf.heads.spread import N_SIDES
from streamrbf.heads.stacker import BASE, PREDICTION, VALUE
from streamrbf.learners.effects import factors
from streamrbf.learners.effects.keys import Keys
from streamrbf.numerics import threads
from streamrbf.numerics.compile.jit import address_of, prepare
from streamrbf.numerics.state import Array
from streamrbf.stream import learn_step, predict_step, scale_review, size
from streamrbf.stream.parts import (
    CHANGED,
    DEVIATION,
    KEYS_CALL,
    LEARNER_CALLS,
    LEVEL,
    REMEMBER,
    SCALES_DUE,
    Parts,
)
from streamrbf.stream.recipe import Recipe

_CHANGES_KEPT = 1000
_LEARNING_BLOCK = 4096  # rows between chances for Ctrl-C


class Pipeline:
    """The scaler, learners, stacker, calibrator and change detector, over numbered columns."""

    def __init__(self, recipe: Recipe, parameters: Mapping[str, Any]) -> None:
        self.recipe = recipe
        self.parameters = {"max_size": size.DEFAULT_MAX_SIZE, **recipe.settings, **parameters}
        self.changes: list[int] = []
        blank = Example(features=0, targets=0)
        self.learners = [kind(self.parameters, blank) for kind in recipe.learners.values()]
        self.is_textbook = any(learner.is_textbook for learner in self.learners)
        self.keys = factors.new_keys(n_codes=recipe.n_codes) if recipe.has_keys else None
        self.install(self.new_parts(0, 0))

    def new_parts(self, n_features: int, n_targets: int) -> Parts:
        return self.recipe.new_parts(n_features, n_targets, self._n_recents, self.is_textbook)

    @property
    def _n_recents(self) -> int:
        return history.N_INPUTS + (self.keys.n_inputs if self.keys else 0)

    def _resized_parts(self, n_features: int, n_targets: int) -> Parts:
        sizes = {**self.recipe.sizes, "features": n_features, "targets": n_targets}
        sizes["recents"] = self._n_recents
        return self.parts.resized(**sizes, **Parts.derived_sizes(sizes))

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
        parts.keys = 0  # until they are linked again
        self._write_settings(parts)
        self._limit_waiting()
        self.is_ready = False  # while it is set, a row may be learned without `make_ready`
        self.row = memoryview(parts.row.view(np.uint8).data)
        self.write = struct.Struct(f"{len(parts.row)}d").pack_into
        self.__dict__.pop("predict_row", None)
        self.__dict__.pop("learn_row", None)

    def _limit_waiting(self) -> None:
        parts, max_size = self.parts, self.parameters["max_size"]
        n_bytes = size.waiting_bytes(max_size, parts, self.learners, self.keys)
        parts.waiting.limit = parts.waiting.rows_within(n_bytes)
        if len(parts.waiting.identity) > parts.waiting.limit:  # its rows have grown wider
            self._resize_waiting(parts.waiting.limit)

    def _write_settings(self, parts: Parts) -> None:
        parts.plain_stage = BASE if self.recipe.local_is_level else VALUE
        parts.last_stage = PREDICTION if self.parameters["track_level"] else parts.plain_stage
        parts.late_labels, parts.estimated = self.parameters["late_labels"], 0
        parts.is_trial = self.parameters.get("is_trial", False)

    def _linked(self) -> Parts:
        parts = self.parts
        parts.connect([learner.link() for learner in self.learners])
        if self.keys and parts.keys != int(self.keys):
            self.keys.scale = parts.features
            parts.look_up_keys = address_of(predict_step.look_up_keys, parts, self.keys)
            parts.learn_keys = address_of(learn_step.learn_keys, parts, self.keys)
            parts.keys = int(self.keys)
        return parts

    # These are no `partial`: River measures memory by following references, and stops at functions.

    @functools.cached_property
    def predict_row(self) -> Callable[[int], float]:
        """`predict_step.predict_row` on this pipeline's parts."""
        code, parts = prepare(predict_step.predict_row, self._linked(), LEVEL), int(self.parts)
        return lambda wanted: code(parts, wanted)

    @functools.cached_property
    def learn_row(self) -> Callable[[], int]:
        """`learn_step.learn_row` on this pipeline's parts."""
        code, parts = prepare(learn_step.learn_row, self._linked()), int(self.parts)
        return lambda: code(parts)

    def reconfigure(self, name: str, value: Any) -> None:
        self.parameters[name] = value
        self.install(self.parts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.parts.example.x), len(self.parts.example.y)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.parts, *self.learners, self.keys) if part)

    def check_room(self, n_features: int, n_targets: int, n_new_rows: int) -> None:
        """Raise `ValueError` if the model could not take on so much."""
        if self.keys:  # only the default models have a `max_size`
            max_size = self.parameters["max_size"]
            size.check_columns(max_size, n_features, n_targets, self.recipe.has_spread)
        for learner in self.learners:
            learner.check_room(n_features, n_targets, self.parts.rows + n_new_rows)

    def make_ready(self, n_new_rows: int) -> None:
        """Do or refuse what must precede learning so many rows or, for none, finding a variance."""
        if self.is_ready:
            return
        if n_new_rows:
            self.check_room(*self.shape, n_new_rows)
            prepare(predict_step.predict_row, self.parts, LEVEL)  # now, and not in mid-stream
        are_ready = [learner.make_ready(n_new_rows) for learner in self.learners]
        self.is_ready, self.parts.estimated = all(are_ready) and self.shape[1] > 0, 0

    def widen(
        self, indicators: Sequence[bool], more_targets: int, cells: Sequence[factors.Cell] = ()
    ) -> None:
        """Add targets, and a feature for each entry of `indicators` and, for the keys, `cells`."""
        known, n_targets = self.shape
        if self.keys:
            budget = size.key_bytes(self.parameters["max_size"])
            self.keys = factors.widened(self.keys, cells, n_targets + more_targets, budget)
        parts = self._resized_parts(known + len(indicators), n_targets + more_targets)
        parts.features.indicator[known:], features = indicators, parts.features
        if self.keys and self.recipe.n_codes:  # two codes may lie close, and a third far from both
            features.is_bounded[:] = self.keys.role == calendar.CATEGORY
        if parts.rows == 0:
            features.live[:] = parts.targets.live[:] = 1
            self.start(parts)
            return
        self.install(parts)
        for learner in self.learners:
            learner.widen()
        for feature, is_indicator in enumerate(indicators, known):
            is_number = not self.keys or self.keys.role[feature] == calendar.NUMBER
            if is_indicator or (is_number and self.parameters["absent"] == "zero"):
                features.start_from_zeros(feature, parts.rows)
                self.place_feature(feature, 0.0)
        if self.recipe.classifies:
            for target in range(n_targets, n_targets + more_targets):
                parts.targets.start_from_zeros(target, parts.rows)
                for learner in self.learners:
                    learner.place_class(target)

    def place_feature(self, feature: int, value: float) -> None:
        for learner in self.learners:
            learner.place_feature(feature, value)

    def place_target(self, target: int, value: float) -> None:
        for learner in self.learners:
            learner.place_target(target, value)

    # Learning.

    def attend(self, events: int) -> None:
        """Deal with what `learn_step.learn_row` has reported."""
        if events & LEARNER_CALLS:
            self._serve_learners()
        if events & CHANGED:
            self._follow_change()
        if events & SCALES_DUE:
            self._review_scales()
        if events & KEYS_CALL:  # last, as it may replace the parts
            self._serve_keys()

    def _serve_keys(self) -> None:
        assert self.keys
        if (served := factors.serve(self.keys)) is not self.keys:
            self.take_keys(served)

    def take_keys(self, keys: Keys) -> None:
        """They may have new factors, which bring the level more inputs."""
        self.keys = keys
        self.install(self._resized_parts(*self.shape))

    def _serve_learners(self) -> None:
        for learner in self.learners:
            if learner.state.needs_service and (jump := learner.serve()):
                self.jump(jump)

    def jump(self, change: Callable[[], None]) -> None:
        """Change the learners. What the function gains by that, the level must not add again."""
        before = self._values_at_last_row()
        with threads.serial_blas:
            change()
        self.parts.history.rebase(self._values_at_last_row() - before)

    def _values_at_last_row(self) -> Array:
        self.parts.estimated = 0
        self.predict_row(0)
        self.parts.estimated = 0
        return self.parts.stacker.said[:, VALUE].copy()

    def _note_change(self) -> None:
        self.changes = [*self.changes[1 - _CHANGES_KEPT :], self.parts.rows]

    def _follow_change(self) -> None:
        detector = self.parts.detector
        self._note_change()
        for learner in self.learners:
            learner.forget(detector.fade, detector.fresh_rows)
        if self.keys:
            factors.forget(self.keys, detector.fade)
        if detector.fresh_rows:
            self.parts.stacker.follow_change()

    @property
    def scalers(self) -> list[tuple[Scaler, scale_review.Place]]:
        """Of the features and of the targets, each with the way to place a late column."""
        return [(self.parts.features, self.place_feature), (self.parts.targets, self.place_target)]

    def _review_scales(self) -> None:
        parts = self.parts
        is_spoiled = scale_review.end_warm_ups(self.scalers, is_first=parts.rows == WARM_UP)
        is_outdated = scale_review.follow_moves(parts, self.keys, self.is_textbook)
        if is_outdated:
            self._note_change()
        if is_outdated or is_spoiled:
            self.start_again()
        self.parts.estimated = 0

    def start_again(self) -> None:
        """Keep what is known of the columns, and nothing else."""
        self.keys = self.keys and factors.emptied(self.keys)
        fresh = self.new_parts(*self.shape)
        for name in ("rows", "mean_weight", "features", "targets", "health"):
            setattr(fresh, name, getattr(self.parts, name))
        self.start(fresh)
        self.make_ready(n_new_rows=0)

    def learn_rows(self, rows: Rows, ignored: Array | None = None) -> None:
        """`ignored` has a hash of each row's ignored columns."""
        done, ignored = 0, np.zeros(rows.size) if ignored is None else ignored
        while done < rows.size:
            self.make_ready(rows.size - done)
            block = slice(done, done + _LEARNING_BLOCK)
            count, events = learn_step.learn_rows(self._linked(), *rows.take(block), ignored[block])
            self.attend(events)
            done += count

    def forget_order(self) -> None:
        """After rows in no order, learned without the level: keep nothing of which came last."""
        parts = self.parts
        parts.levelled, parts.detector = parts.plain.copy(), self.new_parts(*self.shape).detector
        parts.softmax.start_level()
        parts.levelled_spread = parts.plain_spread.copy()
        for scaler in parts.features, parts.targets:
            scaler.log_steps[:], scaler.unusual[:], scaler.streak[:] = np.nan, 0.0, 0.0
        if self.keys:
            self.keys.last_label[:] = np.nan
        self.install(parts)

    def calibrators(self, with_level: bool) -> tuple[Calibrator, Calibrator]:
        """Of the errors below the median, and of those above it."""
        parts = self.parts
        is_levelled = with_level and parts.last_stage == PREDICTION
        if self.recipe.has_spread:
            spread = parts.levelled_spread if is_levelled else parts.plain_spread
            return spread.below, spread.above
        symmetric = parts.levelled if is_levelled else parts.plain
        return symmetric, symmetric

    def calibrate(self, scaled_errors: Array) -> None:
        self.parts.plain.start_from(scaled_errors)
        self.parts.levelled.start_from(scaled_errors)

    # Predicting.

    def expect_questions(self, n_rows: int, wanted: int) -> int:
        """Make room to remember so many rows, if they are to be. Return how many will be."""
        parts, waiting = self.parts, self.parts.waiting
        if not (parts.late_labels and parts.rows and wanted & LEVEL and wanted & REMEMBER):
            return 0
        if waiting.span + n_rows > len(waiting.identity) < waiting.limit:
            self._resize_waiting(min(2 * waiting.span + n_rows, waiting.limit))
        return min(n_rows, waiting.limit)

    def _resize_waiting(self, n_slots: int) -> None:
        parts, limit = self.parts, self.parts.waiting.limit
        parts.waiting = parts.waiting.with_slots(n_slots)
        parts.waiting.limit = limit

    def predict_rows(
        self, read: Callable[[slice], Array], n_rows: int, wanted: int, ignored: Array | None = None
    ) -> tuple[Array, Array]:
        """Means, (rows, targets), for rows that `read` gives a block at a time.

        Their errors' sides follow, which have no rows unless they are wanted.
        """
        means = np.empty((n_rows, self.shape[1]))
        sides = np.empty((n_rows if wanted & DEVIATION else 0, self.shape[1], N_SIDES))
        hashes = np.broadcast_to(0.0, n_rows) if ignored is None else ignored
        n_forgotten, shared = n_rows - self.expect_questions(n_rows, wanted), self._linked()
        shared.waiting.in_batch[:] = 0
        block = max(1024, min(-(-n_rows // 16), 16384))

        def predict(parts: Parts, piece: slice, wanted: int) -> None:
            x, own = read(piece), hashes[piece].copy()
            predict_step.predict_rows(parts, x, own, wanted, means[piece], sides[piece])

        def predict_aside(piece: slice) -> None:
            parts, learners = shared.borrow(), [each.handle.borrow() for each in self.learners]
            parts.connect(learners)
            if keys := self.keys and self.keys.borrow():
                parts.keys, parts.look_up_keys = int(keys), shared.look_up_keys
            self._write_settings(parts)
            predict(parts, piece, wanted & ~REMEMBER)

        # Rows to be remembered must take their turns, and a few are not worth a thread.
        n_aside = n_forgotten if n_forgotten > block else 0
        threads.for_each(predict_aside, threads.blocks(n_aside, block))
        for start in range(n_aside, n_rows, block):
            predict(shared, slice(start, min(start + block, n_rows)), wanted)
        return means, sides

    def gradient(self) -> Array:
        """(targets, features): the derivatives of the base at the row last predicted."""
        parts, smooth = self.parts, self.learners[: len(self.recipe.smooth)]
        weights = parts.stacker.sensitivities(parts.estimates[: len(smooth)], parts.targets)
        slopes = np.einsum("lt,ltf->tf", weights, [learner.jacobian() for learner in smooth])
        given = parts.row[: len(parts.example.x)]
        return slopes * (np.isnan(given) | (given == parts.example.x))

    # Storing.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(self.recipe, self.parameters)
        twin.load_arrays(self.to_arrays(), {})
        return twin

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"changes": np.array(self.changes, np.int64), **self.parts.to_arrays()}
        if self.keys:
            arrays |= self.keys.to_arrays("keys.")
        for name, learner in zip(self.recipe.learners, self.learners, strict=True):
            arrays |= {f"{name}.{key}": values for key, values in learner.to_arrays().items()}
        return arrays

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]) -> None:
        if self.keys:
            self.keys = Keys.from_arrays(arrays, sizes, "keys.")
        sizes = {**sizes, **self.recipe.sizes, "recents": self._n_recents}
        self.install(Parts.from_arrays(arrays, sizes))
        for name, learner in zip(self.recipe.learners, self.learners, strict=True):
            own = (key for key in arrays if key.startswith(f"{name}."))
            learner.load_arrays({key.removeprefix(f"{name}."): arrays[key] for key in own})
        self.changes = [operator.index(row) for row in arrays["changes"]]

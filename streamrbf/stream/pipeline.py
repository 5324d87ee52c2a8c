"""`Pipeline`: drives the compiled step for one model, and does the rare work between rows."""

from __future__ import annotations

import contextlib
import functools
import operator
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import calendar
from streamrbf.core.bags import Bags
from streamrbf.core.dataset import Rows
from streamrbf.core.head import LEVEL, REMEMBER, Head
from streamrbf.core.learner import Example, Learner, SparseLearner
from streamrbf.core.row import Cell
from streamrbf.core.scaler import ADAPTIVE, Scaler, Scaling
from streamrbf.core.transformer import Transformer
from streamrbf.core.window import FIRST_ROWS
from streamrbf.core.window_learner import Readers
from streamrbf.numerics import threads
from streamrbf.numerics.compile.jit import prepare
from streamrbf.numerics.state import Array
from streamrbf.stream import (
    counters,
    doubt,
    learn_step,
    predict_batch,
    predict_step,
    scale_review,
    set_aside,
    size,
)
from streamrbf.stream.bag_store import BagStore
from streamrbf.stream.horizon import Clock
from streamrbf.stream.pending import FIRST_SLOTS
from streamrbf.stream.state import (
    BLOCK_ENDED,
    CHANGED,
    HEAD_CALLS,
    LEARNER_CALLS,
    PROBES_DUE,
    SCALES_DUE,
    SET_ASIDE,
    WINDOW_DUE,
    Stream,
)

_CHANGES_KEPT = 1000
_LEARNING_BLOCK = 4096  # rows between chances for Ctrl-C


class Pipeline:
    """A scaler, learners and a head, over numbered columns. Smooth learners come first."""

    def __init__(
        self,
        learners: Sequence[Learner[Any]],
        head: Head[Any],
        parameters: Mapping[str, Any],
        scaling: Scaling = ADAPTIVE,
    ) -> None:
        self.parameters, self.scaling, self.head = dict(parameters), scaling, head
        self.changes: list[int] = []
        self._has_ids = False
        blank = Example(features=0, targets=0)
        self.learners = [learner.join(self.parameters, blank) for learner in learners]
        self.smooth = [learner for learner in learners if not learner.is_local]
        self.transformer = next((each for each in learners if isinstance(each, Transformer)), None)
        self.sparse = next((each for each in learners if isinstance(each, SparseLearner)), None)
        self.readers, self.bags = Readers(learners), BagStore()
        head.join(self.parameters, self.learners)
        head.start(self._sizes(0, 0))
        self.install(self.new_stream(0, 0))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.stream.features.mean), len(self.stream.targets.mean)

    @property
    def nbytes(self) -> int:
        own = self._stream_bytes + self.stream.window.nbytes + self.bags.nbytes
        return own + sum(each.nbytes for each in (self.head.state, *self.learners))

    @property
    def _stream_bytes(self) -> int:
        """Without the head, which it holds only while linked, or the window, which it has twice."""
        return self.stream.nbytes - self.stream.head.nbytes - 2 * self.stream.window.nbytes

    def _sizes(self, n_features: int, n_targets: int) -> dict[str, int]:
        estimates = sum(learner.n_estimates for learner in self.learners)
        lags = self.head.n_lags + sum(learner.n_lags for learner in self.learners)
        return {
            "features": n_features,
            "targets": n_targets,
            "learners": len(self.learners),
            "estimates": estimates,
            "smooth": len(self.smooth),
            "corrections": estimates - len(self.smooth),
            "lags": lags,
            "inputs": estimates + lags,
        }

    def new_stream(self, n_features: int, n_targets: int) -> Stream:
        sizes = self._sizes(n_features, n_targets)
        stream = Stream(slots=FIRST_SLOTS, window_rows=FIRST_ROWS * bool(self.readers), **sizes)
        stream.features.tolerance = stream.targets.tolerance = self.scaling.tolerance
        return stream

    def start(self, stream: Stream) -> None:
        """Carry on with learners and a head that know nothing."""
        self.install(stream)
        for learner in self.learners:
            learner.start()
        self.head.start(self._sizes(*self.shape))
        self.fit_parts_together()

    def fit_parts_together(self) -> None:
        """Call this after replacing a learner's state, which may have more lags or fewer."""
        sizes = self._sizes(*self.shape)
        self.head.resize(sizes)
        self.install(self.stream.resized(**sizes))

    def install(self, stream: Stream) -> None:
        """Call this after replacing the stream, or anything in it that the example shares."""
        self.stream, self.answer, example = stream, stream.answer, stream.answer.example
        factor = self.parameters["forgetting_factor"]
        example.detects_change = factor == "auto"
        example.forgetting = 1.0 if factor == "auto" else factor
        example.tracks_level = self.parameters["track_level"]
        example.features, example.targets = stream.features, stream.targets
        example.rows, example.mean_weight = stream.rows, stream.mean_weight
        example.role, example.salt, stream.answer.health = stream.role, stream.salt, stream.health
        example.bags, example.window = self.bags.packed, stream.window
        for learner in self.learners:
            learner.example = example
        if self.sparse:
            budgets = size.sparse_bytes(self.parameters, *self.shape, self.head.bytes_per_target)
            self.sparse.budget, self.bags.budget = budgets
            self._share_max_size()
        self.head.configure()
        stream.n_smooth = len(self.smooth)
        stream.n_running = len(self.learners if self.head.reads_local else self.smooth)
        stream.fills_window = bool(self.readers) and self.head.reads_local
        stream.late_labels, stream.estimated = self.parameters["late_labels"], 0
        stream.clock.has_horizons = self.head.has_horizons
        stream.follows_units = self.scaling.follows_units
        self._limit_pending()
        self.is_ready = False  # while it is set, a row may be learned without `make_ready`
        self.row = memoryview(stream.row.view(np.uint8).data)
        self.write = struct.Struct(f"{len(stream.row)}d").pack_into
        self.__dict__.pop("predict_row", None)
        self.__dict__.pop("learn_row", None)

    @property
    def _most_bytes(self) -> int:
        """What all may grow to, but the questions and the bags."""
        stream = self.stream
        parts: list[Head[Any] | Learner[Any]] = [self.head, *self.learners]
        own = self._stream_bytes - stream.pending.nbytes - self.bags.packed.nbytes
        return own + self.readers.most_bytes(*self.shape) + sum(part.most_bytes for part in parts)

    def _give_local_learners(self, max_size: float) -> None:
        table, windows = size.split(max_size, self.parameters["max_size"])
        for learner in self.learners[len(self.smooth) :]:
            own = table if learner is self.transformer else windows
            learner.parameters = ChainMap({"max_size": own}, learner.settings, self.parameters)

    def _share_max_size(self) -> None:
        """Windows and tables give way to what cannot shrink."""
        # What a transformer has beyond its share changes between installs, so it cannot count: a
        # model that was loaded would choose otherwise than one that carried on.
        self._give_local_learners(0.0)
        other = self.bags.budget - (self.transformer.most_bytes if self.transformer else 0)

        def most_bytes(max_size: float) -> int:
            self._give_local_learners(max_size)
            return self._most_bytes + other

        self._give_local_learners(size.local_size(self.parameters["max_size"], most_bytes))

    def _limit_pending(self) -> None:
        pending, taken = self.stream.pending, self._most_bytes
        taken += self.bags.budget if self.sparse and self.sparse.is_used else 0
        self._pending_bytes = size.left_over(self.parameters, taken) / (1 + self._has_ids)
        pending.limit = pending.rows_within(self._pending_bytes)
        if len(pending.identity) > pending.limit:  # its rows have grown wider
            self.stream.pending = pending.with_slots(pending.limit)

    def share_with_ids(self) -> float:
        """Give up half the room for questions to the rows that ids name. Return those bytes."""
        if not self._has_ids:
            self._has_ids = True
            self._limit_pending()
        return self._pending_bytes

    def linked(self) -> Stream:
        self.stream.connect([learner.link() for learner in self.learners])
        self.stream.head = self.head.link(self.answer)
        return self.stream

    # These are no `partial`: River measures memory by following references, and stops at functions.

    @functools.cached_property
    def predict_row(self) -> Callable[[int], float]:
        """`predict_step.predict_row` on this pipeline's stream."""
        code, stream = prepare(predict_step.predict_row, self.linked(), LEVEL), int(self.stream)
        return lambda wanted: code(stream, wanted)

    @functools.cached_property
    def learn_row(self) -> Callable[[], int]:
        """`learn_step.learn_row` on this pipeline's stream."""
        code, stream = prepare(learn_step.learn_row, self.linked()), int(self.stream)
        return lambda: code(stream)

    def reconfigure(self, name: str, value: Any) -> None:
        self.parameters[name] = value
        self.install(self.stream)

    @contextlib.contextmanager
    def configured(self, **changes: Any) -> Iterator[None]:
        """With other parameters for a while."""
        chosen = {name: self.parameters.get(name, False) for name in changes}
        self.parameters.update(changes)
        self.install(self.stream)
        yield
        self.parameters.update(chosen)
        self.install(self.stream)

    def hold(self, bags: Bags) -> None:
        """Take the bags of the rows that are about to be predicted or learned."""
        self.bags.hold(bags, self.answer.example)

    @contextlib.contextmanager
    def holding(self, bags: Bags) -> Iterator[None]:
        """`hold` those of many rows, for a while."""
        before = self.bags.held
        self.hold(bags)
        try:
            yield
        finally:
            self.hold(before)

    # Columns.

    def check_room(self, n_features: int, n_targets: int, n_new_rows: int) -> None:
        """Raise `ValueError` if the model could not take on so much."""
        size.check_columns(self.parameters, n_features, n_targets, self.head.bytes_per_target)
        for learner in self.learners:
            learner.check_room(n_features, n_targets, self.stream.rows + n_new_rows)

    def make_ready(self, n_new_rows: int) -> None:
        """Do or refuse what must precede learning so many rows or, for none, finding a variance."""
        if self.is_ready:
            return
        if n_new_rows:
            self.check_room(*self.shape, n_new_rows)
            prepare(predict_step.predict_row, self.stream, LEVEL)  # now, and not in mid-stream
        are_ready = [learner.make_ready(n_new_rows) for learner in self.learners]
        self.is_ready, self.stream.estimated = all(are_ready) and self.shape[1] > 0, 0

    def widen(
        self, indicators: Sequence[bool], more_targets: int, cells: Sequence[Cell] = ()
    ) -> None:
        """Add targets, and a feature for each entry of `indicators`. Without `cells`, numbers."""
        known, n_targets = self.shape
        sizes = self._sizes(known + len(indicators), n_targets + more_targets)
        stream = self.stream.resized(**sizes)
        self.head.resize(sizes)
        stream.features.indicator[known:] = indicators
        stream.targets.indicator[:] = self.head.targets_are_indicators
        for feature, cell in enumerate(cells, known):
            stream.role[feature], stream.salt[feature] = cell
            stream.features.heading[feature] = cell.role == calendar.TREND
        self.install(stream)
        for learner in self.learners:
            learner.widen() if stream.rows else learner.start()
        if stream.rows and self.readers:
            self._resize_window(is_wider=True)
        if self.transformer:
            stream.features.is_bounded[:] = self.transformer.bounded_features()
        if stream.rows:
            self._place_new_columns(known, n_targets)
        else:
            stream.features.live[:] = stream.targets.live[:] = 1
        self._follow_lags()

    def _place_new_columns(self, first_feature: int, first_target: int) -> None:
        """Those that were zero while absent are known for all the earlier rows."""
        stream, absent_is_zero = self.stream, self.parameters["absent"] == "zero"
        for feature in range(first_feature, self.shape[0]):
            is_number = stream.role[feature] == calendar.NUMBER
            if stream.features.indicator[feature] or (is_number and absent_is_zero):
                stream.features.start_from_zeros(feature, stream.rows)
                self.place_feature(feature, 0.0)
        for target in range(first_target, self.shape[1]):
            if stream.targets.indicator[target]:
                stream.targets.start_from_zeros(target, stream.rows)
                stream.window.y[:, target] = 0.0
                for learner in self.learners:
                    learner.place_class(target)

    def _follow_lags(self) -> None:
        if self._sizes(*self.shape)["inputs"] != self.stream.pending.inputs.shape[2]:
            self.fit_parts_together()
        else:
            self._limit_pending()

    def _resize_window(self, is_wider: bool = False) -> None:
        self.readers.resize(self.answer.example, is_wider)
        self.stream.window = self.answer.example.window

    def place_feature(self, feature: int, value: float) -> None:
        self.stream.window.x[feature] = value
        for learner in self.learners:
            learner.place_feature(feature, value)

    def place_target(self, target: int, value: float) -> None:
        self.stream.window.y[:, target] = np.nan
        for learner in self.learners:
            learner.place_target(target, value)

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        self.stream.reorder({"features": features, "targets": targets})
        for part in self.head, *self.learners:
            part.reorder(features, targets)
        self.install(self.stream)

    # Learning.

    def attend(self, events: int) -> None:
        """Deal with what `learn_step.learn_row` has reported."""
        n_lags = events & LEARNER_CALLS and [learner.n_lags for learner in self.learners]
        if events & LEARNER_CALLS:
            for learner in self.learners:
                if learner.state.needs_upkeep and (replace := learner.maintain()):
                    self.replace_function(replace)
        if events & WINDOW_DUE:
            self._resize_window()
        if events & HEAD_CALLS:
            self.head.maintain()
        if events & CHANGED:
            self._follow_change()
        stream = self.stream
        freed = events & (SET_ASIDE | SCALES_DUE) and set_aside.review(
            stream.set_aside,
            stream.sample.rows,
            stream.rows,
            stream.role,
            stream.features,
            stream.targets,
        )
        if events & SCALES_DUE:
            self._review_scales()
        if n_lags and n_lags != [learner.n_lags for learner in self.learners]:
            self.fit_parts_together()  # late, as the answer does not outlive it
        if not (freed or events & (BLOCK_ENDED | PROBES_DUE)):
            return
        earlier = [self.stream.sample.rows, *([freed.x] if freed else [])]
        with self.holding(self.bags.kept_for(earlier, self.answer.example)):
            if events & BLOCK_ENDED:
                self.review_counters()
            if events & PROBES_DUE:
                self.measure_doubt()
            if freed:
                self.learn_rows(freed)

    def _function(self, cells: Array) -> Array:
        return self.predict_rows(cells.__getitem__, len(cells), wanted=0)[0]

    def review_counters(self) -> None:
        stream, has_trends = self.stream, not self.head.targets_are_indicators
        own = stream.counters, stream.features, stream.role
        counters.review(*own, has_trends)
        counters.share_out(*own, stream.sample.rows, self._function)
        stream.estimated = 0

    def measure_doubt(self) -> None:
        """Classes have no intervals, and need no probes."""
        stream = self.stream
        cells = stream.sample.rows[: 0 if self.head.targets_are_indicators else None]
        doubt.measure(stream.doubt, cells, stream.rows, self._function)

    def replace_function(self, replace: Callable[[], None]) -> None:
        """Change the learners. What the function gains by that, the level must not add again."""
        before = self._values_at_last_row()
        with threads.serial_blas:
            replace()
        self.head.rebase(self._values_at_last_row() - before)

    def _values_at_last_row(self) -> Array:
        self.stream.estimated = 0
        self.predict_row(0)
        self.stream.estimated = 0
        return self.answer.example.value.copy()

    def _note_change(self) -> None:
        self.changes = [*self.changes[1 - _CHANGES_KEPT :], self.stream.rows]

    def _follow_change(self) -> None:
        self._note_change()
        self.stream.window.forget(self.answer.fade, self.answer.fresh_rows)
        for learner in self.learners:
            learner.forget(self.answer.fade, self.answer.fresh_rows)
        if self.answer.fresh_rows:
            self.head.follow_change()

    @property
    def scalers(self) -> list[tuple[Scaler, scale_review.Place]]:
        """Of the features and of the targets, each with the way to place a late column."""
        stream = self.stream
        return [(stream.features, self.place_feature), (stream.targets, self.place_target)]

    def _review_scales(self) -> None:
        is_spoiled = scale_review.end_warm_ups(self.stream, self.scalers)
        is_outdated = scale_review.follow_moves(self.stream, self.head)
        if is_outdated:
            self._note_change()
        if is_outdated or is_spoiled:
            self.start_again()
        self.stream.estimated = 0

    def start_again(self) -> None:
        """Keep what is known of the columns, and nothing else."""
        fresh = self.new_stream(*self.shape)
        fresh.counters.block_rows = min(self.stream.counters.block_rows, fresh.counters.block_rows)
        fresh.doubt.start = self.stream.rows
        kept = "rows", "mean_weight", "role", "salt", "features", "targets", "health", "set_aside"
        for name in kept:
            setattr(fresh, name, getattr(self.stream, name))
        self.start(fresh)
        self.make_ready(n_new_rows=0)

    def learn_rows(self, rows: Rows, ignored: Array | None = None, first_taught: int = 0) -> None:
        """`ignored` has a hash of each row's ignored columns."""
        done, ignored = 0, np.zeros(rows.size) if ignored is None else ignored
        while done < rows.size:
            self.make_ready(rows.size - done)
            block, stream = slice(done, done + _LEARNING_BLOCK), self.linked()
            stream.first_taught = first_taught
            count, events = learn_step.learn_rows(stream, *rows.take(block), ignored[block])
            stream.first_taught = 0
            self.bags.keep_rows(rows.take(slice(done, done + count)), self.answer.example)
            self.attend(events)
            done += count

    def forget_order(self) -> None:
        """After rows in no order, learned without the level: keep nothing of which came last."""
        for part in self.head, *self.learners:
            part.forget_order()
        self.stream.clock = Clock(features=self.shape[0])
        for scaler, _ in self.scalers:
            scaler.log_steps[:], scaler.unusual[:], scaler.streak[:] = np.nan, 0.0, 0.0
        self.install(self.stream)

    # Predicting.

    def expect_questions(self, n_rows: int, wanted: int) -> int:
        """Make room to remember so many rows, if they are to be. Return how many will be."""
        stream, pending = self.stream, self.stream.pending
        if not (stream.late_labels and stream.rows and wanted & REMEMBER):
            return 0
        if pending.span + n_rows > len(pending.identity) < pending.limit:
            n_waiting = int(np.count_nonzero(pending.identity))
            stream.pending = pending.with_slots(min(2 * n_waiting + n_rows, pending.limit))
        return min(n_rows, pending.limit)

    def predict_rows(
        self, read: Callable[[slice], Array], n_rows: int, wanted: int, marks: Array | None = None
    ) -> tuple[Array, Array]:
        """Means, (rows, targets), for rows that `read` gives a block at a time.

        Their errors' scales follow, which have no rows unless they are wanted. `marks` has two
        hashes for each row: of its ignored columns, and of its id.
        """
        n_remembered, handles = (
            self.expect_questions(n_rows, wanted),
            [each.handle for each in self.learners],
        )
        return predict_batch.predict(
            self.linked(), handles, read, n_rows, n_remembered, wanted, marks
        )

    # Storing.

    def __reduce__(self) -> tuple[Any, ...]:
        parts = [(type(part), part.settings) for part in (self.head, *self.learners)]
        return self._rebuilt, (parts, self.parameters, self.scaling, self.to_arrays())

    @classmethod
    def _rebuilt(
        cls,
        parts: Sequence[tuple[type, Mapping[str, Any]]],
        parameters: Mapping[str, Any],
        scaling: Scaling,
        arrays: Mapping[str, NDArray[Any]],
    ) -> Self:
        head, *learners = (kind(**settings) for kind, settings in parts)
        pipeline = cls(learners, head, parameters, scaling)
        pipeline.load_arrays(arrays, len(arrays["features.mean"]), len(arrays["targets.mean"]))
        return pipeline

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"changes": np.array(self.changes, np.int64), **self.stream.to_arrays()}
        for learner in self.learners:
            arrays |= {f"{learner.name}.{key}": each for key, each in learner.to_arrays().items()}
        if self.sparse:
            arrays |= {f"bags.{key}": each for key, each in self.bags.to_arrays().items()}
        return arrays | self.head.state.to_arrays("head.")

    def _load_learners(self, arrays: Mapping[str, Any]) -> None:
        for learner in self.learners:
            prefix = f"{learner.name}."
            own = (key for key in arrays if key.startswith(prefix))
            learner.load_arrays({key.removeprefix(prefix): arrays[key] for key in own})

    def load_function(self, arrays: Mapping[str, Any]) -> None:
        """Take the scales and the learners alone, from a pipeline with the same columns."""
        stored = Stream.from_arrays(arrays, {"learners": 0, "estimates": 0})
        for name in "features", "targets", "window", "sample", "doubt", "rows", "mean_weight":
            setattr(self.stream, name, getattr(stored, name))
        self.install(self.stream)
        for learner in self.learners:
            learner.start()
        self._load_learners(arrays)
        self.make_ready(n_new_rows=0)

    def load_arrays(self, arrays: Mapping[str, Any], n_features: int, n_targets: int) -> None:
        sizes = self._sizes(n_features, n_targets)
        del sizes["inputs"]  # not known until the learners are
        self.install(Stream.from_arrays(arrays, sizes))
        if self.readers and not self.stream.window.capacity:
            raise ValueError("a window of rows has no slot for the next one")
        self._load_learners(arrays)
        sizes = self._sizes(n_features, n_targets)
        if self.stream.pending.inputs.shape[2] != sizes["inputs"]:
            raise ValueError("the rows that wait for labels do not match the learners")
        self.head.load_arrays(arrays, sizes)
        if self.sparse:
            self.bags.load_arrays(*(arrays[f"bags.{key}"] for key in ("keys", "sizes", "entries")))
        self.changes = [operator.index(row) for row in arrays["changes"]]
        self.install(self.stream)

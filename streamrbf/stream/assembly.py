"""`Assembly`: one model's parts, joined to each other, kept within `max_size`, and stored."""

from __future__ import annotations

import contextlib
import functools
import operator
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.bags import Bags
from streamrbf.core.head import LEVEL, Head
from streamrbf.core.learner import Example, Learner, SparseLearner
from streamrbf.core.scaler import ADAPTIVE, ScaleRules
from streamrbf.core.transformer import Transformer
from streamrbf.core.window import FIRST_ROWS
from streamrbf.core.window_learner import Readers
from streamrbf.numerics.compile.jit import prepare
from streamrbf.stream import counters, learn_step, predict_step, size
from streamrbf.stream.bag_store import BagStore
from streamrbf.stream.pending import FIRST_SLOTS
from streamrbf.stream.state import Stream


class Assembly:
    """A scaler, learners and a head, over numbered columns. Smooth learners come first."""

    def __init__(
        self,
        learners: Sequence[Learner[Any]],
        head: Head[Any],
        parameters: Mapping[str, Any],
        rules: ScaleRules = ADAPTIVE,
    ) -> None:
        self.parameters, self.rules, self.head = dict(parameters), rules, head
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
        stream.features.tolerance = stream.targets.tolerance = self.rules.tolerance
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
            size.share_out(self.parameters, self.learners, self._most_bytes, self.bags.budget)
        self.head.configure()
        stream.n_smooth = len(self.smooth)
        stream.n_running = len(self.learners if self.head.reads_local else self.smooth)
        stream.fills_window = bool(self.readers) and self.head.reads_local
        stream.late_labels, stream.estimated = self.parameters["late_labels"], 0
        stream.clock.has_horizons = self.head.has_horizons
        stream.follows_units = self.rules.follows_units
        self._limit_pending()
        self.is_ready = False  # while it is set, a row may be learned without `make_ready`
        self.row = memoryview(stream.row.view(np.uint8).data)
        self.write = struct.Struct(f"{len(stream.row)}d").pack_into
        self.__dict__.pop("predict_row", None)
        self.__dict__.pop("learn_row", None)

    def _most_bytes(self) -> int:
        """What all may grow to, but the questions and the bags."""
        parts: list[Head[Any] | Learner[Any]] = [self.head, *self.learners]
        own = self._stream_bytes - self.stream.pending.nbytes - self.bags.packed.nbytes
        return own + self.readers.most_bytes(*self.shape) + sum(part.most_bytes for part in parts)

    def _limit_pending(self) -> None:
        pending, taken = self.stream.pending, self._most_bytes()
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
        chosen = {name: self.parameters[name] for name in changes}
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
            stream = self.stream  # so that nothing compiles in mid-stream:
            prepare(predict_step.predict_row, stream, LEVEL)
            prepare(counters.find_headings, stream.counters, stream.features, stream.role)
        are_ready = [learner.make_ready(n_new_rows) for learner in self.learners]
        self.is_ready, self.stream.estimated = all(are_ready) and self.shape[1] > 0, 0

    # Storing.

    def __reduce__(self) -> tuple[Any, ...]:
        parts = [(type(part), part.settings) for part in (self.head, *self.learners)]
        return self._rebuilt, (parts, self.parameters, self.rules, self.to_arrays())

    @classmethod
    def _rebuilt(
        cls,
        parts: Sequence[tuple[type, Mapping[str, Any]]],
        parameters: Mapping[str, Any],
        rules: ScaleRules,
        arrays: Mapping[str, NDArray[Any]],
    ) -> Self:
        head, *learners = (kind(**settings) for kind, settings in parts)
        pipeline = cls(learners, head, parameters, rules)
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

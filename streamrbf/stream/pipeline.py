"""`Pipeline`: drives the compiled step for one model, and does the rare work between rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.head import REMEMBER
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.stream import counters, doubt, learn_step, predict_batch, scale_review, set_aside
from streamrbf.stream.horizon import Clock
from streamrbf.stream.state import (
    CHANGED,
    HEAD_CALLS,
    LEARNER_CALLS,
    PROBES_DUE,
    SCALES_DUE,
    SET_ASIDE,
    TRENDS_DUE,
    WINDOW_DUE,
)
from streamrbf.stream.widening import Widening

_CHANGES_KEPT = 1000
_LEARNING_BLOCK = 4096  # rows between chances for Ctrl-C


class Pipeline(Widening):
    """Learns and predicts rows of numbered columns."""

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
        if not (freed or events & (TRENDS_DUE | PROBES_DUE)):
            return
        earlier = [self.stream.sample.rows, *([freed.x] if freed else [])]
        with self.holding(self.bags.kept_for(earlier, self.answer.example)):
            if events & TRENDS_DUE:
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

    def expect_questions(self, n_rows: int, wanted: int) -> int:
        """Make room to remember so many rows, if they are to be. Return how many will be."""
        stream, pending = self.stream, self.stream.pending
        if not (stream.late_labels and stream.rows and wanted & REMEMBER):
            return 0
        if pending.span + n_rows > len(pending.identity) < pending.limit:
            n_waiting = int(np.count_nonzero(pending.identity))
            stream.pending = pending.with_slots(min(4 * n_waiting + n_rows, pending.limit))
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

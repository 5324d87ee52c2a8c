"""Runs rebuilds between rows, one slice at a time, so that no row pays for all of one."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.learner import Example, Handle
from streamrbf.learners.basis import adam, descent, functions, online
from streamrbf.learners.basis.rebuilding import Rebuilt, rebuild
from streamrbf.learners.basis.reservoir import BACKLOG_SHARE
from streamrbf.learners.basis.selector import Selector
from streamrbf.learners.basis.state import Expansion
from streamrbf.numerics import threads
from streamrbf.numerics.compile.jit import prepare

_FULL_SLICE = 2048  # rows in the reservoir: with fewer, slices are shorter, and a row does several
_LONGEST_BACKLOG = 256  # no rebuild is spread over more rows than this


class SlicedRebuild:
    """The work on a snapshot of the model. It is stored as that snapshot alone."""

    def __init__(self, snapshot: Expansion, selector: Selector) -> None:
        self.snapshot = snapshot
        self._slices_done, self._pace = 0, 1 + _FULL_SLICE // (snapshot.reservoir.count + 1)
        self._steps = rebuild(snapshot, selector)
        self._result: Rebuilt | None = None

    @staticmethod
    def begin(model: Expansion, example: Example, selector: Selector) -> SlicedRebuild:
        model.live, model.forgetting = example.features.live, example.forgetting
        work = SlicedRebuild(model.resized(backlog_slots=0), selector)
        model.rebuilding, model.since = 1, 0.0
        model.early_rebuilds = max(model.early_rebuilds - 1, 0)
        return work

    def advance(self, model: Expansion) -> Rebuilt | None:
        """Do the slices for each row of the backlog. Return the result, if there is one by then."""
        backlog = model.backlog
        longest = min(int(BACKLOG_SHARE * model.reservoir.limit), _LONGEST_BACKLOG)
        n_slices = math.inf if backlog.count >= longest else (backlog.count + 1) * self._pace
        with threads.serial_blas:
            while self._result is None and self._slices_done < n_slices:
                self._slices_done += 1
                try:
                    next(self._steps)
                except StopIteration as stop:
                    self._result = stop.value
        if self._result is None and backlog.count == len(backlog.w) < longest:
            model.backlog = backlog.resized(slots=min(max(2 * backlog.count, 16), longest))
        return self._result

    def abandon(self, model: Expansion) -> None:
        """Leave the rebuild due again at the next row."""
        model.since += self.snapshot.since
        model.early_rebuilds = max(model.early_rebuilds, self.snapshot.early_rebuilds)
        model.rebuilding = model.backlog.count = 0


def take_over(model: Expansion, rebuilt: Rebuilt, handle: Handle, example: Example) -> None:
    """Put the new basis in place, and teach it the backlog."""
    model.pilot = rebuilt.pilot.resized(features=len(example.x), targets=len(example.y))
    model.adopt(rebuilt.basis, rebuilt.posterior)
    if len(model.backlog.w):
        model.is_replaying = 1
        online.replay(handle, example.borrow(), model.backlog)
        model.backlog = model.backlog.resized(slots=0)
    model.is_replaying = model.rebuilding = model.backlog.count = 0
    model.rebuilds += 1
    model.farthest, model.misfit, model.least_noise = model.basis.reach, 0.0, model.noise
    known = model.least_noise[: len(rebuilt.noise)]
    np.minimum(known, rebuilt.noise, out=known)
    if rebuilt.has_moved_on:
        model.mass = float(model.reservoir.rows().w.sum())
        rejuvenate(model)


def rejuvenate(model: Expansion) -> None:
    """Let new rows into the reservoir, and rebuild as often as for a young stream."""
    kept = model.reservoir.count
    model.age, model.since = min(model.age, kept), min(model.since, kept // 16)
    model.reservoir.offered = min(model.reservoir.offered, kept)


def compile_rebuilds(model: Expansion, handle: Handle, example: Example) -> None:
    """Compile now what rebuilds will need, so that nothing compiles in mid-stream."""
    if not online.replay.signatures:  # type: ignore[attr-defined]
        matrix = np.empty((0, 0))
        net = descent.Descent(rows=0, inputs=0, targets=0, coordinates=0, centers=0)
        prepare(functions.fill_design, model.basis, matrix, 0, matrix, matrix)
        prepare(adam.step, matrix[None], 0.0, 0)
        prepare(descent.descend, net, matrix)
        prepare(online.replay, handle, example, model.backlog)

"""Runs a rebuild one slice at a time, so that no row pays for all of it."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis import descent, functions, online
from streamrbf.learners.basis.designer import Designer
from streamrbf.learners.basis.rebuilding import Rebuilt, rebuild
from streamrbf.learners.basis.state import Expansion
from streamrbf.numerics.jit import prepare


class SlicedRebuild:
    """The work on a snapshot of the model. It is stored as that snapshot alone."""

    def __init__(self, snapshot: Expansion, designer: Designer) -> None:
        self.snapshot = snapshot
        self.slices_done = 0
        self._steps = rebuild(snapshot, designer)
        self._result: Rebuilt | None = None

    def advance_to(self, n_slices: float) -> Rebuilt | None:
        """Work until so many slices are done in all. Return the result, if there is one by then."""
        while self._result is None and self.slices_done < n_slices:
            self.slices_done += 1
            try:
                next(self._steps)
            except StopIteration as stop:
                self._result = stop.value
        return self._result


def compile_rebuilds(model: Expansion) -> None:
    """Compile now what rebuilds will need, so that nothing compiles in mid-stream."""
    if not online.catch_up.signatures:  # type: ignore[attr-defined]
        matrix = np.empty((0, 0))
        prepare(online.catch_up, model, 1.0)
        prepare(functions.fill_design, model.basis, matrix, 0, matrix, np.empty(0))
        prepare(
            descent.descend,
            descent.Descent(rows=0, inputs=0, targets=0, coordinates=0, centers=0),
            matrix,
        )

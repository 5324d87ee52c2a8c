"""Orthogonal least squares: chooses centres one by one, by the error that each explains."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis import blockwise, solving
from streamrbf.learners.basis.building import Sliced
from streamrbf.learners.basis.solving import Penalty
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics.state import Array

_NEGLIGIBLE = 1e-11  # of a candidate's squared length: the rest of it is rounding error
_CENTERS_IN_A_SLICE = 16


class _Remainder:
    """What is left of the columns and the targets, once the columns taken are projected out.

    This is a pivoted Cholesky factorisation of the Gram matrix, so no memory depends on the rows.
    """

    def __init__(self, normal: solving.Normal, error: float, most: int) -> None:
        self.gram, self.cross, self.error = normal.gram, normal.cross, error
        self.lengths = normal.gram.diagonal().copy()  # squared
        self.factor, self.n_taken = np.empty((most, len(normal.gram))), 0

    @property
    def usable(self) -> np.ndarray:
        return self.lengths > _NEGLIGIBLE * self.gram.diagonal() + 1e-290

    def best(self) -> int:
        """The usable column that explains most of the error, summed over the targets."""
        usable = np.flatnonzero(self.usable)
        return int(
            usable[np.argmax(np.sum(self.cross[usable] ** 2, axis=1) / self.lengths[usable])]
        )

    def take(self, column: int) -> None:
        earlier, length = self.factor[: self.n_taken], np.sqrt(self.lengths[column])
        overlaps = (self.gram[column] - earlier[:, column] @ earlier) / length
        explained = self.cross[column] / length
        self.cross -= np.outer(overlaps, explained)
        self.lengths -= overlaps**2
        self.lengths[column] = 0.0
        self.error -= np.sum(explained**2)
        self.factor[self.n_taken] = overlaps
        self.n_taken += 1


def select(candidates: Basis, rows: Rows, count: int, error_goal: float) -> Sliced[Array]:
    """Up to `count` of the candidates' points, in the order chosen.

    It stops early when the mean squared error, with no ridge, is below `error_goal`.
    """
    normal, n_tail = (yield from solving.normal_equations(candidates, rows)), candidates.n_tail
    error = np.sum(rows.w @ (rows.y - normal.offset) ** 2)
    remainder = _Remainder(normal, error, n_tail + min(count, candidates.count))
    for column in range(n_tail):
        if remainder.usable[column]:
            remainder.take(column)
    chosen: list[int] = []
    while len(chosen) < count and remainder.usable.any():
        best = remainder.best()
        remainder.take(best)
        chosen.append(best - n_tail)
        if remainder.error <= error_goal * rows.w.sum() * rows.y.shape[1]:
            break
        if len(chosen) % _CENTERS_IN_A_SLICE == 0:
            yield
    return candidates.points[chosen]


def errors(basis: Basis, penalty: Penalty, rows: Rows) -> Sliced[Array]:
    """The rows' mean squared error with the basis's first centre, its first two, and so on."""
    offset = solving.target_offset(basis, rows)
    summary = blockwise.summarise_block(basis, offset, None, rows.take(slice(0)))
    for block in solving.slices(rows.size, basis.n_weights):
        summary = summary.plus(blockwise.summarise_block(basis, offset, None, rows.take(block)))
        yield
    return blockwise.nested_errors(basis, penalty, summary)


def fewest(
    first: Callable[[int], Basis], most: int, penalty: Penalty, rows: Rows, error_goal: float
) -> Sliced[int]:
    """How many centres meet the goal, by bisection; `most` if none do. `first` builds a basis.

    The errors seen while selecting do not tell: they leave out the ridge, and a rule's widths
    change with the number of centres.
    """
    too_few, enough = 0, most
    while error_goal > 0 and enough - too_few > 1:
        count = (too_few + enough) // 2
        if (yield from errors(first(count), penalty, rows))[-1] <= error_goal:
            enough = count
        else:
            too_few = count
    return enough

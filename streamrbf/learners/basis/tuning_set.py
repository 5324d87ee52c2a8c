"""`TuningSet`: the rows that a basis is selected on, and which of them validate it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.building import Scaling, equations
from streamrbf.learners.basis.points import distinct_rows, draw
from streamrbf.learners.basis.state import Basis, Pilot
from streamrbf.numerics.state import Array, Indices

_HELD_OUT = 0.25
_GOLDEN = 0.6180339887498949  # its multiples spread most evenly over [0, 1)
_FEWEST_IN_BLOCKS = 200  # rows: with fewer, too few blocks are held out to go by
_PAIRS = 512  # of successive rows are enough to measure that by
_DEPENDENT = 0.5  # a feature's correlation between successive rows
_MOST_VALIDATION_ROWS = 512
_FEW, _HEAVIER = 8, 4.0  # no row counts for more than `_HEAVIER` times the `_FEW`-th heaviest
_EVEN_COPIES = 8.0  # a row with this many others like it is validated with them half the time


class Validation(NamedTuple):
    rows: Rows  # with the weights of their errors
    left_out: Array  # the weight that leave-one-out takes from the fit with each


def _correlation(first: Array, second: Array) -> Array:
    """Along the first axis, of values that are centred and of about unit size or more."""
    spread = np.sum(first**2 + second**2, axis=0)
    return 2.0 * np.sum(first * second, axis=0) / np.maximum(spread, len(first) + 1.0)


def _ranks(values: Array) -> Indices:
    """How many in the same row are less."""
    order, ranks = values.argsort(), np.empty(values.shape, np.intp)
    is_new = np.diff(np.take_along_axis(values, order, 1), prepend=np.nan) != 0
    np.put_along_axis(ranks, order, np.maximum.accumulate(is_new * np.arange(order.shape[1]), 1), 1)
    return ranks


@dataclass(frozen=True)
class TuningSet:
    """What basis selection starts from."""

    rows: Rows  # no target is missing, except in a field
    serials: Array  # each row's place in the stream, which decides for good whether it is held out
    columns: Indices  # the features that may be used
    previous: Basis
    pilot: Pilot
    random: np.random.Generator
    new_rows: int  # since the last selection: the effort is in proportion
    round: int
    thorough: bool  # a batch fit, which can afford to search
    is_brief: bool = False  # though not far, for one learner of a stack

    @cached_property
    def capped(self) -> Rows:
        """The rows, with weights under which no handful decides the basis alone."""
        w = self.rows.w
        rank = max(len(w) - _FEW, len(w) // 2)
        return self.rows._replace(w=np.minimum(w, _HEAVIER * np.partition(w, rank)[rank]))

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.rows.x, self.capped.w, self.columns)

    @cached_property
    def importance(self) -> Array:
        """The factors that make the targets' squared errors add up to 1 for a constant guess."""
        y, weights = equations(self.previous, self.capped)
        return Scaling.of(y, weights, np.arange(y.shape[1])).scale ** 2 / y.shape[1]

    @cached_property
    def _originals(self) -> Indices:
        """For each row, the first that has the same features and targets."""
        first, labels = distinct_rows(np.hstack([self.rows.x, self.rows.y]))
        return first[labels]

    @cached_property
    def _in_order(self) -> Indices:
        return np.argsort(self.serials, kind="stable")

    @cached_property
    def persistence(self) -> Array:
        """For each feature, its correlation between successive rows; 0 unless that is high.

        It must be so in ranks too. One move to new ground leaves the rows as independent as ever.
        """
        starts = np.arange(0, self.rows.size - 1, self.rows.size // _PAIRS + 1)
        pairs = self._in_order[np.stack([starts, starts + 1])]
        found = np.zeros(self.rows.x.shape[1])
        found[self.columns] = _correlation(*map(self.scaling.standardise, self.rows.x[pairs]))
        slow = np.flatnonzero(found > _DEPENDENT)
        if len(slow):
            ranks = _ranks(self.rows.x[pairs.ravel()].T[slow]).T.reshape(2, -1, len(slow))
            found[slow] *= _correlation(*(ranks - ranks.mean(axis=(0, 1)))) > _DEPENDENT
        return found * (found > _DEPENDENT)

    @cached_property
    def counters(self) -> Indices:
        """The features that move in tiny steps, of which most go the same way."""
        slow = np.flatnonzero(self.persistence > 1.0 - 1.0 / self.rows.size)
        steps = np.sign(np.diff(self.rows.x[:, slow][self._in_order], axis=0))
        return slow[np.abs(steps.sum(axis=0)) > 0.5 * np.abs(steps).sum(axis=0)]

    @cached_property
    def is_dependent(self) -> bool:
        """Whether rows that are near in time are near in some feature, and so share errors."""
        return self.rows.size >= _FEWEST_IN_BLOCKS and bool(self.persistence.any())

    @cached_property
    def held_out(self) -> np.ndarray:
        """The rows that never move a centre or a metric, and so can validate them.

        Dependent rows go in blocks, which lengthen with the stream: n rows make √n of them.
        """
        serials = self.serials[self._originals]
        return (
            np.floor(np.sqrt(serials)) if self.is_dependent else serials
        ) * _GOLDEN % 1 < _HELD_OUT

    @cached_property
    def left_out(self) -> Array:
        """The weight to leave out with each row.

        A copy that stayed in would reward learning by heart, so copies go too. But the more there
        are, the likelier that new rows will be copies as well, and the more often they stay.
        """
        originals, w = self._originals, self.rows.w
        others, together = (
            np.bincount(originals)[originals] - 1,
            np.bincount(originals, w)[originals],
        )
        is_as_new = self.serials * 2.0**0.5 % 1.0 < 1.0 / (1.0 + (others / _EVEN_COPIES) ** 2)
        return np.where(is_as_new, together, w)

    @cached_property
    def folds(self) -> list[Rows]:
        """The rows that are fitted for validation, then any that are not."""
        if not self.is_dependent or self.held_out.all() or not self.held_out.any():
            return [self.rows]
        return [self.rows.take(~self.held_out), self.rows.take(self.held_out)]

    def validation(self, may_use_all: bool) -> Validation:
        is_fitted = len(self.folds) == 1
        chosen = np.flatnonzero(self.held_out | (may_use_all and is_fitted))
        if len(chosen) > _MOST_VALIDATION_ROWS and not self.thorough:
            random = np.random.default_rng(self.round)
            chosen = chosen[draw(self.capped.w[chosen], _MOST_VALIDATION_ROWS, random)]
        return Validation(self.capped.take(chosen), is_fitted * self.left_out[chosen])

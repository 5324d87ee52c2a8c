"""`Selector`: chooses a basis and a ridge for a sample of rows. Each family has a subclass."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamrbf.core.dataset import Dataset
from streamrbf.learners.basis.allowance import Allowance
from streamrbf.learners.basis.building import Form, Scaling, Sliced, finish
from streamrbf.learners.basis.pilot import train
from streamrbf.learners.basis.scoring import SLOPE_SHARE, Score, score
from streamrbf.learners.basis.shapes import Gaussian
from streamrbf.learners.basis.solving import FLAT_PRIOR, Penalty
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis, Pilot
from streamrbf.learners.basis.tuning_set import TuningSet, Validation
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

DEFAULT_CENTERS = 128
DEFAULT_BUDGET = 192

_FEWEST_PILOT_ROWS = 40
_METRIC_CENTERS = 64
_VISITS = 8  # rows of gradient descent for each new row of the stream
_FEWEST_VISITED = 200  # rows' worth, or there would be too few steps
_LENT_RATE = 0.3  # centres that were not trained do best when wider than the pilot's
_RATE_STEP = 2.5
_MOST_TRIES = 10  # of other rates, in a fit
_PLAIN_ROWS = 3000  # with more, a learned metric is sure to do as well as standardising
_STAGES = 0.25, 0.5, 1.0, 1.0  # a fit grows its pilot through these shares of the centres
_BRIEF_PLAIN_ROWS, _BRIEF_STAGES = 500, (0.35, 1.0)
_PRECISE = 0.01  # with less of an error, the rest of a stack has little to add to the basis
_STAGE_VISITS = 12_000, 60_000  # the fewest and the most
_WIDEST, _NARROWEST = 1e-4, 1e5
_UNEXPLAINED = 0.75  # of the targets' variance
_SETBACK = 1.5  # times the last error: the rows now show detail that they did not
_NOISY = 0.55
_FEW_DIMENSIONS = 3  # in which a reservoir can show fine detail, so the width matters most
_WORTHWHILE = 0.998
_EARNED = 1.05  # times the error with a counter: what the error without it must exceed
_FLATTENED = 1e-3  # not 0, which would make it new to the pilot


# A family's basis as a function of the factor on 1/width², under a pilot's metric or a plain one.
Bases = Callable[[Pilot | None], Sliced[Callable[[float], Basis]]]


class Selection(NamedTuple):
    score: Score
    pilot: Pilot


class Plan(NamedTuple):
    """What a batch fit needs of a selection."""

    basis: Basis
    ridge: float
    pilot: Pilot
    freedom: float

    @staticmethod
    def of(found: Selection) -> Plan:
        return Plan(found.score.basis, found.score.ridge, found.pilot, found.score.freedom)


class Selector(abc.ABC):
    """Holds a family's parameters, and knows what they mean for the basis."""

    form: Form
    budget = 0  # see `Expansion.budget`
    allowance: Allowance | None = None  # within a default model

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters = parameters
        self.ridge: float | None = None if parameters["ridge"] == "auto" else parameters["ridge"]

    @property
    def is_stacked(self) -> bool:
        """Whether it serves a default model, where other learners make up for less effort."""
        return self.allowance is not None

    @property
    @abc.abstractmethod
    def is_textbook(self) -> bool:
        """Whether distances are in the data's own units."""

    @abc.abstractmethod
    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        """Raise `ValueError` if these parameters cannot take so many."""

    @abc.abstractmethod
    def fixed_basis(self, n_features: int) -> Basis | None:
        """The basis to start from, if the parameters leave nothing to tune."""

    @abc.abstractmethod
    def select(self, tuning: TuningSet) -> Sliced[Selection]: ...

    @abc.abstractmethod
    def exact_plan(self, tuning: TuningSet, data: Dataset) -> Plan | None:
        """The plan for a fit, if it should have a centre at every distinct row."""

    def plan(self, tuning: TuningSet) -> Plan:
        """The plan for any other fit."""
        found = finish(self.select(tuning))
        if tuning.is_brief and found.score.error < _PRECISE:
            found = finish(self.select(replace(tuning, is_brief=False)))
        return Plan.of(found)

    def coupling(self, n_targets: int) -> Array | None:
        return None

    def penalty(self, ridge: float, n_targets: int) -> Penalty:
        coupling = self.coupling(n_targets)
        if self.ridge is not None:
            return Penalty(ridge, coupling=coupling)
        # A tuned ridge is in proportion to the rows' weights, however small those are.
        return Penalty(ridge, SLOPE_SHARE * ridge, min(FLAT_PRIOR, 1e-5 * ridge), coupling)

    def _walk_rates(
        self,
        make: Callable[[float], Basis],
        start: float,
        tuning: TuningSet,
        validation: Validation,
        tries: int,
    ) -> Sliced[tuple[Score, float]]:
        """Walk the factor on 1/width² from `start` while the score improves, for `tries` steps."""
        best, rate = (yield from score(make(start), tuning, validation, self.ridge)), start
        # Fine detail looks like noise at every width but the right one, so there is no slope to
        # walk down. In more than a few dimensions no reservoir could show it anyway.
        if tries and len(best.basis.metric) <= _FEW_DIMENSIONS:
            bar = min(_UNEXPLAINED, _SETBACK * tuning.pilot.noise_share or 1.0)
            for leap in start * _RATE_STEP ** np.array([2.0, 4.0, 6.0, 8.0]):
                if best.error > bar and leap < _NARROWEST:
                    trial = yield from score(make(leap), tuning, validation, self.ridge)
                    if trial.error < min(best.error, _UNEXPLAINED):
                        best, rate = trial, leap
        step, may_turn = _RATE_STEP ** (1 if tuning.round % 4 > 1 else -1), True
        for _ in range(tries):
            trial = yield from score(make(rate * step), tuning, validation, self.ridge)
            if trial.error < _WORTHWHILE * best.error and _WIDEST < rate * step < _NARROWEST:
                best, rate = trial, rate * step
            elif may_turn:
                step = 1 / step
            else:
                break
            may_turn = False
        return best, rate

    def tune_plain(
        self, make: Callable[[float], Basis], tuning: TuningSet, tunes_width: bool = True
    ) -> Sliced[Selection]:
        """Tune without a pilot."""
        pilot, validation = tuning.pilot.copy(), tuning.validation(may_use_all=True)
        tries = (_MOST_TRIES if tuning.thorough else 3) * (tunes_width and tuning.rows.size >= 8)
        walk = self._walk_rates(make, pilot.plain_rate, tuning, validation, tries)
        best, pilot.plain_rate = yield from walk
        return Selection(best, pilot)

    def tune_with_pilot(
        self,
        tuning: TuningSet,
        scaling: Scaling,
        n_centers: int,
        own_widths: bool,
        bases: Bases,
    ) -> Sliced[Selection]:
        """Train the pilot, and make a basis from it. A fit may also try doing without it."""
        n_held_out = np.count_nonzero(tuning.held_out)
        is_enough = tuning.rows.size >= _FEWEST_PILOT_ROWS and 0 < n_held_out < tuning.rows.size
        if not is_enough or not len(scaling.columns):
            return (yield from self.tune_plain((yield from bases(None)), tuning, tuning.thorough))
        validation = tuning.validation(may_use_all=False)

        def with_pilot() -> Sliced[Selection]:
            pilot = yield from self._train(tuning, n_centers, own_widths)
            tries = self._tries(tuning, scaling, pilot, own_widths)
            make = yield from bases(pilot)
            walk = self._walk_rates(make, pilot.rate, tuning, validation, tries)
            best, pilot.rate = yield from walk
            return Selection(best, pilot)

        plain_rows = _BRIEF_PLAIN_ROWS if tuning.is_brief else _PLAIN_ROWS
        # A pilot without widths of its own is too weak to be sure of its metric.
        if tuning.thorough and (tuning.rows.size < plain_rows or not own_widths):
            make, start = finish(bases(None)), tuning.pilot.plain_rate
            walk = self._walk_rates(make, start, tuning, validation, _MOST_TRIES)
            (best, pilot), (plain, plain_rate) = threads.side_by_side(
                lambda: finish(with_pilot()), lambda: finish(walk)
            )
            pilot.plain_rate = plain_rate
            # On a few validation rows, a pilot may win narrowly by chance.
            if plain.error < (1.0 + 4.0 / validation.rows.size) * best.error:
                best = plain
        else:
            best, pilot = yield from with_pilot()
        # A counter takes the stream away from the centres, so it must earn its part in distances.
        if not tuning.thorough and 0 < len(tuning.counters) < len(scaling.columns):
            flat = pilot.copy()
            flat.metric[:, tuning.counters] *= _FLATTENED
            basis = (yield from bases(flat))(flat.rate)
            trial = yield from score(basis, tuning, validation, self.ridge)
            if trial.error < _EARNED * best.error:
                # A pilot that gives its own centres must go on to place them without the counter.
                best, pilot = trial, flat if own_widths else pilot
        pilot.noise_share = min(best.error, 1.0)
        return Selection(best, pilot)

    def _tries(self, tuning: TuningSet, scaling: Scaling, pilot: Pilot, own_widths: bool) -> int:
        """How many other rates a rebuild may score."""
        if tuning.thorough and not tuning.is_brief:
            return _MOST_TRIES
        if len(scaling.columns) <= _FEW_DIMENSIONS:
            return 3
        if own_widths and self.form.shape is Gaussian:
            # Trained widths need no search, unless they have been chasing noise.
            return 2 * (pilot.noise_share > _NOISY and not self.is_stacked)
        return tuning.round % 2

    def _train(self, tuning: TuningSet, n_centers: int, own_widths: bool) -> Sliced[Pilot]:
        pilot = tuning.pilot
        new_rows = tuning.new_rows if len(pilot.points) else tuning.rows.size // 2
        visits = _VISITS * max(min(new_rows, tuning.rows.size), _FEWEST_VISITED)
        if tuning.thorough:
            visits = int(np.clip(_VISITS * tuning.rows.size, *_STAGE_VISITS))
        has_slopes = self.form.tail_over(len(tuning.scaling.varying().columns)) == LINEAR_TAIL
        stages = _BRIEF_STAGES if tuning.is_brief else _STAGES
        for share in stages if tuning.thorough else (1.0,):
            count = max(1, int(share * n_centers))
            pilot = yield from train(pilot, tuning, count, visits, own_widths, has_slopes)
        if not len(tuning.pilot.points):
            pilot.rate = 1.0 if own_widths and self.form.shape is Gaussian else _LENT_RATE
        return pilot


def supported_centers(tuning: TuningSet, most: int) -> int:
    """As many centres as the rows can support."""
    return min(most, max(int(3 * tuning.rows.size**0.5), 1), tuning.rows.size)


def shows_detail(tuning: TuningSet, scaling: Scaling) -> bool:
    """Whether a stream's reservoir could tell a fine basis from a coarse one."""
    return len(scaling.columns) <= _FEW_DIMENSIONS or tuning.pilot.noise_share < _PRECISE


def metric_pilot_size(tuning: TuningSet) -> int:
    """The centres of a pilot that is wanted for its metric alone."""
    return supported_centers(tuning, _METRIC_CENTERS)


def plain_metric(scaling: Scaling) -> Array:
    """Standardises the inputs, and makes the mean squared distance from their centre 1."""
    return np.diag(scaling.scale) / np.sqrt(max(len(scaling.scale), 1))


def typical_rate(points: Array) -> float:
    """One over the mean squared distance of points from their centre."""
    varies = len(points) and np.ptp(points, axis=0).any()
    return 1.0 / float(points.var(axis=0).sum()) if varies else 1.0

"""`Designer`: chooses a basis and a ridge for a sample of rows. Each family has a subclass."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrbf.learners.basis import drafting
from streamrbf.learners.basis.brief import Brief, Judges
from streamrbf.learners.basis.building import Form, Frame, Steps, finish
from streamrbf.learners.basis.scoring import SLOPE_SHARE, Score, score
from streamrbf.learners.basis.solving import FLAT_PRIOR, Penalty
from streamrbf.learners.basis.state import GAUSSIAN, LINEAR_TAIL, Basis, Draft
from streamrbf.learners.dataset import Dataset
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

DEFAULT_CENTERS = 128
DEFAULT_BUDGET = 192

_FEWEST_DRAFT_ROWS = 40
_METRIC_CENTERS = 48
_VISITS = 8  # rows of gradient descent for each new row of the stream
_LENT_RATE = 0.3  # centres that were not trained do best when wider than the draft's
_RATE_STEP = 2.5
_WIDEST, _NARROWEST = 1e-4, 1e5
_UNEXPLAINED = 0.75  # of the targets' variance
_NOISY = 0.55
_WORTHWHILE = 0.998


# A family's basis as a function of the factor on 1/width², under a draft's metric or a plain one.
Bases = Callable[[Draft | None], Steps[Callable[[float], Basis]]]


class Design(NamedTuple):
    score: Score
    draft: Draft


class Plan(NamedTuple):
    """What a batch fit needs of a design."""

    basis: Basis
    ridge: float
    draft: Draft
    freedom: float

    @staticmethod
    def of(design: Design) -> Plan:
        return Plan(design.score.basis, design.score.ridge, design.draft, design.score.freedom)


class Designer(abc.ABC):
    """Holds a family's parameters, and knows what they mean for the basis."""

    form: Form
    budget = 0  # see `Expansion.budget`

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters = parameters
        self.ridge: float | None = None if parameters["ridge"] == "auto" else parameters["ridge"]

    @property
    @abc.abstractmethod
    def is_textbook(self) -> bool:
        """Whether distances are in the data's own units."""

    @abc.abstractmethod
    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        """Raise `ValueError` if these parameters cannot serve so many."""

    @abc.abstractmethod
    def fixed_basis(self, n_features: int) -> Basis | None:
        """The basis to start from, if the parameters leave nothing to tune."""

    @abc.abstractmethod
    def design(self, brief: Brief) -> Steps[Design]: ...

    @abc.abstractmethod
    def exact_plan(self, brief: Brief, data: Dataset) -> Plan | None:
        """The plan for a fit, if it should have a centre at every distinct row."""

    def plan(self, brief: Brief) -> Plan:
        """The plan for any other fit."""
        return Plan.of(finish(self.design(brief)))

    def coupling(self, n_targets: int) -> Array | None:
        return None

    def penalty(self, ridge: float, n_targets: int) -> Penalty:
        coupling = self.coupling(n_targets)
        if self.ridge is not None:
            return Penalty(ridge, coupling=coupling)
        # A tuned ridge is in proportion to the rows' weights, however small those are.
        return Penalty(ridge, SLOPE_SHARE * ridge, min(FLAT_PRIOR, 1e-5 * ridge), coupling)

    def _walk_rates(
        self, make: Callable[[float], Basis], start: float, brief: Brief, judges: Judges, tries: int
    ) -> Steps[tuple[Score, float]]:
        """Walk the factor on 1/width² from `start` while the score improves, for `tries` steps."""
        best, rate = (yield from score(make(start), brief, judges, self.ridge)), start
        # Fine detail looks like noise at every width but the right one, so there is no slope to
        # walk down. In more than a few dimensions no sample could show it anyway.
        if tries and len(best.basis.metric) <= 3:
            for leap in start * _RATE_STEP ** np.array([2.0, 4.0, 6.0, 8.0]):
                if best.error > _UNEXPLAINED and leap < _NARROWEST:
                    trial = yield from score(make(leap), brief, judges, self.ridge)
                    if trial.error < _UNEXPLAINED:
                        best, rate = trial, leap
        step, may_turn = _RATE_STEP ** (1 if brief.round % 4 > 1 else -1), True
        for _ in range(tries):
            trial = yield from score(make(rate * step), brief, judges, self.ridge)
            if trial.error < _WORTHWHILE * best.error and _WIDEST < rate * step < _NARROWEST:
                best, rate = trial, rate * step
            elif may_turn:
                step = 1 / step
            else:
                break
            may_turn = False
        return best, rate

    def _scan_rates(
        self, make: Callable[[float], Basis], start: float, brief: Brief, judges: Judges
    ) -> tuple[Score, float]:
        """Score a range of rates side by side, and go on while the best lies at an end of it."""

        def judge(power: float) -> Score:
            basis = make(start * _RATE_STEP**power)
            return finish(score(basis, brief, judges, self.ridge))

        scores: dict[float, Score] = {}
        powers = [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0]
        while powers:
            scores.update(zip(powers, threads.in_order(judge, powers), strict=True))
            least = min(found.error for found in scores.values())
            # Of equals the narrowest is taken: its weights cancel least.
            best = max(
                power for power, found in scores.items() if _WORTHWHILE * found.error <= least
            )
            if least > _UNEXPLAINED:
                best = min(scores, key=lambda power: scores[power].error)
            side = -1 if best == min(scores) else 1
            goes_on = best in (min(scores), max(scores)) or least > _UNEXPLAINED
            end = min(scores) if side < 0 else max(scores)
            powers = [end + side, end + 2 * side] if goes_on and abs(end) < 9 else []
        halves = [best - 0.5, best + 0.5]
        for half, found in zip(halves, threads.in_order(judge, halves), strict=True):
            if found.error < _WORTHWHILE * scores[best].error:
                scores[half], best = found, half
        return scores[best], start * _RATE_STEP**best

    def tune_plain(
        self, make: Callable[[float], Basis], brief: Brief, tunes_width: bool = True
    ) -> Steps[Design]:
        """Tune without a draft."""
        draft, judges = brief.draft.copy(), brief.judges(all_may_judge=True)
        tries = 3 * (tunes_width and brief.rows.size >= 8)
        if tries and brief.thorough:
            best, draft.plain_rate = self._scan_rates(make, draft.plain_rate, brief, judges)
        else:
            walk = self._walk_rates(make, draft.plain_rate, brief, judges, tries)
            best, draft.plain_rate = yield from walk
        return Design(best, draft)

    def tune_with_draft(
        self,
        brief: Brief,
        frame: Frame,
        n_centers: int,
        own_widths: bool,
        bases: Bases,
    ) -> Steps[Design]:
        """Train the draft, and make a basis from it. A fit also tries plain standardisation."""
        n_held_out = np.count_nonzero(brief.held_out)
        fewest = _FEWEST_DRAFT_ROWS * (3 if brief.thorough else 1)  # a fit's choice is final
        is_enough = brief.rows.size >= fewest and 0 < n_held_out < brief.rows.size
        if not is_enough or not len(frame.columns):
            return (yield from self.tune_plain((yield from bases(None)), brief, brief.thorough))
        training = self._train(brief, frame, n_centers, own_widths)
        judges = brief.judges(all_may_judge=False)
        if brief.thorough:
            best, draft = self._better_of_draft_and_plain(brief, judges, training, bases)
        else:
            draft = yield from training
            tries = self._tries(brief, frame, draft, own_widths)
            make = yield from bases(draft)
            best, draft.rate = yield from self._walk_rates(make, draft.rate, brief, judges, tries)
        draft.noise_share = min(best.error, 1.0)
        return Design(best, draft)

    def _tries(self, brief: Brief, frame: Frame, draft: Draft, own_widths: bool) -> int:
        """How many other rates a rebuild may score. Young streams afford few."""
        if brief.new_rows > 2 * brief.rows.size:
            return 3
        if own_widths and self.form.shape == GAUSSIAN:
            # Trained widths need no search, unless they have been chasing noise.
            return 2 * (draft.noise_share > _NOISY or len(frame.columns) <= 3)
        return brief.round % 2

    def _better_of_draft_and_plain(
        self, brief: Brief, judges: Judges, training: Steps[Draft], bases: Bases
    ) -> Design:
        # Training cannot be shared out, so the plain rates are scored beside it.
        make, start = finish(bases(None)), brief.draft.plain_rate
        draft, scanned = threads.side_by_side(
            lambda: finish(training), lambda: self._scan_rates(make, start, brief, judges)
        )
        best, draft.rate = self._scan_rates(finish(bases(draft)), draft.rate, brief, judges)
        plain, draft.plain_rate = scanned
        allowance = 1.0 + 4.0 / judges.rows.size  # few judges favour the simpler
        return Design(plain if plain.error < allowance * best.error else best, draft)

    def _train(self, brief: Brief, frame: Frame, n_centers: int, own_widths: bool) -> Steps[Draft]:
        draft, rows = brief.draft, brief.tempered.take(~brief.held_out)
        new_rows = brief.new_rows if len(draft.points) else brief.rows.size // 2
        visits = _VISITS * max(min(new_rows, brief.rows.size), 100)
        if brief.thorough:
            visits = max(2 * visits, 12_000)
        has_slopes = self.form.tail == LINEAR_TAIL
        # A fit grows its draft in stages, as a stream does.
        for share in (0.25, 0.5, 1.0, 1.0) if brief.thorough else (1.0,):
            count = max(1, int(share * n_centers))
            draft = yield from drafting.train(
                draft, frame, rows, count, visits, own_widths, has_slopes, brief.random
            )
        if not len(brief.draft.points):
            draft.rate = 1.0 if own_widths and self.form.shape == GAUSSIAN else _LENT_RATE
        return draft


def supported_centers(brief: Brief, most: int) -> int:
    """As many centres as the rows can support."""
    return min(most, max(int(3 * brief.rows.size**0.5), 1), brief.rows.size)


def metric_draft_size(brief: Brief) -> int:
    """The centres of a draft that is wanted for its metric alone."""
    return supported_centers(brief, _METRIC_CENTERS)


def plain_metric(frame: Frame) -> Array:
    """Standardises the inputs, and makes the mean squared distance from their centre 1."""
    return np.diag(frame.scale) / np.sqrt(max(len(frame.scale), 1))


def typical_rate(points: Array) -> float:
    """One over the mean squared distance of points from their centre."""
    return (
        1.0 / max(float(points.var(axis=0).sum()), 0.0)
        if len(points) and np.ptp(points, axis=0).any()
        else 1.0
    )

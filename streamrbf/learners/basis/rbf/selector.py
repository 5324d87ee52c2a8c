"""Turns an RBF network's parameters into a basis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamrbf.core import limits
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.learners.basis.allowance import Allowance
from streamrbf.learners.basis.building import Form, Scaling, Sliced, Space, finish, make_basis
from streamrbf.learners.basis.learner import BasisLearner
from streamrbf.learners.basis.points import draw, weighted_points
from streamrbf.learners.basis.rbf import centers, interpolation, optimization, orthogonal, widths
from streamrbf.learners.basis.scoring import Score, score
from streamrbf.learners.basis.selector import (
    Plan,
    Selection,
    Selector,
    metric_pilot_size,
    plain_metric,
    shows_detail,
    supported_centers,
    typical_rate,
)
from streamrbf.learners.basis.shapes import BY_NAME
from streamrbf.learners.basis.state import Basis, Pilot
from streamrbf.learners.basis.tuning_set import TuningSet
from streamrbf.numerics.state import Array

TAILS = ("none", "constant", "linear")
_FEWEST_TO_HOLD_OUT = 20
_NEARBY_RATES = 1.0, 0.7, 1.4, 0.85, 1.2, 0.6, 1.7, 0.5, 2.0
_TRIED_ROWS = 6000  # over all the rates that a fit tries

# The effort in a fit, and in a rebuild or a trial.
_THOROUGH = {"candidates": 2000, "rows": 4096, "descent_steps": 200, "k_means_slices": 6}
_QUICK = {"candidates": 400, "rows": 1024, "descent_steps": 40, "k_means_slices": 1}


def _effort(tuning: TuningSet) -> dict[str, int]:
    return _THOROUGH if tuning.thorough else _QUICK


def _training_rows(tuning: TuningSet) -> Rows:
    """Rows whose targets may place the centres, which leaves the others fit to validate them."""
    rows = tuning.capped
    if np.count_nonzero(~tuning.held_out) >= _FEWEST_TO_HOLD_OUT:
        rows = rows.take(~tuning.held_out)
    return rows.at_most(_effort(tuning)["rows"], tuning.random)


class RBFSelector(Selector):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        super().__init__(parameters)
        self.form = Form(BY_NAME[parameters["transfer"]], TAILS.index(parameters["tail"]))
        self.width, self.n_centers = parameters["width"], parameters["n_centers"]
        self.tunes_width = isinstance(self.width, str) and self.width == "auto"
        self.method, self.given = parameters["centers"], None
        if not isinstance(self.method, str):
            self.method, self.given = "given", np.array(self.method, float)
        if "share" in parameters:
            n_bytes = parameters["share"] * parameters["max_size"] * 2**20
            self.allowance = Allowance.of(n_bytes, self.n_centers)
            self.n_centers = self.allowance.n_centers
            self.form = self.form._replace(most_slopes=self.allowance.most_slopes)
        self.noisy_centers = min(self.n_centers, parameters.get("noisy_centers", math.inf))

    @property
    def is_textbook(self) -> bool:
        return self.given is not None or not self.tunes_width

    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        count = min(self.n_centers, n_rows) if self.given is None else len(self.given)
        remedy = "use fewer centres, such as centers='kmeans' with n_centers=1000"
        limits.check_system(count, f"an RBF network of {count:,} centres", remedy)

    def fixed_basis(self, n_features: int) -> Basis | None:
        if self.given is None or self.tunes_width or self.ridge is None:
            return None
        points = np.pad(self.given, ((0, 0), (0, n_features - self.given.shape[1])))
        scaling = Scaling.of(points, np.ones(len(points)), np.arange(n_features))
        return self._basis(self._space(scaling), points)

    def _space(self, scaling: Scaling, pilot: Pilot | None = None) -> Space:
        if not self.is_textbook:
            metric = plain_metric(scaling) if pilot is None else pilot.metric[:, scaling.columns]
            return Space(scaling, metric)
        # The data's units. Features that given centres lack serve the tail alone.
        size = len(scaling.columns) if self.given is None else self.given.shape[1]
        scale = np.where(scaling.scale > 0, scaling.scale, 1.0)
        return Space(scaling._replace(scale=scale), np.eye(size, len(scaling.columns)))

    def _basis(self, space: Space, points: Array, tuned_rate: float = 1.0) -> Basis:
        rates = widths.rates(self.width, space.positions(points), tuned_rate)
        return make_basis(self.form, *space, points, rates)

    # Tune the metric, width and ridge on first centres, then refine those.

    def select(self, tuning: TuningSet) -> Sliced[Selection]:
        scaling = tuning.scaling
        if self.is_textbook:
            make = yield from self._bases(tuning, scaling, None)
            found = yield from self.tune_plain(make, tuning, self.tunes_width)
        else:
            scaling, is_auto = scaling.varying(), self.method == "auto"
            is_fine = tuning.thorough or shows_detail(tuning, scaling)
            most = self.n_centers if is_fine else self.noisy_centers
            size = supported_centers(tuning, most) if is_auto else metric_pilot_size(tuning)
            bases = functools.partial(self._bases, tuning, scaling)
            found = yield from self.tune_with_pilot(tuning, scaling, size, is_auto, bases)
        if self.method == "ols":
            return found._replace(score=(yield from self._by_ols(tuning, found.score)))
        if self.method == "optimize":
            return found._replace(score=(yield from self._optimized(tuning, found.score)))
        return found

    def _bases(
        self, tuning: TuningSet, scaling: Scaling, pilot: Pilot | None
    ) -> Sliced[Callable[[float], Basis]]:
        """The basis as a function of the factor on 1/width²."""
        space = self._space(scaling, pilot)
        if pilot is not None and self.method == "auto":
            own_points, own_rates = space.points(pilot.points), np.exp(pilot.log_rates)
            return lambda rate: make_basis(self.form, *space, own_points, rate * own_rates)
        unit = typical_rate(space.positions(space.points(tuning.rows.x))) if pilot is None else 1.0
        if self.method == "ols":
            rows, goal = _training_rows(tuning), self.parameters["error_goal"]
            candidates = self._candidates(space, rows, _QUICK["candidates"], tuning.random)

            def select(rate: float) -> Sliced[Array]:
                return orthogonal.select(candidates(rate * unit), rows, self.n_centers, goal)

            if tuning.thorough:  # the best centres depend on the width
                return lambda rate: self._basis(space, finish(select(rate)), rate * unit)
            points = yield from select(tuning.pilot.plain_rate if pilot is None else pilot.rate)
        else:
            points = yield from self._place(tuning, space)
        return lambda rate: self._basis(space, points, rate * unit)

    def _place(self, tuning: TuningSet, space: Space) -> Sliced[Array]:
        """Centres that do not depend on the targets."""
        if self.given is not None:
            points = np.tile(space.scaling.shift, (len(self.given), 1))
            points[:, : self.given.shape[1]] = self.given
            return points
        points, odds = weighted_points(space, tuning.rows)
        is_auto = self.method == "auto"
        count = supported_centers(tuning, self.n_centers) if is_auto else self.n_centers
        if len(points) <= count:
            return points
        if self.method == "random" or (is_auto and self.tunes_width):
            return points[draw(odds, count, tuning.random)]
        slices = _effort(tuning)["k_means_slices"]
        return (yield from centers.k_means(space, points, odds, count, slices, tuning.random))

    def _candidates(
        self, space: Space, rows: Rows, most: int, random: np.random.Generator
    ) -> Callable[[float], Basis]:
        """A basis of rows for "ols" to choose from, all of one width, for each tuned rate."""
        points, odds = weighted_points(space, rows)
        drawn = draw(odds, max(most, 2 * self.n_centers), random)
        # A rule gives the width for as many centres as will be chosen, not for all the candidates.
        guide = space.positions(points[drawn[: self.n_centers]])

        def at_rate(tuned_rate: float) -> Basis:
            rate = float(np.median(widths.rates(self.width, guide, tuned_rate)))
            return make_basis(self.form, *space, points[np.sort(drawn)], rate)

        return at_rate

    def _by_ols(self, tuning: TuningSet, tuned: Score) -> Sliced[Score]:
        """Choose the centres again from all the rows, at the tuned metric, width and ridge.

        A greedy choice changes by leaps with the width, so a small fit tries some nearby too.
        """
        may_vary = tuning.thorough and self.tunes_width and not self.parameters["error_goal"]
        scores = []
        for factor in _NEARBY_RATES[: max(may_vary * _TRIED_ROWS // tuning.rows.size, 1)]:
            scores.append(
                (yield from self._by_ols_at(tuning, tuned, factor * tuned.basis.new_rate))
            )
        return min(scores, key=lambda found: found.error)

    def _by_ols_at(self, tuning: TuningSet, tuned: Score, rate: float) -> Sliced[Score]:
        space, rows = Space.of(tuned.basis), tuning.rows
        candidates = self._candidates(space, rows, _effort(tuning)["candidates"], tuning.random)
        points = yield from orthogonal.select(candidates(rate), rows, self.n_centers, 0.0)

        def first(count: int) -> Basis:
            return self._basis(space, points[:count], rate)

        penalty, goal = self.penalty(tuned.ridge, rows.y.shape[1]), self.parameters["error_goal"]
        basis = first((yield from orthogonal.fewest(first, len(points), penalty, rows, goal)))
        if not tuning.thorough:  # a fit measures them on every row
            basis.selection_errors = yield from orthogonal.errors(basis, penalty, rows)
        return (yield from score(basis, tuning, tuning.validation(True), tuned.ridge))

    def _optimized(self, tuning: TuningSet, tuned: Score) -> Sliced[Score]:
        rows, steps = _training_rows(tuning), _effort(tuning)["descent_steps"]
        moves_widths = isinstance(self.width, str)
        basis = yield from optimization.optimize(
            tuned.basis, rows, tuned.ridge, steps, moves_widths
        )
        validation = tuning.validation(may_use_all=rows.size == tuning.rows.size)
        return (yield from score(basis, tuning, validation, self.ridge))

    # Plans for a fit.

    def plan(self, tuning: TuningSet) -> Plan:
        basis = self.fixed_basis(tuning.rows.x.shape[1])
        if basis is None or self.ridge is None:
            return super().plan(tuning)
        return Plan(basis, self.ridge, tuning.pilot, basis.n_weights)

    def exact_plan(self, tuning: TuningSet, data: Dataset) -> Plan | None:
        """Interpolation: there is no ridge, and the centres are the rows."""
        if self.ridge != 0 or data.at_hand.size < data.n_rows:
            return None
        x, width, points = data.at_hand.x[:, tuning.columns], self.width, None
        if self.given is not None:
            kept = interpolation.matching_centers(self.given, x)
            if kept is not None:
                points = self.given[kept]
                width = np.asarray(width)[kept] if np.ndim(width) else width
        elif self.method in ("random", "kmeans"):
            points = interpolation.distinct_points(x, self.n_centers)
        if points is None:
            return None
        space, rate = self._space(tuning.scaling), 1.0
        if self.tunes_width:
            rate = interpolation.best_rate(self.form, space, points, tuning.rows)
        rates = widths.rates(width, space.positions(points), rate)
        return Plan(make_basis(self.form, *space, points, rates), 0.0, tuning.pilot, len(points))


class RBFNetwork(BasisLearner):
    name, selector_type = "rbf", RBFSelector

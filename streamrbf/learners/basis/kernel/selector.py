"""Turns a kernel model's parameters into a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamrbf.core import limits
from streamrbf.core.dataset import Dataset
from streamrbf.learners.basis.building import Form, Scaling, Sliced, Space, finish, make_basis
from streamrbf.learners.basis.exact import UNBOUNDED
from streamrbf.learners.basis.kernel import couplings
from streamrbf.learners.basis.kernel.inducing import choose_points
from streamrbf.learners.basis.learner import BasisLearner
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.points import weighted_points
from streamrbf.learners.basis.selector import (
    Plan,
    Selection,
    Selector,
    metric_pilot_size,
    plain_metric,
    typical_rate,
)
from streamrbf.learners.basis.shapes import BY_NAME, Polynomial
from streamrbf.learners.basis.solving import normal_equations
from streamrbf.learners.basis.state import CONSTANT_TAIL, NO_TAIL, Basis, Pilot
from streamrbf.learners.basis.tuning_set import TuningSet
from streamrbf.numerics.state import Array

_MOST_TUNING_POINTS = 600  # a larger model takes its width and ridge from one of this size


class KernelSelector(Selector):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        super().__init__(parameters)
        kernel, is_linear = parameters["kernel"], parameters["kernel"] == "linear"
        self.coupling_rule = parameters.get("coupling", "independent"), parameters.get("omega")
        self.form = Form(
            shape=Polynomial if is_linear else BY_NAME[kernel],
            tail=CONSTANT_TAIL if parameters["tail"] == "constant" else NO_TAIL,
            is_kernel=True,
            field=couplings.field_of(self.coupling_rule[0]),
            degree=1 if is_linear else parameters["degree"],
            offset=0.0 if is_linear else parameters["offset"],
            period=parameters["period"],
        )
        self.budget = parameters["budget"] or UNBOUNDED
        self.rate = None if parameters["width"] == "auto" else parameters["width"] ** -2.0

    @property
    def is_textbook(self) -> bool:
        # Clipping a field's components would give it a divergence.
        return self.rate is not None or bool(self.form.field)

    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        couplings.check(*self.coupling_rule, n_features, n_targets)
        count = min(n_rows, self.budget)
        size = count * (n_targets if self.form.field else 1)
        remedy = "set a smaller budget, such as 1000: every row is still learned"
        limits.check_system(size, f"an exact solve on {count:,} points", remedy)
        if self.coupling(n_targets) is not None:  # each latent target has a factor of its own
            what = f"{n_targets} coupled targets on {count:,} points"
            limits.check_bytes(n_targets * size**2, what, remedy)

    def coupling(self, n_targets: int) -> Array | None:
        return couplings.matrix(*self.coupling_rule, n_targets)

    def fixed_basis(self, n_features: int) -> Basis | None:
        if self.rate is None or self.ridge is None:
            return None
        scaling = Scaling(np.arange(n_features), np.zeros(n_features), np.ones(n_features))
        no_points = np.zeros((0, n_features))
        return make_basis(self.form, scaling, np.eye(n_features), no_points, self.rate)

    def _space(self, scaling: Scaling, pilot: Pilot | None) -> Space:
        form, metric = self.form, np.eye(len(scaling.columns))
        if form.field and self.rate is None and self.ridge is None and scaling.scale.any():
            # One scale for all axes keeps the field's property, and its kernel of ordinary size.
            metric *= scaling.scale[scaling.scale > 0].min()
        elif not self.is_textbook and form.shape.is_rescaled:
            metric = plain_metric(scaling) if pilot is None else pilot.metric[:, scaling.columns]
        # A dot product depends on the origin, which may move only if the same functions remain.
        may_center = not self.is_textbook and form.tail and (form.offset or form.degree == 1)
        if not form.shape.is_stationary and not may_center:
            scaling = scaling._replace(shift=np.zeros_like(scaling.shift))
        return Space(scaling, metric)

    def _layout(self, space: Space, points: Array) -> Array:
        return self.form.shape.embed(space.positions(points), self.form.period)

    def _bases(
        self, tuning: TuningSet, scaling: Scaling, count: int, pilot: Pilot | None
    ) -> Sliced[Callable[[float], Basis]]:
        """The basis of `count` points, as a function of the factor on 1/width²."""
        space = self._space(scaling, pilot)
        points, odds = weighted_points(space, tuning.rows)
        layout = self._layout(space, points)
        unit = typical_rate(layout) if pilot is None else 1.0
        start = self.rate or unit * (tuning.pilot.plain_rate if pilot is None else pilot.rate)
        points = points[(yield from choose_points(layout * start**0.5, odds, count, tuning.random))]
        if not self.form.shape.is_stationary:
            unit = 1.0 / (np.mean(np.sum(layout**2, axis=1)) or 1.0)
        return lambda rate: make_basis(self.form, *space, points, self.rate or rate * unit)

    def _tune(self, tuning: TuningSet) -> Sliced[Selection]:
        """A basis of at most `_MOST_TUNING_POINTS` points."""
        scaling = tuning.scaling
        count = min(self.budget, _MOST_TUNING_POINTS)
        if self.is_textbook or not self.form.shape.has_metric:
            make = yield from self._bases(tuning, scaling, count, None)
            return (yield from self.tune_plain(make, tuning, self.rate is None))
        scaling, size = scaling.varying(), metric_pilot_size(tuning)
        bases = functools.partial(self._bases, tuning, scaling, count)
        return (yield from self.tune_with_pilot(tuning, scaling, size, False, bases))

    def select(self, tuning: TuningSet) -> Sliced[Selection]:
        tuned = yield from self._tune(tuning)
        if min(self.budget, tuning.rows.size) <= _MOST_TUNING_POINTS:
            return tuned
        space, rate = Space.of(tuned.score.basis), tuned.score.basis.new_rate
        points, odds = weighted_points(space, tuning.rows)
        layout = self._layout(space, points) * rate**0.5
        chosen = yield from choose_points(layout, odds, self.budget, tuning.random)
        basis = make_basis(self.form, *space, points[chosen], rate)
        normal = yield from normal_equations(basis, tuning.rows)
        return tuned._replace(score=tuned.score._replace(norm=norm_of(basis), normal=normal))

    def exact_plan(self, tuning: TuningSet, data: Dataset) -> Plan | None:
        if data.n_rows > self.budget or data.at_hand.size < data.n_rows:
            return None
        fixed = self.fixed_basis(data.at_hand.x.shape[1])
        if fixed is None or self.ridge is None:
            plan = Plan.of(finish(self._tune(tuning)))
        else:
            plan = Plan(fixed, self.ridge, tuning.pilot, data.n_rows)
        space = Space.of(plan.basis)
        points = weighted_points(space, data.at_hand)[0]
        return plan._replace(basis=make_basis(self.form, *space, points, plan.basis.new_rate))


class KernelMachine(BasisLearner):
    name, selector_type = "kernel", KernelSelector

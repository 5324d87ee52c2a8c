"""Turns a kernel model's parameters into a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamrbf.learners import limits
from streamrbf.learners.basis import state as kinds
from streamrbf.learners.basis.brief import Brief
from streamrbf.learners.basis.building import Form, Frame, Space, Steps, finish, make_basis
from streamrbf.learners.basis.designer import (
    Design,
    Designer,
    Plan,
    metric_draft_size,
    plain_metric,
    typical_rate,
)
from streamrbf.learners.basis.exact import UNBOUNDED
from streamrbf.learners.basis.learner import BasisLearner
from streamrbf.learners.basis.points import weighted_points
from streamrbf.learners.basis.solving import normal_equations
from streamrbf.learners.basis.state import Basis, Draft
from streamrbf.learners.dataset import Dataset
from streamrbf.learners.kernel import couplings
from streamrbf.learners.kernel.inducing import choose_points
from streamrbf.numerics.state import Array

_MOST_TUNING_POINTS = 600  # a larger model takes its width and ridge from one of this size


class KernelDesigner(Designer):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        super().__init__(parameters)
        kernel, is_linear = parameters["kernel"], parameters["kernel"] == "linear"
        self.coupling_rule = parameters.get("coupling", "independent"), parameters.get("omega")
        self.form = Form(
            shape=kinds.POLYNOMIAL if is_linear else kinds.SHAPES.index(kernel),
            tail=kinds.CONSTANT_TAIL if parameters["tail"] == "constant" else kinds.NO_TAIL,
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
        frame = Frame(np.arange(n_features), np.zeros(n_features), np.ones(n_features))
        no_points = np.zeros((0, n_features))
        return make_basis(self.form, frame, np.eye(n_features), no_points, self.rate)

    def _space(self, frame: Frame, draft: Draft | None) -> Space:
        form, metric = self.form, np.eye(len(frame.columns))
        if form.field and self.rate is None and self.ridge is None and frame.scale.any():
            # One scale for all axes keeps the field's property, and its kernel of ordinary size.
            metric *= frame.scale[frame.scale > 0].min()
        elif not self.is_textbook and form.shape != kinds.PERIODIC:
            metric = plain_metric(frame) if draft is None else draft.metric[:, frame.columns]
        # A dot product depends on the origin, which may move only if the same functions remain.
        may_center = not self.is_textbook and form.tail and (form.offset or form.degree == 1)
        if form.shape == kinds.POLYNOMIAL and not may_center:
            frame = frame._replace(shift=np.zeros_like(frame.shift))
        return Space(frame, metric)

    def _layout(self, space: Space, points: Array) -> Array:
        """Positions between which distance is about what the kernel makes of it."""
        positions = space.positions(points)
        if self.form.shape != kinds.PERIODIC:
            return positions
        turns = 2 * np.pi / self.form.period * positions
        return np.hstack([np.cos(turns), np.sin(turns)]) / np.sqrt(2.0)  # a ring for each feature

    def _bases(
        self, brief: Brief, frame: Frame, count: int, draft: Draft | None
    ) -> Steps[Callable[[float], Basis]]:
        """The basis of `count` points, as a function of the factor on 1/width²."""
        space = self._space(frame, draft)
        points, odds = weighted_points(space, brief.rows)
        layout = self._layout(space, points)
        unit = typical_rate(layout) if draft is None else 1.0
        start = self.rate or unit * (brief.draft.plain_rate if draft is None else draft.rate)
        points = points[(yield from choose_points(layout * start**0.5, odds, count, brief.random))]
        if self.form.shape == kinds.POLYNOMIAL:
            unit = 1.0 / (np.mean(np.sum(layout**2, axis=1)) or 1.0)
        return lambda rate: make_basis(self.form, *space, points, self.rate or rate * unit)

    def _tune(self, brief: Brief) -> Steps[Design]:
        """A design of at most `_MOST_TUNING_POINTS` points."""
        frame = brief.frame
        count = min(self.budget, _MOST_TUNING_POINTS)
        if self.is_textbook or self.form.shape in (kinds.PERIODIC, kinds.POLYNOMIAL):
            make = yield from self._bases(brief, frame, count, None)
            return (yield from self.tune_plain(make, brief, self.rate is None))
        frame, size = frame.varying(), metric_draft_size(brief)
        bases = functools.partial(self._bases, brief, frame, count)
        return (yield from self.tune_with_draft(brief, frame, size, False, bases))

    def design(self, brief: Brief) -> Steps[Design]:
        tuned = yield from self._tune(brief)
        if min(self.budget, brief.rows.size) <= _MOST_TUNING_POINTS:
            return tuned
        space, rate = Space.of(tuned.score.basis), tuned.score.basis.new_rate
        points, odds = weighted_points(space, brief.rows)
        layout = self._layout(space, points) * rate**0.5
        chosen = yield from choose_points(layout, odds, self.budget, brief.random)
        basis = make_basis(self.form, *space, points[chosen], rate)
        normal = yield from normal_equations(basis, brief.rows)
        return tuned._replace(score=tuned.score._replace(basis=basis, normal=normal))

    def exact_plan(self, brief: Brief, data: Dataset) -> Plan | None:
        if data.n_rows > self.budget or data.at_hand.size < data.n_rows:
            return None
        fixed = self.fixed_basis(data.at_hand.x.shape[1])
        if fixed is None or self.ridge is None:
            plan = Plan.of(finish(self._tune(brief)))
        else:
            plan = Plan(fixed, self.ridge, brief.draft, data.n_rows)
        space = Space.of(plan.basis)
        points = weighted_points(space, data.at_hand)[0]
        return plan._replace(basis=make_basis(self.form, *space, points, plan.basis.new_rate))


class KernelMachine(BasisLearner):
    designer_type = KernelDesigner

"""Turns a kernel model's parameters into a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamrbf import limits
from streamrbf.basis import state as kinds
from streamrbf.basis.building import Form, Frame, Steps, finish, make_basis
from streamrbf.basis.designer import (
    Brief,
    Design,
    Designer,
    Plan,
    distinct_rows,
    metric_draft_size,
    plain_metric,
    typical_rate,
)
from streamrbf.basis.drafting import draw
from streamrbf.basis.engine import BasisEngine
from streamrbf.basis.exact import UNBOUNDED
from streamrbf.basis.solving import normal_equations
from streamrbf.basis.state import Basis, Draft
from streamrbf.kernel import couplings
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Dataset

_MOST_TUNING_POINTS = 600  # a larger model takes its width and ridge from one of this size
_ROUNDS = 6


def choose_points(
    positions: Array, odds: Array, count: int, random: np.random.Generator
) -> Steps[np.ndarray]:
    """Up to `count` rows, drawn in rounds that favour those which the ones before leave uncovered.

    `positions` are in units of the kernel's width, so rows further apart than 1 count alike.
    """
    if len(positions) <= count:
        return np.arange(len(positions))
    chosen, nearest = np.zeros(0, np.intp), np.full(len(positions), np.inf)
    for rounds_left in range(_ROUNDS, 0, -1):
        uncovered = np.minimum(nearest, 1.0) + 1e-9
        uncovered[chosen] = 0.0
        new = draw(odds * uncovered, (count - len(chosen)) // rounds_left, random)
        chosen = np.r_[chosen, new]
        if len(new) and rounds_left > 1:
            nearest = np.minimum(nearest, squared_distances(positions[new], positions).min(axis=0))
            yield
    return chosen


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
        if self.coupling(n_targets) is not None:
            limits.check_bytes(
                n_targets * size**2, f"{n_targets} coupled targets on {count:,} points", remedy
            )

    def coupling(self, n_targets: int) -> Array | None:
        return couplings.matrix(*self.coupling_rule, n_targets)

    def fixed_basis(self, n_features: int) -> Basis | None:
        if self.rate is None or self.ridge is None:
            return None
        frame = Frame(np.arange(n_features), np.zeros(n_features), np.ones(n_features))
        return make_basis(
            self.form, frame, np.eye(n_features), np.zeros((0, n_features)), self.rate
        )

    def _bases(
        self, brief: Brief, frame: Frame, count: int, draft: Draft | None
    ) -> Steps[Callable[[float], Basis]]:
        x, shape = brief.rows.x[:, frame.columns], self.form.shape
        if self.is_textbook or shape == kinds.PERIODIC:
            metric = np.eye(len(frame.columns))
        else:
            metric = plain_metric(frame) if draft is None else draft.metric[:, frame.columns]
        first, labels = distinct_rows(x)
        positions = (x[first] - frame.shift) @ metric.T
        if shape == kinds.PERIODIC:  # a ring for each feature, on which distance is the kernel's
            turns = 2 * np.pi / self.form.period * positions
            positions = np.hstack([np.cos(turns), np.sin(turns)]) / np.sqrt(2.0)
        unit = typical_rate(positions) if draft is None else 1.0
        start = self.rate or unit * (brief.draft.plain_rate if draft is None else draft.rate)
        odds = np.bincount(labels, brief.rows.w)
        chosen = yield from choose_points(positions * start**0.5, odds, count, brief.random)
        if shape == kinds.POLYNOMIAL and (self.is_textbook or not self.form.tail):
            frame = frame._replace(shift=0.0 * frame.shift)  # a dot product depends on the origin
            unit = 1.0 / max(np.mean(np.sum((x @ metric.T) ** 2, axis=1)), 1e-300)
        return lambda rate: make_basis(
            self.form, frame, metric, x[first[chosen]], self.rate or rate * unit
        )

    def _design(self, brief: Brief, count: int) -> Steps[Design]:
        frame = Frame.of(brief.rows.x, brief.rows.w, brief.columns)
        if self.is_textbook or self.form.shape in (kinds.PERIODIC, kinds.POLYNOMIAL):
            make = yield from self._bases(brief, frame, count, None)
            return (yield from self.tune_plain(make, brief, self.rate is None))
        frame = frame.varying()
        bases = functools.partial(self._bases, brief, frame, count)
        return (
            yield from self.tune_with_draft(brief, frame, metric_draft_size(brief), False, bases)
        )

    def design(self, brief: Brief) -> Steps[Design]:
        if self.budget <= _MOST_TUNING_POINTS or brief.rows.size <= _MOST_TUNING_POINTS:
            return (yield from self._design(brief, self.budget))
        pilot = yield from self._design(brief, _MOST_TUNING_POINTS)
        return (yield from self.enlarged(pilot, brief))

    def _with_points(self, like: Basis, points: Array) -> Basis:
        frame = Frame(like.features, like.shift, like.tail_scale)
        return make_basis(self.form, frame, like.metric, points, like.new_rate)

    def enlarged(self, pilot: Design, brief: Brief) -> Steps[Design]:
        like = pilot.score.basis
        x = brief.rows.x[:, like.features]
        first, labels = distinct_rows(x)
        positions = (x[first] - like.shift) @ like.metric.T * like.new_rate**0.5
        chosen = yield from choose_points(
            positions, np.bincount(labels, brief.rows.w), self.budget, brief.random
        )
        basis = self._with_points(like, x[first[chosen]])
        normal = yield from normal_equations(basis, brief.rows)
        return pilot._replace(score=pilot.score._replace(basis=basis, normal=normal))

    def exact_plan(self, brief: Brief, data: Dataset) -> Plan | None:
        if data.n_rows > self.budget or data.at_hand.size < data.n_rows:
            return None
        like = self.fixed_basis(data.at_hand.x.shape[1])
        if like is None or self.ridge is None:
            plan = Plan.of(finish(self._design(brief, min(self.budget, _MOST_TUNING_POINTS))))
        else:
            plan = Plan(like, self.ridge, brief.draft, data.n_rows)
        x = data.at_hand.x[:, plan.basis.features]
        return plan._replace(basis=self._with_points(plan.basis, x[distinct_rows(x)[0]]))


class KernelEngine(BasisEngine):
    designer_type = KernelDesigner

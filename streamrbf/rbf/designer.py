"""Turns an RBF network's parameters into a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamrbf import limits
from streamrbf.basis import state as kinds
from streamrbf.basis.building import Form, Frame, Steps, design, finish, make_basis
from streamrbf.basis.designer import (
    Brief,
    Design,
    Designer,
    Plan,
    distinct_rows,
    metric_draft_size,
    plain_metric,
    supported_centers,
    typical_rate,
)
from streamrbf.basis.drafting import draw
from streamrbf.basis.engine import BasisEngine
from streamrbf.basis.scoring import score
from streamrbf.basis.state import Basis, Draft
from streamrbf.numerics import clustering
from streamrbf.numerics.state import Array
from streamrbf.rbf import centers, widths
from streamrbf.stream.dataset import Dataset

TAILS = ("none", "constant", "linear")
_SCALE_FREE = (kinds.CUBIC, kinds.THIN_PLATE, kinds.IDENTITY)
_OLS_CANDIDATES = {True: 2000, False: 400}  # in a fit, and on a stream
_WIDTH_SEARCH_POINTS = 300


class RBFDesigner(Designer):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        super().__init__(parameters)
        self.form = Form(
            kinds.SHAPES.index(parameters["transfer"]), TAILS.index(parameters["tail"])
        )
        self.method, self.width, self.n_centers = (
            parameters[n] for n in ("centers", "width", "n_centers")
        )
        self.given = None
        if not isinstance(self.method, str):
            self.method, self.given = "given", np.array(self.method, float)
        self.tunes_width = isinstance(self.width, str) and self.width == "auto"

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
        x = np.pad(self.given, ((0, 0), (0, n_features - self.given.shape[1])))
        frame = Frame.of(x, np.ones(len(x)), np.arange(n_features))
        return self._basis(*self._raw(frame), x, 1.0)

    def _raw(self, frame: Frame) -> tuple[Frame, Array]:
        """Distances in the data's units. Features that given centres lack serve the tail alone."""
        size = len(frame.columns) if self.given is None else self.given.shape[1]
        return frame._replace(scale=np.where(frame.scale > 0, frame.scale, 1.0)), np.eye(
            size, len(frame.columns)
        )

    def _basis(self, frame: Frame, metric: Array, points: Array, rate: float) -> Basis:
        """The basis with the widths that the `width` parameter asks for; `rate` serves "auto"."""
        rates: Array | float = rate
        if not isinstance(self.width, str):
            rates = np.asarray(self.width, float) ** -2.0
        elif not self.tunes_width and len(points):
            rule = widths.max_distance if self.width == "max_distance" else widths.neighbors
            rates = rule(points @ metric.T) ** -2.0
        return make_basis(self.form, frame, metric, points, rates)

    def _place(
        self, brief: Brief, frame: Frame, metric: Array, rate: float
    ) -> Steps[tuple[Array, list[float]]]:
        """Centres in the data's units, and for "ols" the error after each."""
        x, rows = brief.rows.x[:, frame.columns], brief.rows
        if self.given is not None:
            points = np.tile(frame.shift, (len(self.given), 1))
            points[:, : self.given.shape[1]] = self.given
            return points, []
        first, labels = distinct_rows(x)
        x, odds = x[first], np.bincount(labels, rows.w)
        count = (
            supported_centers(brief, self.n_centers) if self.method == "auto" else self.n_centers
        )
        if self.method == "ols":
            x = x[
                np.sort(draw(odds, max(_OLS_CANDIDATES[brief.thorough], 2 * count), brief.random))
            ]
            # A rule gives the width for as many centres as will be chosen, not for all candidates.
            guide = self._basis(frame, metric, x[draw(np.ones(len(x)), count, brief.random)], rate)
            candidates = make_basis(self.form, frame, metric, x, float(np.median(guide.rates)))
            goal = self.parameters["error_goal"]
            chosen, errors = yield from centers.orthogonal_least_squares(
                candidates, rows, count, goal
            )
            return x[chosen], errors
        if len(x) <= count:
            return x, []
        if self.method == "random" or (self.method == "auto" and self.tunes_width):
            return x[draw(odds, count, brief.random)], []
        positions = (x - frame.shift) @ metric.T
        seeds = positions[clustering.spread_out(positions, count, odds, brief.random)]
        for _ in range(6 if brief.thorough else 1):
            yield
            seeds = clustering.k_means(positions, seeds, odds, iterations=4)
        # The metric may have no inverse, so the means are taken again in the data's units.
        nearest = clustering.squared_distances(positions, seeds).argmin(axis=1)
        shares = (nearest == np.unique(nearest)[:, None]) * odds
        return frame.shift + shares @ (x - frame.shift) / shares.sum(axis=1, keepdims=True), []

    def _bases(
        self, brief: Brief, frame: Frame, draft: Draft | None
    ) -> Steps[Callable[[float], Basis]]:
        if self.is_textbook:
            frame, metric = self._raw(frame)
        else:
            metric = plain_metric(frame) if draft is None else draft.metric[:, frame.columns]
        if draft is not None and self.method == "auto":
            points, rates = draft.points[:, frame.columns], np.exp(draft.log_rates)
            return lambda rate: make_basis(self.form, frame, metric, points, rate * rates)
        unit = typical_rate(brief.rows.x[:, frame.columns] @ metric.T) if draft is None else 1.0
        start = brief.draft.plain_rate if draft is None else draft.rate
        placed = (
            None
            if self.method == "ols" and brief.thorough
            else (yield from self._place(brief, frame, metric, start * unit))
        )

        def make(rate: float) -> Basis:
            points, errors = placed or finish(self._place(brief, frame, metric, rate * unit))
            basis = self._basis(frame, metric, points, rate * unit)
            basis.selection_errors[: len(errors)] = errors
            return basis

        return make

    def design(self, brief: Brief) -> Steps[Design]:
        frame = Frame.of(brief.rows.x, brief.rows.w, brief.columns)
        if not self.is_textbook:
            frame, is_auto = frame.varying(), self.method == "auto"
            count = (
                supported_centers(brief, self.n_centers) if is_auto else metric_draft_size(brief)
            )
            bases = functools.partial(self._bases, brief, frame)
            found = yield from self.tune_with_draft(brief, frame, count, is_auto, bases)
        else:
            make = yield from self._bases(brief, frame, None)
            found = yield from self.tune_plain(make, brief, self.tunes_width)
        if self.method != "optimize":
            return found
        rows = brief.rows.take(~brief.held_out) if brief.rows.size >= 20 else brief.rows
        rows = rows.at_most(4096 if brief.thorough else 1024, brief.random)
        moves_widths = isinstance(self.width, str)
        steps = 200 if brief.thorough else 40
        moved = yield from centers.optimize(
            found.score.basis, rows, found.score.ridge, steps, moves_widths
        )
        judges = brief.judges(all_may_judge=brief.rows.size < 20)
        return found._replace(score=(yield from score(moved, brief.rows, judges, self.ridge)))

    def plan(self, brief: Brief) -> Plan:
        if (basis := self.fixed_basis(brief.rows.x.shape[1])) is None or self.ridge is None:
            return super().plan(brief)
        return Plan(basis, self.ridge, brief.draft, basis.n_weights)

    def exact_plan(self, brief: Brief, data: Dataset) -> Plan | None:
        """Interpolation: no ridge, and the centres are the rows."""
        if (
            self.ridge != 0
            or data.at_hand.size < data.n_rows
            or self.method in ("auto", "ols", "optimize")
        ):
            return None
        x = data.at_hand.x[:, brief.columns]
        if len(distinct_rows(x[: limits.MAX_WEIGHTS + 1])[0]) > (
            self.n_centers if self.given is None else len(self.given)
        ):
            return None
        points, kept = x[distinct_rows(x)[0]], slice(None)
        if self.given is not None:
            if self.given.shape[1] != x.shape[1]:
                return None
            kept = distinct_rows(self.given)[0]
            if (
                not len(kept)
                == len(points)
                == len(distinct_rows(np.vstack([self.given, points]))[0])
            ):
                return None
            points = self.given[kept]
        elif len(points) > self.n_centers:
            return None
        frame = Frame.of(x, np.ones(len(x)), np.arange(x.shape[1]))._replace(columns=brief.columns)
        frame, metric = self._raw(frame) if self.is_textbook else (frame, plain_metric(frame))
        if np.ndim(self.width):
            return None
        if self.width == "neighbors":
            return None
        rate = self._interpolating_rate(brief, frame, metric, points) if self.tunes_width else 1.0
        return Plan(self._basis(frame, metric, points, rate), 0.0, brief.draft, len(points))

    def _interpolating_rate(
        self, brief: Brief, frame: Frame, metric: Array, points: Array
    ) -> float:
        """The best width by leave-one-out error (Rippa), among those that can be solved accurately.

        It is found on the rows around one row, which are as dense as the whole.
        """
        positions = (brief.rows.x[:, frame.columns] - frame.shift) @ metric.T
        first = distinct_rows(positions)[0]
        if self.form.shape in _SCALE_FREE or len(first) < 2:
            return 1.0 if self.is_textbook else typical_rate(positions)
        near = first[np.argsort(np.sum(positions[first] ** 2, axis=1))[:_WIDTH_SEARCH_POINTS]]
        rows, spacing = brief.rows.take(near), float(np.median(widths.neighbors(points @ metric.T)))
        y = (rows.y - rows.y.mean(axis=0)) / (rows.y.std(axis=0) + 1e-300)
        largest_condition = 1e8 if len(near) == len(points) else 1e6
        best, lowest = 16.0 * spacing**-2, np.inf
        for rate in spacing**-2 * 2.0 ** np.arange(4, -12, -1):
            trial = make_basis(self.form, frame, metric, rows.x[:, frame.columns], rate)
            values, vectors = np.linalg.eigh(design(trial, rows.x, trial.n_tail))
            if np.abs(values).max() > largest_condition * np.abs(values).min():
                break
            inverse = vectors / values @ vectors.T
            if (error := np.sum((inverse @ y / inverse.diagonal()[:, None]) ** 2)) < lowest:
                best, lowest = rate, error
        return float(best)


class RBFEngine(BasisEngine):
    designer_type = RBFDesigner

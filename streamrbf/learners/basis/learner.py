"""RBF networks and kernels as learners."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.dataset import Dataset
from streamrbf.core.learner import Handle, Learner, Steps
from streamrbf.learners.basis import batch, exact, merging, online, reading, scheduling, solving
from streamrbf.learners.basis.building import Scaling, make_basis
from streamrbf.learners.basis.norms import norm_of
from streamrbf.learners.basis.rebuilding import Rebuilt
from streamrbf.learners.basis.reservoir import RESERVOIR_ROWS
from streamrbf.learners.basis.scheduling import SlicedRebuild
from streamrbf.learners.basis.selector import Selector
from streamrbf.learners.basis.solving import Penalty
from streamrbf.learners.basis.state import Expansion, Pilot, Posterior
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

_FIRST_SLOTS = 32
_EMPTY_AXES = ("inputs", "coordinates", "centers", "weights", "latents", "factors", "coupled")


class BasisLearner(Learner[Expansion]):
    state_type = Expansion
    steps = Steps(online.predict, online.find_variance, online.update)
    selector_type: ClassVar[type[Selector]]

    @functools.cached_property
    def selector(self) -> Selector:
        return self.selector_type(self.parameters)

    def start(self) -> None:
        n_features, n_targets = self.sizes.values()
        self._rebuild: SlicedRebuild | None = None
        self.state = model = Expansion(
            features=n_features,
            targets=n_targets,
            slots=_FIRST_SLOTS if n_targets else 0,
            backlog_slots=0,
            priors=0,
            components=1,
            pilot_coordinates=0,
            pilot_centers=0,
            **dict.fromkeys(_EMPTY_AXES, 0),
        )
        model.seed, model.budget = self.parameters["seed"], self.selector.budget
        model.reservoir.limit = self._reservoir_rows()
        if not n_targets:
            model.budget, model.posterior = 0, model.posterior.resized(factors=1)
            return
        basis = self.selector.fixed_basis(n_features)
        model.adaptive = model.early_rebuilds = basis is None
        if basis is None:  # anything will do until the first row has been seen
            columns = np.arange(n_features if self.selector.form.field else 0)
            scaling = Scaling(columns, np.zeros(len(columns)), np.zeros(len(columns)))
            basis = make_basis(
                self.selector.form, scaling, np.eye(len(columns)), np.zeros((0, len(columns))), 1.0
            )
        # The factors wait for `make_ready`, so that a fit does not pay for them.
        weights = np.zeros((basis.n_weights, n_targets // basis.n_components))
        model.basis = basis
        model.posterior = solving.assemble(
            norm_of(basis), self._first_penalty(n_targets), weights, []
        )

    def link(self) -> Handle:
        self.state.is_stacked = self.selector.is_stacked
        return super().link()

    def _reservoir_rows(self) -> int:
        if self.selector.allowance:
            return self.selector.allowance.reservoir_rows(*self.sizes.values())
        return max(RESERVOIR_ROWS, min(2 * self.selector.budget, exact.UNBOUNDED))

    @property
    def most_bytes(self) -> int:
        allowance = self.selector.allowance
        return allowance.most_bytes(*self.sizes.values()) if allowance else 0

    def _first_penalty(self, n_targets: int) -> Penalty:
        ridge = self.selector.ridge
        return self.selector.penalty(1.0 if ridge is None else ridge, n_targets)

    def _prior(self) -> Posterior:
        """The posterior before any row."""
        basis, blank = self.state.basis, self.state.posterior
        penalty = self._first_penalty(len(blank.weights) * basis.n_components)
        norm, strengths = norm_of(basis), blank.strengths.tolist() or [1.0]
        roots = [penalty.root(norm, strength) for strength in strengths]
        return solving.assemble(norm, penalty, blank.weights.T, roots)

    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        if n_targets:
            self.selector.check_room(n_features, n_targets, n_rows)

    def make_ready(self, n_new_rows: int) -> bool:
        model = self.state
        if not len(model.posterior.upper):
            with threads.serial_blas:
                if model.mass:
                    model.adopt(*exact.with_factors(model, self.selector))
                else:
                    model.adopt(model.basis, self._prior())
        if n_new_rows:
            scheduling.compile_rebuilds(model, self.handle, self.example)
            if self._rebuild is not None:  # if it was loaded, repeat the slices that had been done
                self._rebuild.advance(model)
        # Rows past the limit of an exact solve must be refused one by one.
        return n_new_rows > 0 and model.budget < exact.UNBOUNDED

    def maintain(self) -> Callable[[], None] | None:
        model = self.state
        reservoir = model.reservoir
        if len(reservoir.w) == reservoir.count < reservoir.limit:
            model.reservoir = reservoir.resized(slots=min(2 * reservoir.count, reservoir.limit))
        if len(model.basis.points) == model.basis.count < model.budget:
            model.adopt(model.basis, model.posterior)
        if model.basis.count >= model.budget > 0:
            model.adaptive = 1  # from here on the kept points must follow the data
        if model.is_due and not model.rebuilding:
            self._rebuild = SlicedRebuild.begin(model, self.example, self.selector)
        if self._rebuild is not None and (rebuilt := self._rebuild.advance(model)):
            return functools.partial(self._take_over, rebuilt)
        return None

    def _take_over(self, rebuilt: Rebuilt) -> None:
        scheduling.take_over(self.state, rebuilt, self.link(), self.example)
        self._rebuild = None

    def abandon_rebuild(self) -> None:
        """Drop a rebuild that events have overtaken."""
        if self._rebuild is not None:
            self._rebuild.abandon(self.state)
            self._rebuild = None

    # Events on the stream.

    def widen(self) -> None:
        limit = self._reservoir_rows()
        if limit < len(self.state.reservoir.w):
            self.abandon_rebuild()
            self.state = self.state.resized(slots=limit, backlog_slots=0)
        super().widen()
        reservoir = self.state.reservoir
        reservoir.limit, reservoir.count = limit, min(reservoir.count, limit)
        reservoir.latest *= reservoir.latest <= limit

    def place_feature(self, feature: int, value: float) -> None:
        model = self.state
        for rows in (model.reservoir.x, model.backlog.x, model.pilot.points):
            rows[:, feature] = value
        model.early_rebuilds = 2
        scheduling.rejuvenate(model)

    def place_target(self, target: int, value: float) -> None:
        self.abandon_rebuild()
        model, old = self.state, self.state.posterior
        n_targets = max(target + 1, len(old.weights))
        weights = solving.weights_of(model.basis, old)
        weights = np.pad(weights, ((0, 0), (0, n_targets - len(old.weights))))
        solving.add_offset(model.basis, weights, value * np.eye(n_targets)[target])
        # Until the rebuild, every latent target makes do with the least constrained factor.
        root: Any = np.linalg.inv(
            solving.covariance_root(old, model.basis.n_weights, len(old.upper) - 1)
        )
        penalty = self.selector.penalty(old.ridge, n_targets)
        roots = [root] * (1 if penalty.coupling is None else n_targets)
        model.posterior = solving.assemble(norm_of(model.basis), penalty, weights, roots)
        model.posterior.freedom, model.early_rebuilds = old.freedom, 2
        scheduling.rejuvenate(model)

    def place_class(self, target: int) -> None:
        super().place_class(target)
        self.state.reservoir.y[:, target] = 0.0

    def forget(self, factor: float, fresh_rows: int) -> None:
        self.abandon_rebuild()
        model, reservoir = self.state, self.state.reservoir
        factor = min(max(factor, 2 * self.example.mean_weight / max(model.mass, 1e-300)), 1.0)
        model.has_forgotten = 1
        old = reservoir.serials <= reservoir.serial - fresh_rows
        reservoir.freshness[old] *= 0.0 if fresh_rows else factor
        if fresh_rows:  # the model's estimate is a poor stand-in just now
            reservoir.w[old] = np.maximum(0.05 * reservoir.w[old], 1e-4 * self.example.mean_weight)
        model.mass = max(
            factor * model.mass, (reservoir.w * reservoir.freshness)[: reservoir.count].sum()
        )
        reservoir.offered *= factor
        model.age *= factor
        model.noise_rows *= factor
        solving.loosen(model.basis, model.posterior, factor)
        if fresh_rows:
            if model.basis.tail:  # the likeliest change is a shift, which needs no bumps
                model.posterior.diagonal[:, 0] += 1.0 / (factor * self.example.mean_weight)
            model.pilot = Pilot(pilot_coordinates=0, pilot_centers=0, **self.sizes)
            model.early_rebuilds, model.since = (
                3 * model.adaptive,
                min(fresh_rows, reservoir.count // 16),
            )

    def fit(self, data: Dataset, **options: Any) -> Array:
        model = self.state
        model.live = self.example.features.live
        rebuilt, scaled_errors = batch.fit(model, self.selector, data)
        model.basis, model.posterior, model.pilot, *_ = rebuilt
        model.least_noise = model.noise
        if len(model.posterior.upper):
            model.adopt(model.basis, model.posterior)
        return scaled_errors

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        self.abandon_rebuild()
        super().reorder(features, targets)
        merging.follow_order(self.state, list(features), list(targets))

    def merge(self, shards: Sequence[Self]) -> Array | None:
        return merging.merge(self, self.selector, shards)

    # Reading.

    def jacobian(self) -> Array:
        basis, slopes = self.state.basis, super().jacobian()
        known = reading.jacobian(basis, solving.weights_of(basis, self.state.posterior))
        slopes[: len(known), basis.features] = known
        return slopes

    def terms(self) -> tuple[list[str], Array, Array]:
        basis = self.state.basis
        weights = solving.weights_of(basis, self.state.posterior)
        names, heights, values = reading.terms(basis, weights)
        return names, heights, np.pad(values, ((0, 0), (0, len(self.example.y) - values.shape[1])))

    # Storing.

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self._rebuild.snapshot.nbytes if self._rebuild else 0)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        snapshot = self._rebuild.snapshot.to_arrays("snapshot.") if self._rebuild else {}
        return {**super().to_arrays(), **snapshot}

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().load_arrays(arrays)
        if self.state.rebuilding:
            snapshot = Expansion.from_arrays(arrays, {}, "snapshot.")
            if len(snapshot.live) > len(self.example.x) or len(snapshot.noise) > len(
                self.example.y
            ):
                raise ValueError("the rebuild under way has more columns than the model")
            self._rebuild = SlicedRebuild(snapshot, self.selector)

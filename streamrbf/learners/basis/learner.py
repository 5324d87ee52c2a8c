"""RBF networks and kernels as learners: schedules rebuilds between the compiled steps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.basis import batch, derivatives, exact, merging, online, solving
from streamrbf.learners.basis.building import Frame, make_basis, penalty_root
from streamrbf.learners.basis.designer import Designer
from streamrbf.learners.basis.rebuilding import Rebuilt
from streamrbf.learners.basis.sampling import SAMPLE_ROWS
from streamrbf.learners.basis.slicing import SlicedRebuild, compile_rebuilds
from streamrbf.learners.basis.solving import Penalty
from streamrbf.learners.basis.state import (
    BACKLOG_ROWS,
    LINEAR_TAIL,
    Basis,
    Draft,
    Expansion,
    Posterior,
)
from streamrbf.learners.dataset import Dataset
from streamrbf.learners.protocol import Example, Learner
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

_FIRST_SLOTS = 256
_AT_ONCE = 32  # a rebuild from no more rows than this is not spread out
_EMPTY_AXES = [
    "inputs",
    "coordinates",
    "centers",
    "weights",
    "latents",
    "factors",
    "coupled",
    "priors",
]


class BasisLearner(Learner[Expansion]):
    state_type = Expansion
    steps = online.predict, online.find_variance, online.update
    designer_type: ClassVar[type[Designer]]

    def __init__(self, parameters: Mapping[str, Any], example: Example) -> None:
        self.designer = self.designer_type(parameters)
        super().__init__(parameters, example)

    @property
    def is_textbook(self) -> bool:
        return self.designer.is_textbook

    def start(self) -> None:
        n_features, n_targets = self.sizes.values()
        self._rebuild: SlicedRebuild | None = None
        self.state = model = Expansion(
            features=n_features,
            targets=n_targets,
            slots=_FIRST_SLOTS if n_targets else 0,
            backlog_slots=BACKLOG_ROWS,
            components=1,
            draft_coordinates=0,
            draft_centers=0,
            **dict.fromkeys(_EMPTY_AXES, 0),
        )
        model.seed, model.budget = self.parameters["seed"], self.designer.budget
        model.sample.limit = max(SAMPLE_ROWS, min(2 * model.budget, exact.UNBOUNDED))
        if not n_targets:
            model.budget, model.posterior = 0, model.posterior.resized(factors=1)
            return
        basis = self.designer.fixed_basis(n_features)
        model.adaptive = model.hurry = basis is None
        if basis is None:  # anything will do until the first row has been seen
            columns = np.arange(n_features if self.designer.form.field else 0)
            frame = Frame(columns, np.zeros(len(columns)), np.zeros(len(columns)))
            basis = make_basis(
                self.designer.form, frame, np.eye(len(columns)), np.zeros((0, len(columns))), 1.0
            )
        # The factors wait for `make_ready`, so that a fit does not pay for them.
        weights = np.zeros((basis.n_weights, n_targets // basis.n_components))
        model.basis = basis
        model.posterior = solving.assemble(basis, self._first_penalty(n_targets), weights, [], None)

    def _first_penalty(self, n_targets: int) -> Penalty:
        ridge = self.designer.ridge
        return self.designer.penalty(1.0 if ridge is None else ridge, n_targets)

    def _prior(self) -> Posterior:
        """The posterior before any row."""
        basis, blank = self.state.basis, self.state.posterior
        penalty = self._first_penalty(len(blank.weights) * basis.n_components)
        kernel_root, strengths = penalty_root(basis), blank.strengths.tolist() or [1.0]
        roots = [penalty.root(basis, kernel_root, strength) for strength in strengths]
        return solving.assemble(basis, penalty, blank.weights.T, roots, kernel_root)

    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        if n_targets:
            self.designer.check_room(n_features, n_targets, n_rows)

    def make_ready(self, n_new_rows: int) -> bool:
        model = self.state
        if not len(model.posterior.upper):
            with threads.serial_blas:
                if model.mass:
                    _adopt(model, *exact.with_factors(model, self.designer))
                else:
                    _adopt(model, model.basis, self._prior())
        if n_new_rows:
            compile_rebuilds(model)
            if self._rebuild is not None and not self._rebuild.slices_done:
                with threads.serial_blas:  # it was loaded: do again the slice that each row had
                    self._rebuild.advance_to(model.backlog.count + 1)
        # Rows past the limit of an exact solve must be refused one by one.
        return n_new_rows > 0 and model.budget < exact.UNBOUNDED

    # Rebuilds.

    def serve(self) -> Callable[[], None] | None:
        model = self.state
        sample = model.sample
        if len(sample.w) == sample.count < sample.limit:
            model.sample = sample.resized(slots=min(2 * sample.count, sample.limit))
        if len(model.basis.points) == model.basis.count < model.budget:
            _adopt(model, model.basis, model.posterior)
        if model.basis.count >= model.budget > 0:
            model.adaptive = 1  # from here on the kept points must follow the data
        if model.is_due and not model.rebuilding:
            self._begin_rebuild()
        if self._rebuild is not None:
            at_once = sample.count <= _AT_ONCE or model.backlog.count == BACKLOG_ROWS
            n_slices = math.inf if at_once else self._rebuild.slices_done + 1
            with threads.serial_blas:
                if rebuilt := self._rebuild.advance_to(n_slices):
                    return functools.partial(self._take_over, rebuilt)
        return None

    def _begin_rebuild(self) -> None:
        model = self.state
        model.live, model.forgetting = self.example.features.live, self.example.forgetting
        self._rebuild = SlicedRebuild(model.copy(), self.designer)
        if model.strangers > 0.05 * model.since:
            self._renew_sample()
        model.rebuilding, model.since, model.strangers = 1, 0.0, 0.0
        model.hurry = max(model.hurry - 1, 0)

    def _take_over(self, rebuilt: Rebuilt) -> None:
        model = self.state
        model.draft = rebuilt.draft.resized(**self.sizes)
        _adopt(model, rebuilt.basis, rebuilt.posterior)
        online.catch_up(model, self.example.forgetting)
        model.rebuilds += 1
        model.farthest, model.least_noise = model.basis.reach, model.noise
        self._end_rebuild()

    def _end_rebuild(self) -> None:
        model = self.state
        model.rebuilding = model.backlog.count = model.backlog.latest = 0
        self._rebuild = None

    def abandon_rebuild(self) -> None:
        """Drop a rebuild that events have overtaken. It is due again at the next row."""
        if self._rebuild is not None:
            model, snapshot = self.state, self._rebuild.snapshot
            model.since, model.strangers = model.since + snapshot.since, snapshot.strangers
            model.hurry = max(model.hurry, snapshot.hurry)
            self._end_rebuild()

    # Events on the stream.

    def place_feature(self, feature: int, value: float) -> None:
        model = self.state
        for rows in (model.sample.x, model.backlog.x, model.draft.points):
            rows[:, feature] = value
        model.hurry = 2
        self._renew_sample()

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
        penalty = self.designer.penalty(old.ridge, n_targets)
        roots = [root] * (1 if penalty.coupling is None else n_targets)
        model.posterior = solving.assemble(
            model.basis, penalty, weights, roots, penalty_root(model.basis)
        )
        model.posterior.freedom, model.hurry = old.freedom, 2
        self._renew_sample()

    def _renew_sample(self) -> None:
        """Let new rows into the sample, and rebuild as often as for a young stream."""
        model = self.state
        model.age, model.since = (
            min(model.age, model.sample.count),
            min(model.since, model.sample.count // 16),
        )
        model.sample.offered = min(model.sample.offered, model.sample.count)

    def forget(self, factor: float, fresh_rows: int) -> None:
        self.abandon_rebuild()
        model, sample = self.state, self.state.sample
        factor = min(max(factor, 2 * self.example.mean_weight / max(model.mass, 1e-300)), 1.0)
        model.has_forgotten = 1
        old = sample.born <= sample.serial - fresh_rows
        sample.freshness[old] *= 0.0 if fresh_rows else factor
        if fresh_rows:  # the model's estimate is a poor stand-in just now
            sample.w[old] = np.maximum(0.05 * sample.w[old], 1e-4 * self.example.mean_weight)
        model.mass = max(factor * model.mass, (sample.w * sample.freshness)[: sample.count].sum())
        sample.offered *= factor
        model.age *= factor
        model.noise_rows *= factor
        solving.loosen(model.basis, model.posterior, factor)
        if fresh_rows:
            model.draft = Draft(draft_coordinates=0, draft_centers=0, **self.sizes)
            model.hurry, model.since = 3 * model.adaptive, min(fresh_rows, sample.count // 16)

    def fit(self, data: Dataset, **options: Any) -> Array:
        model = self.state
        model.live = self.example.features.live
        rebuilt, scaled_errors = batch.fit(model, self.designer, data)
        model.basis, model.posterior, model.draft = rebuilt
        model.least_noise = model.noise
        if len(model.posterior.upper):
            _adopt(model, model.basis, model.posterior)
        return scaled_errors

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        self.abandon_rebuild()
        super().reorder(features, targets)
        merging.follow_order(self.state, list(features), list(targets))

    def merge(self, shards: Sequence[Self]) -> Array | None:
        return merging.merge(self, shards)

    # Reading.

    def jacobian(self) -> Array:
        basis, slopes = self.state.basis, super().jacobian()
        known = derivatives.jacobian(basis, solving.weights_of(basis, self.state.posterior))
        slopes[: len(known), basis.features] = known
        return slopes

    def terms(self) -> tuple[list[str], Array, Array]:
        basis, size = self.state.basis, self.state.basis.n_components
        activations = basis.activations[:, : basis.n_weights].T
        products = activations * solving.weights_of(basis, self.state.posterior)
        centers = products[basis.n_tail :].reshape(basis.count, size, products.shape[1]).sum(axis=1)
        terms = np.vstack([products[: basis.n_tail].sum(axis=0), centers])
        names = ["linear tail" if basis.tail == LINEAR_TAIL else "tail"]
        names += [f"centre {center}" for center in range(basis.count)]
        heights = basis.values[: basis.count] if basis.field else activations[basis.n_tail :, 0]
        return (
            names,
            np.r_[1.0, heights],
            np.pad(terms, ((0, 0), (0, len(self.example.y) - terms.shape[1]))),
        )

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
            self._rebuild = SlicedRebuild(snapshot, self.designer)


def _adopt(model: Expansion, basis: Basis, posterior: Posterior) -> None:
    """Put a basis and its weights in place, with room for a kernel that is still growing."""
    if len(basis.points) == basis.count < model.budget:
        basis = basis.resized(centers=min(model.budget, basis.count + max(32, basis.count // 2)))
        posterior = posterior.resized(weights=basis.capacity)
    model.basis, model.posterior = basis, posterior

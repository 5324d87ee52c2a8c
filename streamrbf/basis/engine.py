"""The engine of RBF networks and kernels: schedules rebuilds between the compiled steps."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.basis import batch, derivatives, exact, online, solving
from streamrbf.basis.building import Frame, make_basis, penalty_root
from streamrbf.basis.designer import Designer
from streamrbf.basis.online import Regression
from streamrbf.basis.rebuilding import Rebuilt
from streamrbf.basis.sampling import SAMPLE_ROWS
from streamrbf.basis.slicing import SlicedRebuild, compile_rebuilds
from streamrbf.basis.solving import Penalty
from streamrbf.basis.state import BACKLOG_ROWS, LINEAR_TAIL, Basis, Draft, Posterior
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Dataset
from streamrbf.stream.engine import Engine
from streamrbf.stream.state import Stream

_RECALLED_ROWS = 2040  # not a power of two, at which the features' rows would share cache sets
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


class BasisEngine(Engine[Regression]):
    learner_type = Regression
    designer_type: ClassVar[type[Designer]]

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.designer = self.designer_type(parameters)
        self.recalled_rows = 0 if self.designer.form.field else _RECALLED_ROWS
        super().__init__(parameters)

    @property
    def is_textbook(self) -> bool:
        return self.designer.is_textbook

    def new_stream(self, n_features: int, n_targets: int) -> Stream:
        stream = super().new_stream(n_features, n_targets)
        stream.level.tied = bool(self.designer.form.field)
        return stream

    def new_learner(self, n_features: int, n_targets: int) -> Regression:
        self._rebuild: SlicedRebuild | None = None
        model = Regression(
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
            return model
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
        return model

    def _first_penalty(self, n_targets: int) -> Penalty:
        ridge = self.designer.ridge
        return self.designer.penalty(1.0 if ridge is None else ridge, n_targets)

    def _prior(self) -> Posterior:
        """The posterior before any row."""
        basis, blank = self.learner.basis, self.learner.posterior
        penalty = self._first_penalty(len(blank.weights) * basis.n_components)
        kernel_root, strengths = penalty_root(basis), blank.strengths.tolist() or [1.0]
        roots = [penalty.root(basis, kernel_root, strength) for strength in strengths]
        return solving.assemble(basis, penalty, blank.weights.T, roots, kernel_root)

    def check_room(self, n_features: int, n_targets: int, n_new_rows: int) -> None:
        if n_targets:
            self.designer.check_room(n_features, n_targets, self.stream.rows + n_new_rows)

    def make_ready(self, n_new_rows: int) -> None:
        model = self.learner
        if n_new_rows:
            self.check_room(*self.shape, n_new_rows)
        if not len(model.posterior.upper):
            with threads.serial_blas:
                if model.mass:
                    _adopt(model, *exact.with_factors(model, self.designer))
                else:
                    _adopt(model, model.basis, self._prior())
            self.stream.estimated = 0
        if n_new_rows:
            compile_rebuilds(model, self.stream)
            if self._rebuild is not None and not self._rebuild.slices_done:
                with threads.serial_blas:  # it was loaded: do again the slice that each row had
                    self._rebuild.advance_to(model.backlog.count + 1)
            # Rows past the limit of an exact solve must be refused one by one.
            self.is_ready = len(self.stream.y) > 0 and model.budget < exact.UNBOUNDED

    def _columns(self) -> dict[str, int]:
        return dict(zip(("features", "targets"), self.shape, strict=True))

    # Rebuilds.

    def serve_learner(self) -> None:
        model = self.learner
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
                    self._take_over(rebuilt)

    def _begin_rebuild(self) -> None:
        model = self.learner
        model.live, model.forgetting = self.stream.features.live, self.stream.forgetting
        self._rebuild = SlicedRebuild(model.copy(), self.designer)
        if model.strangers > 0.05 * model.since:
            self._renew_sample()
        model.rebuilding, model.since, model.strangers = 1, 0.0, 0.0
        model.hurry = max(model.hurry - 1, 0)

    def _take_over(self, rebuilt: Rebuilt) -> None:
        model = self.learner
        model.draft = rebuilt.draft.resized(**self._columns())
        with self.keeping_level():
            _adopt(model, rebuilt.basis, rebuilt.posterior)
            online.catch_up(model, self.stream.forgetting)
        model.rebuilds += 1
        model.farthest, model.least_noise = model.basis.reach, model.noise
        self._end_rebuild()

    def _end_rebuild(self) -> None:
        model = self.learner
        model.rebuilding = model.backlog.count = model.backlog.latest = 0
        self._rebuild = None

    def abandon_rebuild(self) -> None:
        """Drop a rebuild that events have overtaken. It is due again at the next row."""
        if self._rebuild is not None:
            model, snapshot = self.learner, self._rebuild.snapshot
            model.since, model.strangers = model.since + snapshot.since, snapshot.strangers
            model.hurry = max(model.hurry, snapshot.hurry)
            self._end_rebuild()

    # Events on the stream.

    def place_feature(self, feature: int, value: float) -> None:
        model = self.learner
        for rows in (model.sample.x, model.backlog.x, model.draft.points):
            rows[:, feature] = value
        model.hurry = 2
        self._renew_sample()

    def place_target(self, target: int, value: float) -> None:
        self.abandon_rebuild()
        model, old = self.learner, self.learner.posterior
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
        model = self.learner
        model.age, model.since = (
            min(model.age, model.sample.count),
            min(model.since, model.sample.count // 16),
        )
        model.sample.offered = min(model.sample.offered, model.sample.count)

    def fade(self, factor: float, fresh_rows: int) -> None:
        self.abandon_rebuild()
        model, sample = self.learner, self.learner.sample
        factor = min(max(factor, 2 * self.stream.mean_weight / max(model.mass, 1e-300)), 1.0)
        old = sample.born <= sample.serial - fresh_rows
        sample.freshness[old] *= 0.0 if fresh_rows else factor
        if fresh_rows:  # the model's estimate is a poor stand-in just now
            sample.w[old] = np.maximum(0.05 * sample.w[old], 1e-4 * self.stream.mean_weight)
        model.mass = max(factor * model.mass, (sample.w * sample.freshness)[: sample.count].sum())
        sample.offered *= factor
        model.age *= factor
        model.noise_rows *= factor
        solving.loosen(model.basis, model.posterior, factor)
        if fresh_rows:
            model.draft = Draft(draft_coordinates=0, draft_centers=0, **self._columns())
            model.hurry, model.since = 3 * model.adaptive, min(fresh_rows, sample.count // 16)

    def fit_learner(self, data: Dataset, **options: Any) -> Array:
        model = self.learner
        model.live = self.stream.features.live
        rebuilt, scaled_errors = batch.fit(model, self.designer, data)
        model.basis, model.posterior, model.draft = rebuilt
        model.least_noise = model.noise
        if len(model.posterior.upper):
            _adopt(model, model.basis, model.posterior)
        self.install(self.stream, model)
        return scaled_errors

    # Reading.

    def jacobian(self) -> Array:
        basis, slopes = self.learner.basis, np.zeros(self.shape[::-1])
        known = derivatives.jacobian(basis, solving.weights_of(basis, self.learner.posterior))
        slopes[: len(known), basis.features] = known
        return slopes

    def contributions(self) -> tuple[list[str], Array, Array]:
        basis, size = self.learner.basis, self.learner.basis.n_components
        activations = basis.activations[:, : basis.n_weights].T
        products = activations * solving.weights_of(basis, self.learner.posterior)
        centers = products[basis.n_tail :].reshape(basis.count, size, products.shape[1]).sum(axis=1)
        terms = np.vstack([products[: basis.n_tail].sum(axis=0), centers])
        names = ["linear tail" if basis.tail == LINEAR_TAIL else "tail"]
        names += [f"centre {center}" for center in range(basis.count)]
        heights = basis.values[: basis.count] if basis.field else activations[basis.n_tail :, 0]
        return (
            names,
            np.r_[1.0, heights],
            np.pad(terms, ((0, 0), (0, self.shape[1] - terms.shape[1]))),
        )

    # Storing.

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self._rebuild.snapshot.nbytes if self._rebuild else 0)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        snapshot = self._rebuild.snapshot.to_arrays("snapshot.") if self._rebuild else {}
        return {**super().to_arrays(), **snapshot}

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]) -> None:
        super().load_arrays(arrays, sizes)
        if self.learner.rebuilding:
            snapshot = Regression.from_arrays(arrays, {}, "snapshot.")
            if len(snapshot.live) > self.shape[0] or len(snapshot.noise) > self.shape[1]:
                raise ValueError("the rebuild under way has more columns than the model")
            self._rebuild = SlicedRebuild(snapshot, self.designer)


def _adopt(model: Regression, basis: Basis, posterior: Posterior) -> None:
    """Put a basis and its weights in place, with room for a kernel that is still growing."""
    if len(basis.points) == basis.count < model.budget:
        basis = basis.resized(centers=min(model.budget, basis.count + max(32, basis.count // 2)))
        posterior = posterior.resized(weights=basis.capacity)
    model.basis, model.posterior = basis, posterior

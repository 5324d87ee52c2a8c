"""The NGnet as a learner."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Learner, Steps
from streamrbf.learners.ngnet import batch, fitting, gates, growth, inputs, linear, merging
from streamrbf.learners.ngnet.maximise import NO_RELEVANCE
from streamrbf.learners.ngnet.online import STEPS, Network
from streamrbf.learners.ngnet.screening import Screening
from streamrbf.numerics.compile.jit import prepare
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array

DEFAULT_OPTIONS: dict[str, Any] = {"max_iter": 100, "tol": 1e-4, "n_init": 3}
_YOUNG_ROWS = 512  # a stream that turns wide this early chooses all its inputs afresh
_SCREENED_ROWS = 8192  # by `fit`


class NGnet(Learner[Network]):
    """Its parameters are `n_units`, `seed` and, optionally, `share`.

    With that, it has only as many units as fit in that share of `max_size` MiB, but at least one.
    """

    name, state_type, steps = "ngnet", Network, Steps(*STEPS)

    def start(self) -> None:
        n_features = len(self.example.x)
        self._start_on(range(n_features if n_features <= inputs.MOST_INPUTS else 0))

    def _start_on(self, columns: Sequence[int]) -> None:
        limit = self._most_units(len(columns))
        network = Network(units=min(limit, WIDTH), iterations=0, inputs=len(columns), **self.sizes)
        network.limit, network.columns[:] = limit, columns
        network.restore()
        self.state = network

    def _most_units(self, n_inputs: int) -> int:
        if "share" not in self.parameters:
            return int(self.parameters["n_units"])
        fixed, per_unit = self._count_bytes(n_inputs)
        n_bytes = self.parameters["share"] * self.parameters["max_size"] * 2**20
        return int(np.clip((n_bytes - fixed) / per_unit, 1, self.parameters["n_units"]))

    def _count_bytes(self, n_inputs: int) -> tuple[int, int]:
        """What it takes apart from its units, and for each of those."""
        n_features, n_targets = self.sizes.values()
        # A wide stream keeps room for all the inputs that it may choose.
        padded = -(-max(n_inputs, min(n_features, inputs.MOST_INPUTS)) // WIDTH) * WIDTH
        per_unit = 32 * (padded + 3) * (padded + n_targets + 1)
        linear_and_screening = 8 * (n_features + WIDTH) * (n_targets + 80)
        # Working space, and the empty places among the last eight, are worth three units.
        return linear_and_screening + 3 * per_unit, per_unit

    @property
    def most_bytes(self) -> int:
        fixed, per_unit = self._count_bytes(0)
        return (fixed + self._most_units(0) * per_unit) * ("share" in self.parameters)

    def make_ready(self, n_new_rows: int) -> bool:
        if n_new_rows and not gates.publish_all.signatures:  # type: ignore[attr-defined]
            prepare(gates.publish_all, self.state)  # now, and not when the network first grows
        return n_new_rows > 0

    def widen(self) -> None:
        network, n_features = self.state, len(self.example.x)
        was_narrow, is_narrow = (n <= inputs.MOST_INPUTS for n in (network.n_features, n_features))
        if was_narrow and not is_narrow and self.example.rows < _YOUNG_ROWS:
            self.start()
            return
        columns = np.arange(n_features) if is_narrow else network.columns
        limit, room = self._most_units(len(columns)), len(network.center)
        if limit < network.count:  # the units that have seen least give way
            network.reorder({"units": np.argsort(-network.received, kind="stable")})
            network.count = limit
        self.state = network.resized(units=min(room, limit), inputs=len(columns), **self.sizes)
        self.state.limit, self.state.columns[:] = limit, columns

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        network = self.state
        network.reorder({"features": features, "targets": targets})
        network.columns[:] = np.argsort(features)[network.columns]
        self.state = inputs.select(network, self.example, sorted(network.columns))

    def maintain(self) -> None:
        network = self.state
        if network.count == len(network.center) < network.limit:
            self.state = network.resized(units=min(2 * network.count, network.limit))
        if network.screening.is_due and (chosen := inputs.review(self.state, self.example)):
            self.state = inputs.select(self.state, self.example, chosen)

    def place_feature(self, feature: int, value: float) -> None:
        network = self.state
        j = network.columns == feature
        network.moments.mean_x[:, j] = network.center[:, j] = value
        network.relevance[j] = NO_RELEVANCE
        network.restore()

    def place_target(self, target: int, value: float) -> None:
        network = self.state
        network.moments.mean_y[:, target] = network.intercept[:, target] = value
        network.restore()
        self._discount(0.0)

    def forget(self, factor: float, fresh_rows: int) -> None:
        network = self.state
        if fresh_rows:
            # Growing again from one unit is quicker than retraining many small ones.
            self._start_on(network.columns[: inputs.MOST_INPUTS].tolist())
        else:
            network.linear.age *= factor
            self._discount(factor)

    def _discount(self, factor: float) -> None:
        network = self.state
        weight, size = network.moments.weight, network.varying + 1
        network.moments.weight = np.maximum(factor * weight, np.minimum(weight, size))
        network.age *= factor
        network.curvature *= factor
        first_review = growth.FIRST_REVIEW * size
        network.next_review = np.maximum(factor * network.next_review, first_review)

    def fit(self, data: Dataset, **options: Any) -> Array:
        random, options = np.random.default_rng(self.parameters["seed"]), DEFAULT_OPTIONS | options
        if not self.state.is_wide:
            self.state, errors = fitting.fit(self.state, self.example, data, random, **options)
            return errors
        # A pass of online learning chooses the inputs, and leaves a residual for the linear part.
        pilot = type(self)().join(self.parameters, self.example.copy())
        pilot.example.rows, pilot.example.forgetting, pilot.example.detects_change = 0, 1.0, 1
        rows = data.at_hand.take(random.permutation(data.at_hand.size)[:_SCREENED_ROWS])
        pilot.learn_rows(rows)
        columns = pilot.state.columns
        pilot.state.linear = part = linear.Linear(**self.sizes)
        rows = data.at_hand.at_most(4 * _SCREENED_ROWS, random)
        residuals = rows._replace(y=rows.y - pilot.predict_rows(rows.x)[0])
        optimism = linear.fit(part, self.example, residuals, columns)

        narrow = self._narrowed(columns)
        errors = narrow.fit(data.map(functools.partial(inputs.rows_of, columns, part)), **options)
        self._adopt(narrow, columns, part)
        return optimism * errors

    def merge(self, shards: Sequence[Self]) -> None:
        if not self.state.is_wide:
            merging.merge(self, shards)
            return
        columns = inputs.most_relevant([shard.state for shard in shards])
        networks = [inputs.select(shard.state, shard.example, columns) for shard in shards]
        part = linear.pooled([n.linear for n in networks], [shard.example for shard in shards])
        for network, shard in zip(networks, shards, strict=True):
            center = shard.example.features.mean
            gap = network.linear.at(center) - part.at(center)
            network.intercept += gap
            network.moments.mean_y += gap
        narrow = self._narrowed(columns)
        narrow.merge([s._narrowed(columns, n) for s, n in zip(shards, networks, strict=True)])
        self._adopt(narrow, columns, part)

    def _narrowed(self, columns: Any, network: Network | None = None) -> Self:
        """A learner whose only features are `columns`, with that network's units if given."""
        example = self.example.copy()
        example.reorder({"features": [*columns, *np.delete(range(len(example.x)), columns)]})
        parameters = {"n_units": self._most_units(len(columns)), "seed": self.parameters["seed"]}
        narrow = type(self)().join(parameters, example.resized(features=len(columns)))
        if network is not None:
            narrow.state = network.resized(features=len(columns))
            narrow.state.columns[:] = range(len(columns))
        return narrow

    def _adopt(self, narrow: Self, columns: Any, part: linear.Linear) -> None:
        self.state = network = narrow.state.resized(**self.sizes)
        network.columns[:], network.linear = columns, part
        network.screening = Screening(**self.sizes)

    def log_likelihood(self, rows: Rows) -> float:
        network, learner = self.state, self
        if network.is_wide:
            learner = self._narrowed(network.columns, network)
            rows = inputs.rows_of(network.columns, network.linear, rows)
        found = batch.expectations(learner.state, learner.example, Dataset(rows))
        return float(found.log_likelihood / found.weight)

    def units(self, features: Sequence[int]) -> tuple[Array, Array, Array, Array]:
        """Centres, covariances, slopes and intercepts over all the features, in this order."""
        network, count, d = self.state, self.state.count, len(features)
        at, part = np.argsort(features)[network.columns], network.linear
        centers = np.tile(self.example.features.mean[features], (count, 1))
        centers[:, at] = network.center[:count]
        covariances = np.zeros((count, d, d))
        covariances[:, at[:, None], at] = inputs.covariances(network)
        slopes = np.tile(part.trusted_slopes()[:, features], (count, 1, 1))
        slopes[:, :, at] += network.slopes[:count]
        rises = np.einsum("itj,ij->it", network.slopes[:count], network.center[:count])
        return (
            centers,
            covariances,
            slopes,
            network.intercept[:count] - rises + part.at(np.zeros(d)),
        )

    def jacobian(self) -> Array:
        network, count = self.state, self.state.count
        gate, whitener = network.gate[:count], network.whitener[:count]
        whitened = np.einsum("ijk,ik->ij", whitener, network.x - network.center[:count])
        log_gate_slopes = -np.einsum("ijk,ij->ik", whitener, whitened)
        dissent = network.local[:, :count] - self.state.estimate[:, None]
        slopes = network.linear.trusted_slopes()
        slopes[:, network.columns] += np.einsum("i,itj->tj", gate, network.slopes[:count])
        slopes[:, network.columns] += (dissent * gate) @ log_gate_slopes
        return slopes

    def terms(self) -> tuple[list[str], Array, Array]:
        network, count = self.state, self.state.count
        gate = network.gate[:count]
        return [f"unit {unit}" for unit in range(count)], gate, (network.local[:, :count] * gate).T

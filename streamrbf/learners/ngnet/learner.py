"""The NGnet as a learner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamrbf.learners import limits
from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.learners.ngnet import batch, gates, growth, merging
from streamrbf.learners.ngnet.maximise import NO_RELEVANCE
from streamrbf.learners.ngnet.online import STEPS, Network
from streamrbf.learners.protocol import Learner
from streamrbf.numerics.jit import prepare
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array

DEFAULT_OPTIONS: dict[str, Any] = {"max_iter": 100, "tol": 1e-4, "n_init": 3}


class NGnet(Learner[Network]):
    state_type = Network
    steps = STEPS

    def start(self) -> None:
        limit = self.parameters["n_units"]
        network = Network(units=min(limit, WIDTH), iterations=0, **self.sizes)
        network.limit = limit
        network.restore()
        self.state = network

    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        n_units = self.parameters["n_units"]
        limits.check_bytes(
            4 * n_units * (n_features + 2) * (n_features + n_targets),
            f"an NGnet of {n_units} units over {n_features} features",
            "lower n_units, or select fewer features",
        )

    def make_ready(self, n_new_rows: int) -> bool:
        if n_new_rows and not gates.publish_all.signatures:  # type: ignore[attr-defined]
            prepare(gates.publish_all, self.state)  # now, and not when the network first grows
        return n_new_rows > 0

    def serve(self) -> None:
        network = self.state
        self.state = network.resized(units=min(2 * network.count, network.limit))

    def place_feature(self, feature: int, value: float) -> None:
        network = self.state
        network.moments.mean_x[:, feature] = network.center[:, feature] = value
        network.relevance[feature] = NO_RELEVANCE
        network.restore()

    def place_target(self, target: int, value: float) -> None:
        network = self.state
        network.moments.mean_y[:, target] = network.intercept[:, target] = value
        network.restore()
        self.forget(0.0, 0)

    def forget(self, factor: float, fresh_rows: int) -> None:
        network = self.state
        if fresh_rows:
            # Growing again from one unit is quicker than retraining many small ones.
            self.start()
            return
        weight, size = network.moments.weight, network.varying + 1
        network.moments.weight = np.maximum(factor * weight, np.minimum(weight, size))
        network.age *= factor
        network.curvature *= factor
        first_review = growth.FIRST_REVIEW * size
        network.next_review = np.maximum(factor * network.next_review, first_review)

    def fit(self, data: Dataset, **options: Any) -> Array:
        random, options = np.random.default_rng(self.parameters["seed"]), DEFAULT_OPTIONS | options
        self.state, scaled_errors = batch.fit(self.state, self.example, data, random, **options)
        return scaled_errors

    def merge(self, shards: Sequence[Self]) -> None:
        merging.merge(self, shards)

    def log_likelihood(self, rows: Rows) -> float:
        found = batch.expectations(self.state, self.example, Dataset(rows))
        return float(found.log_likelihood / found.weight)

    def covariances(self) -> Array:
        """Each gate's Σ, with zeros for the features that the gates leave out."""
        whitener = self.state.whitener[: self.state.count]
        unused = np.eye(whitener.shape[1]) * (whitener == 0)
        root = np.linalg.inv(whitener + unused) - unused
        return root @ root.swapaxes(1, 2)

    def jacobian(self) -> Array:
        network, count = self.state, self.state.count
        gate, whitener = network.gate[:count], network.whitener[:count]
        whitened = np.einsum("ijk,ik->ij", whitener, self.example.x - network.center[:count])
        log_gate_slopes = -np.einsum("ijk,ij->ik", whitener, whitened)
        dissent = network.local[:, :count] - self.state.estimate[:, None]
        blended_slopes = np.einsum("i,itj->tj", gate, network.slopes[:count])
        return blended_slopes + (dissent * gate) @ log_gate_slopes

    def terms(self) -> tuple[list[str], Array, Array]:
        network, count = self.state, self.state.count
        gate = network.gate[:count]
        return [f"unit {unit}" for unit in range(count)], gate, (network.local[:, :count] * gate).T

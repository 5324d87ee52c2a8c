"""The NGnet's engine."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamrbf import limits, parameters
from streamrbf.ngnet import batch, gates, growth
from streamrbf.ngnet.maximise import NO_RELEVANCE
from streamrbf.ngnet.online import Network
from streamrbf.numerics.jit import prepare
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Dataset, Rows
from streamrbf.stream.engine import Engine

DEFAULT_OPTIONS: dict[str, Any] = {"max_iter": 100, "tol": 1e-4, "n_init": 3}
_OPTION_RULES: dict[str, parameters.Rule] = {
    "max_iter": (parameters.integer(1),),
    "tol": (parameters.NOT_NEGATIVE,),
    "n_init": (parameters.integer(1),),
}


class NGnetEngine(Engine[Network]):
    learner_type = Network
    recalled_rows = 504

    def new_learner(self, n_features: int, n_targets: int) -> Network:
        limit = self.parameters["n_units"]
        network = Network(
            units=min(limit, WIDTH), features=n_features, targets=n_targets, iterations=0
        )
        network.limit = limit
        network.restore()
        return network

    def check_room(self, n_features: int, n_targets: int, n_new_rows: int) -> None:
        n_units = self.parameters["n_units"]
        limits.check_bytes(
            4 * n_units * (n_features + 2) * (n_features + n_targets),
            f"an NGnet of {n_units} units over {n_features} features",
            "lower n_units, or select fewer features",
        )

    def make_ready(self, n_new_rows: int) -> None:
        if n_new_rows and not self.is_ready:
            prepare(gates.publish_all, self.learner)  # now, and not when the network first grows
        super().make_ready(n_new_rows)

    def serve_learner(self) -> None:
        network = self.learner
        self.install(self.stream, network.resized(units=min(2 * network.count, network.limit)))

    def place_feature(self, feature: int, value: float) -> None:
        network = self.learner
        network.moments.mean_x[:, feature] = network.center[:, feature] = value
        network.relevance[feature] = NO_RELEVANCE
        network.restore()

    def place_target(self, target: int, value: float) -> None:
        network = self.learner
        network.moments.mean_y[:, target] = network.intercept[:, target] = value
        network.restore()
        self.fade(0.0, 0)

    def fade(self, factor: float, fresh_rows: int) -> None:
        network = self.learner
        if fresh_rows:
            # Growing again from one unit is quicker than retraining many small ones.
            self.start(self.stream)
            return
        weight, size = network.moments.weight, network.varying + 1
        network.moments.weight = np.maximum(factor * weight, np.minimum(weight, size))
        network.age *= factor
        network.curvature *= factor
        first_review = growth.FIRST_REVIEW * size
        network.next_review = np.maximum(factor * network.next_review, first_review)

    def fit_learner(self, data: Dataset, **options: Any) -> Array:
        options = {**DEFAULT_OPTIONS, **options}
        parameters.check_all(options, _OPTION_RULES)
        random = np.random.default_rng(self.parameters["seed"])
        network, scaled_errors = batch.fit(self.learner, self.stream, data, random, **options)
        self.install(self.stream, network)
        return scaled_errors

    def log_likelihood(self, rows: Rows) -> float:
        x = np.where(np.isnan(rows.x), self.stream.stand_ins(), rows.x)
        found = batch.expectations(self.learner, self.stream, Dataset(rows._replace(x=x)))
        return float(found.log_likelihood / found.weight)

    def covariances(self) -> Array:
        """Each gate's Σ, with zeros for the features that the gates leave out."""
        whitener = self.learner.whitener[: self.learner.count]
        unused = np.eye(whitener.shape[1]) * (whitener == 0)
        root = np.linalg.inv(whitener + unused) - unused
        return root @ root.swapaxes(1, 2)

    def jacobian(self) -> Array:
        network, count = self.learner, self.learner.count
        gate, whitener = network.gate[:count], network.whitener[:count]
        whitened = np.einsum("ijk,ik->ij", whitener, self.stream.x - network.center[:count])
        log_gate_slopes = -np.einsum("ijk,ij->ik", whitener, whitened)
        dissent = network.local[:, :count] - self.stream.estimate[:, None]
        blended_slopes = np.einsum("i,itj->tj", gate, network.slopes[:count])
        return blended_slopes + (dissent * gate) @ log_gate_slopes

    def contributions(self) -> tuple[list[str], Array, Array]:
        network, count = self.learner, self.learner.count
        gate = network.gate[:count]
        return [f"unit {unit}" for unit in range(count)], gate, (network.local[:, :count] * gate).T

"""Rows made up to match what an NGnet's units remember.

A unit remembers the mean and covariance of its rows, their linear trend and the variance about it.
Rows drawn to match those lack only the way that the function bends within the unit, which a guide
lends them: a network's estimates at the same points.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Learner, inverse_roots
from streamrbf.learners.ngnet.online import Network
from streamrbf.numerics.state import Array

_LEAST_NOISE = 0.05  # the share of a unit's variance that is never put down to the bend


class Draws(NamedTuple):
    """Points with one unit's mean and covariance."""

    x: Array
    trend: Array  # (points, targets): the unit's linear model
    variance: Array  # (targets,): of its residuals, from both noise and bend
    linear: Array  # an orthonormal basis for the linear functions of the points
    weight: float  # of all the points together

    def estimates(self, guide: Learner[Network]) -> Array:
        return guide.predict_rows(self.x)[0]

    def agrees_with(self, guide: Learner[Network]) -> bool:
        """Whether the guide's linear trend here is within a deviation of the unit's own."""
        gaps = self.linear.T @ (self.estimates(guide) - self.trend)
        return bool(np.all(np.sum(gaps**2, axis=0) <= len(self.x) * self.variance))

    def bend(self, guide: Learner[Network]) -> Array:
        values = self.estimates(guide)
        return values - self.linear @ (self.linear.T @ values)

    def discounted(self, guide: Learner[Network]) -> Draws:
        """Without the variance that the guide's bend explains, and lighter if that is much.

        The trend of a unit that bends depends on where exactly its rows lay, which is lost.
        """
        explained = np.mean(self.bend(guide) ** 2, axis=0) / np.maximum(self.variance, 1e-300)
        noise = np.maximum(1.0 - explained, _LEAST_NOISE)
        usual = guide.state.mean_noise * guide.example.targets.variance
        variance = np.minimum(noise * self.variance, usual)  # a young unit's is mostly its prior
        return self._replace(variance=variance, weight=noise.mean() ** 2 * self.weight)

    def rows(self, guide: Learner[Network]) -> Rows:
        """Each point twice: above and below the trend, bent as the guide is."""
        bent = self.trend + self.bend(guide)
        y = np.vstack([bent + sign * np.sqrt(self.variance) for sign in (1, -1)])
        return Rows(np.vstack([self.x, self.x]), y, np.full(len(y), self.weight / len(y)))


def unit_weights(shard: Learner[Network]) -> Array:
    """The weight of the rows behind each unit."""
    return shard.state.received[: shard.state.count] * shard.example.mean_weight


def draw(shard: Learner[Network], density: float, random: np.random.Generator) -> list[Draws]:
    """Points for each unit: about `density` of them for each unit of weight."""
    network, n_features, units = shard.state, len(shard.example.x), []
    moments = network.moments
    for unit, weight in enumerate(unit_weights(shard)):
        half = random.normal(size=(max(n_features + 1, int(density * weight / 2)), n_features))
        points = np.vstack([half, -half])
        linear = np.linalg.qr(np.c_[np.ones(len(points)), points])[0]
        offsets = len(points) ** 0.5 * linear[:, 1:] @ _root(moments.cov_xx[unit])
        trend = moments.mean_y[unit] + offsets @ network.slopes[unit].T
        variance = network.noise[unit] * shard.example.targets.variance
        units.append(Draws(moments.mean_x[unit] + offsets, trend, variance, linear, weight))
    return units


def _root(covariance: Array) -> Array:
    """R with RᵀR = `covariance`, which may be singular and hold features of any scale."""
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    scale = inverse_roots(covariance.diagonal())
    variances, directions = np.linalg.eigh(scale[:, None] * covariance * scale)
    return (directions * np.sqrt(np.maximum(variances, 0.0))).T * deviations

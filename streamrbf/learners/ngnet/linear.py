"""The slopes that all units share, along the features that are not their inputs. O(features)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import NO_VARIANCE, Example
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array, State, array, real, scratch

_WARM_UP = 16  # values; the variance of fewer may be far too small, and the step far too large
_RIDGES = np.logspace(-8, 3, 45)  # for each row, on standardised features


class Linear(State):
    """γ·u, where u = offset + slopes·x learns alone, and γ is the share of it that came true."""

    slopes: Array = array("targets", "features", padded=True)
    offset: Array = array("targets")
    age: float = real()  # the weight of the rows learned
    agreement: Array = array("targets")  # ⟨u·(what the units left unexplained)⟩
    power: Array = array("targets")  # ⟨u²⟩

    x: Array = scratch("features", padded=True)
    gain: Array = scratch("features", padded=True)
    raw: Array = scratch("targets")  # u
    value: Array = scratch("targets")  # γ·u

    def trust(self) -> Array:
        ratio = self.agreement / np.maximum(self.power, NO_VARIANCE)
        return np.where(self.power > NO_VARIANCE, np.clip(ratio, 0.0, 1.0), 1.0)

    def trusted_slopes(self) -> Array:
        return self.trust()[:, None] * self.slopes

    def at(self, x: Array) -> Array:
        return self.trust() * (self.offset + x @ self.slopes.T)

    def rescale(self) -> None:
        """Make γ one, and keep the function."""
        trust = self.trust()
        self.slopes, self.offset = self.trusted_slopes(), trust * self.offset
        self.agreement = self.power = trust**2 * self.power


@compiled
def predict(linear: Linear, example: Example) -> None:
    vector.copy(linear.x, example.x)
    for target in range(len(linear.raw)):
        raw = linear.offset[target] + vector.dot(linear.slopes[target], linear.x, len(example.x))
        power = linear.power[target]
        trust = linear.agreement[target] / power if power > NO_VARIANCE else 1.0
        linear.raw[target], linear.value[target] = raw, vector.clip(trust, 0.0, 1.0) * raw


@compiled
def update(linear: Linear, example: Example, estimate: Array, inputs: Any) -> None:
    """Normalised least mean squares on standardised features, with a step that falls as 2/rows.

    A feature's variance stands in for its information, so a rare label is learned in a few rows.
    """
    known, d, weight = example.features, len(example.x), example.weight / example.mean_weight
    linear.age = example.forgetting**weight * linear.age + weight
    for j in range(d):
        varies = known.live[j] * known.variance[j] > NO_VARIANCE
        linear.gain[j] = varies and known.count[j] >= _WARM_UP
    for j in inputs:  # the units have slopes of their own along these
        linear.gain[j] = 0.0
    leverage = at_mean = 0.0
    for j in range(d):
        if linear.gain[j]:
            step, rows = example.x[j] - known.mean[j], min(linear.age, known.count[j])
            linear.gain[j] = gain = step / (known.variance[j] * (d + 0.5 * rows))
            leverage += gain * step
            at_mean += gain * known.mean[j]
    keep = (1.0 - 2.0 / (linear.age + 3.0)) ** weight
    for target in range(len(estimate)):
        if not math.isnan(example.y[target]):
            raw, left = linear.raw[target], example.y[target] - estimate[target]
            left += linear.value[target]
            linear.agreement[target] = keep * linear.agreement[target] + weight * raw * left
            linear.power[target] = keep * linear.power[target] + weight * raw * raw
            error = weight * (left - raw) / (1.0 + weight * leverage)
            vector.add_scaled(linear.slopes[target], error, linear.gain, d)
            linear.offset[target] -= error * at_mean


def fit(linear: Linear, example: Example, rows: Rows, inputs: Any) -> Array:
    """Ridge regression, tuned for each target by generalised cross-validation.

    The inputs take part, but their slopes are left to the units. Returns the factor by which
    errors on new rows will exceed those on these.
    """
    scale, root = example.features.inverse_deviations(), np.sqrt(rows.w / rows.w.mean())[:, None]
    x, y = (values - np.average(values, 0, rows.w) for values in (rows.x, np.nan_to_num(rows.y)))
    x, y = root * x * scale, root * y
    eigenvalues, directions = np.linalg.eigh(x.T @ x)
    eigenvalues, along = np.maximum(eigenvalues, 0.0), directions.T @ (x.T @ y)
    inverses = 1.0 / (eigenvalues + rows.size * _RIDGES[:, None])
    errors = np.sum(y**2, axis=0) - (2.0 * inverses - eigenvalues * inverses**2) @ along**2
    # Each degree of freedom counts for 1.4, the usual guard against too small a ridge.
    optimism = 1.0 / np.maximum(1.0 - (1.4 * inverses @ eigenvalues + 1.0) / rows.size, 1e-9)
    scores = np.maximum(errors, 1e-12 * np.sum(y**2, axis=0)) * optimism[:, None] ** 2
    best = scores.argmin(axis=0)

    scale[inputs], linear.age = 0.0, example.rows
    linear.slopes = (directions @ (inverses[best].T * along)).T * scale
    linear.offset = -linear.slopes @ example.features.mean
    linear.agreement = linear.power = np.sum(linear.at(rows.x) ** 2, axis=0)
    return optimism[best] if rows.size > 1 else np.ones(len(best))


def pooled(parts: Sequence[Linear], examples: Sequence[Example]) -> Linear:
    """Each slope is the parts' mean, weighted by how much its feature varied in their rows."""
    weights = [e.features.count * e.features.variance * e.mean_weight for e in examples]
    shares = weights / np.maximum(np.sum(weights, axis=0), NO_VARIANCE)
    center = np.average([e.features.mean for e in examples], 0, [e.rows + 1 for e in examples])
    linear = parts[0].copy()
    linear.slopes = np.einsum("ij,itj->tj", shares, [part.trusted_slopes() for part in parts])
    linear.offset, linear.age = -linear.slopes @ center, sum(part.age for part in parts)
    linear.agreement = linear.power = np.sum([part.power for part in parts], axis=0)
    return linear

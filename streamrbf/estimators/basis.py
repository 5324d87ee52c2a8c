"""What the public RBF and kernel classes share: reading the basis back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from streamrbf.estimators.model import Model
from streamrbf.inputs.columns import Name
from streamrbf.learners.basis import solving
from streamrbf.learners.basis.learner import BasisLearner
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis, Posterior
from streamrbf.numerics.state import Array

NEIGHBOURS = 2016


@dataclass(frozen=True)
class BasisTable:
    """m centres over d features and D targets, in the data's units.

    With δⱼ = metric @ (x − centers[j]), the function is

        Σⱼ weights[j]·φ(|δⱼ| / widths[j]) + intercepts + slopes @ x

    A kernel's φ is its k of δⱼ, and a field's is the matrix that multiplies weights[j]. The
    polynomial and linear kernels take u = metric @ (x − origin) / width. A constant coupling is
    already in the weights.
    """

    features: tuple[Name, ...]
    centers: Array  # (m, d)
    widths: Array  # (m,)
    metric: Array  # (k, d); the identity when the width or the centres were given
    origin: Array  # (d,); it matters to the polynomial and linear kernels alone
    weights: Array  # (m, D)
    intercepts: Array  # (D,)
    slopes: Array  # (D, d)
    ridge: float

    def __len__(self) -> int:
        return len(self.centers)


class BasisModel(Model):
    @property
    def _learner(self) -> BasisLearner:
        return cast(BasisLearner, self._pipeline.learners[0])

    @property
    def basis(self) -> BasisTable:
        """A copy of what was learned: centres, widths, metric, weights and tail."""
        with self._lock:
            pipeline, features, targets = (
                self._pipeline,
                self._encoder.features.shown,
                self._encoder.targets.shown,
            )
            basis, posterior = self._learner.state.basis, self._learner.state.posterior
            n_features, n_targets = pipeline.shape

            def widened(values: Array, fill: Array | float = 0.0) -> Array:
                """Rows over the basis's inputs, as rows over every feature."""
                wide = np.full((len(values), n_features), fill)
                wide[:, basis.features] = values
                return wide[:, features]

            weights = _weights_by_target(basis, posterior, n_targets)[:, targets]
            intercepts, slopes = _tail_in_data_units(basis, weights)
            metric = widened(basis.metric)
            if basis.field:  # its coordinates pair off with the targets
                metric = metric[targets]
            elif np.array_equal(basis.metric, np.eye(n_features)):
                metric = metric[features]
            return BasisTable(
                features=self._input_names,
                centers=widened(basis.points[: basis.count], pipeline.stream.features.stand_ins()),
                widths=basis.rates[: basis.count] ** -0.5,
                metric=metric,
                origin=widened(basis.shift[None])[0] * (not basis.function.is_stationary),
                weights=weights[len(weights) - basis.count :],
                intercepts=intercepts,
                slopes=widened(slopes),
                ridge=posterior.ridge
                if self._learner.selector.ridge is None
                else self._learner.selector.ridge,
            )


def _weights_by_target(basis: Basis, posterior: Posterior, n_targets: int) -> Array:
    """A row for each function of the tail, then for each centre. A target not yet learned has 0."""
    known = len(posterior.weights) * basis.n_components
    n_functions = basis.n_weights // basis.n_components
    weights = solving.weights_of(basis, posterior).reshape(n_functions, known)
    return np.pad(weights, ((0, 0), (0, n_targets - known)))


def _tail_in_data_units(basis: Basis, weights: Array) -> tuple[Array, Array]:
    """Intercepts, and (targets, inputs) slopes."""
    slopes = np.zeros((weights.shape[1], len(basis.shift)))
    if basis.tail == LINEAR_TAIL:
        slopes = weights[1 : basis.n_tail].T * basis.tail_scale
    return (weights[0] if basis.tail else 0.0) - slopes @ basis.shift, slopes

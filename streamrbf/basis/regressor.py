"""What the public RBF and kernel classes share: reading the basis back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamrbf.basis import solving
from streamrbf.basis.engine import BasisEngine
from streamrbf.basis.state import LINEAR_TAIL
from streamrbf.columns import Name
from streamrbf.model import Model
from streamrbf.numerics.state import Array


@dataclass(frozen=True)
class BasisTable:
    """m centres over d features and D targets, in the data's units.

    The function is Σⱼ weights[j]·φ(|metric @ (x − centers[j])| / widths[j]) + intercepts + slopes @ x.
    For a field, φ is the matrix-valued kernel. A constant coupling is already in the weights.
    """

    features: tuple[Name, ...]
    centers: Array  # (m, d)
    widths: Array  # (m,)
    metric: Array  # (k, d); the identity when the width or the centres were given
    weights: Array  # (m, D)
    intercepts: Array  # (D,)
    slopes: Array  # (D, d)
    ridge: float

    def __len__(self) -> int:
        return len(self.centers)


class BasisModel(Model):
    _engine: BasisEngine

    @property
    def basis(self) -> BasisTable:
        """A copy of what was learned: centres, widths, metric, weights and tail."""
        with self._lock:
            model, (n_features, n_targets) = self._engine.learner, self._engine.shape
            basis, features, targets = model.basis, self._features.shown, self._targets.shown
            solved = solving.weights_of(basis, model.posterior)
            weights = np.zeros((basis.n_weights // basis.n_components, n_targets))
            known = solved.shape[1] * basis.n_components
            weights[:, :known] = solved.reshape(len(weights), known)
            centers = np.tile(self._engine.stream.stand_ins(), (basis.count, 1))
            centers[:, basis.features] = basis.points[: basis.count]
            metric = np.zeros((len(basis.metric), n_features))
            metric[:, basis.features] = basis.metric
            if np.array_equal(metric, np.eye(n_features)):
                metric = metric[features]
            intercepts = weights[0].copy() if basis.tail else np.zeros(n_targets)
            slopes = np.zeros((n_targets, n_features))
            if basis.tail == LINEAR_TAIL:
                slopes[:, basis.features] = weights[1 : basis.n_tail].T * basis.tail_scale
                intercepts -= slopes[:, basis.features] @ basis.shift
            given = self._engine.designer.ridge
            return BasisTable(
                features=self._input_names,
                centers=centers[:, features],
                widths=basis.rates[: basis.count] ** -0.5,
                metric=metric[:, features],
                weights=weights[len(weights) - basis.count :, targets],
                intercepts=intercepts[targets],
                slopes=slopes[targets][:, features],
                ridge=model.posterior.ridge if given is None else given,
            )

"""The public NGnet classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np

from streamrbf.core import limits
from streamrbf.core.dataset import Dataset
from streamrbf.estimators import family
from streamrbf.estimators.model import Model
from streamrbf.estimators.protocols import MultiTarget, SingleTarget
from streamrbf.inputs import parameters
from streamrbf.inputs.columns import Name
from streamrbf.inputs.encoder import Encoder
from streamrbf.inputs.frames import Batch
from streamrbf.learners.ngnet.learner import DEFAULT_OPTIONS, NGnet
from streamrbf.numerics.state import Array
from streamrbf.stream.pipeline import Pipeline

_NEIGHBOURS = 480
_OPTION_RULES: dict[str, parameters.Rule] = {
    "max_iter": (parameters.integer(1),),
    "tol": (parameters.NOT_NEGATIVE,),
    "n_init": (parameters.integer(1),),
}


@dataclass(frozen=True)
class UnitTable:
    """M units over d features and D targets, in the data's units."""

    features: tuple[Name, ...]
    centers: Array  # (M, d)
    covariances: Array  # (M, d, d), floor included
    slopes: Array  # (M, D, d)
    intercepts: Array  # (M, D): the local model is intercepts + slopes @ x
    noise: Array  # (M, D): variances
    weights: Array  # (M,): the rows that each unit's statistics now count

    def __len__(self) -> int:
        return len(self.centers)


class _NGnet(Model):
    _rules: ClassVar = {**parameters.COMMON, "n_units": (parameters.integer(1, limits.MAX_UNITS),)}

    n_units: int

    def __init__(
        self,
        n_units: int = 128,
        *,
        forgetting_factor: float | str = "auto",
        track_level: bool = True,
        late_labels: bool = True,
        absent: str = "auto",
        categorical: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
        seed: int | None = 0,
    ) -> None:
        self._take_arguments(locals())

    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        return family.pipeline(NGnet(), parameters, _NEIGHBOURS)

    @property
    def _learner(self) -> NGnet:
        return cast(NGnet, self._pipeline.learners[0])

    def fit(
        self,
        X: Any,
        y: Any,
        w: Any = None,
        *,
        max_iter: int = DEFAULT_OPTIONS["max_iter"],
        tol: float = DEFAULT_OPTIONS["tol"],
        n_init: int = DEFAULT_OPTIONS["n_init"],
    ) -> Self:
        """Forget everything and run batch EM. `learn_one` carries on from the result.

        The best of `n_init` starts is kept. Each stops after `max_iter` iterations, or when the
        objective per row rises by less than `tol`. See `NGnetRegressor` for an example.
        """
        return self._fit_batch(X, y, w, max_iter=max_iter, tol=tol, n_init=n_init)

    def _fit_dataset(
        self, data: Dataset, encoder: Encoder, target_name: Name | None, **options: Any
    ) -> Self:
        options = parameters.check_all(options, _OPTION_RULES)
        return super()._fit_dataset(data, encoder, target_name, **options)

    @property
    def log_likelihoods(self) -> list[float]:
        """EM's objective per row, priors included, at each iteration of `fit`'s best start."""
        return self._learner.state.objectives.tolist()

    def log_likelihood(self, X: Any, y: Any) -> float:
        """The mean over the rows of ln p(x, y), the joint density in the data's units.

        See `NGnetRegressor` for an example.
        """
        batch = Batch(X)
        targets, _ = self._read_targets(y, batch.n_rows)
        with self._lock:
            if not self._learner.state.count or not batch.n_rows:
                raise ValueError("log_likelihood needs a model that has learned, and some rows")
            if not any(name in self._encoder.targets.position for name in targets):
                raise ValueError(f"y holds none of the model's targets, {list(self.targets)}")
            features, weights = self._encoder.known_table(batch), np.ones(batch.n_rows)
            rows = self._encoder.rows(features, targets, weights, slice(0, batch.n_rows))
            x = np.where(np.isnan(rows.x), self._pipeline.stream.features.stand_ins(), rows.x)
            return self._learner.log_likelihood(rows._replace(x=x))

    @property
    def units(self) -> UnitTable:
        """A copy of what was learned: each unit's Gaussian, local linear model and noise."""
        with self._lock:
            network, count = self._learner.state, self._learner.state.count
            features, targets = self._encoder.features.shown, self._encoder.targets.shown
            centers, covariances, slopes, intercepts = self._learner.units(features)
            variances = self._pipeline.stream.targets.variance[targets]
            return UnitTable(
                features=self._input_names,
                centers=centers,
                covariances=covariances,
                slopes=slopes[:, targets],
                intercepts=intercepts[:, targets],
                noise=np.outer(network.noise[:count], variances),
                weights=network.moments.weight[:count].copy(),
            )


class NGnetRegressor(_NGnet, SingleTarget):
    """A normalised Gaussian network: local linear models, blended by Gaussian gates.

    The fastest of the three families. It starts as linear regression and divides its units where
    the residual curves. A row costs O(units·features²), however long the stream. Of more than 32
    features, the units take at most 32 that prove to matter, and share one slope along each other.

    Parameters
    ----------
    n_units
        The most units. `fit` uses them all if that is no more than √rows, and one for every
        5·(features + 1) rows; otherwise it chooses the number by cross-validation.
    forgetting_factor
        `"auto"` detects change and forgets then. A number λ in (0, 1] discounts a unit by λ for
        each row that it receives; 1 never forgets.
    track_level
        Whether to add a correction from recent residuals.
    late_labels
        Whether to remember each row that is asked about, and learn the level and the intervals
        from what was predicted then. With prompt labels it changes nothing.
    absent
        What an absent key means: `"missing"`, `"zero"`, or `"auto"`: zero for a feature only ever
        seen as 1, else missing.
    categorical
        Features whose values are labels. Each value becomes an indicator.
    ignore
        Features to leave out.
    seed
        The same seed and the same rows give the same model.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrbf import NGnetRegressor
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> model = NGnetRegressor(n_units=8).fit(X, y)
    >>> round(model.predict_one({0: 1.0}), 1), model.units.centers.shape
    (0.8, (8, 1))
    >>> model.log_likelihood(X, y) > model.log_likelihood(X, -y)
    True
    """


class MultiNGnetRegressor(_NGnet, MultiTarget):
    """A normalised Gaussian network for several targets, which share its gates.

    It takes the parameters of `NGnetRegressor`. Targets and predictions are dicts.

    See `MultiRegressor` for an example.
    """

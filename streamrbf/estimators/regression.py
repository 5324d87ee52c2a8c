"""`Regression`: the answers that only a model of numbers can give."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.estimators.model import Model, asking
from streamrbf.estimators.river_private import gaussian
from streamrbf.inputs import parameters
from streamrbf.inputs.columns import Record
from streamrbf.inputs.frames import Batch
from streamrbf.numerics.state import Array
from streamrbf.online.calibrator import gaussian_quantile
from streamrbf.online.parts import DEVIATION

_COVERAGE = (parameters.number("a number between 0 and 1", lambda share: 0 < share < 1),)


class Regression(Model):
    @abc.abstractmethod
    def _per_target(self, values: Sequence[Any]) -> Any:
        """One value for each of the pipeline's targets, shaped like a prediction."""

    def _predict_with_deviation(self, x: Record, level: bool) -> tuple[Array, Array]:
        self._pipeline.make_ready(n_new_rows=0)
        self._predict(x, asking(level) | DEVIATION)
        return self._pipeline.parts.prediction.copy(), self._pipeline.parts.deviation.copy()

    def predict_dist_one(self, x: Record, *, level: bool = True) -> Any:
        """The prediction as a `river.proba.Gaussian`; for several targets, a dict of them.

        Its variance is the model's own, times a factor calibrated so that the central 90%
        interval covers 90% of targets.
        """
        with self._lock:
            gaussians = list(map(gaussian, *self._predict_with_deviation(x, level)))
            return self._per_target(gaussians or [gaussian(0.0, 1.0)])

    def predict_interval_one(
        self, x: Record, coverage: float = 0.9, *, level: bool = True
    ) -> tuple[Any, Any]:
        """`(lower, upper)`, which should hold the target with probability `coverage`."""
        coverage = parameters.check("coverage", coverage, _COVERAGE)
        with self._lock:
            means, deviations = self._predict_with_deviation(x, level)
            lower, upper = self._interval(means[None], deviations[None], coverage, level)
            return self._per_target(lower[0].tolist()), self._per_target(upper[0].tolist())

    def _interval(
        self, means: Array, deviations: Array, coverage: float, level: bool
    ) -> tuple[Array, Array]:
        if not self._encoder.targets:
            reach = np.full((len(means), 1), gaussian_quantile(coverage))
            return -reach, reach
        reach = deviations * self._pipeline.quantiles(coverage, level)
        return means - reach, means + reach

    def gradient_one(self, x: Record) -> Any:
        """`{feature: ∂y/∂feature}` of the learned function, without the level, in the data's units.

        For several targets, one such dict for each.
        """
        with self._lock:
            self._predict(x, 0)
            slopes = self._pipeline.gradient()[:, self._encoder.features.shown].tolist()
            gradients = [dict(zip(self._input_names, row, strict=True)) for row in slopes]
            return self._per_target(gradients or [{}])

    def predict_interval_many(
        self, X: Any, coverage: float = 0.9, *, level: bool = True
    ) -> tuple[Any, Any]:
        """`(lower, upper)` for each row, each shaped like the result of `predict_many`."""
        coverage = parameters.check("coverage", coverage, _COVERAGE)
        batch = Batch(X)
        with self._lock:
            means, deviations = self._predict_batch(batch, level, spread=True)
            lower, upper = self._interval(means, deviations, coverage, level)
            reach = gaussian_quantile(coverage)
            return self._per_row(lower, batch, -reach), self._per_row(upper, batch, reach)

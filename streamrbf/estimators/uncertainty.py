"""`Uncertainty`: how sure a regressor is of a prediction, and how surprised by a label."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, cast

import numpy as np

from streamrbf.core.head import AS_ASKED, DEVIATION, LEVEL
from streamrbf.estimators.named_rows import Id
from streamrbf.estimators.regression import RegressionModel
from streamrbf.estimators.river_private import gaussian
from streamrbf.estimators.wiring import asking
from streamrbf.heads import regression
from streamrbf.heads.distribution import Distribution
from streamrbf.inputs import parameters
from streamrbf.inputs.columns import Record
from streamrbf.numerics.state import Array

SHARE = (parameters.number("a number between 0 and 1", lambda share: 0 < share < 1),)


def interval_ends(coverage: float) -> list[float]:
    """The shares below the two ends of a central interval."""
    tail = (1 - parameters.check("coverage", coverage, SHARE)) / 2
    return [tail, min(1 - tail, math.nextafter(1.0, 0.0))]


class Uncertainty(RegressionModel):
    """Until it has learned a row, a model takes the target for a standard Gaussian."""

    def _distribution_one(self, x: Record, wanted: int, id: Id | None = None) -> Distribution:
        self._pipeline.make_ready(n_new_rows=0)
        self._predict(x, wanted | DEVIATION, id)
        answer = self._pipeline.answer
        return self._distribution(answer.prediction, answer.scales)

    def _distribution(self, means: Array, scales: Array) -> Distribution:
        head = cast(regression.Regression, self._pipeline.head)
        return Distribution(head, self._pipeline.stream.targets, means, scales)

    def _quantiles_one(
        self, x: Record, shares: Sequence[float], level: bool, id: Id | None
    ) -> list[Any]:
        with self._lock:
            found = self._distribution_one(x, asking(level), id)
            return [
                self._per_target(found.quantile(share).tolist() or [NormalDist().inv_cdf(share)])
                for share in shares
            ]

    def _quantiles_many(self, X: Any, shares: Sequence[float], level: bool, ids: Any) -> list[Any]:
        batch = self._batch(X)
        with self._lock:
            found = self._distribution(*self._predict_batch(batch, asking(level) | DEVIATION, ids))
            return [
                self._per_row(found.quantile(share), batch, NormalDist().inv_cdf(share))
                for share in shares
            ]

    def predict_dist_one(self, x: Record, *, level: bool = True, id: Id | None = None) -> Any:
        """The prediction as a `river.proba.Gaussian`; for several targets, a dict of them.

        Its deviation is calibrated so that its central 90% is as wide as the 90% interval.

        See `Regressor` for an example.
        """
        with self._lock:
            found = self._distribution_one(x, asking(level), id)
            gaussians = list(map(gaussian, found.means, found.gaussian_deviations()))
            return self._per_target(gaussians or [gaussian(0.0, 1.0)])

    def predict_interval_one(
        self, x: Record, coverage: float = 0.9, *, level: bool = True, id: Id | None = None
    ) -> tuple[Any, Any]:
        """`(lower, upper)`, which should hold the target with probability `coverage`.

        See `Regressor` for an example.
        """
        lower, upper = self._quantiles_one(x, interval_ends(coverage), level, id)
        return lower, upper

    def predict_interval_many(
        self, X: Any, coverage: float = 0.9, *, level: bool = True, ids: Any = None
    ) -> tuple[Any, Any]:
        """`(lower, upper)` for each row, each shaped like the result of `predict_many`.

        See `Regressor` for an example.
        """
        lower, upper = self._quantiles_many(X, interval_ends(coverage), level, ids)
        return lower, upper

    def predict_quantile_one(
        self, x: Record, q: float, *, level: bool = True, id: Id | None = None
    ) -> Any:
        """The value that the target should stay below with probability `q`.

        See `Regressor` for an example.
        """
        return self._quantiles_one(x, [parameters.check("q", q, SHARE)], level, id)[0]

    def predict_quantile_many(
        self, X: Any, q: float, *, level: bool = True, ids: Any = None
    ) -> Any:
        """`predict_quantile_one` for each row, shaped like the result of `predict_many`.

        See `Regressor` for an example.
        """
        return self._quantiles_many(X, [parameters.check("q", q, SHARE)], level, ids)[0]

    def score_one(self, x: Record, y: Any) -> float:
        """Surprise, from 0 to 1: the coverage of the narrowest central interval that holds `y`.

        A row that waits for its label is judged by what was said when it was asked about. Of n
        targets, the highest score counts, to the power n. It is 0 if none has been learned.

        See `Regressor` for an example.
        """
        with self._lock:
            labels = np.array(self._encoder.targets.read("target", self._read_labels(y), math.nan))
            found = self._distribution_one(x, LEVEL | AS_ASKED)
            scores = found.surprises(labels)[~np.isnan(labels)]
            return float(scores.max() ** len(scores)) if len(scores) else 0.0

"""What past forecasts have shown, by horizon: the correction's weight, quantiles and errors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.forecasting.panel import FORECAST, SCALE
from streamrbf.forecasting.step import (
    FLOOR,
    FURTHEST,
    IS_OUTLIER,
    NAIVE,
    ORIGIN,
    PLACE,
    TRUTH,
    UNIT,
    WEIGHT,
)
from streamrbf.heads import calibrator, lasso
from streamrbf.heads.calibrator import Calibrator
from streamrbf.heads.lasso import ElasticNet, Lasso
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array, State, array, part, real

_PENALTY = ElasticNet(prior_rows=20.0, threshold=2.0, lowest=0.0, highest=1.0, memory=2000.0)
_DEVIATION = 1 / calibrator.MEAN_ERROR  # of a Gaussian, over its mean absolute error
# Errors are skewed where a forecast is near zero, as with intermittent counts. So each band of
# forecast over scale is calibrated apart, and so are errors below and above.
_BANDS = np.array([0.25, 0.5, 0.75, 1.0, 2.0])
_DELAY = 100  # errors come in blocks and are alike within one, so calibration must be slow
_PRIOR, _MEMORY, _LARGEST = 10.0, 200.0, 10.0  # in trials, trials and scales


class Backtest(State):
    taught_until: float = real(-1e300)  # the step that the correction learned last
    stacker: Lasso = part(Lasso, targets="horizons")
    calibrator: Calibrator = part(Calibrator, targets="calibrators")
    counts: Array = array("calibrators", fill=_PRIOR)
    sizes: Array = array("horizons", 3, fill=_PRIOR)  # errors: corrected, uncorrected and expected
    totals: Array = array("horizons", 4)  # trials, errors, naive errors and hits

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"inputs": 1, "calibrators": 2 * (len(_BANDS) + 1) * sizes["horizons"]}

    def check(self) -> None:
        if (self.counts <= 0).any() or (self.sizes <= 0).any():
            raise ValueError("the backtest's counts must be positive")

    def weights(self, table: Array) -> Array:
        """The correction's, for each row of a table of forecasts."""
        return _by_horizon(table, self.stacker.weights[:, 0])

    def corrected(self, table: Array, corrections: Array) -> Array:
        shifts = self.weights(table) * corrections * table[:, UNIT]
        return np.maximum(table[:, FORECAST] + shifts, table[:, FLOOR])

    def quantiles(self, table: Array, forecasts: Array, levels: Sequence[float]) -> Array:
        """Rows × levels, about the corrected forecasts."""
        deviations, slots = self._scales(table, forecasts)
        sizes, q = np.zeros((len(self.counts), len(levels))), np.array(levels, float)
        for slot in np.unique(slots).tolist() if len(levels) else ():
            below = self.counts[slot] / self.counts[slot : slot + 2].sum()
            sizes[slot] = self.calibrator.size_within(slot + 1, (q - below) / (1 - below))
            sizes[slot] -= self.calibrator.size_within(slot, 1 - q / below)
        values = forecasts[:, None] + deviations[:, None] * sizes[slots]
        return np.maximum(values, table[:, [FLOOR]])

    def _scales(self, table: Array, forecasts: Array) -> tuple[Array, np.ndarray]:
        """Each forecast's deviation, and the calibrator's slot for errors below it."""
        # Narrower by what the correction gains, and wider if errors have lately been large.
        factors = self.sizes[:, 0] / self.sizes[:, 1:].min(axis=1)
        scales = table[:, SCALE] * _by_horizon(table, factors)
        bands = ((forecasts - table[:, FLOOR])[:, None] >= _BANDS * scales[:, None]).sum(axis=1)
        return _DEVIATION * scales, 2 * (bands + (len(_BANDS) + 1) * self._nearest(table))

    def _nearest(self, table: Array) -> np.ndarray:
        return np.fmin(np.fmax(table[:, PLACE], 0), len(self.totals) - 1).round().astype(int)

    def learn(self, trials: Array, corrections: Array) -> None:
        # A correction that rests on what came after a forecast's origin cannot be judged by it.
        is_fair = trials[:, ORIGIN] >= self.taught_until
        errors = trials[:, TRUTH] - trials[:, FORECAST]
        is_explained = np.abs(errors - corrections * trials[:, UNIT]) < 0.5 * np.abs(errors)
        used = (is_fair | (self.weights(trials) == 0)) & (
            is_explained | (trials[:, IS_OUTLIER] == 0)
        )
        trials, corrections, is_fair = trials[used], corrections[used], is_fair[used]

        truth, forecasts = trials[:, TRUTH], self.corrected(trials, corrections)
        lower, upper = self.quantiles(trials, forecasts, (0.05, 0.95)).T
        errors, naive_errors = truth - forecasts, truth - trials[:, NAIVE]
        hits = (lower <= truth) & (truth <= upper)
        scores = np.abs([np.ones(len(truth)), errors, naive_errors, hits]) * trials[:, WEIGHT]
        places, has_naive = self._nearest(trials), ~np.isnan(naive_errors)
        np.add.at(self.totals, places[has_naive], scores.T[has_naive])
        fair = np.where(is_fair, corrections, math.nan)
        _learn(self, trials, fair, errors, places, *self._scales(trials, forecasts))


def _by_horizon(table: Array, values: Array) -> Array:
    return np.interp(table[:, PLACE], np.arange(len(values)), values)


def residuals(trials: Array) -> Array:
    """What the correction is to predict."""
    return np.clip((trials[:, TRUTH] - trials[:, FORECAST]) / trials[:, UNIT], -FURTHEST, FURTHEST)


@batch_entry_point
def _learn(
    backtest: Backtest,
    trials: Array,
    corrections: Array,
    errors: Array,
    places: np.ndarray,
    deviations: Array,
    slots: np.ndarray,
) -> None:
    for at in range(len(trials)):
        scale, unit = trials[at, SCALE], trials[at, UNIT]
        if not (deviations[at] > 0 and unit > 0):
            continue
        before = trials[at, TRUTH] - trials[at, FORECAST]
        if not math.isnan(corrections[at]) and abs(before) < FURTHEST * unit:
            inputs = corrections[at : at + 1]
            lasso.learn(backtest.stacker, _PENALTY, places[at], inputs, before / unit, 1.0, False)
        slot = slots[at] + (errors[at] > 0)
        calibrator.learn(backtest.calibrator, slot, errors[at] / deviations[at], 1.0, _DELAY)
        for each in range(slots[at], slots[at] + 2):
            count = backtest.counts[each]
            backtest.counts[each] += (each == slot) - (count - _PRIOR) / _PENALTY.memory
        sizes = backtest.sizes[places[at]]
        for each, error in enumerate((errors[at], before, scale)):
            sizes[each] += min(abs(error) / scale, _LARGEST) + 1e-9 - sizes[each] / _MEMORY

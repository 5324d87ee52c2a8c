"""Turns a learner's own variance into deviations and intervals that hold on the stream.

A factor on the deviation tracks the 90% point of the scaled errors: it rises after a miss and sinks
after a hit, so that nine rows in ten are covered whatever the errors' distribution. A histogram of
the scaled errors gives every other coverage.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import Array, State, array
from streamrbf.numerics.vector import clip


def gaussian_quantile(coverage: float) -> float:
    return -NormalDist().inv_cdf((1 - coverage) / 2)


_COVERAGE = 0.9
WILD = 5.0  # times its expected size: an error counts as no larger
MEAN_ERROR = math.sqrt(2 / math.pi)  # of a standard Gaussian
_QUANTILE = gaussian_quantile(_COVERAGE)
_SLOWEST_RATE = 0.015
_MEMORY = 4000.0  # the histogram is halved when it holds this many rows
_PRIOR_ROWS = 10.0  # Gaussian errors that the histogram starts from

_N_BINS, _BINS_PER_DOUBLING = 72, 6
_EDGES = np.r_[0.0, 2.0 ** ((np.arange(1, _N_BINS + 1) - _N_BINS // 2) / _BINS_PER_DOUBLING)]
_PRIOR = _PRIOR_ROWS * np.diff([2 * NormalDist().cdf(edge) - 1 for edge in _EDGES])


class Calibrator(State):
    factor: Array = array("targets", fill=1.0)
    rows: Array = array("targets")
    excess_misses: Array = array("targets")  # the recent share of misses, less the intended
    histogram: Array = array("targets", _N_BINS)

    def _distribution(self, target: int) -> tuple[Array, Array]:
        """Sizes of error, in the learner's own deviations, and the share of errors within each."""
        within = np.zeros(len(_EDGES))
        np.add.accumulate(self.histogram[target] + _PRIOR, out=within[1:])
        within /= within[-1]
        # The factor is the quicker to follow, so the histogram only gives the shape.
        scale = self.factor[target] * _QUANTILE / np.interp(_COVERAGE, within, _EDGES)
        return scale * _EDGES, within

    def size_within(self, target: int, coverage: float) -> float:
        """The size, in the learner's own deviations, that this share of errors keep to."""
        sizes, within = self._distribution(target)
        return np.interp(coverage, within, sizes)

    def coverage_of(self, target: int, size: float) -> float:
        """The inverse of `size_within`."""
        return np.interp(size, *self._distribution(target))

    def start_from(self, scaled_errors: Array) -> None:
        """Calibrate on errors, over the learner's own deviations, of rows that it had not seen."""
        for target, column in enumerate(np.abs(scaled_errors.T)):
            errors = column[np.isfinite(column)]
            if len(errors) >= 10 and (top := np.quantile(errors, _COVERAGE, method="weibull")):
                self.factor[target] = np.clip(top / _QUANTILE, 1e-6, 1e6)
                scores = np.minimum(errors / self.factor[target], _EDGES[-1])
                self.rows[target] = min(len(errors), _MEMORY / 2)
                shares = np.histogram(scores, _EDGES)[0] / len(errors)
                self.histogram[target] = self.rows[target] * shares


@inlined
def averaged(factor: float, size: float, rate: float) -> float:
    """A factor moved towards that of a Gaussian whose errors have this mean size."""
    seen = clip(size / MEAN_ERROR, factor / WILD, WILD * factor)
    return clip(factor + rate * (seen - factor), 1e-6, 1e6)


@inlined
def learn(
    calibrator: Calibrator, target: int, scaled_error: float, influence: float, delay: int
) -> bool:
    """Learn from one error, over the learner's own deviation. Return whether it was covered.

    `delay` is the age, in rows, of the factor that the error is judged by.
    """
    score = abs(scaled_error) / calibrator.factor[target]
    rows = calibrator.rows[target] + influence
    rate = influence * max(_SLOWEST_RATE, 1.0 / math.sqrt(rows + 10.0))
    # After a sudden change in the errors' scale the slowest rate would take too long to catch up.
    excess = calibrator.excess_misses[target]
    rate *= 1.0 + min((excess / 0.04) ** 2, 3.0)
    rate /= 1.0 + 2.0 * rate * delay  # or the factor would overshoot before it saw its effect
    odds = _COVERAGE / (1.0 - _COVERAGE)
    growth = 1.0 + rate * (1.0 - _COVERAGE)
    # An exact hit says nothing of scale: a run of them must not drive the factor to nothing.
    if score > 1e-6:
        missed = 1.0 if score > _QUANTILE else 0.0
        calibrator.excess_misses[target] += (
            0.005 * influence * (missed - (1.0 - _COVERAGE) - excess)
        )
        factor = calibrator.factor[target] * (growth**odds if score > _QUANTILE else 1.0 / growth)
        calibrator.factor[target] = clip(factor, 1e-6, 1e6)
    histogram = calibrator.histogram[target]
    position = _BINS_PER_DOUBLING * math.log2(score) + _N_BINS // 2 if score > 1e-6 else 0.0
    histogram[int(clip(position, 0.0, _N_BINS - 1.0))] += influence
    if rows >= _MEMORY:
        rows *= 0.5
        for index in range(_N_BINS):
            histogram[index] = 0.5 * histogram[index] if histogram[index] > 1e-9 else 0.0
    calibrator.rows[target] = rows
    return score <= _QUANTILE

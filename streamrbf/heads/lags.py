"""What the last rows say of the next: the inputs from which the stacker makes the level.

All are corrections to the value of the row in hand, in the target's units. On shuffled rows none
helps; a weight of 1 on `LAST_LABEL` repeats the last label.
"""

from __future__ import annotations

import math

from streamrbf.core.calendar import CATEGORY
from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, real, scratch, setting
from streamrbf.numerics.vector import clip

(
    LAST_RESIDUAL,
    EARLIER_RESIDUAL,
    FAST_RESIDUAL,
    SLOW_RESIDUAL,
    LAST_LABEL,
    EARLIER_LABEL,
    FAST_LABEL,
    STEP_BACK,  # the last value less this one, clipped: it smooths a function that is rough
    RELATIVE_RESIDUAL,  # the last residual, in proportion to the value
    LINEAR_RESIDUAL,  # a quick linear fit to the residuals, for drift that outruns the learners
    MEAN_LABEL,
    N_INPUTS,
) = range(12)

_FAST_RATE, _SLOW_RATE = 0.2, 0.02
_LINEAR_RATE, _LINEAR_GAIN = 0.04, 0.4  # of least mean squares; the most of an error that it takes
_LONGEST_STEP_BACK = 3.0  # usual steps
_RELATIVE_FLOOR = 0.3  # deviations of the target, so that a value near zero divides nothing
_FURTHEST = 4.0  # deviations that the linear fit sees
_DISTANCE_DECAY = 0.999


class Lags(State):
    is_uniform: int = setting()  # one level everywhere, which keeps a field's law
    rows: float = real()
    last_x: Array = array("features")
    longest_distance: float = real()  # between successive rows, lately
    averages: Array = array("targets", STEP_BACK)  # of residuals and labels: the first inputs
    last_value: Array = array("targets")
    usual_value: Array = array("targets")
    usual_step: Array = array("targets")
    slopes: Array = array("targets", "features", padded=True)
    value_slopes: Array = array("targets", 2)  # on 1, and on the standardised value

    standard: Array = scratch("features", padded=True)
    linear: Array = scratch("targets")
    distance: float = real(kept=False)

    def rebase(self, rise: Array) -> None:
        """Restate the recent residuals for a function that is now higher by `rise`."""
        self.last_value += rise
        self.usual_value += rise
        self.averages[:, :LAST_LABEL] -= rise[:, None]
        self.value_slopes[:, 0] -= rise


@inlined
def _standard_value(lags: Lags, target: int, value: float) -> float:
    """The value against those of the last rows, since on a trend the target's scale is far more."""
    standard = (value - lags.usual_value[target]) / (lags.usual_step[target] + 1e-290)
    return clip(standard, -_FURTHEST, _FURTHEST)


@compiled
def fill_inputs(
    lags: Lags, example: Example, values: Array, predictions: Array, first: int
) -> None:
    """Write each target's inputs into `predictions`, from entry `first` on."""
    distance = 0.0
    for feature in range(len(example.x)):
        scale, x = inverse_deviation(example.features, feature), example.x[feature]
        lags.standard[feature] = clip(
            scale * (x - example.features.mean[feature]), -_FURTHEST, _FURTHEST
        )
        if example.role[feature] <= CATEGORY:  # the horizon tells the distance in time
            distance += min((scale * (x - lags.last_x[feature])) ** 2, 1.0)
    lags.distance = distance
    # The level fades for a row that is no likely successor of the last, as on a grid.
    excess = max(distance / (lags.longest_distance + 1e-12) - 1.0, 0.0)
    nearness = 1.0 if lags.is_uniform else 1.0 / (1.0 + excess * excess)
    for target in range(len(values)):
        inputs, value, last_value = (
            predictions[target, first:],
            values[target],
            lags.last_value[target],
        )
        inputs[:N_INPUTS] = 0.0
        for index in range(LAST_LABEL):
            inputs[index] = nearness * lags.averages[target, index]
        if lags.is_uniform or not lags.rows:
            continue
        for index in range(LAST_LABEL, STEP_BACK):
            inputs[index] = nearness * (lags.averages[target, index] - value)
        limit = _LONGEST_STEP_BACK * lags.usual_step[target]
        inputs[STEP_BACK] = nearness * clip(last_value - value, -limit, limit)
        # Measured from the lowest label, so that it does not depend on the target's origin.
        floor = _RELATIVE_FLOOR * math.sqrt(example.targets.variance[target]) + 1e-290
        low = example.targets.low[target]
        ratio = (max(value - low, 0.0) + floor) / (max(last_value - low, 0.0) + floor)
        inputs[RELATIVE_RESIDUAL] = inputs[LAST_RESIDUAL] * min(ratio, 1.0 / _RELATIVE_FLOOR**2)
        linear = vector.dot(lags.slopes[target], lags.standard, len(example.x))
        linear += lags.value_slopes[target, 0]
        linear += lags.value_slopes[target, 1] * _standard_value(lags, target, value)
        lags.linear[target], inputs[LINEAR_RESIDUAL] = linear, nearness * linear
        inputs[MEAN_LABEL] = nearness * (example.targets.mean[target] - value)


@compiled
def learn(lags: Lags, example: Example, values: Array, labels: Array, weight: float) -> None:
    """Take in the row that `fill_inputs` last saw. NaN is a missing label."""
    lags.rows += 1.0
    if lags.rows > 1.0:
        lags.longest_distance = max(lags.distance, _DISTANCE_DECAY * lags.longest_distance)
    vector.copy(lags.last_x, example.x)
    length = 1.0 + vector.dot(lags.standard, lags.standard, len(example.x))
    rate = weight * max(1.0 / lags.rows, _SLOW_RATE)
    for target in range(len(values)):
        averages, value, label = lags.averages[target], values[target], labels[target]
        if math.isnan(label):
            # Standing the level in for it would feed back, and could grow without bound.
            label = value + (1.0 - _FAST_RATE) * averages[LAST_RESIDUAL]
        if lags.rows == 1.0:  # the first value was no more than a zero
            value = averages[LAST_LABEL] = averages[FAST_LABEL] = label
        residual = label - value
        averages[EARLIER_RESIDUAL], averages[EARLIER_LABEL] = (
            averages[LAST_RESIDUAL],
            averages[LAST_LABEL],
        )
        averages[LAST_RESIDUAL] += weight * (residual - averages[LAST_RESIDUAL])
        averages[FAST_RESIDUAL] += _FAST_RATE * weight * (residual - averages[FAST_RESIDUAL])
        averages[SLOW_RESIDUAL] += _SLOW_RATE * weight * (residual - averages[SLOW_RESIDUAL])
        averages[LAST_LABEL] += weight * (label - averages[LAST_LABEL])
        averages[FAST_LABEL] += _FAST_RATE * weight * (label - averages[FAST_LABEL])
        if not lags.is_uniform:
            standard = _standard_value(lags, target, value)
            gain = min(_LINEAR_RATE, _LINEAR_GAIN / (length + standard**2))
            move = weight * gain * (residual - lags.linear[target])
            vector.add_scaled(lags.slopes[target], move, lags.standard, len(example.x))
            lags.value_slopes[target, 0] += move
            lags.value_slopes[target, 1] += move * standard
        step = abs(lags.last_value[target] - value) if lags.rows > 1.0 else 0.0
        lags.usual_step[target] += rate * (step - lags.usual_step[target])
        lags.usual_value[target] += rate * (value - lags.usual_value[target])
        lags.last_value[target] = value

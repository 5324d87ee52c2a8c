"""The level: a correction for the next row of a stream, from the residuals of the last few.

It is a small online regression of the residual on the last two residuals, their running means at
two rates, and the last prediction less the present one. Weights of 1 on the first and the last of
these would repeat the last target; on shuffled rows all five stay near 0. The last is clipped, so
where repeating the target is hard to beat, a second regression moves the result towards it.
"""

from __future__ import annotations

import math

from streamrbf.learners.protocol import NO_VARIANCE
from streamrbf.numerics.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, real, scratch, whole
from streamrbf.numerics.vector import clip

_LAST, _BEFORE_LAST, _FAST_MEAN, _SLOW_MEAN, _STEP_BACK = range(5)
_N_INPUTS = 5
_PRODUCT, _SQUARE, _SHARE = range(3)
_MEMORY = 2000.0  # rows that the regression remembers
_PRIOR_ROWS = 100.0  # rows of no correlation that hold the weights at 0 until there is evidence
_LARGEST_WEIGHT = 2.0
_BLEND_MEMORY = 300.0
_LEAP = 9.0  # a squared step this many times the largest so far


class Level(State):
    tied: int = whole(at_most=1)  # one set of weights and one offset everywhere, for fields
    rows: float = real()
    usual_jump: float = real()
    last_x: Array = array("features")
    largest_square: Array = array("features")  # of a step between rows
    last_value: Array = array("targets")
    usual_step: Array = array("targets")
    usual_square: Array = array("targets", 2)
    history: Array = array("targets", _STEP_BACK)
    products: Array = array("targets", _N_INPUTS, _N_INPUTS)
    correlations: Array = array("targets", _N_INPUTS)
    weights: Array = array("targets", _N_INPUTS)
    blend: Array = array("targets", 3)
    inputs: Array = scratch("targets", _N_INPUTS)
    regressed: Array = scratch("targets")
    to_last: Array = scratch("targets")
    offset: Array = scratch("targets")
    jump: float = real(kept=False)

    def rebase(self, rise: Array) -> None:
        """Restate the recent residuals for a function that is now higher by `rise`."""
        self.last_value += rise
        self.history -= rise[:, None]


@compiled
def find_offsets(level: Level, x: Array, x_variance: Array, values: Array) -> None:
    """Fill `level.offset` for a row at which the learned function has `values`."""
    jump, leaps = 0.0, 0.0
    for feature in range(len(x)):
        if x_variance[feature] > NO_VARIANCE:
            square = (x[feature] - level.last_x[feature]) ** 2
            jump += min(square / x_variance[feature], 1.0)
            if square > _LEAP * level.largest_square[feature] > 0.0:
                leaps += min(square / (_LEAP * level.largest_square[feature]), 1e6) - 1.0
    level.jump = jump
    # The level fades for a row that is no likely successor of the last. One feature may always
    # jump, as an hour of the day does at midnight, if it has jumped so far before.
    excess = max(jump - 2.0 * level.usual_jump - 1.0, 0.0) + math.sqrt(leaps) / 4.0
    nearness = 1.0 if level.tied else 1.0 / (1.0 + excess * excess)
    for target in range(len(values)):
        inputs = level.inputs[target]
        for index in range(_STEP_BACK):
            inputs[index] = nearness * level.history[target, index]
        # Unclipped, this input would drag every prediction towards the last row's.
        limit = 0.0 if level.tied else 3.0 * level.usual_step[target]
        step_back = clip(level.last_value[target] - values[target], -limit, limit)
        inputs[_STEP_BACK] = nearness * step_back
        weights = level.weights[0 if level.tied else target]
        offset = 0.0
        for index in range(_N_INPUTS):
            offset += weights[index] * inputs[index]
        level.regressed[target] = offset
        to_last = level.last_value[target] + level.history[target, _LAST] - values[target] - offset
        level.to_last[target] = 0.0 if level.tied else nearness * to_last
        level.offset[target] = offset + level.blend[target, _SHARE] * level.to_last[target]


@inlined
def _relative(usual: Array, which: int, square: float, influence: float) -> float:
    """One over the recent mean square. So weighted, a spike or a wild spell is soon forgotten."""
    usual[which] += 0.05 * influence * (square - usual[which])
    return 1.0 / (usual[which] + 1e-290)


@inlined
def _regress(
    level: Level, owner: int, inputs: Array, residual: float, rate: float, scale: float
) -> None:
    """Update the normal equations, and take one Gauss-Seidel sweep towards their solution."""
    products, correlations = level.products[owner], level.correlations[owner]
    weights = level.weights[owner]
    shrinkage = _PRIOR_ROWS / min(level.rows, _MEMORY) ** 1.25
    for i in range(_N_INPUTS):
        correlations[i] += rate * (scale * inputs[i] * residual - correlations[i])
        unexplained = correlations[i]
        for j in range(_N_INPUTS):
            products[i, j] += rate * (scale * inputs[i] * inputs[j] - products[i, j])
            if j != i:
                unexplained -= products[i, j] * weights[j]
        curvature = products[i, i] + shrinkage * max(products[i, i], products[_LAST, _LAST])
        if curvature > 1e-290:
            weights[i] = clip(unexplained / curvature, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)


@inlined
def _blend(level: Level, target: int, residual: float, influence: float) -> None:
    """Learn how far to move on towards the last target, for streams on which little beats it."""
    blend, to_last = level.blend[target], level.to_last[target]
    rate = influence * max(min(4.0 / level.rows, 1.0), 1.0 / _BLEND_MEMORY)
    error = residual - level.regressed[target]
    scale = _relative(level.usual_square[target], 1, to_last * to_last + error * error, influence)
    blend[_PRODUCT] += rate * (scale * to_last * error - blend[_PRODUCT])
    blend[_SQUARE] += rate * (scale * to_last * to_last - blend[_SQUARE])
    # Small shares are mostly chance, and are dropped.
    blend[_SHARE] = clip(1.3 * blend[_PRODUCT] / (blend[_SQUARE] + 1e-290) - 0.25, 0.0, 1.0)


@compiled
def track(level: Level, x: Array, values: Array, y: Array, influence: float) -> None:
    """Learn from the row that `find_offsets` last saw. NaN in `y` is a missing target."""
    level.rows += 1.0
    # Early residuals come from a poor model, so they fade faster than in a plain mean.
    rate = influence * max(min(3.0 / level.rows, 1.0), 1.0 / _MEMORY)
    quick = influence * max(1.0 / level.rows, 0.02)
    level.usual_jump += quick * (level.jump - level.usual_jump)
    for feature in range(len(x)):
        square = (x[feature] - level.last_x[feature]) ** 2 if level.rows > 1.0 else 0.0
        level.largest_square[feature] = max(square, 0.9995 * level.largest_square[feature])
        level.last_x[feature] = x[feature]
    for target in range(len(values)):
        history = level.history[target]
        residual = y[target] - values[target]
        if math.isnan(residual):
            # Standing the level in for it would feed back, and could grow without bound.
            residual = 0.9 * history[_LAST]
        else:
            inputs = level.inputs[target]
            size = residual * residual + inputs[_LAST] ** 2
            scale = _relative(level.usual_square[target], 0, size, influence)
            _regress(level, 0 if level.tied else target, inputs, residual, rate, scale)
            _blend(level, target, residual, influence)
        history[_BEFORE_LAST] = history[_LAST]
        history[_LAST] += influence * (residual - history[_LAST])
        history[_FAST_MEAN] += 0.2 * influence * (residual - history[_FAST_MEAN])
        history[_SLOW_MEAN] += 0.02 * influence * (residual - history[_SLOW_MEAN])
        step = abs(level.last_value[target] - values[target]) if level.rows > 2.0 else 0.0
        level.usual_step[target] += quick * (step - level.usual_step[target])
        level.last_value[target] = values[target]

"""Online EM: one row's update of the discounted statistics."""

from __future__ import annotations

import math

from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.learners.ngnet import gates, growth, linear, runs, screening
from streamrbf.learners.ngnet.maximise import choose_gated, maximise, update_priors
from streamrbf.learners.ngnet.moments import accumulate
from streamrbf.learners.ngnet.state import Units
from streamrbf.numerics import lanes, vector
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store

LEAST_SHARE = 0.05  # a unit with less of a row is not updated
STALE_SHARE = 0.07  # a unit is solved again when this share of its weight is new
_PRIOR_ROWS = 32
_OUTDATED = 0.25  # a squared mean error, over the unit's noise
_WILD_ERROR = 4.0  # times the mean's: an error beyond this is extrapolation, and not noise


@compiled
def _follow_errors(units: Units, example: Example) -> None:
    """The trend is the gated blend of each unit's recent mean error, less its usual one."""
    for target in range(len(example.y)):
        error, trend = example.y[target] - units.estimate[target], lanes.broadcast(0.0)
        for start in range(0, units.count, WIDTH):
            gate = load(units.gate, start)
            recent = load(units.recent_error[target], start)
            usual = load(units.usual_error[target], start)
            trend = fma(gate, recent - usual, trend)
            if not math.isnan(error):
                store(units.recent_error[target], start, fma(0.1 * gate, error - recent, recent))
                store(units.usual_error[target], start, fma(0.01 * gate, error - usual, usual))
        units.trend[target] = lanes.total(trend)


@compiled
def _unexplained(units: Units, example: Example, weight: float) -> float:
    """The part of the targets' variance that predictions have lately missed, this one included.

    The units' own noise understates it, since each has chosen its rows.
    """
    error = spread = 0.0
    for target, y in enumerate(example.y):
        if not math.isnan(y):
            scale = inverse_deviation(example.targets, target)
            error += ((y - units.estimate[target]) * scale) ** 2 / len(example.y)
            spread += ((y - example.targets.mean[target]) * scale) ** 2 / len(example.y)
    units.scored += weight
    rate = 2.0 * weight / (units.scored + weight + 1.0)
    units.mean_error += rate * (min(error, _WILD_ERROR * spread + 1.0) - units.mean_error)
    units.mean_spread += rate * (spread - units.mean_spread)
    return units.mean_error / units.mean_spread if units.mean_error < units.mean_spread else 1.0


@inlined
def _is_outdated(units: Units, example: Example, unit: int) -> bool:
    """Whether the rows that it gates are missed to one side: it may be too wrong to win any."""
    bias = 0.0
    for target in range(len(example.y)):
        bias += (units.usual_error[target, unit] * inverse_deviation(example.targets, target)) ** 2
    return bias > _OUTDATED * len(example.y) * units.noise[unit]


@compiled
def _receive(units: Units, example: Example, unit: int, weight: float) -> None:
    """Discount a unit by the weight that it receives, so that it forgets only where rows fall."""
    moments, d, y = units.moments, len(units.x), units.filled_y
    discount = example.forgetting
    if example.detects_change:
        # Rising towards 1, so that a row counts as the square of the unit's age when it came.
        discount = 1.0 - 2.0 / (units.age[unit] + growth.FIRST_REVIEW * (units.varying + 1) + 2.0)
    moments.weight[unit] *= discount**weight
    residual = 0.0
    for target in range(len(y)):
        local = units.local[target, unit]
        y[target] = local if math.isnan(example.y[target]) else example.y[target]
        if units.focus[unit, target]:
            residual = (y[target] - local) * inverse_deviation(example.targets, target)
        y[target] -= units.linear.value[target]
    accumulate(moments, unit, units.x, y, weight)
    step = moments.step_x
    for j in range(d):
        vector.add_scaled(units.curvature[unit, j], weight * residual * step[j], step, d)
    units.received[unit] += weight
    units.age[unit] += weight
    units.unsolved[unit] += weight


@entry_point
def update(units: Units, example: Example) -> None:
    """Learn the row, and ask for service if the units need more room or may need more inputs."""
    varying = 0
    for j in range(len(units.x)):
        varying += gates.input_scale(units, example, j) > 0.0
    # Gates can be compared only if they cover the same features.
    all_stale, units.varying = varying != units.varying, varying
    all_stale |= choose_gated(units, example)
    _follow_errors(units, example)
    runs.update(units.runs, units.x)
    weight = example.weight / example.mean_weight
    unexplained = _unexplained(units, example, weight)

    nearest = 0
    for unit in range(units.count):
        if units.distance[unit] < units.distance[nearest]:
            nearest = unit
    is_inside = units.distance[nearest] < varying + math.sqrt(2.0 * varying) + 1.0
    units.is_familiar = is_inside and not growth.is_young(units, nearest)
    if not growth.produce(units, example, nearest):
        gates.expect(units, example, example.y)
        gates.soften(units, unexplained)
        due = -1
        for unit in range(units.count):
            share = units.share[unit]
            if max(share, LEAST_SHARE) < units.gate[unit] and _is_outdated(units, example, unit):
                share = units.gate[unit]
            if share >= LEAST_SHARE:
                _receive(units, example, unit, weight * share)
                if units.age[unit] >= units.next_review[unit]:
                    due = unit
        if due >= 0:
            growth.review(units, example, due)

    for unit in range(units.count):
        if all_stale or units.unsolved[unit] >= STALE_SHARE * units.moments.weight[unit]:
            maximise(units, example, unit)
    if example.rows % _PRIOR_ROWS == 0 or example.rows < _PRIOR_ROWS:
        update_priors(units, example)
    units.needs_upkeep = units.count == len(units.center) < units.limit
    if gates.is_wide(units, example):
        linear.update(units.linear, example, units.estimate, units.columns)
        units.needs_upkeep |= screening.update(
            units.screening, example, units.estimate, units.variance
        )


STEPS = gates.predict, gates.find_variance, update


class Network(Units):
    """`Units`, which can be checked and restored."""

    @property
    def n_features(self) -> int:
        return self.linear.slopes.shape[1]

    @property
    def is_wide(self) -> bool:
        return len(self.columns) < self.n_features

    def check(self) -> None:
        if not 0 < len(self.center) <= self.limit:
            raise ValueError("the number of units is out of range")
        if len(set(self.columns) & set(range(self.n_features))) < len(self.columns):
            raise ValueError("the units' inputs are not distinct features")

    def restore(self) -> None:
        if self.count:
            gates.publish_all(self)
        else:  # the same, without waiting for the compiler
            self.packed[:, :WIDTH] = gates.NO_UNIT

"""Online EM: one row's update of the discounted statistics."""

from __future__ import annotations

import math

from streamrbf.ngnet import gates, growth
from streamrbf.ngnet.maximise import choose_gated, maximise, survey
from streamrbf.ngnet.moments import accumulate
from streamrbf.ngnet.state import Units
from streamrbf.numerics import lanes, vector
from streamrbf.numerics.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.stream.scales import NO_VARIANCE, inverse_deviation
from streamrbf.stream.state import Stream

LEAST_SHARE = 0.05  # a unit with less of a row's posterior is not updated
STALE_SHARE = 0.07  # a unit is solved again when this share of its weight is new
_SURVEY_ROWS = 32
_STARVED = 3.0


@compiled
def _follow_errors(units: Units, stream: Stream) -> None:
    """The trend is the gated blend of each unit's recent mean error, less its usual one."""
    for target in range(len(stream.y)):
        error, trend = stream.y[target] - stream.value[target], lanes.broadcast(0.0)
        for start in range(0, units.count, WIDTH):
            gate = load(units.gate, start)
            recent = load(units.recent_error[target], start)
            usual = load(units.usual_error[target], start)
            trend = fma(gate, recent - usual, trend)
            if not math.isnan(error):
                store(units.recent_error[target], start, fma(0.1 * gate, error - recent, recent))
                store(units.usual_error[target], start, fma(0.01 * gate, error - usual, usual))
        stream.trend[target] = lanes.total(trend)


@inlined
def _share(units: Units, unit: int) -> float:
    """The posterior; but a unit so wrong that it wins no rows learns from those that it gates."""
    gate, posterior = units.gate[unit], units.posterior[unit]
    units.hunger[unit] = vector.clip(units.hunger[unit] + gate - 4.0 * posterior, 0.0, 2 * _STARVED)
    return max(posterior, gate) if units.hunger[unit] > _STARVED else posterior


@compiled
def _receive(units: Units, stream: Stream, unit: int, weight: float) -> None:
    """Discount a unit by the weight that it receives, so that it forgets only where rows fall."""
    moments, d, y = units.moments, len(stream.x), units.filled_y
    discount = stream.forgetting
    if stream.detects_change:
        # Rising towards 1, so that a row counts as the square of the unit's age when it came.
        discount = 1.0 - 2.0 / (units.age[unit] + growth.FIRST_REVIEW * (units.varying + 1) + 2.0)
    moments.weight[unit] *= discount**weight
    residual = 0.0
    for target in range(len(y)):
        local = units.local[target, unit]
        y[target] = local if math.isnan(stream.y[target]) else stream.y[target]
        if units.focus[unit, target]:
            residual = (y[target] - local) * inverse_deviation(stream.targets, target)
    accumulate(moments, unit, stream.x, y, weight)
    step = moments.step_x
    for j in range(d):
        vector.add_scaled(units.curvature[unit, j], weight * residual * step[j], step, d)
    units.received[unit] += weight
    units.age[unit] += weight
    units.unsolved[unit] += weight


@compiled
def update(units: Units, stream: Stream) -> bool:
    """Learn the row. Return whether the units need more room."""
    varying = 0
    for j in range(len(stream.x)):
        varying += stream.features.live[j] * stream.features.variance[j] > NO_VARIANCE
    # Gates can be compared only if they cover the same features.
    all_stale, units.varying = varying != units.varying, varying
    all_stale |= choose_gated(units, stream)
    _follow_errors(units, stream)

    nearest = 0
    for unit in range(units.count):
        if units.distance[unit] < units.distance[nearest]:
            nearest = unit
    is_inside = units.distance[nearest] < varying + math.sqrt(2.0 * varying) + 1.0
    stream.is_familiar = is_inside and not growth.is_young(units, nearest)
    if not growth.produce(units, stream, nearest):
        gates.expect(units, stream, stream.y)
        due, weight = -1, stream.weight / stream.mean_weight
        for unit in range(units.count):
            share = _share(units, unit)
            if share >= LEAST_SHARE:
                _receive(units, stream, unit, weight * share)
                if units.age[unit] >= units.next_review[unit]:
                    due = unit
        if due >= 0:
            growth.review(units, stream, due)

    for unit in range(units.count):
        if all_stale or units.unsolved[unit] >= STALE_SHARE * units.moments.weight[unit]:
            maximise(units, stream, unit)
    if stream.rows % _SURVEY_ROWS == 0 or stream.rows < _SURVEY_ROWS:
        survey(units, stream)
    return units.count == len(units.center) < units.limit


class Network(Units):
    """`Units`, with the functions that the stream's steps call."""

    estimate = staticmethod(gates.estimate)
    spread = staticmethod(gates.spread)
    update = staticmethod(update)

    def check(self) -> None:
        if not 0 < len(self.center) <= self.limit:
            raise ValueError("the number of units is out of range")

    def restore(self) -> None:
        if self.count:
            gates.publish_all(self)
        else:  # the same, without waiting for the compiler
            self.packed[:, :WIDTH] = gates.NO_UNIT

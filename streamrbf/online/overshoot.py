"""How far to believe a prediction outside the range of the targets seen so far.

Clipping to that range saves a model from its own extrapolation, but fails on a trend. So the
overshoot is scaled by a trust between 0 and 1: the share of past overshoots that came true.
"""

from __future__ import annotations

from streamrbf.numerics.jit import inlined
from streamrbf.numerics.state import Array, State, array, whole
from streamrbf.numerics.vector import clip
from streamrbf.online.scales import Scales

FURTHEST = 1.0  # spans beyond the range, however much trust there is


class Overshoot(State):
    enabled: int = whole(1, at_most=1)
    trust: Array = array("targets", fill=1.0)
    evidence: Array = array("targets")


@inlined
def _split(scales: Scales, target: int, value: float) -> tuple[float, float]:
    low, high = scales.low[target], scales.high[target]
    inside = clip(value, low, high)
    return inside, clip(value - inside, -FURTHEST * (high - low), FURTHEST * (high - low))


@inlined
def restrain(overshoot: Overshoot, scales: Scales, target: int, value: float) -> float:
    if not overshoot.enabled:
        return value
    inside, beyond = _split(scales, target, value)
    return inside + overshoot.trust[target] * beyond


@inlined
def judge(overshoot: Overshoot, scales: Scales, target: int, value: float, truth: float) -> None:
    inside, beyond = _split(scales, target, value)
    if abs(beyond) > 0.0:  # and not NaN
        evidence = min(overshoot.evidence[target] + 1.0, 20.0)
        came_true = clip((truth - inside) / beyond, 0.0, 1.0)
        overshoot.trust[target] += (came_true - overshoot.trust[target]) / evidence
        overshoot.evidence[target] = evidence

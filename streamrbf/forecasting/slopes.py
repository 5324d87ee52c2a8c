"""Each series' own linear response to its regressors, which is taken out before smoothing.

Changes in the value are regressed on changes in the regressors over one season, in which the level
and the season cancel. A slope stays zero until it is significant.
"""

from __future__ import annotations

import math

from streamrbf.heads import lasso
from streamrbf.heads.lasso import ElasticNet, Lasso
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, part, scratch

_PENALTY = ElasticNet(prior_rows=1e-9, threshold=0.0, lowest=-1e9, highest=1e9, memory=1e4)
_SIGNIFICANT = 2.0  # a t statistic
_NO_TEXT = -1.0  # which no text has for its code


class Slopes(State):
    is_text: Array = array("regressors")
    baseline: Array = array("series", "regressors", fill=math.nan)  # of text
    mean: Array = array("series", "regressors")
    count: Array = array("series", "regressors")
    scale: Array = array("series", "regressors")  # into the units of the series
    fit: Lasso = part(Lasso, targets="series", inputs="regressors")
    changes: Array = scratch("regressors")


@inlined
def _number(slopes: Slopes, series: int, at: int, x: float) -> float:
    """Text counts 1 unless it is missing, or is the baseline: the first, while none was missing."""
    if slopes.is_text[at]:
        return 0.0 if math.isnan(x) or x == slopes.baseline[series, at] else 1.0
    return x


@compiled
def effect(slopes: Slopes, series: int, x: Array) -> float:
    """How far these values of the regressors move the series, beside their means."""
    total = 0.0
    for at in range(len(x)):
        weight, value = lasso.weight_of(slopes.fit, series, at), _number(slopes, series, at, x[at])
        # The non-negative garrote: unlike the lasso's own threshold, it leaves a clear slope whole.
        kept = 1.0 - _SIGNIFICANT**2 / (weight * weight * slopes.fit.gram[series, at, at])
        if kept > 0 and not math.isnan(value):
            slope = kept * weight * slopes.scale[series, at]
            total += slope * (value - slopes.mean[series, at])
    return total


@compiled
def learn(slopes: Slopes, series: int, change: float, unit: float, x: Array, before: Array) -> None:
    """The value has moved by `change`, NaN if unknown, as the regressors went from `before`."""
    count, mean, scale = slopes.count[series], slopes.mean[series], slopes.scale[series]
    for at in range(len(x)):
        if math.isnan(x[at]) or math.isnan(slopes.baseline[series, at]):
            slopes.baseline[series, at] = _NO_TEXT if math.isnan(x[at]) else x[at]
        value = _number(slopes, series, at, x[at])
        if not math.isnan(value):
            count[at] += 1.0
            mean[at] += (value - mean[at]) / count[at]
        step = value - _number(slopes, series, at, before[at])
        has_moved = abs(step) > 0 and change == change
        if has_moved and not scale[at]:
            scale[at] = unit / abs(step)
        slopes.changes[at] = scale[at] * step if has_moved else 0.0
    if len(x) and change == change:
        lasso.learn(slopes.fit, _PENALTY, series, slopes.changes, change, 1.0, False)

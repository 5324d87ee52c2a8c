"""Updates of the sufficient statistics."""

from __future__ import annotations

from streamrbf.learners.ngnet.state import Moments
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array


@inlined
def blend_row(row: Array, keep: float, scale: float, step: Array) -> None:
    """row = keep·row + scale·step, for padded rows."""
    for start in range(0, len(row), WIDTH):
        store(row, start, fma(scale, load(step, start), keep * load(row, start)))


@compiled
def accumulate(moments: Moments, unit: int, x: Array, y: Array, weight: float) -> None:
    """⟨f⟩ += weight·f for every statistic f of one unit."""
    moments.weight[unit] += weight
    share = weight / moments.weight[unit]
    keep, step_x = 1.0 - share, moments.step_x
    for j in range(len(x)):
        step_x[j] = x[j] - moments.mean_x[unit, j]
        moments.mean_x[unit, j] += share * step_x[j]
    for j in range(len(x)):
        blend_row(moments.cov_xx[unit, j], keep, keep * share * step_x[j], step_x)
    for target in range(len(y)):
        step_y = y[target] - moments.mean_y[unit, target]
        moments.mean_y[unit, target] += share * step_y
        moments.var_y[unit, target] = keep * (moments.var_y[unit, target] + share * step_y**2)
        blend_row(moments.cov_yx[unit, target], keep, keep * share * step_y, step_x)


@compiled
def pool(moments: Moments, unit: int, others: Moments, other: int, weight: float) -> None:
    """Add the statistics of another unit, counted as `weight`, to those of `unit`."""
    if weight <= 0.0:
        return
    # The other's mean enters as one heavy row; its scatter about that mean follows.
    accumulate(moments, unit, others.mean_x[other], others.mean_y[other], weight)
    share = weight / moments.weight[unit]
    for j in range(moments.mean_x.shape[1]):
        blend_row(moments.cov_xx[unit, j], 1.0, share, others.cov_xx[other, j])
    for target in range(moments.mean_y.shape[1]):
        moments.var_y[unit, target] += share * others.var_y[other, target]
        blend_row(moments.cov_yx[unit, target], 1.0, share, others.cov_yx[other, target])

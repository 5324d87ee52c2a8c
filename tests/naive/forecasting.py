"""One series' smoothers and their blend, from the equations, for one season and no gaps."""

import numpy as np

GAINS = np.array([0.02, 0.08, 0.2, 0.45, 0.9])
INDEX_GAINS = [0.03, 0.35, 0.2, 0.03, 1.0]
DAMPING, SLOWEST = 0.9, 0.005


def indices(y, period, kind):
    """The index of each slot after these values: three kinds of ratio, then two of difference."""
    index = np.full(period, 1.0 if kind < 3 else 0.0)
    for t in range(len(y) if len(y) >= period else 0):
        season = y[max(t + 1 - period, 0) : max(t + 1, period)]
        shown, visits = y[t] / season.mean() if kind < 3 else y[t] - season.mean(), t // period + 1
        young = 1 / visits if kind == 2 else min(1 / (visits - 0.5), 1)
        index[t % period] += max(INDEX_GAINS[kind], young) * (shown - index[t % period])
    return index


def running_mean(values, gain):
    mean = 0.0
    for n, value in enumerate(values, 1):
        mean += max(gain, 1 / n) * (value - mean)
    return mean


def group(y, period, kind):
    """After each value, a function from a horizon to the sixteen forecasts of one group."""
    level, slope = np.zeros((3, 5)), np.zeros((3, 5))  # no trend, drift, and a damped trend
    for t, value in enumerate(y):
        n, (factor, offset) = t + 1, adjustment(y[:t], period, kind, t)
        level = level + slope * [[0], [1], [DAMPING]]
        error = (value - offset - level * factor) * factor / max(factor, 0.5) ** 2
        gain = np.tile(np.maximum(GAINS, 1 / n), (3, 1))
        if t:
            drift = np.maximum(gain[1] * max(1 / n, SLOWEST), 6 / (n * (n + 1)))
            slope = slope * [[0], [1], [DAMPING]] + error * [0 * drift, drift, 0.1 * gain[2]]
            gain[1] = np.maximum(gain[1], (4 * n - 2) / (n * (n + 1)))
        level = level + gain * error
        if kind is not None and n == period:
            level, slope = np.full((3, 5), y[:n].mean()), 0 * slope

        def forecasts(h, level=level, slope=slope, past=y[:n]):
            due = len(past) - 1 + h
            factor, offset = adjustment(past, period, kind, due)
            reach = [[0], [h], [sum(DAMPING**k for k in range(1, h + 1))]]
            levels = ((level + slope * reach) * factor + offset).ravel()
            if kind is None:
                return np.r_[levels, running_mean(past, SLOWEST)]
            same_slot = past[due % period :: period]
            return np.r_[
                levels, running_mean(same_slot, 0.5**kind) if len(same_slot) else levels[2]
            ]

        yield forecasts


def adjustment(past, period, kind, t):
    if kind is None:
        return 1.0, 0.0
    index = indices(past, period, kind)[t % period]
    return (index, 0.0) if kind < 3 else (1.0, index)


def one_step_forecasts(y, period):
    """The blend's forecast after each of these positive values, if it scores one horizon only."""
    groups = [group(y, period, kind) for kind in (None, *range(5))]
    own, pooled, errors, count, unit, blends = np.zeros(96), np.ones(96), 0.0, 0.0, y[0] / 4, []
    for t, latest in enumerate(zip(*groups, strict=True)):
        each = np.maximum(np.concatenate([forecasts(1) for forecasts in latest]), 0)
        weights = (own + 4 * pooled) ** -16.0
        blends.append(np.average(each, weights=weights))
        if t + 1 < len(y):
            error = abs(y[t + 1] - blends[-1])
            kept = 1 - max(5 / (t + 5), 1 / 25)
            errors, count = kept * errors + error, kept * count + 1
            sizes = np.minimum(np.abs(y[t + 1] - each) * (count + 4) / (errors + 4 * unit), 20)
            losses = sizes * np.minimum(sizes, 4)
            own, pooled = 0.98 * own + losses, pooled + max(1 / (t + 5), 0.02) * (losses - pooled)
            unit += max(5 / (t + 5), 0.01) * (error - unit)
    return blends

"""Trains the pilot network a little further on the current reservoir."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.adam import VALUE
from streamrbf.learners.basis.building import Scaling, Steps
from streamrbf.learners.basis.descent import BATCH_ROWS, Descent, descend
from streamrbf.learners.basis.points import draw
from streamrbf.learners.basis.screening import relevant_features
from streamrbf.learners.basis.state import Basis, Pilot
from streamrbf.learners.basis.tuning_set import TuningSet
from streamrbf.numerics import threads
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.state import Array

_STEP_SIZE = 0.03
_WEIGHT_DECAY = 3.0  # times the share of the targets' variance that is noise
_RATE_DECAY = 3.0  # times that: else idle centres narrow to spikes on single rows
_RENEWED_SHARE = 0.1
_ROUNDING = 0.005  # of the metric's mean square is added in every direction
_MOST_COORDINATES = 32
_SLICE_WORK = 3e6  # centre coordinates visited in one slice: about a millisecond
_PROBE_ROWS = 400
_MOST_UNSCREENED = 12  # among so few features, gradient descent finds those that matter
_LEAST_SHARE = 0.1  # of the metric's mean square, for a feature that has been found to matter
_MOST_GROWTH = 1.5  # of a feature's deviation between rebuilds, that the metric is kept through


def _seed_metric(pilot: Pilot, scaling: Scaling, previous: Basis) -> Array:
    """The pilot's metric on standardised inputs, with a direction for each input that is new."""
    size = min(len(scaling.columns), _MOST_COORDINATES)
    metric: Array = np.zeros((max(size, len(pilot.metric)), len(scaling.columns)))
    # What suited a feature that had hardly varied yet says little of its true range.
    earlier = np.zeros(pilot.metric.shape[1])
    earlier[previous.features] = previous.tail_scale
    scale = np.maximum(scaling.scale, earlier[scaling.columns] / _MOST_GROWTH)
    metric[: len(pilot.metric)] = pilot.metric[:, scaling.columns] / scale
    fresh = np.flatnonzero(~metric.any(axis=0))
    places = (len(pilot.metric) + np.arange(len(fresh))) % len(metric)
    metric[places, fresh] = len(scaling.columns) ** -0.5 * (0.3 if len(pilot.points) else 1.0)
    if len(pilot.points) and len(metric) == len(scaling.columns):
        # A direction that has shrunk to nothing has no gradient to bring it back.
        square = metric.T @ metric
        square += _ROUNDING * square.trace() / len(square) * np.eye(len(square))
        metric[:] = np.linalg.cholesky(square, upper=True)
    return metric


def _focused(metric: Array, is_relevant: np.ndarray, u: Array, y: Array) -> Array:
    """The metric on the relevant features, and one direction for what the rest add up to."""
    square = metric[:, is_relevant].T @ metric[:, is_relevant]
    square /= min(square.trace(), 1.0)
    least = _LEAST_SHARE * square.trace() / len(square)
    square += np.diag(np.maximum(least - square.diagonal(), 0.1 * least))
    sizes, directions = np.linalg.eigh(square)
    root = (directions * np.sqrt(sizes)).T[1 - _MOST_COORDINATES :]
    focused = np.zeros((len(root) + 1, len(is_relevant)))
    focused[:-1, is_relevant] = root
    slopes = y[:, 0] @ u / len(u)
    focused[-1] = 0.3 * slopes * ~is_relevant
    return focused


def _renew_centers(net: Descent, kept: int, weights: Array, random: np.random.Generator) -> float:
    """Put the new centres, and the least useful of the first `kept`, at badly fitted rows.

    Returns the mean squared error before that.
    """
    probes = draw(weights, max(_PROBE_ROWS, len(net.in_use)), random)
    rows, metric = net.rows[probes], net.metric[VALUE, :, :-1]
    points, log_rates = net.points[VALUE].T, net.log_rates[VALUE, 0]
    squares = squared_distances(rows[:, :-1] @ metric.T, points[:kept] @ metric.T)
    values = np.exp(-np.minimum(squares * np.exp(log_rates[:kept]), 100.0))
    residuals = net.y[probes] - values @ net.weights[VALUE, :, :kept].T - rows @ net.tail[VALUE].T
    net.tail[VALUE, :, -1] += np.nansum(residuals, axis=0) / len(probes)
    residuals = np.nan_to_num(residuals - np.nansum(residuals, axis=0) / len(probes))
    usefulness = values.std(axis=0) * np.linalg.norm(net.weights[VALUE, :, :kept], axis=0)
    n_dropped = max(int(_RENEWED_SHARE * kept), np.count_nonzero(values.max(axis=0) < 1e-3))
    places = np.r_[np.argsort(usefulness, kind="stable")[:n_dropped], kept : len(points)]
    misfit = np.sum(residuals**2, axis=1)
    chosen = draw(
        np.minimum(misfit, 10 * misfit.mean()) + 0.3 * misfit.mean() + 1e-30, len(places), random
    )
    places = places[: len(chosen)]
    log_rates[places] = np.median(log_rates[:kept]) if kept else 0.0
    points[places], net.weights[VALUE, :, places] = rows[chosen, :-1], 0.0
    return float(np.mean(residuals**2))


def train(
    pilot: Pilot,
    tuning: TuningSet,
    count: int,
    visits: int,
    own_widths: bool,
    has_slopes: bool,
) -> Steps[Pilot]:
    """A pilot of `count` centres, or as many as it had, after `visits` rows of gradient descent."""
    scaling, rows = tuning.scaling.varying(), tuning.capped.take(~tuning.held_out)
    random = tuning.random
    metric, kept = _seed_metric(pilot, scaling, tuning.previous), len(pilot.points)
    targets = Scaling.of(rows.y, rows.w, np.arange(rows.y.shape[1]))
    count, u, y = max(count, kept), scaling.standardise(rows.x), targets.standardise(rows.y)
    if u.shape[1] > _MOST_UNSCREENED:
        is_relevant = yield from relevant_features(u, y)
        if 0 < np.count_nonzero(is_relevant) < len(is_relevant) / 2:
            metric = _focused(metric, is_relevant, u, y)
    net = Descent(
        rows=rows.size,
        inputs=len(scaling.columns),
        targets=rows.y.shape[1],
        coordinates=len(metric),
        centers=count,
    )
    net.rows[:, :-1], net.rows[:, -1] = u, 1.0
    net.y = y
    # If the inputs' scale has changed beyond recognition, start from a metric that fits them.
    size = np.sum(metric**2)
    net.metric[VALUE, :, :-1] = metric if 1e-3 < size < 1e4 else metric / np.sqrt(size)
    net.points[VALUE, :, :kept] = np.clip(scaling.standardise(pilot.points).T, -1e3, 1e3)
    net.log_rates[VALUE, 0, :kept] = pilot.log_rates
    net.weights[VALUE, :, :kept] = np.clip(pilot.weights * targets.scale[:, None], -30, 30)
    slopes = pilot.slopes[:, scaling.columns] * targets.scale[:, None] / scaling.scale
    net.tail[VALUE, :, :-1] = np.clip(slopes, -10, 10)
    yield
    error = _renew_centers(net, kept, rows.w, random)
    # A fit has no validation error yet, but its earlier stages bound the noise.
    noise_share = min(pilot.noise_share, 2.0 * error) if tuning.thorough else pilot.noise_share

    net.total_steps, net.has_own_widths = -(-visits // BATCH_ROWS), own_widths
    net.has_slopes = has_slopes
    effective_rows = rows.w.sum() ** 2 / np.sum(rows.w**2)
    net.step_size, net.decay = _STEP_SIZE, _WEIGHT_DECAY * noise_share / effective_rows
    net.rate_decay = _RATE_DECAY * net.decay
    # A feature that holds its value for many rows has been tried at only so many fewer.
    persistence = np.clip(tuning.persistence[scaling.columns], 0.0, 1.0 - rows.size**-0.5)
    net.metric_decay[:-1] = net.decay * 2 * persistence / (1.0 - persistence)
    # Each row comes up in proportion to its weight, and as evenly as that allows.
    ticks = (np.arange(net.total_steps * BATCH_ROWS) + 0.5) / (net.total_steps * BATCH_ROWS)
    order = np.cumsum(rows.w / rows.w.sum())[:-1].searchsorted(ticks)
    batches = random.permutation(order).reshape(-1, BATCH_ROWS).astype(float)
    per_row = (count + 8) * (len(metric) + 8 + 2 * y.shape[1])
    per_step = BATCH_ROWS * per_row + count * u.shape[1] * (len(metric) + 8)
    steps_in_a_slice = int(_SLICE_WORK / per_step) + 1
    for block in threads.blocks(len(batches), max(steps_in_a_slice, len(batches) // 160)):
        yield
        descend(net, batches[block])

    trained = pilot.resized(pilot_coordinates=len(metric), pilot_centers=count)
    deviations = np.divide(1.0, targets.scale, out=0 * targets.scale, where=targets.scale > 0)
    trained.metric[:] = 0.0
    trained.metric[:, scaling.columns] = net.metric[VALUE, :, :-1] * scaling.scale
    trained.points[:] = rows.x[0]
    trained.points[:, scaling.columns] = net.points[VALUE].T / scaling.scale + scaling.shift
    trained.log_rates = np.minimum(net.log_rates[VALUE, 0], 20.0)
    trained.weights = net.weights[VALUE] * deviations[:, None]
    trained.slopes[:, scaling.columns] = (
        net.tail[VALUE, :, :-1] * deviations[:, None] * scaling.scale
    )
    return trained

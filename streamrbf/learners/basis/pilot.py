"""Trains the pilot network a little further on the current reservoir."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.adam import VALUE
from streamrbf.learners.basis.building import Scaling, Sliced
from streamrbf.learners.basis.descent import BATCH_ROWS, Descent, descend
from streamrbf.learners.basis.points import draw
from streamrbf.learners.basis.screening import relevant_directions
from streamrbf.learners.basis.state import Basis, Pilot
from streamrbf.learners.basis.tuning_set import TuningSet
from streamrbf.numerics import threads
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.state import Array

_STEP_SIZE = 0.045
_WEIGHT_DECAY = 3.0  # times the share of the targets' variance that is noise
_RATE_DECAY = 3.0  # times that: else idle centres narrow to spikes on single rows
_RENEWED_SHARE = 0.1
_ROUNDING = 0.04  # of the metric's mean square is added in every direction
MOST_COORDINATES = 32
_SLICE_WORK = 12e6  # centre coordinates visited in one slice: about a millisecond
_PROBE_ROWS = 400
_MOST_GROWTH = 1.5  # of a feature's deviation between rebuilds, that the metric is kept through


def _standardised_metric(pilot: Pilot, scaling: Scaling, previous: Basis) -> Array:
    # What suited a feature that had hardly varied yet says little of its true range.
    earlier = np.zeros(pilot.metric.shape[1])
    earlier[previous.features] = previous.tail_scale
    scale = np.maximum(scaling.scale, earlier[scaling.columns] / _MOST_GROWTH)
    return pilot.metric[:, scaling.columns] / scale


def _completed(known: Array) -> Array:
    """A metric to start from, with a direction for each input that is new."""
    n_inputs, fresh = known.shape[1], np.flatnonzero(~known.any(axis=0))
    if n_inputs > MOST_COORDINATES:
        metric = np.pad(known, ((0, max(MOST_COORDINATES - len(known), 0)), (0, 0)))
        metric[(len(known) + np.arange(len(fresh))) % len(metric), fresh] = n_inputs**-0.5
    else:
        square = known.T @ known
        square[fresh, fresh] = 1.0 / n_inputs
        # A direction that has shrunk to nothing has no gradient to bring it back.
        square += _ROUNDING * square.trace() / n_inputs * np.eye(n_inputs)
        metric = np.linalg.cholesky(square, upper=True).astype(float)
    return metric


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
    n_dropped = int(_RENEWED_SHARE * kept)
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
) -> Sliced[Pilot]:
    """A pilot of `count` centres, or as many as it had, after `visits` rows of gradient descent."""
    scaling, rows = tuning.scaling.varying(), tuning.capped.take(~tuning.held_out)
    random = tuning.random
    targets, kept = Scaling.of(rows.y, rows.w, np.arange(rows.y.shape[1])), len(pilot.points)
    count, u, y = max(count, kept), scaling.standardise(rows.x), targets.standardise(rows.y)
    directions = yield from relevant_directions(u, y)

    def narrow(values: Array) -> Array:
        return values if directions is None else values @ directions

    def widen(values: Array) -> Array:
        return values if directions is None else values @ directions.T

    metric = _completed(narrow(_standardised_metric(pilot, scaling, tuning.previous)))
    n_inputs = metric.shape[1]
    net = Descent(
        rows=rows.size, inputs=n_inputs, targets=y.shape[1], coordinates=len(metric), centers=count
    )
    net.rows[:, :-1], net.rows[:, -1], net.y, net.metric[VALUE, :, :-1] = narrow(u), 1.0, y, metric
    net.points[VALUE, :, :kept] = np.clip(narrow(scaling.standardise(pilot.points)).T, -1e3, 1e3)
    net.log_rates[VALUE, 0, :kept] = pilot.log_rates
    net.weights[VALUE, :, :kept] = np.clip(pilot.weights * targets.scale[:, None], -30, 30)
    slopes = pilot.slopes[:, scaling.columns] * targets.scale[:, None] / scaling.scale
    net.tail[VALUE, :, :-1] = np.clip(narrow(slopes), -10, 10)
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
    persistence = tuning.persistence[scaling.columns]
    if not kept:  # all still counts as noise, and a feature that the rows are sorted by would go
        persistence[np.isin(scaling.columns, tuning.counters)] = 0.0
    persistence = persistence if directions is None else persistence @ directions**2
    persistence = np.minimum(persistence, 1.0 - rows.size**-0.5)
    net.metric_decay[:-1] = net.decay * 2.0 * persistence / (1.0 - persistence)
    # Each row comes up in proportion to its weight, and as evenly as that allows.
    ends = np.rint(np.cumsum(rows.w) * (net.total_steps * BATCH_ROWS / rows.w.sum())).astype(int)
    order = np.repeat(np.arange(float(rows.size)), np.diff(ends, prepend=0))
    batches = random.permutation(order).reshape(-1, BATCH_ROWS)
    per_row = (count + 8) * (len(metric) + 8 + 2 * y.shape[1])
    per_step = BATCH_ROWS * per_row + count * n_inputs * (len(metric) + 8)
    steps_in_a_slice = int(_SLICE_WORK / per_step) + 1
    for block in threads.blocks(len(batches), max(steps_in_a_slice, len(batches) // 160)):
        yield
        descend(net, batches[block])

    trained = pilot.resized(pilot_coordinates=len(metric), pilot_centers=count)
    deviations = np.divide(1.0, targets.scale, out=0 * targets.scale, where=targets.scale > 0)
    trained.metric[:] = 0.0
    trained.metric[:, scaling.columns] = widen(net.metric[VALUE, :, :-1]) * scaling.scale
    trained.points[:] = rows.x[0]
    trained.points[:, scaling.columns] = widen(net.points[VALUE].T) / scaling.scale + scaling.shift
    trained.log_rates = np.minimum(net.log_rates[VALUE, 0], 20.0)
    trained.weights = net.weights[VALUE] * deviations[:, None]
    trained.slopes[:, scaling.columns] = (
        widen(net.tail[VALUE, :, :-1]) * deviations[:, None] * scaling.scale
    )
    return trained

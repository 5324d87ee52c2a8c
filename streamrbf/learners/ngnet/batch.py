"""Batch EM: starts, priors, and the loop over `sweep`."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from streamrbf.learners import protocol
from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.learners.ngnet import growth, sweep
from streamrbf.learners.ngnet.maximise import LOWEST_NOISE, gate_floor
from streamrbf.learners.ngnet.online import STEPS, Network
from streamrbf.learners.protocol import Example
from streamrbf.numerics import clustering
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array

_PILOT_ITERATIONS = 4
_FOLDS, _FOLD_ITERATIONS = 5, 8


class Priors(NamedTuple):
    """Fixed through a run, so that EM's objective never falls. All in standardised units."""

    gate: Array  # Σ is a unit's covariance plus diag(gate) over its weight
    slope: float  # slopes are Gaussian about their anchors, with variance σ²/slope
    noise: float  # σ² is pulled towards this value
    noise_rows: float  # as if by this many rows

    def log_density(self, network: Network, example: Example) -> float:
        count, variance = network.count, example.features.variance
        noise = network.noise[:count]
        gates = np.sum(network.whitener[:count] ** 2 * (self.gate * variance))
        strays = (network.slopes[:count] - network.anchor[:count]) ** 2 @ variance
        slopes = self.slope * strays @ example.targets.inverse_deviations() ** 2 @ (1 / noise)
        ratios = self.noise / noise
        noises = len(example.y) * self.noise_rows * np.sum(ratios - np.log(ratios) - 1)
        return -0.5 * float(gates + slopes + noises)


class Expectations(NamedTuple):
    """What a sweep over some rows yields. Two sweeps add up."""

    sums: Array
    log_likelihood: float  # of the joint density, in the data's units
    weight: float

    def plus(self, other: Expectations) -> Expectations:
        return Expectations(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator,arg-type]


def _empty_sums(network: Network) -> Array:
    return np.zeros((len(network.packed), network.packed.shape[1] + WIDTH * len(network.local)))


def _sweep(network: Network, example: Example, rows: Rows) -> Expectations:
    sums, weights = _empty_sums(network), rows.w / example.mean_weight
    log_likelihood = sweep.sweep(network.borrow(), example, *rows, sums)
    # What the compiled sum leaves out: 1/M, the powers of 2π, and the targets' scales.
    log_scales = np.log(2 * np.pi * np.where(example.targets.variance, example.targets.variance, 1))
    per_row = math.log(network.count) + 0.5 * network.varying * math.log(2 * math.pi)
    constants = per_row * weights.sum() + 0.5 * weights @ ~np.isnan(rows.y) @ log_scales
    return Expectations(sums, float(log_likelihood - constants), weights.sum())


def expectations(network: Network, example: Example, data: Dataset) -> Expectations:
    return data.reduce(functools.partial(_sweep, network, example), Expectations.plus)


def run(
    network: Network, example: Example, data: Dataset, priors: Priors, max_iter: int, tol: float
) -> list[float]:
    """Iterate EM in place. Returns the objective per row, as each iteration's E step found it."""
    objectives: list[float] = []
    for _ in range(max_iter):
        found = expectations(network, example, data)
        objectives.append(
            (found.log_likelihood + priors.log_density(network, example)) / found.weight
        )
        sweep.maximise_all(network, example, found.sums, *priors)
        if tol and len(objectives) > 1 and objectives[-1] - objectives[-2] < tol:
            break
    return objectives


def _seed_units(
    template: Network, example: Example, rows: Rows, count: int, random: np.random.Generator
) -> tuple[Network, float]:
    """Round gates at k-means centres, with no slopes. Also returns their mean variance."""
    scale = example.features.inverse_deviations()
    metric = scale * np.sqrt(template.relevance)
    points = (rows.x - example.features.mean) * metric
    centers = points[clustering.spread_out(points, count, rows.w, random)]
    centers = clustering.k_means(points, centers, rows.w, iterations=3)
    nearest = clustering.squared_distances(points, centers).argmin(axis=1)
    centers = np.divide(centers, metric, out=np.zeros_like(centers), where=metric > 0)
    offsets = (rows.x - example.features.mean - centers[nearest]) * scale
    size = max(np.sum(offsets**2) / (rows.size * max(template.varying, 1)), 1e-4)
    reach = max(np.mean(offsets**2 @ template.relevance) / max(template.varying, 1), 1e-4)

    network = template.resized(units=len(centers))
    network.count, network.log_height[:], network.slopes[:] = len(centers), 0.0, 0.0
    network.center, network.whitener = example.features.mean + centers, np.diag(metric / reach**0.5)
    network.intercept[:], network.noise[:] = example.targets.mean, 1.0
    network.anchor = template.anchor[0]
    network.restore()
    return network, size


def _start(
    template: Network, example: Example, rows: Rows, count: int, random: np.random.Generator
) -> tuple[Network, Priors]:
    """Units after one EM iteration from k-means, and the priors that suit their size."""
    network, size = _seed_units(template, example, rows, count, random)
    share = rows.size / network.count
    floor = gate_floor.py_func(size, share, template.varying, template.relevance)  # type: ignore[attr-defined]
    noise = max(template.mean_noise, LOWEST_NOISE)
    priors = Priors(share * floor, size if count > 1 else 1e-6, noise, share)
    run(network, example, Dataset(rows), priors, 1, 0.0)
    return network, priors


def rows_for_a_unit(example: Example) -> int:
    return int(growth.FIRST_REVIEW * (np.count_nonzero(example.features.inverse_deviations()) + 1))


def fit(
    template: Network,
    example: Example,
    data: Dataset,
    random: np.random.Generator,
    max_iter: int,
    tol: float,
    n_init: int,
) -> tuple[Network, Array]:
    """The best network, and its errors over its own deviations on rows held out from it."""
    template.varying = int(np.count_nonzero(example.features.inverse_deviations()))
    fewest = rows_for_a_unit(example)
    count = min(template.limit, max(1, data.n_rows // fewest), math.isqrt(data.n_rows))
    sample = data.at_hand.at_most(max(4096, 4 * fewest * count), random)

    # One unit gives the slopes' anchor; a short pilot run, the noise and the features' relevance.
    template.mean_noise = LOWEST_NOISE if count == 1 else 1.0
    linear, priors = _start(template, example, sample, 1, random)
    if count > 1:
        template.anchor, template.mean_noise = linear.slopes[0], linear.noise[0]
        pilot, priors = _start(template, example, sample, count, random)
        run(
            pilot, example, Dataset(sample), priors._replace(noise_rows=1.0), _PILOT_ITERATIONS, 0.0
        )
        template.relevance, template.mean_noise = pilot.relevance, pilot.mean_noise

    starts = [_start(template, example, sample, count, random) for _ in range(n_init)]
    priors, is_sampled = starts[0][1], sample.size < data.n_rows
    network, objectives = starts[0][0], list[float]()
    if n_init > 1 or not is_sampled:
        runs = [(run(n, example, Dataset(sample), priors, max_iter, tol), n) for n, _ in starts]
        objectives, network = max(runs, key=lambda result: result[0][-1])
    if is_sampled:
        objectives = run(network, example, data, priors, max_iter, tol)

    network = network.resized(
        units=min(network.limit, network.count + 1), iterations=len(objectives)
    )
    network.objectives[:], network.born[:] = objectives, example.rows
    network.next_review = np.maximum(growth.REVIEW_GROWTH * network.age, fewest)
    network.focus[:, 0] = 1.0
    if example.rows < 2 * _FOLDS:  # too few to hold out, and perhaps fitted exactly
        spare_rows = max(example.rows - network.varying - 1, 0)
        network.noise = (spare_rows * network.noise + 1.0) / (spare_rows + 1.0)
        network.restore()
    refit = 0 if data.n_rows > 10 * fewest * count else _FOLD_ITERATIONS
    return network, _held_out_errors(network, example, sample, priors, refit, random)


def _held_out_errors(
    network: Network,
    example: Example,
    rows: Rows,
    priors: Priors,
    iterations: int,
    random: np.random.Generator,
) -> Array:
    """Predict each fold after `iterations` of EM on the others, which unlearn its rows."""
    errors = np.full(rows.y.shape, np.nan)
    folds = random.permutation(rows.size) % _FOLDS
    for fold in range(_FOLDS if rows.size >= 2 * _FOLDS else 0):
        held, trial = rows.take(folds == fold), network.copy()
        run(trial, example, Dataset(rows.take(folds != fold)), priors, iterations, 0.0)
        means, variances = protocol.predict_rows(
            protocol.link(STEPS, trial, example), example, held.x
        )
        errors[folds == fold] = (held.y - means) / np.sqrt(np.maximum(variances, 1e-300))
    return errors

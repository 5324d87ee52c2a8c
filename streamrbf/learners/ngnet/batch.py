"""Batch EM: starts, priors, and the loop over `sweep`."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from streamrbf.core import learner
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Example
from streamrbf.learners.ngnet import sweep
from streamrbf.learners.ngnet.maximise import LOWEST_NOISE, gate_floor
from streamrbf.learners.ngnet.online import STEPS, Network
from streamrbf.numerics import clustering
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array

_PILOT_ITERATIONS = 4
_NOISE_ROWS = 16384  # enough to measure it
_SMOOTH_GATE, _SMOOTH_SLOPE = 3.0, 0.1  # times the usual priors


class Design(NamedTuple):
    n_units: int
    is_smooth: bool = False  # wider gates and freer slopes, which suit rows with little noise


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


def _sweep(network: Network, example: Example, noise: float, rows: Rows) -> Expectations:
    sums, weights = _empty_sums(network), rows.w / example.mean_weight
    log_likelihood = sweep.sweep(network.borrow(), example, *rows, noise, sums)
    # What the compiled sum leaves out: 1/M, the powers of 2π, and the targets' scales.
    log_scales = np.log(2 * np.pi * np.where(example.targets.variance, example.targets.variance, 1))
    per_row = math.log(network.count) + 0.5 * network.varying * math.log(2 * math.pi)
    constants = per_row * weights.sum() + 0.5 * weights @ ~np.isnan(rows.y) @ log_scales
    return Expectations(sums, float(log_likelihood - constants), weights.sum())


def expectations(
    network: Network, example: Example, data: Dataset, noise: float = 0.0
) -> Expectations:
    return data.reduce(functools.partial(_sweep, network, example, noise), Expectations.plus)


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


def debias(network: Network, example: Example, data: Dataset, priors: Priors) -> None:
    """One more iteration, with the shares softened as they are online: see `gates.soften`."""
    if network.count > 1:
        rows = data.at_hand.at_most(_NOISE_ROWS, np.random.default_rng(0))
        estimates = learner.predict_rows(STEPS, network, example, rows.x)[0]
        errors = np.nan_to_num(rows.y - estimates) * example.targets.inverse_deviations()
        # A unit's own noise understates this, since it has chosen its rows.
        noise = min(max(float(np.mean(errors**2)), network.mean_noise), 1.0)
        sums = expectations(network, example, data, noise).sums
        network.scored, network.mean_error = example.rows, noise
        sweep.maximise_all(network, example, sums, *priors)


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


def start(
    template: Network, example: Example, rows: Rows, design: Design, random: np.random.Generator
) -> tuple[Network, Priors]:
    """Units after one EM iteration from k-means, and the priors that suit their size."""
    network, size = _seed_units(template, example, rows, design.n_units, random)
    share = rows.size / network.count
    floor = gate_floor.py_func(size, share, template.varying, template.relevance)  # type: ignore[attr-defined]
    noise = max(template.mean_noise, LOWEST_NOISE)
    gate, slope = (_SMOOTH_GATE, _SMOOTH_SLOPE) if design.is_smooth else (1.0, 1.0)
    priors = Priors(
        gate * share * floor, slope * size if design.n_units > 1 else 1e-6, noise, share
    )
    run(network, example, Dataset(rows), priors, 1, 0.0)
    return network, priors


def with_priors(
    template: Network, example: Example, rows: Rows, design: Design, random: np.random.Generator
) -> Network:
    """One unit gives the slopes' anchor; a short pilot run, the noise and the inputs' relevance."""
    template = template.copy()
    template.mean_noise = LOWEST_NOISE if design.n_units == 1 else 1.0
    if design.n_units > 1:
        linear = start(template, example, rows, Design(1), random)[0]
        template.anchor, template.mean_noise = linear.slopes[0], linear.noise[0]
        pilot, priors = start(template, example, rows, design, random)
        run(pilot, example, Dataset(rows), priors._replace(noise_rows=1.0), _PILOT_ITERATIONS, 0.0)
        template.relevance, template.mean_noise = pilot.relevance, pilot.mean_noise
    return template

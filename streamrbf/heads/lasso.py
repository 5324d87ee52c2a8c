"""The stacker's regression: a small online elastic net for each target, with forgetting.

It minimises Σ λᵃᵍᵉ·s·(r − w·z)²/2 + prior_rows·|w − w₀|²/2 + threshold·Σᵢ √Gᵢᵢ·|wᵢ − w₀ᵢ|, where
G = Σ λᵃᵍᵉ·s·zzᵀ. A row's s is its Huber weight over the recent squared error, so that the penalties
have no units, and a spell of large errors does not drown the rest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array, State, array, scratch

HUBER = 3.0  # deviations, beyond which an error counts in proportion and not by its square
NOISE_MEMORY = 200.0
MEAN_MEMORY = 50.0  # rows
LEAST_NOISE = 1e-8  # of the inputs' square, or rows without noise would outweigh all later ones


class ElasticNet(NamedTuple):
    prior_rows: float
    threshold: float  # the t statistic that a weight needs to leave its prior
    lowest: float
    highest: float
    memory: float  # rows


class Lasso(State):
    prior: Array = array("inputs")  # w₀
    departure: Array = array("targets", "inputs")  # w − w₀
    rows: Array = array("targets")
    noise: Array = array("targets")
    gram: Array = array("targets", "inputs", "inputs", padded=True)
    gradient: Array = array("targets", "inputs", padded=True)  # Σ λᵃᵍᵉ·s·z·(r − w·z)
    mean_input: Array = array("targets", "inputs")  # of the last rows
    mean_response: Array = array("targets")
    centred: Array = scratch("inputs")
    scaled: Array = scratch("inputs", padded=True)

    @property
    def weights(self) -> Array:
        return self.prior + self.departure

    def forget(self, factor: float) -> None:
        self.gram *= factor
        self.gradient *= factor


@inlined
def weight_of(lasso: Lasso, target: int, index: int) -> float:
    return lasso.prior[index] + lasso.departure[target, index]


@inlined
def combine(lasso: Lasso, target: int, inputs: Array) -> float:
    total = 0.0
    for index in range(len(lasso.prior)):
        total += weight_of(lasso, target, index) * inputs[index]
    return total


@compiled
def learn(
    lasso: Lasso,
    penalty: ElasticNet,
    target: int,
    inputs: Array,
    response: float,
    weight: float,
    centres: bool,
) -> None:
    """Add a row, and take one sweep of coordinate descent. O(inputs²).

    If it `centres`, there is an intercept that follows the last few dozen rows.
    """
    if centres:
        response, inputs = _centre(lasso, target, inputs, response, weight), lasso.centred
    size, error = len(lasso.prior), response - combine(lasso, target, inputs)
    lasso.rows[target] += 1.0
    # Early rows come from poor learners, so they fade faster than in a plain mean.
    youth = 4.0 / (lasso.rows[target] + 3.0)
    noise = lasso.noise[target]
    noise += weight * max(youth, 1.0 / NOISE_MEMORY) * (error * error - noise)
    lasso.noise[target] = noise = max(noise, 1e-290)
    for index in range(size):
        noise = max(noise, LEAST_NOISE * inputs[index] ** 2)
    root = math.sqrt(weight / max(noise, abs(error) * math.sqrt(noise) / HUBER))
    for index in range(size):
        lasso.scaled[index] = root * inputs[index] + 1e-100  # never subnormal, which is slow

    add_row(lasso, target, 1.0 - max(0.25 * youth, 1.0 / penalty.memory), root * error)
    sweep(lasso, penalty, target, 0)


@compiled
def _centre(lasso: Lasso, target: int, inputs: Array, response: float, weight: float) -> float:
    """Fill `centred` with the inputs less their recent means, and return the response likewise."""
    means, rate = lasso.mean_input[target], max(4.0 / (lasso.rows[target] + 4.0), 1.0 / MEAN_MEMORY)
    for index in range(len(means)):
        lasso.centred[index] = inputs[index] - means[index]
        means[index] += weight * rate * lasso.centred[index]
    response -= lasso.mean_response[target]
    lasso.mean_response[target] += weight * rate * response
    return response


@inlined
def add_row(lasso: Lasso, target: int, kept: float, error: float) -> None:
    """Fade the past to `kept`, and add the inputs in `scaled`, with an error scaled alike."""
    _blend_in(lasso.gradient[target], kept, error + 1e-100, lasso.scaled)
    for index in range(len(lasso.prior)):
        _blend_in(lasso.gram[target, index], kept, lasso.scaled[index], lasso.scaled)


@compiled
def sweep(lasso: Lasso, penalty: ElasticNet, target: int, n_exempt: int) -> None:
    """Move each weight in turn. The first `n_exempt` need not pass the threshold."""
    size, gram = len(lasso.prior), lasso.gram[target]
    gradient, departure = lasso.gradient[target], lasso.departure[target]
    for index in range(size):
        square, prior = gram[index, index], lasso.prior[index]
        pull = gradient[index] + square * departure[index]
        threshold = 0.0 if index < n_exempt else penalty.threshold
        excess = max(abs(pull) - threshold * math.sqrt(abs(square)), 0.0)
        best = math.copysign(excess, pull) / (abs(square) + penalty.prior_rows)
        best = vector.clip(best, penalty.lowest - prior, penalty.highest - prior)
        if best != departure[index]:
            vector.add_scaled(gradient, departure[index] - best, gram[index], size)
            departure[index] = best


@inlined
def _blend_in(row: Array, kept: float, scale: float, source: Array) -> None:
    for start in range(0, len(row), WIDTH):
        store(row, start, fma(scale, load(source, start), kept * load(row, start)))

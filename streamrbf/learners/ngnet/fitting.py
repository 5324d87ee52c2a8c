"""`fit`: chooses how many units the rows support, and keeps the best of several runs of EM."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Example, predict_rows
from streamrbf.learners.ngnet import batch, growth
from streamrbf.learners.ngnet.batch import Design, Priors
from streamrbf.learners.ngnet.online import STEPS, Network
from streamrbf.numerics.state import Array

_FOLDS, _FOLD_ITERATIONS = 5, 8
_ENOUGH_HELD_OUT = 1000  # rows; no more folds are tried
_FEWEST_TO_VALIDATE, _MOST_TO_LEAVE_ONE_OUT = 6, 20  # distinct rows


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
    design, errors = Design(count), None
    if count < template.limit and template.varying:
        design, errors = _choose(template, example, sample, count, random)

    template = batch.with_priors(template, example, sample, design, random)
    starts = [batch.start(template, example, sample, design, random) for _ in range(n_init)]
    priors, is_sampled = starts[0][1], sample.size < data.n_rows
    network, objectives = starts[0][0], list[float]()
    if n_init > 1 or not is_sampled:
        runs = [
            (batch.run(n, example, Dataset(sample), priors, max_iter, tol), n) for n, _ in starts
        ]
        objectives, network = max(runs, key=lambda result: result[0][-1])
    if is_sampled:
        objectives = batch.run(network, example, data, priors, max_iter, tol)
    batch.debias(network, example, data, priors)

    network = network.resized(
        units=min(network.limit, network.count + 1), iterations=len(objectives)
    )
    network.objectives[:], network.born[:] = objectives, example.rows
    network.next_review = np.maximum(growth.REVIEW_GROWTH * network.age, fewest)
    network.focus[:, 0] = 1.0
    if errors is not None:
        return network, errors
    if example.rows < 2 * _FOLDS:  # too few to hold out, and perhaps fitted exactly
        spare_rows = max(example.rows - network.varying - 1, 0)
        network.noise = (spare_rows * network.noise + 1.0) / (spare_rows + 1.0)
        network.restore()
    refit = 0 if data.n_rows > 10 * fewest * count else _FOLD_ITERATIONS
    return network, _held_out_errors(network, example, sample, priors, refit, random)


def _choose(
    template: Network, example: Example, rows: Rows, count: int, random: np.random.Generator
) -> tuple[Design, Array | None]:
    """`count` units, unless more or fewer are clearly better by cross-validation.

    Also returns the choice's held-out errors over its own deviations, if there are rows enough.
    """
    # Copies of a row stay in one fold, or they would reward learning by heart.
    points, copies = np.unique(rows.x, axis=0, return_inverse=True)
    if len(points) < _FEWEST_TO_VALIDATE:
        return Design(count), None
    n_folds = len(points) if len(points) <= _MOST_TO_LEAVE_ONE_OUT else _FOLDS
    folds = (random.permutation(len(points)) % n_folds)[copies.ravel()]
    held_out = [folds == fold for fold in range(n_folds)]
    held_out = held_out[: math.ceil(n_folds * _ENOUGH_HELD_OUT / rows.size)]
    is_held, seed = np.any(held_out, axis=0), random.integers(2**62)

    def validate(design: Design) -> tuple[Array, Array]:
        random, answers = np.random.default_rng(seed), np.full((2, *rows.y.shape), np.nan)
        prepared = batch.with_priors(template, example, rows, design, random)
        for held in held_out:
            others = Dataset(rows.take(~held))
            network, priors = batch.start(prepared, example, others.at_hand, design, random)
            batch.run(network, example, others, priors, _FOLD_ITERATIONS, 0.0)
            batch.debias(network, example, others, priors)
            answers[:, held] = _errors(network, example, rows.take(held))
        squares = np.nansum((answers[0] * example.targets.inverse_deviations()) ** 2, axis=1)
        return (rows.w * squares)[is_held], answers[1, is_held]

    most = min(template.limit, len(points) // 2)
    more = [Design(n, True) for n in sorted({min(k * count, most) for k in (1, 2, 3, 5)}) if n > 1]
    fewer = [Design(n) for n in sorted({count // 3, count // 9, 1}) if 0 < n < count]
    usual, errors = validate(Design(count))
    best, highest = (Design(count), errors), 0.0
    for design in more + fewer:
        losses, errors = validate(design)
        gains = usual - losses
        # Extra units must gain a standard error.
        gain = gains.mean() - (design.n_units > count) * gains.std() / math.sqrt(len(gains))
        if gain > highest:
            best, highest = (design, errors), gain
    return best


def _errors(network: Network, example: Example, rows: Rows) -> tuple[Array, Array]:
    """As they are, and over the network's own deviations."""
    means, variances = predict_rows(STEPS, network, example, rows.x)
    return rows.y - means, (rows.y - means) / np.sqrt(np.maximum(variances, 1e-300))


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
        trial, others = network.copy(), Dataset(rows.take(folds != fold))
        if iterations:
            batch.run(trial, example, others, priors, iterations, 0.0)
            batch.debias(trial, example, others, priors)
        errors[folds == fold] = _errors(trial, example, rows.take(folds == fold))[1]
    return errors

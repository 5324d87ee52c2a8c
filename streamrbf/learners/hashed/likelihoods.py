"""From the linear model's sums to estimates, and from labels to its steps."""

from __future__ import annotations

import math

from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.learners.hashed import terms
from streamrbf.learners.hashed.terms import Terms
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy

_NOISE_SHARE = 0.7  # of the squared error: the rest is the weights' own
_NOISE_MEMORY, _LEAST_NOISE = 500.0, 1e-3
_HUBER = 4.0  # deviations, at which an error is cut off
_LEAST_SHARE = 1e-4
_SURPRISE = 0.1  # the squared error's share in the curvature, which restrains a sure mistake
_TEMPER = 0.5  # naive Bayes counts the same evidence many times


@inlined
def _set_steps(own: Terms, target: int, error: float, curvature: float, overlap: float) -> float:
    """Return the step for each unit of error."""
    uncertainty = own.uncertainty[target] + own.prior[target] * own.new_size
    damping = 1.0 / (1.0 + overlap * curvature * uncertainty)
    own.error[target], own.step[target] = error, error * damping
    own.shrink[target] = curvature * damping
    return damping


@inlined
def _estimate_numbers(own: Terms, example: Example) -> None:
    """The base with a model of its residuals, and a model of the label itself."""
    for target, variance in enumerate(example.targets.variance):
        unit = math.sqrt(variance)
        own.estimate[target] = example.base[target] + unit * own.second_score[target]
        own.second_estimate[target] = example.targets.mean[target] + unit * own.score[target]


@inlined
def _judge_numbers(own: Terms, example: Example, weight: float) -> None:
    for target, label in enumerate(example.y):
        unit = inverse_deviation(example.targets, target)
        if math.isnan(label) or example.targets.count[target] < 3.0:
            own.second_step[target] = 0.0 * _set_steps(own, target, 0.0, 0.0, 1.0)
            continue
        noise = own.noise[target]
        reach, precision = _HUBER * math.sqrt(noise), weight / (_NOISE_SHARE * noise)
        error = clip((label - own.second_estimate[target]) * unit, -reach, reach)
        residual = clip((label - own.estimate[target]) * unit, -_HUBER, _HUBER)
        # New terms can be worth no more than the errors are, or an id would take them all.
        own.prior[target] = min(max(noise, error * error) / own.new_size, 1.0)
        damping = _set_steps(own, target, precision * error, precision, 1.0)
        own.second_step[target] = precision * residual * damping
        noise += min(weight, 1.0) * (error * error - noise) / min(own.rows + 10.0, _NOISE_MEMORY)
        own.noise[target] = max(noise, _LEAST_NOISE)


@compiled
def _softmax(shares: Array, scores: Array, factor: float, probabilities: Array) -> None:
    best, total = -math.inf, 0.0
    for score in scores:
        best = max(best, score)
    for target, score in enumerate(scores):
        odds = math.exp(max(factor * (score - best), -100.0))
        probabilities[target] = (max(shares[target], 0.0) + _LEAST_SHARE) * odds
        total += probabilities[target]
    for target in range(len(scores)):
        probabilities[target] /= total


@inlined
def tempering(own: Terms) -> float:
    return _TEMPER / math.sqrt(max(own.n_counted, 1.0))


@inlined
def _estimate_classes(own: Terms, example: Example) -> None:
    """Logistic regression, and naive Bayes. Both start from the classes' shares."""
    _softmax(example.targets.mean, own.score, 1.0, own.estimate)
    _softmax(example.targets.mean, own.second_score, tempering(own), own.second_estimate)


@inlined
def _judge_classes(own: Terms, example: Example, weight: float) -> None:
    for target, probability in enumerate(own.estimate):
        label = 1.0 * (example.y[target] > 0.5)
        error = label - probability
        curvature = (1.0 - _SURPRISE) * probability * (1.0 - probability) + _SURPRISE * error**2
        # As one class gains another loses, so the odds move twice as far as either score.
        _set_steps(own, target, weight * error, weight * curvature, 2.0)
        own.second_step[target] = weight * label


@entry_point
def predict(own: Terms, example: Example) -> None:
    if len(own.table.keys):
        terms.add_up(own, example)
        _estimate_classes(own, example) if own.classifies else _estimate_numbers(own, example)
    if not own.rows:  # it has nothing to add
        copy(own.estimate, example.base)
        copy(own.second_estimate, example.base)


@entry_point
def update(own: Terms, example: Example) -> None:
    """If the table is full, ask for upkeep first, which ends by calling this again."""
    if not len(own.table.keys):
        return
    if not own.needs_upkeep and own.table.used + own.n_new > len(own.table.keys):
        own.needs_upkeep = 1
        return
    weight, own.prior[:] = example.weight / example.mean_weight, 1.0
    if not own.rows:
        _estimate_classes(own, example) if own.classifies else _estimate_numbers(own, example)
    _judge_classes(own, example, weight) if own.classifies else _judge_numbers(own, example, weight)
    terms.learn(own, example)
    own.needs_upkeep = 0

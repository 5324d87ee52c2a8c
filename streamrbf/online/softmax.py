"""The classifier's last stage: a softmax over what the stacker has said of each class.

A class's score is w·z, where z holds its terms. All classes share w, so a new one is usable at once
and a rare one is calibrated by the others. The weights take online Newton steps on the log loss: an
elastic net whose Gram matrix is the loss's curvature.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from streamrbf.learners.protocol import Scale
from streamrbf.numerics import vector
from streamrbf.numerics.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, part, scratch
from streamrbf.numerics.vector import clip
from streamrbf.online import lasso
from streamrbf.online.lasso import Lasso, Penalty
from streamrbf.online.stacker import N_ANSWERS, VALUE

# A class's first terms. The stacker's inputs follow, those of the level last.
LINEAR, LOGARITHM, LOG_SHARE, N_OWN_TERMS = range(4)
_PRIORS = 2.0, 0.5, 0.0

_PENALTY = Penalty(prior_rows=1.0, threshold=0.5, lowest=-20.0, highest=20.0, memory=3000.0)
_LEAST_VALUE = 0.02  # added before the logarithm: the learners cannot tell smaller values apart
_NEGLIGIBLE = 1e-3  # the probability of a class that adds nothing to the curvature
_LEAST_SCORE = -20.0  # below the best: no class is ever ruled out


class Softmax(State):
    """The axis `softmaxes` has length 1 in a classifier, and 0 in a regressor."""

    plain: Lasso = part(Lasso, targets="softmaxes", inputs="plain_terms")
    levelled: Lasso = part(Lasso, targets="softmaxes", inputs="terms")
    terms: Array = scratch("targets", "terms", padded=True)
    centre: Array = scratch("terms", padded=True)
    probabilities: Array = scratch("targets")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        plain = N_OWN_TERMS + sizes["smooth"] + sizes["corrections"]
        return {"plain_terms": plain, "terms": plain + sizes["recents"]}

    def start(self) -> None:
        self.plain.prior[:N_OWN_TERMS] = self.levelled.prior[:N_OWN_TERMS] = _PRIORS

    def start_level(self) -> None:
        """Carry on from the plain weights, with none yet on the level's inputs."""
        prior = self.levelled.prior
        self.levelled = self.plain.resized(inputs=len(prior))
        self.levelled.prior = prior


@inlined
def is_used(softmax: Softmax) -> bool:
    return len(softmax.plain.rows) > 0


@inlined
def argmax(values: Array) -> int:
    best = 0
    for index in range(len(values)):
        best = index if values[index] > values[best] else best
    return best


@compiled
def predict(softmax: Softmax, weights: Lasso, said: Array, scale: Scale) -> None:
    """Fill `terms` from what was `said` of a row, and `probabilities` under these weights."""
    scores, best = softmax.probabilities, -math.inf
    for target in range(len(said)):
        terms, value = softmax.terms[target], clip(said[target, VALUE], 0.0, 1.0)
        terms[LINEAR], terms[LOGARITHM] = value, math.log(value + _LEAST_VALUE)
        terms[LOG_SHARE] = math.log(scale.mean[target] + 1.0 / (scale.count[target] + 1.0))
        for index in range(len(weights.prior) - N_OWN_TERMS):
            terms[N_OWN_TERMS + index] = clip(said[target, N_ANSWERS + index], -1.0, 1.0)
        scores[target] = lasso.combine(weights, 0, terms)
        best = max(best, scores[target])
    total = 0.0
    for target in range(len(said)):
        scores[target] = math.exp(max(scores[target] - best, _LEAST_SCORE))
        total += scores[target]
    for target in range(len(said)):
        scores[target] /= total


@compiled
def learn(
    softmax: Softmax, weights: Lasso, said: Array, scale: Scale, labels: Array, weight: float
) -> None:
    """Take a Newton step on a row with one-hot `labels`."""
    predict(softmax, weights, said, scale)
    size, centre, terms = len(weights.prior), softmax.centre, softmax.terms
    centre[:] = 0.0
    for target in range(len(said)):
        vector.add_scaled(centre, softmax.probabilities[target], terms[target], size)
    weights.rows[0] += 1.0
    kept = 1.0 - max(1.0 / (weights.rows[0] + 3.0), 1.0 / _PENALTY.memory)
    for target in range(len(said)):
        probability = softmax.probabilities[target]
        if labels[target] or probability > _NEGLIGIBLE:
            root = math.sqrt(weight * probability)
            for index in range(size):
                weights.scaled[index] = root * (terms[target, index] - centre[index]) + 1e-100
            lasso.add_row(weights, 0, kept, weight * labels[target] / root)
            kept = 1.0
    lasso.sweep(weights, _PENALTY, 0)

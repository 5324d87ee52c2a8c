"""The classifier's last stage: a softmax over the stacker's estimates of each class.

A class's score is w·z, where z holds its terms. All classes share w, so a new one is usable at once
and a rare one is calibrated by the others. The weights take online Newton steps on the log loss: an
elastic net whose Gram matrix is the loss's curvature.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from streamrbf.core.head import BASE, N_HORIZONS, N_STAGES, VALUE
from streamrbf.heads import lasso
from streamrbf.heads.lasso import ElasticNet, Lasso
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, part, real, scratch, setting
from streamrbf.numerics.vector import clip

# A class's first terms. The stacker's inputs follow, those of the level last.
# Estimates are taken over the class's share, so a class that they say nothing of keeps that share.
LINEAR, LOG_VALUE, LOG_BASE, LOG_SHARE, N_OWN_TERMS = range(5)
_PRIORS = 2.0, 0.7, 0.0, 1.0
_SHARP_PRIORS = 0.6, 0.1

# The threshold is for the level's inputs alone, which on shuffled rows are all idle.
_PENALTY = ElasticNet(prior_rows=1.0, threshold=0.75, lowest=-20.0, highest=20.0, memory=3000.0)
_LEAST_SHARE = 0.005  # or a class that has just come would be far outside what the weights know
_RESOLUTION = 0.06  # times the root of a class's share: learners cannot tell smaller values apart
_NEGLIGIBLE = 1e-3  # the probability of a class that adds nothing to the curvature
_LEAST_SHARP = 1e-5  # a probability, which rows that wait for labels keep in single precision
_LOSS_ROWS = 1000.0, 100_000.0  # the fewest and the most that the log loss is averaged over
_RAREST_ROWS = 50.0  # of the rarest class, that are to be among them
_LEAST_SCORE = -20.0  # below the best: no class is ever ruled out


class SoftmaxWeights(State):
    plain: Lasso = part(Lasso, targets="shared", inputs="plain_terms")
    levelled: Lasso = part(Lasso, targets="horizons", inputs="terms")
    class_weight: Array = array("targets")  # the sum over its rows
    total_weight: float = real()
    squared_weight: float = real()
    losses: Array = array(3)  # recent sums: of weight, log loss, and that of the classes' shares
    n_sharp: int = setting()  # of the last estimates: probabilities, which count by their logs
    terms: Array = scratch("targets", "terms", padded=True)
    centre: Array = scratch("terms", padded=True)
    probabilities: Array = scratch("targets")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        plain = N_OWN_TERMS + sizes["smooth"] + sizes["corrections"]
        return {
            "plain_terms": plain,
            "terms": plain + sizes["lags"],
            "shared": 1,
            "horizons": N_HORIZONS,
        }

    def start(self, n_sharp: int = 0) -> None:
        self.plain.prior[:N_OWN_TERMS] = self.levelled.prior[:N_OWN_TERMS] = _PRIORS
        sharp = slice(len(self.plain.prior) - n_sharp, len(self.plain.prior))
        self.plain.prior[sharp] = self.levelled.prior[sharp] = _SHARP_PRIORS[:n_sharp]

    def log_losses(self) -> dict[str, float]:
        weight, own, naive = self.losses.tolist()
        return {"log_loss": own / (weight or 1.0), "naive_log_loss": naive / (weight or 1.0)}


@compiled
def start_horizon(softmax: SoftmaxWeights, horizon: int) -> None:
    """Carry on from the plain weights, with none yet on the lags."""
    plain, levelled = softmax.plain, softmax.levelled
    levelled.rows[horizon] = plain.rows[0]
    levelled.departure[horizon] = levelled.gradient[horizon] = levelled.gram[horizon] = 0.0
    vector.copy(levelled.departure[horizon], plain.departure[0])
    vector.copy(levelled.gradient[horizon], plain.gradient[0])
    for index in range(len(plain.prior)):
        vector.copy(levelled.gram[horizon, index], plain.gram[0, index])


@inlined
def argmax(values: Array) -> int:
    best = 0
    for index in range(len(values)):
        best = index if values[index] > values[best] else best
    return best


@inlined
def share(softmax: SoftmaxWeights, target: int) -> float:
    """The class's share of the weight of all rows."""
    return softmax.class_weight[target] / softmax.total_weight if softmax.total_weight else 0.0


@inlined
def count(softmax: SoftmaxWeights, target: int, weight: float) -> None:
    softmax.class_weight[target] += weight
    softmax.total_weight += weight
    softmax.squared_weight += weight * weight


@compiled
def count_loss(softmax: SoftmaxWeights, label: int, probability: float, weight: float) -> None:
    """Before `count`. Nothing could have foretold a class's first row."""
    if not softmax.class_weight[label]:
        return
    rarest, losses = 1.0, softmax.losses
    for target, own in enumerate(softmax.class_weight):
        rarest = min(rarest, share(softmax, target)) if own else rarest
    kept = 1.0 - 1.0 / clip(_RAREST_ROWS / rarest, _LOSS_ROWS[0], _LOSS_ROWS[1])
    losses[0] = kept * losses[0] + weight
    losses[1] = kept * losses[1] - weight * math.log(max(probability, math.exp(_LEAST_SCORE)))
    losses[2] = kept * losses[2] - weight * math.log(share(softmax, label))


@inlined
def has_skill(softmax: SoftmaxWeights) -> bool:
    return softmax.losses[1] < softmax.losses[2]


@inlined
def worth(softmax: SoftmaxWeights, weight: float) -> float:
    """A row's part in the effective number of rows, (Σw)²/Σw², and at most 1."""
    return min(weight * (softmax.total_weight + weight) / (softmax.squared_weight + weight**2), 1.0)


@inlined
def _log_lift(estimate: float, usual: float) -> float:
    """Log of an estimate over the class's `usual` share, bent so that those below 0 still rank."""
    estimate = clip(estimate, -1.0, 1.0)
    positive = 0.5 * (estimate + math.sqrt(estimate * estimate + _RESOLUTION**2 * usual))
    return math.log(positive / usual)


@inlined
def _read_sharp(softmax: SoftmaxWeights, target: int, own: Array) -> None:
    """A weight on the first of these is, at the start, taken from the other learners."""
    terms, usual = softmax.terms[target], share(softmax, target) + 10.0 * _LEAST_SHARP
    others = _PRIORS[LINEAR] * terms[LINEAR] + _PRIORS[LOG_VALUE] * terms[LOG_VALUE]
    for index in range(len(softmax.plain.prior) - softmax.n_sharp, len(softmax.plain.prior)):
        if terms[index]:  # or else the learner only repeats the base
            estimate = clip(own[BASE] + own[N_STAGES + index - N_OWN_TERMS], _LEAST_SHARP, 1.0)
            terms[index] = math.log(estimate / usual) - others
        others = 0.0


@compiled
def read(softmax: SoftmaxWeights, predictions: Array) -> None:
    """Fill `terms` from a row's `predictions`. All are bounded, whatever the row holds."""
    for target in range(len(predictions)):
        terms, own = softmax.terms[target], predictions[target]
        usual = share(softmax, target) + _LEAST_SHARE
        terms[LINEAR], terms[LOG_SHARE] = clip(own[VALUE], 0.0, 1.0), math.log(usual)
        terms[LOG_VALUE], terms[LOG_BASE] = (
            _log_lift(own[VALUE], usual),
            _log_lift(own[BASE], usual),
        )
        for index in range(len(own) - N_STAGES):
            terms[N_OWN_TERMS + index] = clip(own[N_STAGES + index], -1.0, 1.0)
        if softmax.n_sharp:
            _read_sharp(softmax, target, own)


@compiled
def predict(softmax: SoftmaxWeights, weights: Lasso, slot: int) -> None:
    """After `read`: fill `probabilities` under these weights."""
    scores, best = softmax.probabilities, -math.inf
    for target in range(len(scores)):
        scores[target] = lasso.combine(weights, slot, softmax.terms[target])
        best = max(best, scores[target])
    total = 0.0
    for target in range(len(scores)):
        scores[target] = math.exp(max(scores[target] - best, _LEAST_SCORE))
        total += scores[target]
    for target in range(len(scores)):
        scores[target] /= total


@compiled
def learn(softmax: SoftmaxWeights, weights: Lasso, slot: int, labels: Array, weight: float) -> None:
    """After `read`: take a Newton step on a row with one-hot `labels`.

    The curvature is the mean of the loss's own and of its squared gradient. On average those are
    equal, but only the second bounds the step after a class that was thought impossible.
    """
    predict(softmax, weights, slot)
    if not softmax.class_weight[argmax(labels)]:  # nothing could have foretold a class's first row
        return
    size, centre, terms = len(weights.prior), softmax.centre, softmax.terms
    centre[:] = 0.0
    for target in range(len(labels)):
        vector.add_scaled(centre, softmax.probabilities[target], terms[target], size)
    weights.rows[slot] += 1.0
    kept = 1.0 - max(1.0 / (weights.rows[slot] + 3.0), 1.0 / _PENALTY.memory)
    for target in range(len(labels)):
        probability = softmax.probabilities[target]
        if labels[target] or probability > _NEGLIGIBLE:
            root = math.sqrt(weight * 0.5 * (probability + labels[target]))
            for index in range(size):
                weights.scaled[index] = root * (terms[target, index] - centre[index]) + 1e-100
            lasso.add_row(weights, slot, kept, weight * labels[target] / root)
            kept = 1.0
    lasso.sweep(weights, _PENALTY, slot, len(softmax.plain.prior))

"""The softmax's terms from their equations, and its weights by a batch fit."""

import numpy as np
from scipy import optimize, special


def terms(value, base, inputs, shares):
    """(rows, classes, terms), from estimates of (rows, classes) and inputs with one more axis."""
    shares = shares + 0.005

    def bent_log(estimate):
        estimate = estimate.clip(-1, 1)
        return np.log((estimate + np.hypot(estimate, 0.06 * np.sqrt(shares))) / 2 / shares)

    log_shares = np.broadcast_to(np.log(shares), base.shape)
    own = value.clip(0, 1), bent_log(value), bent_log(base), log_shares
    return np.dstack([*own, inputs.clip(-1, 1)])


def probabilities(terms, weights):
    return special.softmax(terms @ weights, axis=-1)


def likeliest_weights(terms, classes):
    def loss(weights):
        return -np.log(probabilities(terms, weights)[np.arange(len(classes)), classes]).mean()

    return optimize.minimize(loss, np.zeros(terms.shape[2])).x

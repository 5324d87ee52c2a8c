"""The local learners by themselves, on standard normal features."""

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example


def describe(n_features, n_targets):
    example = Example(features=n_features, targets=n_targets)
    example.features.variance = example.targets.variance = example.mean_weight = 1.0
    return example


def make(kind, n_features=4, n_targets=1, max_size=32):
    return kind().join({"max_size": max_size, "seed": 0}, describe(n_features, n_targets))


def rule(x):
    return 2.0 * ((x[:, 0] > 0.3) & (x[:, 1] < 0.5)) - (x[:, 1] < -0.6)


def rows_of(n_rows, n_features=4, n_targets=1, noise=0.1, seed=0, holes=0.0):
    """Each target is a multiple of the rule. With `holes`, labels go missing and weights vary."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, n_features))
    y = np.outer(rule(x), 1 + np.arange(n_targets)) + random.normal(0, noise, (n_rows, n_targets))
    y[random.random(y.shape) < holes] = np.nan
    return Rows(x, y, random.uniform(0.5, 1.5, n_rows) if holes else np.ones(n_rows))


def taught(kind, rows, **options):
    learner = make(kind, rows.x.shape[1], rows.y.shape[1], **options)
    learner.learn_rows(rows)
    return learner


def error_on(learner, rows):
    return np.sqrt(np.mean((learner.predict_rows(rows.x)[0] - rows.y) ** 2))

"""The local learners by themselves, on standard normal features."""

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example
from streamrbf.core.window import FIRST_ROWS, Window, admit
from streamrbf.core.window_learner import Readers
from streamrbf.numerics.compile.jit import entry_point


@entry_point
def _admit(example):
    return admit(example.window, example.x, example.y, example.weight, example.forgetting)


class Alone:
    """A learner with its window, which is kept as a pipeline would keep it."""

    def __init__(self, learner):
        self.learner, self.readers = learner, Readers([learner])

    def __getattr__(self, name):
        return getattr(self.learner, name)

    @property
    def window(self):
        return self.example.window

    @property
    def nbytes(self):
        return self.learner.nbytes + self.window.nbytes

    def learn_rows(self, rows):
        example, steps = self.example, self.steps
        for example.x, example.y, example.weight in zip(*rows, strict=True):
            steps.predict(self.state, example)
            example.rows += 1
            is_due = _admit(example)
            steps.update(self.state, example)
            if is_due:
                self.readers.resize(example)

    def fit(self, data, **options):
        self.example.window = self.readers.window_for(data.at_hand)
        return self.learner.fit(data, **options)

    def widen(self, n_features, n_targets):
        window = self.window.resized(features=n_features, targets=n_targets)
        self.learner.example = describe(n_features, n_targets)
        self.example.window = window
        self.readers.resize(self.example, is_wider=True)


def describe(n_features, n_targets):
    example = Example(features=n_features, targets=n_targets)
    example.features.variance = example.targets.variance = example.mean_weight = 1.0
    example.window = Window(rows=FIRST_ROWS, features=n_features, targets=n_targets)
    return example


def make(kind, n_features=4, n_targets=1, max_size=32):
    return Alone(kind().join({"max_size": max_size, "seed": 0}, describe(n_features, n_targets)))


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

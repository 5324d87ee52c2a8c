"""The hashed learner by itself."""

import numpy as np
import pytest

from streamrbf.core.calendar import CATEGORY
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example
from streamrbf.inputs import sparse
from streamrbf.learners.hashed import likelihoods
from streamrbf.learners.hashed.learner import Hashed
from streamrbf.stream.bag_store import BagStore
from tests.naive.hashed import Words

SHARES = np.array([0.5, 0.3, 0.2])


class Alone:
    """A learner on one column of words."""

    def __init__(self, classifies, budget=2**20):
        self.example = example = Example(features=1, targets=3 if classifies else 1)
        example.role, example.mean_weight = CATEGORY, 1.0
        example.targets.count, example.targets.variance = 100.0, 1.0
        example.targets.mean = SHARES if classifies else 0.0
        self.learner = Hashed(classifies=classifies)
        self.learner.budget, self.store = budget, BagStore()
        self.learner.join({}, example)

    def predict(self, words, base):
        self.store.hold({0: sparse.bag_of_words(words)}, self.example)
        self.example.base, state = base, self.learner.state
        likelihoods.predict(state, self.example)
        return np.array([state.estimate, state.second_estimate])

    def learn(self, words, base, y, weight=1.0):
        self.predict(words, base)
        zero = np.zeros((1, 1))
        self.learner.learn_cells(Rows(zero, y[None], np.array([weight])), zero, 0 * y[None] + base)


def texts(n_rows, n_words, classifies, seed=0):
    random = np.random.default_rng(seed)
    for _ in range(n_rows):
        words = random.choice(n_words, random.integers(6, 14), replace=False)
        y = np.eye(3)[words.min() % 3] if classifies else np.sin(words).sum(keepdims=True) / 2
        yield [f"w{word}" for word in words], y


@pytest.mark.parametrize("classifies", [False, True])
def test_it_follows_the_equations(classifies):
    ours, naive = Alone(classifies), Words(SHARES if classifies else None)
    for row, (words, y) in enumerate(texts(250, 150, classifies)):
        base, weight = 0.1 * np.cos(row), 0.5 + row % 3
        if row:
            expected = np.array(naive.predict(words, base))
            assert ours.predict(words, base) == pytest.approx(expected, abs=2e-4)
        ours.learn(words, base, y, weight)
        naive.learn(words, base, y, weight)


def test_a_full_table_keeps_the_common_words():
    small = Alone(classifies=False, budget=30_000)
    for row, (words, y) in enumerate(texts(600, 20, classifies=False)):
        small.learn([*words, *(f"{row} {n}" for n in range(5))], 0.0, y)
    assert small.learner.state.table.nbytes <= 30_000
    errors = [small.predict(words, 0.0)[1] - y for words, y in texts(100, 20, False, seed=1)]
    assert np.std(errors) < 0.25


def test_unknown_words_change_nothing():
    model = Alone(classifies=True)
    for words, y in texts(50, 30, classifies=True):
        model.learn(words, 0.0, y)
    assert np.array_equal(model.predict(words, 0.0), model.predict([*words, "new", "too"], 0.0))

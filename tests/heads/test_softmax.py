"""The softmax against a batch fit, and after a class that it had ruled out."""

import numpy as np

from streamrbf.core.head import BASE, N_STAGES, VALUE
from streamrbf.heads import softmax
from streamrbf.heads.softmax import SoftmaxWeights
from streamrbf.numerics.compile.jit import entry_point
from tests.naive import softmax as naive

SHARES = np.array([0.6, 0.3, 0.1])


@entry_point
def step(own, said, labels):
    softmax.read(own, said)
    softmax.learn(own, own.levelled, 0, labels, 1.0)


def problem(n_rows):
    """What was said of each row, its terms, and its class. The level's last input is idle."""
    random = np.random.default_rng(0)
    said = random.normal(0.2, 0.4, (n_rows, 3, N_STAGES + 4))
    terms = naive.terms(said[..., VALUE], said[..., BASE], said[..., N_STAGES:], SHARES)
    truth = naive.probabilities(terms, np.array([2, 0.3, 0.2, 0, -1, 0, 1.5, 0]))
    return said, terms, (truth.cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1)


def taught(said, classes):
    sizes = {"targets": 3, "smooth": 1, "corrections": 1, "lags": 2}
    own = SoftmaxWeights(**sizes)
    own.start()
    own.class_weight, own.total_weight = 100 * SHARES, 100.0
    for row, label in zip(said, classes, strict=True):
        step(own, row, np.eye(3)[label])
    return own


def test_a_row_s_probabilities_match_the_equations():
    said, terms, classes = problem(200)
    weights = taught(said[:-1], classes[:-1]).levelled.weights[0]
    expected = naive.probabilities(terms[-1], weights)
    np.testing.assert_allclose(taught(said, classes).probabilities, expected)


def test_one_pass_comes_close_to_the_likeliest_weights():
    said, terms, classes = problem(3000)
    online = naive.probabilities(terms, taught(said, classes).levelled.weights[0])
    batch = naive.probabilities(terms, naive.likeliest_weights(terms, classes))
    assert np.abs(online - batch).mean() < 0.02


def test_one_surprise_does_not_overturn_the_weights():
    classes, said = np.arange(302) % 3, np.zeros((302, 3, N_STAGES + 4))
    said[..., VALUE] = 2 * np.eye(3)[classes] - 1
    classes[-2] = 1
    assert taught(said, classes).probabilities[classes[-1]] > 0.99

"""Which features are counters, against a slow reading of the rule."""

import numpy as np
import pytest

from streamrbf.core.calendar import NUMBER
from streamrbf.core.dataset import Rows
from streamrbf.core.scaler import Scaler
from streamrbf.stream import counters


def heading(values, n_blocks=16):
    """The blocks' means all move one way, and hold nearly all of the variance."""
    means = values.reshape(n_blocks, -1).mean(axis=1)
    ways = set(np.sign(np.diff(means)))
    return ways.pop() if len(ways) == 1 and means.var() > 0.95 * values.var() else 0


@pytest.mark.parametrize("seed", range(3))
def test_headings_are_as_the_rule_says(seed):
    random, n = np.random.default_rng(seed), np.arange(640.0)
    noisy = [n + random.normal(0, deviation, len(n)) for deviation in (10, 30, 40, 80)]
    x = np.c_[n, 1e9 - 60 * n, 0 * n, n % 320, random.normal(size=len(n)).cumsum(), *noisy]
    state, scaler = counters.Counters(features=9, targets=1), Scaler(columns=9)
    counters.start_from(state, Rows(x, n[:, None], np.ones(len(n))))
    assert counters.find_headings(state, scaler, np.full(9, float(NUMBER)))
    assert scaler.heading.tolist() == [heading(column) for column in x.T]
    assert scaler.heading[[0, 1, 2, 3, 5, 8]].tolist() == [1, -1, 0, 0, 1, 0]

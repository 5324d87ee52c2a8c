"""The pilot network's compiled gradient, against differences of its loss."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrbf.learners.basis.adam import VALUE
from streamrbf.learners.basis.descent import BATCH_ROWS, Descent, descend

PARAMETERS = ("metric", "tail", "points", "log_rates", "weights")
ADAM_MEAN, FIRST_SHARE = 2, 0.1  # after one step, Adam's mean is this share of the gradient


def loss(net):
    metric, tail, points, log_rates, weights = (getattr(net, name)[VALUE] for name in PARAMETERS)
    offsets = (net.rows[:, None, :-1] - points.T) @ metric[:, :-1].T
    values = np.exp(-np.exp(log_rates) * np.sum(offsets**2, axis=2))
    errors = values @ weights.T + net.rows @ tail.T - net.y
    penalty = net.decay * np.sum(weights**2) + np.sum(net.metric_decay * metric**2)
    penalty += net.rate_decay * np.sum((log_rates - log_rates.mean()) ** 2)
    return 0.5 * np.nansum(errors**2) + 0.5 * BATCH_ROWS * penalty


def in_doubles(net):
    fields = {name: np.array(values, float) for name, values in net.to_arrays().items()}
    return SimpleNamespace(**fields)


def differences(net, name, step=1e-6):
    values = getattr(net, name)[VALUE]
    slopes = np.zeros_like(values)
    for index in np.ndindex(values.shape):
        for move, sign in ((step, 1), (-2 * step, -1), (step, 0)):
            values[index] += move
            slopes[index] += sign * loss(net) / (2 * step)
    return slopes


@pytest.mark.parametrize(("inputs", "coordinates", "centers"), [(1, 1, 1), (3, 3, 11), (9, 5, 16)])
def test_the_gradient_is_that_of_the_loss(inputs, coordinates, centers):
    random = np.random.default_rng(0)
    net = Descent(
        rows=BATCH_ROWS, inputs=inputs, targets=2, coordinates=coordinates, centers=centers
    )
    for values in net.rows, net.y, *(getattr(net, name)[VALUE] for name in PARAMETERS):
        values[...] = random.uniform(-0.4, 0.4, values.shape)
    net.rows[:, -1], net.metric[VALUE, :, -1], net.y[3, 0] = 1.0, 0.0, np.nan
    net.total_steps, net.decay, net.has_slopes = 1, 0.01, 1
    net.rate_decay, net.metric_decay[:-1] = 0.02, np.linspace(0.01, 0.03, inputs)

    descend(net, np.arange(BATCH_ROWS, dtype=float)[None])
    for name in PARAMETERS:
        factor = 2 if name in ("metric", "points") else 1  # it keeps half of these two
        found = factor * getattr(net, name)[ADAM_MEAN] / FIRST_SHARE
        assert_allclose(
            found, differences(in_doubles(net), name), rtol=1e-5, atol=1e-6, err_msg=name
        )

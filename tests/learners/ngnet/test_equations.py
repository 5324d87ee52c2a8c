"""The compiled E step, M steps and online update, against tests/naive/ngnet.py and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from streamrbf import MultiNGnetRegressor, NGnetRegressor
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.learners.ngnet import batch
from tests.naive import ngnet as naive


def problem(n_rows, d=3, n_targets=2, seed=0):
    """Correlated features and curved targets, each in units of its own."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(n_rows, d)) @ (np.eye(d) + 0.3)
    y = np.column_stack([np.sin(z[:, 0] + t) + 0.3 * z[:, -1] ** 2 for t in range(n_targets)])
    y += random.normal(0, 0.1, y.shape)
    return z * 3.0 ** (np.arange(d) % 4 - 1) + 2, y * 10.0 ** np.arange(n_targets) - 1


def units_of(model):
    table, variance = model.units, model._learner.example.targets.variance
    maps = np.concatenate([table.slopes, table.intercepts[:, :, None]], axis=2)
    noise = table.noise[:, 0] / variance[0]
    return list(map(naive.Unit, table.centers, table.covariances, maps, noise))


def scales_of(model):
    example = model._learner.example
    return np.sqrt(example.features.variance), np.sqrt(example.targets.variance)


def sums_of(network):
    """The centred moments as raw sums. Products of different targets, never used, are left out."""
    moments, d = network.moments, network.center.shape[1]
    sums = []
    for unit in range(network.count):
        second = naive.statistics(moments.mean_x[unit], moments.mean_y[unit])
        second[:d, :d] += moments.cov_xx[unit]
        second[d + 1 :, :d] += moments.cov_yx[unit]
        second[:d, d + 1 :] += moments.cov_yx[unit].T
        second[d + 1 :, d + 1 :] = np.diag(moments.var_y[unit] + moments.mean_y[unit] ** 2)
        sums.append(moments.weight[unit] * second)
    return np.array(sums)


def assert_same_unit(unit, expected):
    for name, value in unit._asdict().items():
        assert_allclose(value, getattr(expected, name), rtol=1e-7, atol=1e-9, err_msg=name)


# Counts of units and features on both sides of the eight that a vector holds.
SHAPES = [(1, 1, 1), (5, 3, 2), (11, 2, 3), (3, 9, 1)]


@pytest.mark.parametrize(("n_units", "d", "n_targets"), SHAPES)
def test_prediction(n_units, d, n_targets):
    model = MultiNGnetRegressor(n_units).fit(*problem(300, d, n_targets), n_init=1)
    X, units = problem(20, d, seed=1)[0], units_of(model)
    known = model._learner.example.targets
    expected = np.array([naive.predict(units, x) for x in X])
    in_range = (known.low < expected) & (expected < known.high)
    assert len(units) == n_units
    assert in_range.mean() > 0.8
    assert_allclose(model.predict_many(X)[in_range], expected[in_range], rtol=1e-9)


@pytest.mark.parametrize(("n_units", "d", "n_targets"), SHAPES)
def test_batch_iteration(n_units, d, n_targets):
    X, Y = problem(200, d, n_targets)
    w = np.random.default_rng(1).uniform(0.5, 4, 200)
    model = MultiNGnetRegressor(n_units).fit(X, Y, w, max_iter=1, n_init=1)
    network, priors = model._learner.state, batch.Priors(np.linspace(0.2, 0.5, d), 0.7, 0.05, 4.0)
    anchors = network.anchor[:n_units]
    expected = naive.batch_iteration(units_of(model), anchors, X, Y, w, *scales_of(model), priors)
    batch.run(network, model._learner.example, Dataset(Rows(X, Y, w)), priors, 1, 0.0)
    for unit, expected_unit in zip(units_of(model), expected, strict=True):
        assert_same_unit(unit, expected_unit)


@pytest.mark.parametrize("forgetting_factor", ["auto", 0.97, 1])
@pytest.mark.parametrize(("n_units", "d", "n_targets"), SHAPES)
def test_online_step(n_units, d, n_targets, forgetting_factor):
    model = MultiNGnetRegressor(n_units, forgetting_factor=forgetting_factor)
    X, Y = problem(660, d, n_targets)
    model.learn_many(X[:600], Y[:600])
    used = np.ones((d + 1 + n_targets,) * 2, bool)
    used[d + 1 :, d + 1 :] = np.eye(n_targets)
    rows_checked = units_solved = 0
    for x, y in zip(X[600:], Y[600:], strict=True):
        before, units = model._learner.state.copy(), units_of(model)
        model.learn_one(dict(enumerate(x)), dict(enumerate(y)))
        after, count = model._learner.state, before.count
        if not np.array_equal(after.born, before.born):
            continue  # a unit was produced, divided or joined
        rows_checked += 1
        y = model._learner.example.y  # as bounded by the pipeline
        x_scale, y_scale = scales_of(model)
        shares = naive.shares_of(units, x, y, y_scale, after.mean_error / after.mean_spread)
        assert_allclose(after.share[:count], shares, atol=1e-9)

        rising = naive.rising_discounts(before.age[:count], d)
        discounts = rising if forgetting_factor == "auto" else forgetting_factor
        sums = naive.online_update(sums_of(before), shares, x, y, discounts)
        assert_allclose(sums_of(after)[:, used], sums[:, used], rtol=1e-9, atol=1e-8)

        for unit in np.flatnonzero(after.support != before.support):
            units_solved += 1
            priors = before.relevance, before.mean_noise
            expected = naive.online_m_step(
                sums[unit], after.anchor[unit], x_scale, y_scale, *priors
            )
            assert_same_unit(units_of(model)[unit], expected)
    assert rows_checked > 50
    assert units_solved > 0


def test_one_unit_is_linear_regression():
    X, Y = problem(500, n_targets=1)
    w = np.random.default_rng(1).uniform(0.5, 4, 500)
    root = np.sqrt(w)[:, None]
    expected = np.linalg.lstsq(root * np.column_stack([X, np.ones(500)]), root * Y)[0]
    assert_allclose(units_of(NGnetRegressor(1).fit(X, Y, w))[0].linear_map, expected.T, rtol=1e-6)


@pytest.mark.parametrize("method", ["fit", "learn_many"])
@pytest.mark.parametrize("targets", [[0, 1], [1]], ids=["all targets", "one missing"])
def test_log_likelihood_is_the_joint_density(method, targets):
    model = MultiNGnetRegressor(10)
    getattr(model, method)(*problem(400))
    table, (X, Y) = model.units, problem(50, seed=1)
    logs = []
    for i in range(len(table)):
        local = table.intercepts[i] + X @ table.slopes[i].T
        gate = stats.multivariate_normal(table.centers[i], table.covariances[i]).logpdf(X)
        logs.append(gate + stats.norm(local, table.noise[i] ** 0.5).logpdf(Y)[:, targets].sum(1))
    expected = np.mean(special.logsumexp(logs, axis=0)) - np.log(len(table))
    Y[:, [t for t in range(2) if t not in targets]] = np.nan
    assert model.log_likelihood(X, Y) == pytest.approx(expected, rel=1e-9)


def test_log_likelihood_needs_a_trained_model():
    X, Y = problem(50)
    with pytest.raises(ValueError, match="a model that has learned"):
        MultiNGnetRegressor().log_likelihood(X, Y)


def awkward(kind, seed):
    X, Y = problem(400, seed=seed)
    random = np.random.default_rng(seed)
    w = random.uniform(0.1, 5, 400) if kind == "weighted" else None
    if kind == "missing targets":
        Y[random.random(400) < 0.3, 1] = np.nan
    elif kind == "repeated rows":
        X, Y = X[np.arange(400) % 12], Y[np.arange(400) % 12]
    elif kind == "collinear":
        X = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(400)])
    elif kind == "noiseless":
        Y = np.abs(X[:, :2] - 2)
    elif kind == "constant target":
        Y[:, 0] = 3.0
    return X, Y, w


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "weighted",
        "missing targets",
        "repeated rows",
        "collinear",
        "noiseless",
        "constant target",
    ],
)
def test_the_objective_never_falls(kind, seed):
    model = MultiNGnetRegressor(9, seed=seed).fit(
        *awkward(kind, seed), max_iter=60, tol=0, n_init=1
    )
    assert len(model.log_likelihoods) == 60
    assert model.log_likelihoods[-1] > model.log_likelihoods[0]
    assert np.diff(model.log_likelihoods).min() > -1e-9


def test_fit_stops_when_the_objective_stops_rising():
    rises = np.diff(MultiNGnetRegressor(5).fit(*problem(300), tol=1e-3).log_likelihoods)
    assert rises[-1] < 1e-3 <= rises[:-1].min()


@pytest.mark.parametrize("option", [{"max_iter": 0}, {"tol": -1}, {"n_init": 1.5}])
def test_options_of_fit_are_checked(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        MultiNGnetRegressor().fit(*problem(20), **option)

"""Kernels that tune themselves, and keep to a budget."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamrbf import KernelRegressor, MultiKernelRegressor
from tests.learners.basis.problems import (
    COUPLINGS,
    FIELDS,
    as_dict,
    hills,
    noisy,
    pair,
    points,
    rmse,
    stream,
)
from tests.naive import kernel as naive

pytestmark = pytest.mark.filterwarnings("error")

X, NEW = points(500), 0.9 * points(300, 1)
TRUTHS = {
    "independent": pair,
    "shared": lambda x: hills(x)[:, None] + [0, 1],
    "mixed": pair,
    "matrix": pair,
    **FIELDS,
}


@pytest.mark.parametrize("name", COUPLINGS)
def test_every_coupling_learns_past_its_budget(name, learn):
    truth = TRUTHS[name]
    model = learn(MultiKernelRegressor(budget=50, **COUPLINGS[name]), X, noisy(truth(X), 0.1))
    assert len(model.basis) == 50
    assert rmse(model.predict_many(NEW), truth(NEW)) < 0.05


def test_a_stream_never_takes_a_width_that_it_cannot_solve_for():
    for seed in range(20):
        x, model = points(500, seed + 2), MultiKernelRegressor(budget=50)
        model.learn_many(x, noisy(pair(x), 0.1))
        assert rmse(model.predict_many(NEW), pair(NEW)) < 0.04


@pytest.mark.parametrize("kernel", naive.KERNELS)
def test_every_kernel_learns_past_its_budget(kernel, learn):
    truth = {
        "linear": lambda x: 3 + x @ [1, -2],
        "polynomial": lambda x: x[:, 0] ** 3 - x[:, 0] * x[:, 1],
        "periodic": lambda x: np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]),
    }.get(kernel, hills)
    model = learn(KernelRegressor(kernel=kernel, period=2, budget=60), X, noisy(truth(X), 0.1))
    assert rmse(model.predict_many(NEW), truth(NEW)) < (0.15 if kernel == "laplace" else 0.06)


def test_width_and_ridge_follow_the_data(learn):
    x = points(250, 0, 1)

    def tuned(frequency, noise, width="auto"):
        basis = learn(
            KernelRegressor(width=width), x, noisy(np.sin(frequency * x[:, 0]), noise)
        ).basis
        return basis.widths[0] / abs(basis.metric.item()), basis.ridge

    assert tuned(1, 0.1)[0] > 3 * tuned(20, 0.1)[0]
    # At a given width: a wider kernel with a smaller ridge smooths just as much.
    assert tuned(5, 0.5, width=0.5)[1] > 30 * tuned(5, 0.001, width=0.5)[1]


def test_a_homogeneous_polynomial_keeps_its_origin():
    x = X + 3
    model = KernelRegressor(kernel="polynomial", degree=2, offset=0).fit(x, x[:, 0] * x[:, 1])
    assert_allclose(model.predict_many(x), x[:, 0] * x[:, 1], atol=1e-3)


def test_at_the_budget_every_row_still_moves_the_weights():
    model = KernelRegressor(budget=20, width=1.0, ridge=0.1).fit(X, hills(X))
    before = model.basis
    model.learn_one(as_dict(NEW[0]), 4.0)
    assert_array_equal(model.basis.centers, before.centers)
    assert np.all(model.basis.weights != before.weights)


@pytest.mark.parametrize("given", [{}, {"width": 1.5, "ridge": 0.01}], ids=["tuned", "given"])
def test_the_kept_points_follow_the_data(given):
    shift = np.array([6, 0])
    model, moved = stream(KernelRegressor(budget=80, **given), X, hills(X)), points(1500, 2) + shift
    stream(model, moved, hills(moved))
    assert np.mean(model.basis.centers[:, 0] > 4) > 0.3
    both = np.vstack([NEW, NEW + shift])
    assert rmse(model.predict_many(both, level=False), hills(both)) < 0.05


def test_memory_stops_growing():
    x, model, sizes = points(24_000), KernelRegressor(budget=20, width=1.5, ridge=0.1), []
    for part in np.split(x, 12):
        sizes.append(stream(model, part, hills(part))._raw_memory_usage)
    assert max(sizes[3:]) < 2.2 * min(sizes[3:])  # a rebuild under way holds a second copy
    assert min(sizes[-3:]) <= min(sizes[3:6])


def test_a_large_budget_is_filled_though_tuned_on_fewer_points():
    x = points(700)
    model = KernelRegressor(budget=650, width=1.0).fit(x, noisy(hills(x), 0.1))
    assert len(model.basis) == 650
    assert rmse(model.predict_many(NEW), hills(NEW)) < 0.05


def test_a_constant_coupling_never_builds_the_whole_matrix():
    y = points(len(X), 1, 12)
    model = MultiKernelRegressor(coupling="mixed", width=1.0, ridge=0.1, budget=None).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * y.size**2 * 8


@pytest.mark.parametrize(
    ("coupling", "n_rows", "size"),
    [("independent", 225_000, "377.2 GiB"), ("curl_free", 15_000, "6.7 GiB")],
)
def test_too_large_an_exact_solve_is_refused(coupling, n_rows, size, learn):
    x, model = points(n_rows), MultiKernelRegressor(coupling=coupling, budget=None)
    with pytest.raises(ValueError, match=f"{size}.*smaller budget"):
        learn(model, x, x)
    assert model.n_rows == 0


def test_a_kernel_without_a_ridge_stays_finite_on_noise():
    pairs = np.random.default_rng(0).normal(size=(600, 2)).tolist()
    model, noise = KernelRegressor(ridge=0), np.random.default_rng(1).normal(0, 0.1, 600)
    for (a, b), error in zip(pairs, noise, strict=True):
        assert np.isfinite(model.predict_one({"a": a, "b": b}))
        model.learn_one({"a": a, "b": b}, np.sin(2 * a) + b + error)
    assert np.isfinite(model.basis.weights).all()

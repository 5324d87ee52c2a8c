"""Batch EM and exact fits, beside scikit-learn and SciPy."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import RBFInterpolator
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.mixture import GaussianMixture

from benchmarks import report
from benchmarks.timing import fastest, using_threads
from benchmarks.workloads import points, surface
from streamrbf import KernelRegressor, NGnetRegressor, RBFRegressor
from streamrbf.numerics.state import Array

FEW_ITERATIONS, MANY_ITERATIONS = 2, 22
WIDTH, RIDGE = 0.5, 0.1
TOLERANCE = 1e-6  # the targets are of order 1


def run(n_rows: int, n_centers: int, repeats: int) -> None:
    x, y = surface(n_centers, 3)
    queries = points(n_rows, 3, seed=2)
    spline = RBFRegressor(transfer="thin_plate", centers=x, width=1.0, ridge=0.0)
    kernel = KernelRegressor(width=WIDTH, ridge=RIDGE, tail="none", budget=None)
    exact_fits = {
        ("thin plate", "RBFInterpolator"): (spline, lambda: RBFInterpolator(x, y)),
        ("Gaussian", "KernelRidge"): (kernel, lambda: _kernel_ridge(x, y)),
    }
    with using_threads(1):
        rows = [_em_iteration(n_rows, repeats)]
        for (shape, peer), (model, fit_peer) in exact_fits.items():
            fits, answers, gap = _exact(partial(model.fit, x, y), fit_peer, queries, repeats)
            if not gap <= TOLERANCE:
                raise ValueError(f"The {shape} fit differs from {peer}'s by {gap:.2g}.")
            rows.append([f"exact fit, {shape}, {n_centers:,} × 3", f"`{peer}`", *fits, ""])
            rows.append([f"{n_rows:,} predictions, {shape}", f"`{peer}`", *answers, gap])
    report.table(
        f"Batch work on one thread, best of {repeats}.",
        ["work", "peer", "streamrbf, ms", "peer, ms", "times as fast", "largest difference"],
        rows,
    )


def _compared(ours: float, theirs: float) -> list[float]:
    return [1e3 * ours, 1e3 * theirs, theirs / ours]


def _em_iteration(n_rows: int, repeats: int) -> list[object]:
    x, y = surface(n_rows, 8)
    joined, network = np.column_stack([x, y]), NGnetRegressor(n_units=32)
    # Few rows support fewer units, and the mixture gets as many.
    n_units = len(network.fit(x, y, max_iter=1, n_init=1).units)

    def fit_network(max_iter: int) -> None:
        network.fit(x, y, max_iter=max_iter, tol=0, n_init=1)

    def fit_mixture(max_iter: int) -> None:
        options = {"init_params": "random_from_data", "random_state": 0}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            GaussianMixture(n_units, max_iter=max_iter, tol=0, n_init=1, **options).fit(joined)

    def per_iteration(fit: Callable[[int], None]) -> float:
        """The difference of two fits, which leaves out the cost of starting."""
        few, _ = fastest(partial(fit, FEW_ITERATIONS), repeats)
        many, _ = fastest(partial(fit, MANY_ITERATIONS), repeats)
        return (many - few) / (MANY_ITERATIONS - FEW_ITERATIONS)

    times = _compared(per_iteration(fit_network), per_iteration(fit_mixture))
    return [f"one EM iteration, {n_rows:,} × 8, {n_units} units", "`GaussianMixture`", *times, ""]


def _kernel_ridge(x: Array, y: Array) -> Callable[[Array], Array]:
    model = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=1 / WIDTH**2).fit(x, y)
    # In one piece, 50,000 rows by 4,000 centres would take 1.6 GB.
    return lambda rows: np.concatenate([model.predict(part) for part in np.array_split(rows, 10)])


def _exact(
    fit: Callable[[], Any], fit_peer: Callable[[], Any], queries: Array, repeats: int
) -> tuple[list[float], list[float], float]:
    """The times of fitting, those of predicting, and the largest gap between the answers."""
    fit().predict_many(queries[:1])  # compiles
    our_fit, model = fastest(fit, repeats)
    their_fit, predict = fastest(fit_peer, repeats)
    ours, answers = fastest(partial(model.predict_many, queries, level=False), repeats)
    theirs, expected = fastest(partial(predict, queries), repeats)
    return _compared(our_fit, their_fit), _compared(ours, theirs), np.abs(answers - expected).max()

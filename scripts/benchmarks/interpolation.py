"""`Interpolator` beside SciPy's `RBFInterpolator(neighbors=50)`, at three sizes."""

import time

import numpy as np
from scipy.interpolate import RBFInterpolator

from benchmarks import report
from benchmarks.timing import fastest, using_threads
from streamrbf import Interpolator
from streamrbf.numerics.state import Array

MOST_ASKED_OF_SCIPY = 5000
MOST_ADDED = 500


def run(most_points: int) -> None:
    Interpolator().fit([[0.0], [1.0]], [0.0, 1.0]).predict_many([[0.5]])  # compiles
    sizes = most_points // 100, most_points // 10, most_points
    with using_threads(1):
        rows = [_measure(n_points, n_axes) for n_axes in (2, 3) for n_points in sizes]
    report.table(
        "Random points in a unit cube, and as many predicted, on one thread. SciPy predicts at "
        f"most {MOST_ASKED_OF_SCIPY:,} of them, and its time is scaled up. Adding is `learn_one`, "
        "then `predict_one` at that point.",
        [
            *("points", "dimensions", "fit, µs a point", "predict, µs a point", "adding, µs"),
            *("bytes a point", "time over SciPy's", "error over SciPy's"),
        ],
        rows,
    )


def _truth(x: Array) -> Array:
    return np.prod(np.sin(12 * x + 1), axis=1)


def _measure(n_points: int, n_axes: int) -> list[float]:
    x, new = np.random.default_rng(0).random((2, n_points, n_axes))
    y, sample = _truth(x), new[: min(n_points // 10, MOST_ASKED_OF_SCIPY)]
    fitting, model = fastest(lambda: Interpolator().fit(x, y), 1)
    predicting, ours = fastest(lambda: model.predict_many(new), 1)
    peer_fitting, peer = fastest(lambda: RBFInterpolator(x, y, neighbors=50), 1)
    peer_predicting, theirs = fastest(lambda: peer(sample), 1)
    errors = [np.linalg.norm(each[: len(sample)] - _truth(sample)) for each in (ours, theirs)]
    return [
        *(n_points, n_axes, 1e6 * fitting / n_points, 1e6 * predicting / n_points),
        1e6 * _adding(model, sample[:MOST_ADDED]),
        round(model._nbytes / model.n_points),
        (fitting + predicting) / (peer_fitting + peer_predicting * n_points / len(sample)),
        errors[0] / errors[1],
    ]


def _adding(model: Interpolator, x: Array) -> float:
    start = time.perf_counter()
    for point, value in zip(x.tolist(), _truth(x), strict=True):
        model.learn_one(row := dict(enumerate(point)), value)
        model.predict_one(row)
    return (time.perf_counter() - start) / len(x)

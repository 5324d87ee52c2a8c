"""What should cost next to nothing: a target without noise, and remembering questions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.models import REGRESSORS
from benchmarks.timing import predict_then_learn, using_threads
from benchmarks.workloads import NOISE, Stream, points

N_FEATURES = 8


def _plane(n_rows: int, noise: float) -> Stream:
    x, random = points(n_rows, N_FEATURES), np.random.default_rng(1)
    y = x @ random.normal(size=N_FEATURES) + random.normal(0, noise, n_rows)
    return list(zip((dict(enumerate(row)) for row in x.tolist()), y.tolist(), strict=True))


def run(n_rows: int, repeats: int) -> None:
    def time(build: Callable[[], Any], stream: Stream) -> float:
        return min(predict_then_learn(build(), stream)[0] for _ in range(repeats))

    noisy, exact, rows = _plane(n_rows, NOISE), _plane(n_rows, 0.0), []
    with using_threads(1):
        for name, kind in REGRESSORS.items():
            time(kind, noisy[:300])  # compiles
            usual, forgetful = time(kind, noisy), time(partial(kind, late_labels=False), noisy)
            rows.append([name, usual, time(kind, exact) / usual, usual / forgetful])
    report.table(
        f"A linear target of {N_FEATURES} features, {n_rows:,} rows, best of {repeats}.",
        ["model", "µs per row", "without noise, over with", "over `late_labels=False`"],
        rows,
    )

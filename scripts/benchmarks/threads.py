"""What a second thread gains in `fit` and `predict_many`."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.models import REGRESSORS
from benchmarks.timing import fastest, using_threads
from benchmarks.workloads import points, surface
from streamrbf import NGnetRegressor
from streamrbf.numerics.state import Array

N_FEATURES = 8
EM_OPTIONS = {"max_iter": 5, "n_init": 1}  # a full run would only repeat the same sweep


def run(n_rows: int, repeats: int) -> None:
    x, y = surface(n_rows, N_FEATURES)
    queries = points(n_rows, N_FEATURES, seed=2)
    works = (f"`fit`, {n_rows:,} rows", f"`predict_many`, {len(queries):,} rows")
    rows = []
    for name, kind in REGRESSORS.items():
        kind().fit(x[:300], y[:300]).predict_many(queries[:1])  # compiles
        measure = partial(_measure, kind(), x, y, queries, repeats)
        (alone, expected), (paired, answers) = measure(1), measure(2)
        if not np.array_equal(answers, expected):
            raise ValueError(f"{name} answers differently on one thread and on two.")
        for work, one, two in zip(works, alone, paired, strict=True):
            rows.append([f"{name} {work}", one, two, one / two])
    report.table(
        f"Wall time with {N_FEATURES} features, best of {repeats}. "
        "The answers on one thread and on two were equal, bit for bit.",
        ["work", "one thread, s", "two threads, s", "times as fast"],
        rows,
    )


def _measure(
    model: Any, x: Array, y: Array, queries: Array, repeats: int, n_threads: int
) -> tuple[tuple[float, float], Array]:
    with using_threads(n_threads):
        options = EM_OPTIONS if isinstance(model, NGnetRegressor) else {}
        fitting, _ = fastest(partial(model.fit, x, y, **options), repeats)
        predicting, answers = fastest(partial(model.predict_many, queries), repeats)
    return (fitting, predicting), answers

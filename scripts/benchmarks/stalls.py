"""How long single calls of `learn_one` take."""

import time
from typing import Any

import numpy as np
from numba.core import event

from benchmarks import report
from benchmarks.models import REGRESSORS
from benchmarks.timing import predict_then_learn, using_threads
from benchmarks.workloads import Stream, surface_stream

N_FEATURES = 8


def run(n_rows: int) -> None:
    stream, arrival = surface_stream(n_rows, N_FEATURES), n_rows // 2
    for x, _ in stream[:arrival]:
        del x["x2"]
    with using_threads(1):
        report.table(
            f"Wall time of `learn_one` over {n_rows:,} rows of {N_FEATURES} features, one of "
            f"which first appears in row {arrival + 1:,}.",
            [
                *("model", "median, µs", "99.9th percentile, µs", "maximum, µs"),
                *("over the median", "slowest row", "new feature, µs", "compilations"),
            ],
            ([name, *_measure(kind, stream, arrival)] for name, kind in REGRESSORS.items()),
        )


def _measure(model_class: Any, stream: Stream, arrival: int) -> list[float]:
    # Two rows only: a longer warm-up would hide whatever is compiled or loaded later.
    predict_then_learn(model_class(), stream[:2])
    model, times = model_class(), np.empty(len(stream))
    with event.install_recorder("numba:compile") as recorder:
        for row, (x, y) in enumerate(stream):
            model.predict_one(x)
            start = time.perf_counter()
            model.learn_one(x, y)
            times[row] = 1e6 * (time.perf_counter() - start)
    n_compilations = sum(happening.is_start for _, happening in recorder.buffer)
    quantiles = np.quantile(times, [0.5, 0.999, 1])
    slowest = quantiles[2] / quantiles[0], int(times.argmax()) + 1
    return [*quantiles, *slowest, times[arrival], n_compilations]

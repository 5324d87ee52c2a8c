"""Clocks, and holding every library to one thread."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

import streamrbf
from benchmarks.workloads import Stream


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Give streamrbf `count` threads, and every BLAS one."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)

    streamrbf.set_threads(count)
    try:
        with threadpool_limits(1):
            yield
    finally:
        streamrbf.set_threads(None)


def fastest(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The shortest of several runs, in seconds of wall time, and the last run's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def predict_then_learn(model: Any, stream: Stream) -> tuple[float, list[Any]]:
    """CPU microseconds per row, and the predictions."""
    predictions = []
    gc.collect()  # building the stream makes a full collection due, which would be timed
    start = time.process_time()
    for x, y in stream:
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return 1e6 * (time.process_time() - start) / len(stream), predictions

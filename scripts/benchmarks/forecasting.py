"""How `Forecaster`'s time and memory grow with the series and with their length."""

import time

import numpy as np
import pyarrow as pa
from river.time_series import SNARIMAX

from benchmarks import report
from benchmarks.timing import using_threads
from streamrbf import Forecaster

HORIZON, FACTOR, PEER_SERIES = 12, 10, 100


def sales(n_series: int, n_months: int) -> np.ndarray:
    """Months × series, each with a size, a season and a wandering level of its own."""
    random, months = np.random.default_rng(0), np.arange(n_months)[:, None]
    season = 0.3 * np.sin(2 * np.pi * (months + random.integers(12, size=n_series)) / 12)
    walk, noise = random.normal(size=(2, n_months, n_series))
    return np.exp(random.normal(5, 1, n_series) + season + 0.02 * walk.cumsum(0) + 0.05 * noise)


def run(n_series: int, n_months: int) -> None:
    few = max(n_series // FACTOR**2, 1)
    sizes = [(few, n_months), (few, FACTOR * n_months), (FACTOR * few, n_months)]
    with using_threads(1):
        _measure(2, n_months, 1.0)  # compiles
        peer = _peer_microseconds(sales(PEER_SERIES, n_months))
        report.table(
            f"`Forecaster` on monthly series, and its forecast of the next {HORIZON} months with "
            "two quantiles. Times are of the CPU. The peer is River's SNARIMAX(2, 0, 1).",
            [
                *("series", "months", "seconds to learn", "µs per row", "over the peer"),
                *("seconds to forecast", "bytes per series", "error over seasonal naive"),
            ],
            (_measure(*size, peer) for size in [*sizes, (n_series, n_months)]),
        )


def _measure(n_series: int, n_months: int, peer: float) -> list[float]:
    past, truth = np.split(sales(n_series, n_months + HORIZON), [n_months])
    months = (np.datetime64("1970-01") + np.arange(n_months)).astype("M8[D]")
    X = pa.table(
        {"time": months.repeat(n_series), "series": np.tile(np.arange(n_series), n_months)}
    )
    start = time.process_time()
    model = Forecaster(HORIZON).fit(X, past.ravel())
    learned = time.process_time()
    table = model.forecast_many(HORIZON, quantiles=(0.1, 0.9))
    seconds, asking = learned - start, time.process_time() - learned

    forecasts = table["forecast"].to_numpy().reshape(n_series, HORIZON).T
    ours, naive = (np.mean(np.abs(guess / truth - 1)) for guess in (forecasts, past[-HORIZON:]))
    each, size = 1e6 * seconds / past.size, model._nbytes // n_series
    return [n_series, n_months, seconds, each, each / peer, asking, size, float(ours / naive)]


def _peer_microseconds(values: np.ndarray) -> float:
    start = time.process_time()
    for series in (values / values.max(axis=0)).T.tolist():
        model = SNARIMAX(p=2, d=0, q=1)
        for y in series:
            model.learn_one(y)
    return 1e6 * (time.process_time() - start) / values.size

"""Error, time and coverage when each row is predicted, then learned."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.models import BASELINE, PEERS, REGRESSORS
from benchmarks.timing import predict_then_learn, using_threads
from benchmarks.workloads import Stream
from streamrbf.cli.terminal import notice
from streamrbf.numerics.state import Array

UNSCORED_ROWS = 100
FIRST_COVERED_ROW = 500
COVERAGE = 0.9
WARM_UP_ROWS = 300


def check_scorable(streams: dict[str, Stream]) -> None:
    for name, stream in streams.items():
        if len({y for _, y in stream[UNSCORED_ROWS:]}) < 2:
            raise ValueError(
                f"{name} cannot be scored: it has {len(stream):,} rows with a target, and "
                f"needs a target that varies after the first {UNSCORED_ROWS}."
            )


def run(streams: dict[str, Stream], peers: Sequence[str], picture: Path | None) -> None:
    check_scorable(streams)
    builders = REGRESSORS | dict(peer for key, peer in PEERS.items() if key in (BASELINE, *peers))
    with using_threads(1):
        for build in builders.values():
            predict_then_learn(build(), next(iter(streams.values()))[:WARM_UP_ROWS])
        scores = np.array([score_all(builders, *named) for named in streams.items()])
        errors, times = scores[..., 0], scores[..., 1]
        _report_streams(streams, list(builders), errors, times)
        _report_means(list(builders), errors, times)
        _report_coverage(streams)
    if picture:
        from benchmarks.picture import draw  # Matplotlib is optional

        draw(picture, list(builders), geometric_mean(times), _over_best_peer(errors), len(streams))


def normalised_error(predictions: Sequence[float], stream: Stream) -> float:
    """RMSE over the target's standard deviation, both without the first rows."""
    targets = np.array([y for _, y in stream[UNSCORED_ROWS:]])
    misses = np.array(predictions[UNSCORED_ROWS:], dtype=float) - targets
    return float(np.sqrt(np.mean(misses**2) / targets.var()))


def coverage(model: Any, stream: Stream) -> Array:
    """The shares of targets inside the distribution's central part, and inside the interval."""
    reach = NormalDist().inv_cdf((1 + COVERAGE) / 2)
    hits = []
    for number, (x, y) in enumerate(stream, start=1):
        if number >= FIRST_COVERED_ROW:
            gaussian = model.predict_dist_one(x)
            lower, upper = model.predict_interval_one(x, COVERAGE)
            hits.append((abs(y - gaussian.mu) <= reach * gaussian.sigma, lower <= y <= upper))
        model.learn_one(x, y)
    return np.mean(hits, axis=0)


def score_all(
    builders: dict[str, Callable[[], Any]], name: str, stream: Stream
) -> list[tuple[float, float]]:
    notice(f"Scoring {name}.")
    runs = (predict_then_learn(build(), stream) for build in builders.values())
    return [(normalised_error(predictions, stream), time) for time, predictions in runs]


def geometric_mean(by_stream: Array) -> Array:
    return np.exp(np.log(by_stream).mean(axis=0))


def _best_peer(errors: Array) -> Array:
    return np.nanmin(errors[:, len(REGRESSORS) :], axis=1, keepdims=True)


def _over_best_peer(errors: Array) -> Array:
    """Each stream counts as at least 0.5, so that an easy one cannot carry the mean."""
    return geometric_mean(np.maximum(errors / _best_peer(errors), 0.5))


def _report_streams(
    streams: dict[str, Stream], models: list[str], errors: Array, times: Array
) -> None:
    report.table(
        f"nRMSE from row {UNSCORED_ROWS + 1}: RMSE over the target's standard deviation.",
        ["stream", "rows", *models],
        ([name, len(streams[name]), *row] for name, row in zip(streams, errors, strict=True)),
    )
    linear = times[:, models.index(BASELINE)]
    report.table(
        "CPU time per row, over that of `StandardScaler | LinearRegression` (linear).",
        ["stream", "linear, µs", *models],
        ([name, own, *row / own] for name, own, row in zip(streams, linear, times, strict=True)),
    )


def _report_means(models: list[str], errors: Array, times: Array) -> None:
    linear, best = models.index(BASELINE), _best_peer(errors)
    error, time = geometric_mean(errors), geometric_mean(times)
    columns = {
        "model": models,
        "nRMSE": error,
        "over linear": error / error[linear],
        "over best peer": _over_best_peer(errors),
        "worst stream": (errors / best).max(axis=0),
        "wins": [f"{wins} of {len(errors)}" for wins in (errors <= best).sum(axis=0)],
        "µs per row": time,
        "time over linear": time / time[linear],
    }
    report.table(
        "Geometric means over the streams. The best peer is chosen for each stream, and a ratio "
        "to it counts as at least 0.5. A win is an error no higher than its.",
        list(columns),
        zip(*columns.values(), strict=True),
    )


def _report_coverage(streams: dict[str, Stream]) -> None:
    rows = []
    for name, stream in streams.items():
        if len(stream) >= FIRST_COVERED_ROW:
            shares = np.concatenate([coverage(build(), stream) for build in REGRESSORS.values()])
            rows.append([name, len(stream) - FIRST_COVERED_ROW + 1, *map("{:.1%}".format, shares)])
    if rows:
        report.table(
            f"Targets from row {FIRST_COVERED_ROW} inside the central {COVERAGE:.0%} of "
            "`predict_dist_one` (dist), and inside `predict_interval_one` (interval).",
            [
                "stream",
                "rows",
                *(f"{f} {kind}" for f in REGRESSORS for kind in ("dist", "interval")),
            ],
            rows,
        )

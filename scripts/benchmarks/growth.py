"""How time and memory grow with the rows, features, units and targets."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import report
from benchmarks.models import FAMILIES, Family
from benchmarks.timing import fastest, predict_then_learn, using_threads
from benchmarks.workloads import Stream, points, surface, surface_stream
from streamrbf import Regressor

FACTOR = 10
QUERIES_PER_ROW = 200
YOUNG, GROWING_FEATURES, N_CATEGORIES = 50, 5, 50_000
COSTS = ("units in use", "µs per row", "bytes in memory", "bytes saved")


class Sizes(NamedTuple):
    rows: int
    features: int = 4
    units: int = 32
    targets: int = 1


class Cost(NamedTuple):
    units: int
    microseconds: float
    memory: int
    saved: int


def run(n_rows: int) -> None:
    base = Sizes(n_rows)
    with using_threads(1):
        report.table(
            f"From a base of {base.rows:,} rows, {base.features} features, at most {base.units} "
            f"units or centres and one target, each is multiplied by {FACTOR} in turn. The classes "
            "are those for several targets. Time is that of the stream's second half.",
            ["case", *COSTS, "time over base", "memory over base"],
            (row for name, family in FAMILIES.items() for row in _growth(name, family, base)),
        )
        stream = surface_stream(n_rows, base.features)
        report.table(
            "The classes for one target, at their defaults, on the base stream.",
            ["model", *COSTS],
            ([name, *_cost(f, f.single(), stream)] for name, f in FAMILIES.items()),
        )
        n_queries = QUERIES_PER_ROW * n_rows
        report.table(
            f"`Regressor` on a stream of {GROWING_FEATURES} features and a category of "
            f"{N_CATEGORIES:,} values. Time is that of `learn_many` since the line above.",
            ["rows", "µs per row", "bytes in memory"],
            _growing([YOUNG, n_queries // 100, n_queries // 10, n_queries // 2, n_queries]),
        )
        report.table(
            f"Memory of `predict_many` on {n_queries:,} rows, as `tracemalloc` sees it.",
            ["model", "input, MB", "output, MB", "peak beyond both, MB"],
            ([name, *_megabytes(f.single(), base, n_queries)] for name, f in FAMILIES.items()),
        )


def _growth(name: str, family: Family, base: Sizes) -> list[list[object]]:
    cases = {"base": base}
    for axis, size in base._asdict().items():
        cases[f"{axis} × {FACTOR}"] = base._replace(**{axis: FACTOR * size})
    costs = {}
    for case, sizes in cases.items():
        model = family.multi(**{family.size_parameter: sizes.units})
        costs[case] = _cost(
            family, model, surface_stream(sizes.rows, sizes.features, sizes.targets)
        )
    first = costs["base"]
    return [
        [
            f"{name}, {case}",
            *cost,
            cost.microseconds / first.microseconds,
            cost.memory / first.memory,
        ]
        for case, cost in costs.items()
    ]


def _growing(lengths: list[int]) -> Iterator[list[float]]:
    x, y = surface(max(lengths), GROWING_FEATURES)
    shops = np.random.default_rng(0).integers(N_CATEGORIES, size=len(y))
    rows, model = np.column_stack([x, shops]), Regressor(categorical=[GROWING_FEATURES])
    model.clone().learn_many(rows[:YOUNG], y[:YOUNG])  # compiles
    for start, stop in pairwise([0, *sorted(set(lengths))]):
        seconds, _ = fastest(partial(model.learn_many, rows[start:stop], y[start:stop]), 1)
        yield [stop, 1e6 * seconds / (stop - start), model._nbytes]


def _cost(family: Family, model: Any, stream: Stream) -> Cost:
    half = len(stream) // 2
    predict_then_learn(model, stream[:half])
    microseconds, _ = predict_then_learn(model, stream[half:])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        saved = path.stat().st_size
    return Cost(len(getattr(model, family.parts)), microseconds, model._nbytes, saved)


def _megabytes(model: Any, sizes: Sizes, n_queries: int) -> list[float]:
    """Compiled code allocates nothing, so NumPy's traced arrays are all that there is."""
    queries = points(n_queries, sizes.features, seed=2)
    model.fit(*surface(sizes.rows, sizes.features)).predict_many(queries[:1])  # compiles
    tracemalloc.start()
    try:
        answers = model.predict_many(queries)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return [size / 1e6 for size in (queries.nbytes, answers.nbytes, peak - answers.nbytes)]

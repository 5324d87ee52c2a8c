"""What a merged model loses against one that learned every row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.models import FAMILIES
from benchmarks.workloads import NOISE, clean_surface, points, surface
from streamrbf import merge

N_FEATURES, N_TEST_ROWS = 3, 5000
YOUNG = 10  # a young shard has this many times fewer rows


def run(shard_rows: int) -> None:
    x, y = surface(4 * shard_rows, N_FEATURES)
    rows, young = np.arange(len(x)), shard_rows // YOUNG
    cases: dict[str, tuple[list[Any], Callable[[list[Any]], Any]]] = {
        f"4 × {shard_rows:,} rows": (np.split(rows, 4), merge),
        f"4 × {shard_rows:,} rows, by region": (np.sort(np.split(x[:, 0].argsort(), 4)), merge),
        f"4 × {young:,} rows": (np.split(rows[: 4 * young], 4), merge),
        f"{shard_rows:,} rows, then {YOUNG} × {young:,} one by one": (
            np.split(rows[: shard_rows + YOUNG * young], shard_rows + young * np.arange(YOUNG)),
            lambda models: functools.reduce(lambda *pair: merge(pair), models),
        ),
    }

    def ratios(kind: Any, shards: list[Any], combine: Callable[[list[Any]], Any]) -> str:
        *models, whole = (
            _learned(kind(), x[i], y[i]) for i in [*shards, np.sort(np.hstack(shards))]
        )
        return "{:.2f} ({:.2f})".format(*_errors(combine(models)) / _errors(whole))

    report.table(
        "Expected test RMSE of the merged model over that of one model that learned all the rows; "
        "in brackets, the same against the function without its noise.",
        ["shards", *FAMILIES],
        (
            [name, *(ratios(family.single, *case) for family in FAMILIES.values())]
            for name, case in cases.items()
        ),
    )


def _learned(model: Any, x: Any, y: Any) -> Any:
    model.learn_many(x, y)
    return model


def _errors(model: Any) -> Any:
    x = points(N_TEST_ROWS, N_FEATURES, seed=2)
    square = np.mean((model.predict_many(x, level=False) - clean_surface(x)) ** 2)
    return np.sqrt([square + NOISE**2, square])

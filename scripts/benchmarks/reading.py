"""`streamrbf score` on a file with text and dates, beside `pyarrow.csv` and `predict_many`."""

import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import streamrbf
from benchmarks import report
from benchmarks.timing import fastest, using_threads
from benchmarks.workloads import surface
from streamrbf.cli import main

N_NUMBERS, N_LEARNED = 4, 20_000


def _sales(n_rows: int) -> pa.Table:
    (x, y), random = surface(n_rows, N_NUMBERS), np.random.default_rng(0)
    minutes, shops = 7 * np.arange(n_rows), random.integers(200, size=n_rows)
    return pa.table(
        {
            "time": np.datetime64("2024-01-01", "s") + 60 * minutes,
            "shop": [f"shop {shop}" for shop in shops],
            "weather": random.choice(["sun", "rain", "snow, then rain"], n_rows),
            **{f"x{i}": column.round(4) for i, column in enumerate(x.T)},
            "y": (y + np.sin(minutes * np.pi / 720) + shops % 3).round(4),
        }
    )


def run(n_rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder, using_threads(1):
        data, model, table = str(Path(folder, "a.csv")), str(Path(folder, "m")), _sales(n_rows)
        csv.write_csv(table, data)
        learned = table[:N_LEARNED]
        streamrbf.Regressor().fit(learned.drop_columns("y"), learned["y"]).save(model)

        def in_python() -> None:
            rows = csv.read_csv(data, csv.ReadOptions(use_threads=False))
            streamrbf.load(model).predict_many(rows, level=False)

        def command() -> None:
            with redirect_stdout(io.StringIO()):
                main(["score", model, data], standalone_mode=False)

        works = {"`pyarrow.csv` and `predict_many`": in_python, "`streamrbf score`": command}
        times = [fastest(work, repeats)[0] for work in works.values()]
    report.table(
        f"Scoring {n_rows:,} rows of CSV with text and dates on one thread, best of {repeats}.",
        ["way", "seconds", "over Python"],
        ([name, own, own / times[0]] for name, own in zip(works, times, strict=True)),
    )

"""`streamrbf demo`."""

import time
from collections.abc import Sequence
from typing import Any

import click

import streamrbf
from streamrbf.cli.command import Command
from streamrbf.cli.terminal import show_table, working


@click.command(cls=Command)
def demo() -> None:
    """Stream real data through a model and a River baseline."""
    from river import datasets, linear_model, preprocessing  # Slow, so other commands skip it.

    rows = list(datasets.TrumpApproval())
    models = {
        "streamrbf Regressor": streamrbf.Regressor(),
        # The setting that River's documentation uses for this data.
        "River StandardScaler | LinearRegression": preprocessing.StandardScaler()
        | linear_model.LinearRegression(intercept_lr=0.1),
    }
    lines = []
    for name, model in models.items():
        with working("Warming up"):
            _stream(model.clone(), rows)
        error, seconds = _stream(model, rows)
        lines.append((name, error, len(rows) / seconds))
    print(
        f"River's TrumpApproval data: {len(rows):,} days of five pollsters' approval ratings.\n"
        "Each model predicts FiveThirtyEight's rating for a day, then learns it.\n"
    )
    show_table(["model", "mean absolute error", "rows per second"], lines, stderr=False)
    print(
        "\nNext, your own data: streamrbf fit data.csv --target COLUMN --model auto --out my.model"
    )


def _stream(model: Any, rows: Sequence[tuple[dict, float]]) -> tuple[float, float]:
    """Return the mean absolute error of predicting each row before learning it, and the seconds."""
    error = 0.0
    start = time.perf_counter()
    for x, y in rows:
        error += abs(y - model.predict_one(x))
        model.learn_one(x, y)
    return error / len(rows), time.perf_counter() - start

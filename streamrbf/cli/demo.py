"""`streamrbf demo`."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

import streamrbf
from streamrbf.cli.command import Command
from streamrbf.cli.scores import mean_error
from streamrbf.cli.terminal import show_table, working

_YEAR = 12  # months
_SURGE = range(700, 720)  # rows

Examples = Sequence[tuple[dict, Any]]


@click.command(cls=Command)
def demo() -> None:
    """Predict, classify, forecast and detect, on small sets of data."""
    from river import datasets, linear_model, preprocessing  # Slow, so other commands skip it.

    print("Predict: each day's approval rating from five polls, before learning it.\n")
    regressors = {
        "streamrbf Regressor": streamrbf.Regressor(),
        # The setting that River's documentation uses for this data.
        "River StandardScaler | LinearRegression": preprocessing.StandardScaler()
        | linear_model.LinearRegression(intercept_lr=0.1),
    }
    _compare(regressors, list(datasets.TrumpApproval()), classes=False)

    print("\nClassify: whether each web page is phishing, before learning it.\n")
    classifiers = {
        "streamrbf Classifier": streamrbf.Classifier(),
        "River StandardScaler | LogisticRegression": preprocessing.StandardScaler()
        | linear_model.LogisticRegression(),
    }
    _compare(classifiers, list(datasets.Phishing()), classes=True)

    print("\nForecast: a year of monthly airline passengers, in thousands.\n")
    _forecast(list(datasets.AirlinePassengers()))

    print(f"\nDetect: a simulated meter, with no labels. It surges from row {_SURGE.start}.\n")
    _detect()

    print("\nNext, your own data: streamrbf fit data.csv --target COLUMN --out my.model")


def _compare(models: Mapping[str, Any], rows: Examples, *, classes: bool) -> None:
    lines = []
    for name, model in models.items():
        with working("Warming up"):
            list(_predictions(model.clone(), rows))
        start = time.perf_counter()
        predictions = list(_predictions(model, rows))
        speed = len(rows) / (time.perf_counter() - start)
        lines.append((name, mean_error([y for _, y in rows], predictions, classes=classes), speed))
    measure = "share wrong" if classes else "mean absolute error"
    show_table(["model", measure, "rows per second"], lines, stderr=False)


def _predictions(model: Any, rows: Examples) -> Iterator[Any]:
    for x, y in rows:
        yield model.predict_one(x)
        model.learn_one(x, y)


def _forecast(rows: Examples) -> None:
    model = streamrbf.Forecaster(horizon=_YEAR)
    with working("Learning"):
        for x, y in rows[:-_YEAR]:
            model.learn_one(y, x)
        forecasts, (lower, upper) = model.forecast(_YEAR), model.forecast_interval(_YEAR)
    months, values = [f"{x['month']:%Y-%m}" for x, _ in rows], [float(y) for _, y in rows]
    actual, year_before = values[-_YEAR:], values[-2 * _YEAR : -_YEAR]
    lines = list(zip(months[-_YEAR:], forecasts, lower, upper, actual, strict=True))
    show_table(["month", "forecast", "5%", "95%", "actual"], lines[2::3], stderr=False)
    ours, naive = mean_error(actual, forecasts), mean_error(actual, year_before)
    print(f"Mean absolute error {ours:.1f}, against {naive:.1f} for repeating the year before.")


def _detect() -> None:
    model, noise = streamrbf.AnomalyDetector(), random.Random(0)
    with working("Learning"):
        for position in range(1000):
            volts = noise.gauss(260 if position in _SURGE else 230, 2)
            x = {"volts": volts, "amps": noise.gauss(5, 1)}
            blame, n_before = model.explain_one(x), model.n_alarms
            model.learn_one(x)
            if model.n_alarms > n_before:
                culprit = max(x, key=blame.__getitem__)
                print(f"Alarm at row {position}: {culprit} is {x[culprit]:.0f}.")

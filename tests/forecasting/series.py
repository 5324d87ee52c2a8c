"""Long frames to forecast."""

import numpy as np
import pandas as pd

from streamrbf import Forecaster


def wave(steps, period=12):
    return 100 * (1 + 0.3 * np.sin(2 * np.pi * np.asarray(steps) / period))


def panel(n_steps=60, names="abc", freq="MS", period=12, start="2019-01-01", noise=1.0, **zone):
    """In time order. The n-th series is n times the first."""
    times = pd.date_range(start, periods=n_steps, freq=freq, **zone)
    values = wave(np.arange(n_steps), period)[:, None] + np.random.default_rng(0).normal(
        0, noise, (n_steps, len(names))
    )
    index = pd.MultiIndex.from_product([times, list(names)], names=["time", "series"])
    return pd.DataFrame({"y": (values * np.arange(1, len(names) + 1)).ravel()}, index).reset_index()


def fitted(rows, *arguments, **parameters):
    return Forecaster(*arguments, **parameters).fit(rows.drop(columns="y"), rows["y"])


def streamed(rows, *arguments, **parameters):
    model = Forecaster(*arguments, **parameters)
    for x in rows.to_dict("records"):
        model.learn_one(x.pop("y"), x)
    return model


def answers(model, horizon=4, future=None):
    table = model.forecast_many(horizon, future, quantiles=(0.1, 0.9))
    return table.sort_values(["series", "time"], ignore_index=True)

"""Forecast airline passengers a year ahead. The model is told nothing of trend or season.

Usage: python examples/forecast.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
from river import datasets

from streamrbf import Forecaster, plot

HORIZON = 12  # months


def draw():
    rows, values = map(list, zip(*datasets.AirlinePassengers(), strict=True))
    X, y, truth = pa.Table.from_pylist(rows[:-HORIZON]), values[:-HORIZON], values[-HORIZON:]
    model = Forecaster(HORIZON).fit(X, y)
    for name, guesses in ("Forecaster", model.forecast(HORIZON)), ("last year again", y[-12:]):
        print(f"{name:16} MAE {np.abs(np.subtract(truth, guesses)).mean():.1f}")

    figure, ax = plt.subplots(figsize=(8, 3.6), dpi=120, layout="constrained")
    plot.forecast(model, X, y, ax=ax)
    months = [x["month"] for x in rows[-HORIZON:]]
    ax.plot(months, truth, "o", color="#d1600d", markersize=2.5, label="what happened")
    ax.set_title("A year ahead, from the dates alone", loc="left", fontweight="bold")
    ax.set(xlabel="", ylabel="airline passengers a month, thousands", ylim=(0, None))
    ax.legend(loc="upper left", frameon=False, ncols=2)
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

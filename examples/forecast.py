"""Forecast airline passengers a year ahead, from rows that hold nothing but a date.

Each month's label is held back for a year. The model is told neither that, nor of the seasons.

Usage: python examples/forecast.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from river import datasets

from streamrbf import Regressor

HORIZON = 12  # months
WARM_UP = 36  # months that are learned but not scored


def forecast(rows, labels):
    """Each month's prediction and 90% interval, made from the labels up to a year before it."""
    model, said = Regressor(), []
    for month, x in enumerate(rows):
        if month >= HORIZON:
            model.learn_one(rows[month - HORIZON], labels[month - HORIZON])
        said.append([model.predict_one(x), *model.predict_interval_one(x)])
    return np.transpose(said)


def draw():
    rows, labels = zip(*datasets.AirlinePassengers(), strict=True)
    months, truth = [x["month"] for x in rows], np.array(labels[WARM_UP:])
    predicted, lower, upper = forecast(rows, labels)[:, WARM_UP:]
    last_year = labels[WARM_UP - HORIZON : -HORIZON]
    for name, guesses in {"Regressor": predicted, "the same month last year": last_year}.items():
        print(f"{name:24} MAE {np.abs(truth - guesses).mean():.1f}")
    print(f"The 90% interval covered {np.mean((lower <= truth) & (truth <= upper)):.0%}.")

    figure, ax = plt.subplots(figsize=(8, 3.6), dpi=120, layout="constrained")
    ax.plot(months, labels, "o", color="#33383f", markersize=2.5, zorder=3, label="what happened")
    ax.plot(months[WARM_UP:], predicted, color="#0b66b2", label="forecast, made a year before")
    band = {"color": "#0b66b2", "alpha": 0.18, "linewidth": 0, "label": "its 90% interval"}
    ax.fill_between(months[WARM_UP:], lower, upper, **band)
    ax.set_title("A year ahead, from the date alone", loc="left", fontweight="bold")
    ax.set(ylabel="airline passengers a month, thousands", ylim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", frameon=False)
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

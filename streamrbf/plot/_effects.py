"""Plots of what the features do: how much each matters, and the prediction along one."""

import datetime as dt
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamrbf.plot._data import Data, check_among, check_learned, check_streams, is_interpolator
from streamrbf.plot._style import DATA, MODEL, finish, label, start

MOST_NAMES = 20  # of features or categories, on one axis
EFFECT_ROWS = 30
EFFECT_POINTS = 100
MOST_DATES = 168  # a week of hours: points further apart would pass over the daily cycle


def importances(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw `model.importances` as bars, the largest on top."""
    check_learned(model)
    check_streams(model)
    ranked = list(model.importances.items())
    names, shares = zip(*ranked[:MOST_NAMES], strict=True)
    cut = f": the first {MOST_NAMES} of {len(ranked):,}" if len(ranked) > MOST_NAMES else ""
    ax = start(ax, f"Importances{cut}", "share of the prediction's variation", "")
    ax.barh(range(len(names)), shares, color=MODEL, tick_label=list(map(label, names)))
    ax.yaxis.set_inverted(True)
    ax.xaxis.set_major_formatter("{x:.0%}")
    return ax


def effect(
    model: Any,
    X: Any,
    feature: Hashable | None = None,
    *,
    target: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction along a feature of any kind, by default the most important.

    Each of a sample of rows gives one line as the feature varies. Their mean is the partial
    dependence.
    """
    data = Data(model, X)
    target = data.target(target)
    if feature is None:
        ranked = data.features(None, 1) if is_interpolator(model) else model.importances
        feature = ([name for name in ranked if name in data.x] or data.features(None, 1))[0]
    check_among(feature, list(data.x), "feature")
    values = _values_to_try(data, feature)
    rows = data.points(data.sample(EFFECT_ROWS))
    lines = [data.predict([{**row, feature: value} for row in rows], target) for value in values]

    ax = start(ax, f"Effect of {label(feature)}", label(feature), f"predicted {label(target)}")
    along, style = values, "-"
    if not (feature in data.numeric or isinstance(values[0], dt.date)):
        along, style = list(range(len(values))), "o"
        ax.set_xticks(along, list(map(label, values)), rotation=45, ha="right")
    ax.plot(along, lines, style, color=DATA, alpha=0.3, lw=0.7, ms=3)[0].set_label("single rows")
    ax.plot(along, np.mean(lines, axis=1), style, color=MODEL, linewidth=2, label="their mean")
    return finish(ax)


def _values_to_try(data: Data, feature: Hashable) -> list[Any]:
    values = data.present(feature)
    if not values:
        raise ValueError(f"No row has a value of {feature!r}.")
    if feature in data.numeric:
        ranks = np.linspace(0, 1, EFFECT_POINTS)
        return np.unique(np.quantile(values, ranks, method="nearest")).tolist()
    if isinstance(values[0], dt.date):
        return sorted(set(values))[-MOST_DATES:]
    return sorted((value for value, _ in Counter(values).most_common(MOST_NAMES)), key=str)

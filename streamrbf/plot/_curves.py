"""Plots of one target: the fit and its residuals."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamrbf.plot._data import Data, Floats, Point, is_interpolator
from streamrbf.plot._style import MODEL, band, finish, label, scatter, start

CURVE_POINTS = 300


def fit(
    model: Any,
    X: Any,
    y: Any,
    *,
    feature: Hashable | None = None,
    target: Hashable | None = None,
    coverage: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction and any interval along a feature, by default the most influential.

    Other features are held at typical values, and each row is moved by what that does to its
    prediction, so its distance from the curve is still its residual.
    """
    data = Data(model, X, y)
    target = data.target(target)
    [feature] = data.features(None if feature is None else [feature], 1)
    rows = data.sample(having=[data.x[feature], data.y[target]])
    along, typical = data.x[feature][rows], data.typical_point()

    def slice_at(values: Floats) -> list[Point]:
        return [{**typical, feature: value} for value in values]

    moves = data.predict(slice_at(along), target) - data.predict(data.points(rows), target)
    grid = np.linspace(along.min(), along.max(), CURVE_POINTS)
    points = slice_at(grid)
    asked = [] if is_interpolator(model) else points
    intervals = [model.predict_interval_one(x, coverage, level=False) for x in asked]

    is_slice = len(model.features) > 1
    title = "Fit, with the other features at typical values" if is_slice else "Fit"
    ax = start(ax, title, label(feature), label(target))
    scatter(ax, along, data.y[target][rows] + moves, "rows, adjusted" if is_slice else "rows")
    ax.plot(grid, data.predict(points, target), color=MODEL, linewidth=2, label="prediction")
    if intervals:
        lower, upper = (data.pick(bounds, target) for bounds in zip(*intervals, strict=True))
        band(ax, grid, lower, upper, coverage)
    return finish(ax)


def residuals(
    model: Any,
    X: Any,
    y: Any,
    *,
    feature: Hashable | None = None,
    target: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's target less its prediction, against the prediction or a feature."""
    data = Data(model, X, y)
    target = data.target(target)
    along = [] if feature is None else [data.x[name] for name in data.features([feature], 1)]
    rows = data.sample(having=[data.y[target], *along])
    predicted = data.predict(data.points(rows), target)
    errors = data.y[target][rows] - predicted

    title = f"Residuals: RMSE {np.sqrt(np.mean(errors**2)):.4g} on {len(rows):,} rows"
    xlabel = label(feature) if along else f"predicted {label(target)}"
    ax = start(ax, title, xlabel, f"{label(target)} − prediction")
    scatter(ax, along[0][rows] if along else predicted, errors)
    ax.axhline(0, color=MODEL, linewidth=1.5)
    return ax

"""Plots over the features' plane: units and centres, and vector fields."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamrbf.plot._data import Data, Floats
from streamrbf.plot._style import ACCENT, DATA, MODEL, finish, label, scatter, start

MOST_WIDTHS_OUTLINED = 16
GRID_SIDE = 18
MOST_ARROWS = 200


def has_units(model: Any) -> bool:
    return hasattr(type(model), "units") or hasattr(type(model), "basis")


def units(
    model: Any, X: Any, *, features: Sequence[Hashable] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw NGnet's units, or a basis's centres, over the rows, along one or two features.

    An outline is one standard deviation of a unit, or one width from a centre.
    """
    if not has_units(model):
        raise ValueError(f"{type(model).__name__} has no one set of units: plot its importances.")
    data = Data(model, X)
    features = data.features(features, 2)
    if len(features) > 2:
        raise ValueError(f"A plot has room for two features, not {len(features)}.")
    noun, reach, centers, shapes = _parts(model, features)
    rows = data.sample(having=[data.x[name] for name in features])
    columns = [data.x[name][rows] for name in features]

    title = f"{noun.capitalize()}s: {len(centers):,}"
    if len(features) == 1:
        ax = start(ax, title, label(features[0]), f"{noun}, from left to right")
        order = np.argsort(centers[:, 0])
        spreads = np.sqrt(shapes[order, 0, 0])
        ranks = np.arange(1, len(order) + 1)
        ax.plot(columns[0], np.zeros(len(rows)), "|", color=DATA, alpha=0.4, label="rows")
        ax.plot(centers[order, 0], ranks, "o", color=ACCENT, markersize=3, label="centres")
        ax.set_xlim(ax.get_xlim())
        ends = centers[order, 0] - spreads, centers[order, 0] + spreads
        ax.hlines(ranks, *ends, color=MODEL, alpha=0.5, linewidth=1, label=reach, zorder=1)
        ax.locator_params(axis="y", integer=True)
    else:
        ax = start(ax, title, label(features[0]), label(features[1]))
        scatter(ax, columns[0], columns[1], "rows")
        ax.plot(*centers.T, "o", color=ACCENT, markersize=4, label="centres", zorder=3)
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # A wide outline must not shrink the data.
        shown = range(len(centers))
        if noun == "centre" and len(centers) > MOST_WIDTHS_OUTLINED:
            # Widths overlap far more than units do, so one outline reads better than all.
            spread = np.std(centers, axis=0) + np.finfo(float).tiny
            middle = int(np.argmin(np.abs((centers - centers.mean(0)) / spread).sum(1)))
            shown, reach = range(middle, middle + 1), f"{reach}, for one centre"
        for i in shown:
            name = reach if i == shown[0] else None
            ax.plot(*_outline(centers[i], shapes[i]), color=MODEL, alpha=0.6, lw=1, label=name)
    return finish(ax)


def _parts(model: Any, features: Sequence[Hashable]) -> tuple[str, str, Floats, Floats]:
    """Return what parts and their outlines are called, and centres (m, k) and shapes (m, k, k)."""
    is_ngnet = hasattr(type(model), "units")
    parts = model.units if is_ngnet else model.basis
    at = [list(parts.features).index(name) for name in features]
    if is_ngnet:
        return "unit", "one deviation", parts.centers[:, at], parts.covariances[:, at][:, :, at]
    # The slice through each centre, with the other features held there.
    shape = np.linalg.pinv(parts.metric[:, at])
    shapes = parts.widths[:, None, None] ** 2 * (shape @ shape.T)
    return "centre", "one width", parts.centers[:, at], shapes


def _outline(center: Floats, shape: Floats) -> Floats:
    """Return the ellipse (2, n) of a covariance, in a form that suits any ratio of scales."""
    deviations = np.sqrt(np.diag(shape))
    correlation = shape[0, 1] / deviations.prod() if deviations.all() else 0.0
    angles = np.linspace(0, 2 * np.pi, 100)
    phases = np.array([[0], [np.arccos(np.clip(correlation, -1, 1))]])
    return center[:, None] + deviations[:, None] * np.cos(angles + phases)


def field(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a model of two features and two targets as arrows, beside some of the rows' own.

    Targets pair with features by the model's `axes`, or else in sorted order of name.
    """
    data = Data(model, X, y)
    if not len(data.numeric) == len(model.features) == len(model.targets) == 2:
        raise ValueError(
            "A vector field needs two numeric features and two targets; the model has "
            f"{list(model.features)} and {list(model.targets)}."
        )
    features = sorted(model.features, key=str)
    axes = getattr(model, "axes", None)
    targets = [axes[name] for name in features] if axes else sorted(model.targets, key=str)
    columns = [data.x[name] for name in features] + [data.y[name] for name in targets]
    rows = data.sample(MOST_ARROWS, having=columns)

    sides = [np.linspace(np.nanmin(c), np.nanmax(c), GRID_SIDE) for c in columns[:2]]
    grid = [side.ravel() for side in np.meshgrid(*sides)]
    points = [dict(zip(features, values, strict=True)) for values in zip(*grid, strict=True)]
    arrows = [data.predict(points, target) for target in targets]

    title = f"Field ({label(targets[0])}, {label(targets[1])})"
    ax = start(ax, title, label(features[0]), label(features[1]))
    long_arrow = np.quantile(np.hypot(*arrows), 0.9) or 1.0
    style: dict[str, Any] = {
        "scale": 1.1 * GRID_SIDE * long_arrow,
        "scale_units": "width",
        "angles": "xy",
        "width": 0.003,
    }
    ax.quiver(*(c[rows] for c in columns), color=ACCENT, alpha=0.5, label="rows", **style)
    ax.quiver(*grid, *arrows, color=MODEL, label="prediction", **style)
    return finish(ax)

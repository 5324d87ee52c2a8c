"""A fan chart of a `Forecaster`."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from streamrbf.forecasting.schema import TIME, VALUE
from streamrbf.plot._style import DATA, MODEL, finish, label, start

COVERAGES = 0.95, 0.8, 0.5
HORIZONS_OF_HISTORY = 6


def forecast(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    horizon: int | None = None,
    future: Any = None,
    series: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """A series' forecast, with its 50, 80 and 95% intervals, after its last values in `X` and `y`.

    `horizon` is by default the model's, and `series` its first. `future` is as for `forecast_many`.
    """
    if not hasattr(model, "forecast_many"):
        raise TypeError(f"plot.forecast draws a Forecaster, not a {type(model).__name__}")
    horizon = model.horizon if horizon is None else horizon
    name = next(iter(model.series_names), None) if series is None else series
    levels = [(1 + side * coverage) / 2 for coverage in COVERAGES for side in (-1, 1)]
    columns = list(model._forecast_columns(horizon, future, levels, [name])[0].values())
    times, values, *bounds = map(_drawable, columns[-len(levels) - 2 :])

    title = "Forecast" if name is None else label(name)
    ax = start(ax, title, label(model._schema.time), label(getattr(y, "name", None) or "value"))
    if y is not None:
        shown = slice(-HORIZONS_OF_HISTORY * max(horizon, 8), None)
        past, known = _history(model, X, y, name)
        ax.plot(
            _drawable(past)[shown], known[shown], ".-", color=DATA, markersize=3, label="values"
        )
    for coverage, lower, upper in zip(COVERAGES, bounds[::2], bounds[1::2], strict=True):
        shade, text = to_rgba(MODEL, 0.6 - 0.5 * coverage), f"{coverage:.0%}"
        if horizon == 1:  # a band of one step would have no width
            ax.vlines(times, lower, upper, [shade], linewidth=8, label=text)
        else:
            ax.fill_between(times, lower, upper, facecolor=shade, label=text)
    ax.plot(times, values, ".-", color=MODEL, markersize=3, label="forecast")
    return finish(ax)


def _drawable(column: pa.Array) -> np.ndarray:
    """Times in a zone are drawn by its wall clock."""
    is_zoned = getattr(column.type, "tz", None)
    return (pc.local_timestamp(column) if is_zoned else column).to_numpy(zero_copy_only=False)


def _history(model: Any, X: Any, y: Any, name: Hashable) -> tuple[pa.Array, np.ndarray]:
    """The times and values of one series among rows that were learned."""
    schema, rows = model._schema.read_past(*model._read(X, y))
    own = rows.take(np.array([each == name for each in rows.names], bool)[rows.series])
    values, line = own.in_time_order().values, model._timeline
    last = line.clocks.time[line.ids[name]]
    if not schema.time_type.unit:
        values[:, TIME] = last + np.arange(1 - len(values), 1)
    values = values[values[:, TIME] <= last]  # a later row was set aside
    return schema.time_type.to_arrow(values[:, TIME]), values[:, VALUE]

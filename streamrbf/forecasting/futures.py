"""Which rows of a table of the future are to be forecast."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamrbf.forecasting import tables
from streamrbf.forecasting.schema import TIME, SeriesRows, label
from streamrbf.forecasting.timeline import Timeline


def name_rows(line: Timeline, rows: SeriesRows, series: Any, horizon: int) -> None:
    """Say whose future the rows of `xs` are: that of `series`, or else of the only one."""
    if series is not None and rows.names not in ([None], [series]):
        raise ValueError(f"xs is of {rows.names}, but {label(series)} was asked for")
    if rows.names == [None]:
        rows.names[0] = next(iter(line.ids)) if series is None and len(line.ids) == 1 else series
    if len(rows.series) < horizon:
        raise _too_short("xs", rows.names[0], len(rows.series), horizon)


def next_rows(
    line: Timeline, given: SeriesRows, names: list[Any], horizon: int, is_all: bool
) -> SeriesRows:
    """The first `horizon` rows of the future that follow each series, by series and time.

    `is_all` if the user chose no series. Then one that has stopped may be left out.
    """
    ids = line.find(names)
    if given.names == [None]:
        series = np.repeat(np.arange(len(names)), len(given.series))
        rows = SeriesRows(names, series, np.tile(given.values, (len(names), 1)))
    else:
        places = np.full(len(line.ids) + 1, -1)
        places[ids] = np.arange(len(ids))
        found = line.find(given.names) if is_all else [line.ids.get(n, -1) for n in given.names]
        rows = SeriesRows(names, places[found][given.series], given.values)
    is_listed = np.isin(np.arange(len(names)), rows.series)
    is_past = rows.values[:, TIME] <= line.clocks.time[ids][rows.series]
    rows = rows.take((rows.series >= 0) & ~is_past)
    rows = rows.take(np.lexsort((rows.values[:, TIME], rows.series)))
    rows = rows.take(tables.rank_within(rows.series) < horizon)

    counts, steps = np.bincount(rows.series, minlength=len(names)), line.clocks.step[ids]
    has_stopped = is_all & ~is_listed & (steps < steps.max(initial=-math.inf) - horizon)
    if (is_short := (counts < horizon) & ~has_stopped).any():
        raise _too_short("future", names[is_short.argmax()], counts[is_short][0], horizon)
    return rows


def _too_short(argument: str, name: Any, n_rows: int, horizon: int) -> ValueError:
    return ValueError(
        f"{argument} has {n_rows} rows after the last time of {label(name)}, but the horizon is "
        f"{horizon}: give a row, with its regressors, for each step"
    )

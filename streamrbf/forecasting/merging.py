"""Putting together what shards have learned of different series."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamrbf.forecasting.engine import Engine
from streamrbf.forecasting.schema import Known, SeriesSchema, label
from streamrbf.forecasting.timeline import Timeline
from streamrbf.numerics.state import State


def _agreed(what: str, values: Sequence[object]) -> None:
    if other := [value for value in values if value != values[0]]:
        raise ValueError(
            f"cannot merge: one model's {what} are {values[0]}, and another's {other[0]}"
        )


def check_series(names: Sequence[Any]) -> None:
    if None in names and len(set(names)) > 1:
        raise ValueError("cannot merge: some of the models name their series, and one does not")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"cannot merge: several models have {label(twice[0])}. Shard by series")


def schemas(parts: Sequence[SeriesSchema]) -> SeriesSchema:
    _agreed(
        "times",
        [
            f"{part.time_type} in {part.time!r}" + f" and {part.clock!r}" * bool(part.clock)
            for part in parts
        ],
    )
    _agreed("regressors", [[each.name for each in part.regressors] for part in parts])
    regressors = []
    for same in zip(*(part.regressors for part in parts), strict=True):
        kinds = [each.kind for each in same if each.kind] or [""]
        _agreed(f"values of {same[0].name!r}", kinds)
        regressors.append(Known(same[0].name, kinds[0], any(each.has_gaps for each in same)))
    return parts[0]._replace(regressors=tuple(regressors))


def timelines(parts: Sequence[Timeline]) -> Timeline:
    grid = parts[0].grid._replace(last_day=max(part.grid.last_day for part in parts))
    _agreed("times", [f"in {grid if part.grid.agrees_with(grid) else part.grid}" for part in parts])
    for part in parts:
        part.clocks.position += part.grid.phase - grid.phase
    counts = [len(part.ids) for part in parts]
    clocks = parts[0].clocks.resized(series=sum(counts))
    _stack(clocks, "series", [part.clocks for part in parts], counts)
    return Timeline(grid, [name for part in parts for name in part.ids], clocks)


def engines(parts: Sequence[Engine], counts: Sequence[int], merge: Callable[..., Any]) -> Engine:
    """The shards are used up. The largest gives the correction's weights and the quantiles."""
    for part in parts:
        part.finish_block()
    panels, merged = [part.panel for part in parts], max(parts, key=lambda p: p.panel.n_values)
    panel, banks = panels[0].resized(series=sum(counts)), [each.bank for each in panels]
    for at, (state, axis) in enumerate(panel.layers):
        _stack(state, axis, [each.layers[at][0] for each in panels], counts)
    for name in "n_series", "n_values", "n_outliers", "n_scored":
        setattr(panel, name, sum(getattr(each, name) for each in panels))
    shares = [each.n_values + 1 for each in panels]
    panel.pooled_loss = np.average([each.pooled_loss for each in panels], 0, shares)
    panel.growth = np.average([each.growth for each in panels], 0, shares)
    panel.bank.pooled_visits = np.sum([each.pooled_visits for each in banks], axis=0)
    visited = sum(each.pooled * each.pooled_visits for each in banks)
    panel.bank.pooled = visited / np.maximum(panel.bank.pooled_visits, 1)
    merged.backtest.totals = np.sum([part.backtest.totals for part in parts], axis=0)
    merged.panel = panel
    merged.finish_block()  # to start one of the size that all the series need
    if own := merged.correction:
        others = (part.correction for part in parts if part.correction)
        alike = (each for each in others if set(each.features) == set(own.features))
        merged.correction = merge([each for each in alike if each.max_size == own.max_size])
    return merged


def _stack(whole: State, axis: str, parts: Sequence[State], counts: Sequence[int]) -> None:
    """Fill each array that starts with this axis from the first `counts` entries of the parts'."""
    for name in (field.name for field in whole._arrays if field.axes[0] == axis):
        pieces = [getattr(part, name)[:count] for part, count in zip(parts, counts, strict=True)]
        np.concatenate(pieces, out=getattr(whole, name))

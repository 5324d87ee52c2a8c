"""What follows when a scaler reports a column: its warm-up is over, or its values have moved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.head import Head
from streamrbf.core.scaler import WARM_UP, Scaler
from streamrbf.stream.state import Stream

Place = Callable[[int, float], None]  # tells the learners a late column's value in earlier rows


def end_warm_ups(stream: Stream, scalers: Sequence[tuple[Scaler, Place]]) -> bool:
    """Give columns their first scales. Return whether the learners have taken in an outlier.

    One that was slow to vary is judged again once it has. A feature then starts over by itself.
    """
    is_spoiled = False
    for scaler, place in scalers:
        first = {c: scaler.recent_values(c) for c in scaler.warmed_up(stream.rows == WARM_UP)}
        for column, values in (scaler.spoiled() | first).items():
            was_live, is_target = scaler.live[column], scaler is stream.targets
            n_outliers = scaler.describe(column, values)
            if is_target:
                stream.set_aside.add(
                    n_outliers, values[np.abs(values - scaler.mean[column]).argmax()]
                )
            if was_live and (is_target or column in first):
                is_spoiled |= n_outliers > 0
            else:
                place(column, scaler.mean[column])
    return is_spoiled


def follow_moves(stream: Stream, head: Head[Any]) -> bool:
    """Follow shifts and changes of units. Return whether they outdate all that was learned."""
    outdated = []
    for scaler in stream.features, stream.targets:
        for column in scaler.shifted():
            # A feature has moved to new ground; a target has left all that was learned behind.
            if scaler is stream.features or not stream.follows_units:
                scaler.extend(column)
            else:
                outdated.append((scaler, column))
    outdated += _in_new_units(stream, head)
    for scaler, column in outdated:
        scaler.renew(column)
    return bool(outdated)


def _in_new_units(stream: Stream, head: Head[Any]) -> list[tuple[Scaler, int]]:
    """The columns whose steps have changed in size, unless a sensor is merely stuck."""
    # Dates and categories have no unit to change.
    features = [c for c in stream.features.rescaled() if stream.role[c] == calendar.NUMBER]
    targets = stream.targets.rescaled()
    # Errors shrink with the target's unit, so they cannot tell when both have changed.
    if not (head.errors_have_doubled() or (features and targets)):
        return []
    return [(stream.features, c) for c in features] + [(stream.targets, c) for c in targets]

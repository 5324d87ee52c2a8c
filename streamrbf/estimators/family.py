"""The pipeline of a family: its one learner, and a level."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamrbf.core.learner import Learner
from streamrbf.core.scaler import ADAPTIVE, FIXED
from streamrbf.heads.regression import FamilyRegression
from streamrbf.learners.neighbours import Neighbours
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.size import DEFAULT_MAX_SIZE


def pipeline(
    learner: Learner[Any],
    parameters: Mapping[str, Any],
    n_neighbours: int,
    is_textbook: bool = False,
    is_field: bool = False,
) -> Pipeline:
    """The level also draws on the nearest of so many recent rows, unless that would break a field.

    If the user has fixed the formula, nothing is clipped or rescaled.
    """
    local = [] if is_field else [Neighbours(most_rows=n_neighbours, max_size=DEFAULT_MAX_SIZE)]
    head = FamilyRegression(clips_range=not is_textbook, is_field=is_field)
    return Pipeline([learner, *local], head, parameters, FIXED if is_textbook else ADAPTIVE)

"""`Encoder`: names and labels to numbered columns, for dicts, frames, Dask and the commands."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.inputs import frames, limits
from streamrbf.inputs.columns import (
    NO_COLUMNS,
    Category,
    Layout,
    Name,
    Record,
    category_of,
    check_mapping,
    feature_of,
)
from streamrbf.inputs.frames import Batch, Table
from streamrbf.learners.dataset import Rows
from streamrbf.numerics.state import Array


class Encoder:
    """Knows a model's columns, and reads them. It never changes: `over` makes a wider one."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.categorical: Sequence[Name] = parameters["categorical"] or ()
        self.ignore: Sequence[Name] = parameters["ignore"] or ()
        self.absent = 0.0 if parameters["absent"] == "zero" else math.nan
        self._infers_indicators = parameters["absent"] == "auto"
        self.is_plain = not (self.categorical or self.ignore)  # each key of a dict is a column
        self.features, self.targets = NO_COLUMNS

    @property
    def layout(self) -> Layout:
        return self.features, self.targets

    def over(self, layout: Layout) -> Self:
        wider = copy.copy(self)
        wider.features, wider.targets = layout
        return wider

    @property
    def names(self) -> tuple[Name, ...]:
        """The user's own names for the features, in the user's order."""
        return tuple(dict.fromkeys(map(feature_of, self.features.as_given)))

    def is_indicator(self, name: Name, only_ever_one: bool) -> bool:
        """Whether a column is zero, and not missing, where it has no value."""
        return isinstance(name, Category) or (self._infers_indicators and only_ever_one)

    # A dict.

    def row(self, x: Record, new: dict[Name, float] | None = None) -> list[float]:
        """The checked values of the known columns. Unknown ones that have a value go into `new`."""
        if not self.is_plain:
            check_mapping("feature", x)
            x = {name: value for name, value in x.items() if name not in self.ignore}
            for name in self.categorical:
                if category := category_of(name, x.pop(name, None)):
                    x[category] = 1.0
        return self.features.read("feature", x, self.absent, new)

    # A batch.

    def table(self, batch: Batch) -> Table:
        """Every column to learn from, checked."""
        return self._read(batch, [name for name in batch.names if name not in self.ignore], None)

    def known_table(self, batch: Batch) -> Table:
        """The columns to predict from, checked."""
        known = self.names
        names = [name for name in batch.names if name in known]
        if known and not names:
            raise ValueError(
                f"none of the columns {batch.names[:20]} is known to this model, "
                f"which expects {list(known)}"
            )
        return self._read(batch, names, self.features.position)

    def _read(self, batch: Batch, names: Sequence[Name], known: Collection[Name] | None) -> Table:
        """These columns as floats. `known`, if given, limits a categorical one's indicators."""
        limits.check_columns(len(names), 0)
        table: Table = {}
        is_clean = batch.is_finite_array()
        for name in names:
            column = batch.column(name)
            if name not in self.categorical:
                table[name] = column if is_clean else frames.to_floats("feature", name, column)
                continue
            rows_of: dict[Category | None, list[int]] = {}
            for row, value in enumerate(frames.to_list(column)):
                rows_of.setdefault(category_of(name, value), []).append(row)
            wanted = [c for c in rows_of if c is not None and (known is None or c in known)]
            limits.check_columns(len(table) + len(wanted), 0)
            for category in wanted:
                table[category] = np.full(batch.n_rows, np.nan)
                table[category][rows_of[category]] = 1.0
        return table

    def matrix(self, features: Table, rows: slice) -> Array:
        """Some rows of a table, with the known columns in their places."""
        return frames.stack(features, self.features.names, rows, self.absent)

    def rows(self, features: Table, targets: Table, weights: Array, rows: slice) -> Rows:
        y = frames.stack(targets, self.targets.names, rows, math.nan)
        return Rows(self.matrix(features, rows), y, weights[rows])

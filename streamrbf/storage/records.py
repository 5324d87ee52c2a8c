"""The types of our own that a stored model holds, beside plain values and arrays."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

Name = Hashable


class Category(NamedTuple):
    """The name of the indicator for one value of a categorical feature."""

    feature: Name
    value: str

    def __str__(self) -> str:
        return f"{self.feature}={self.value}"


class Reading(NamedTuple):
    """The name of one of the cells that text, a date, a time or a duration fills."""

    feature: Name
    cell: str

    def __str__(self) -> str:
        return f"{self.feature} ({self.cell})"


class Points:
    """Points whose columns have names: what a frame given as a parameter is loaded as."""

    def __init__(self, columns: list[Any], values: Any) -> None:
        self.columns, self._values = list(columns), np.array(values, float)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<{len(self)} points over {self.columns}>"

"""Classes: any hashable values, each of which names a target that is 1 in its own rows."""

from __future__ import annotations

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from streamrbf.inputs import frames
from streamrbf.inputs.columns import Name, is_null, plain
from streamrbf.inputs.frames import Table
from streamrbf.inputs.limits import MAX_TARGETS


def to_class(label: Any) -> Name:
    try:
        hash(label)
    except TypeError:
        raise TypeError(
            f"a class must be hashable, as text, a number or a tuple is, not {label!r:.60}"
        ) from None
    if is_null(label) or label != label:
        raise ValueError(f"the class is {label}: a row needs a class to be learned")
    return plain(label)


def check_count(classes: Collection[Name]) -> None:
    if len(classes) <= MAX_TARGETS:
        return
    remedy = "join the rare ones, or split them between models"
    if all(isinstance(label, numbers.Number) for label in classes):
        remedy = "these look like measurements, which streamrbf.Regressor predicts"
    raise ValueError(f"there are more classes than the limit of {MAX_TARGETS}: {remedy}")


def table(y: Any, n_rows: int) -> tuple[Table, Name | None]:
    """A column for each class, with 1 in its rows and NaN elsewhere; and the name that `y` has."""
    # A list keeps its own objects: NumPy would make a number of True, and a row of a tuple.
    given = np.fromiter(y, object) if isinstance(y, list | tuple) else y
    name, column = frames.one_column("class", "y", given, n_rows)
    rows_of: dict[Name, list[int]] = {}
    for row, label in enumerate(frames.to_list(column)):
        try:
            rows_of[label].append(row)
        except (KeyError, TypeError):
            try:
                rows_of[to_class(label)] = [row]
            except (TypeError, ValueError) as error:
                raise type(error)(f"in row {row} of the batch, {error}") from None
            check_count(rows_of)
    columns = {label: np.full(n_rows, np.nan) for label in rows_of}
    for label, rows in rows_of.items():
        columns[label][rows] = 1.0
    return columns, name


def check_one_type(classes: Collection[Name]) -> None:
    if len({isinstance(label, str) for label in classes}) > 1:
        raise TypeError(
            "a polars or Arrow column cannot hold both text and other classes: use pandas"
        )


def to_array(classes: Collection[Name]) -> np.ndarray:
    """An array of objects, unless the classes are numbers of one type, which it then keeps."""
    is_uniform = set(map(type, classes)) in ({bool}, {int}, {float})
    return np.array(classes) if is_uniform else np.fromiter(classes, object)

"""Reading the rows of an interpolator, whose columns are fixed, and need a number in every row."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from streamrbf.inputs import columns, frames, limits
from streamrbf.inputs.columns import Columns, Layout, Name, Record
from streamrbf.inputs.frames import Batch, Table
from streamrbf.numerics.state import Array

MAX_COORDINATES = 32


def layout_of(features: Iterable[Name], targets: Iterable[Name], known: Layout | None) -> Layout:
    """The `known` columns, which take no new names, or else these in sorted order."""
    given = [list(map(columns.plain, names)) for names in (features, targets)]
    if not known:
        x, y = (Columns(columns.in_sorted_order(n), n, columns.array_width(n)) for n in given)
        check_layout((x, y))
        return x, y
    for role, names, own in zip(("coordinate", "target"), given, known, strict=True):
        if new := [name for name in names if name not in own.position]:
            raise ValueError(
                f"{role} {new[0]!r} is new, but the points so far have only {list(own.as_given)}: "
                "leave it out, or fit again"
            )
    return known


def _checked(role: str, names: Sequence[Name], values: Array, largest: float) -> Array:
    if not np.abs(values).max(initial=0.0) <= largest:
        row, column = np.argwhere(~(np.abs(values) <= largest))[0]
        fault = "missing" if np.isnan(values[row, column]) else f"beyond ±{largest:g}"
        place = f" in row {row} of the batch" if len(values) > 1 else ""
        raise ValueError(
            f"{role} {names[column]!r} is {fault}{place}: an interpolator needs all of "
            f"{list(names)} in every row"
        )
    return values


def read_row(role: str, record: Record, known: Columns, largest: float = math.inf) -> Array:
    return _checked(role, known.names, np.array([known.read(role, record, math.nan)]), largest)


def stack(role: str, table: Table, known: Columns, n_rows: int, largest: float) -> Array:
    values = frames.stack(table, known.names, slice(0, n_rows), math.nan)
    return _checked(role, known.names, values, largest)


def check_layout(layout: Layout) -> None:
    if not 1 <= len(layout[0]) <= MAX_COORDINATES:
        raise ValueError(
            f"an interpolator takes 1 to {MAX_COORDINATES} coordinates, not {len(layout[0])}: "
            "for many features, use streamrbf.Regressor"
        )
    if not layout[1]:
        raise ValueError("there is no target to interpolate")
    limits.check_columns(0, len(layout[1]))


def read_points(batch: Batch, known: Columns, largest: float = math.inf) -> Array:
    if batch.frame is None and len(batch.names) != len(known):
        raise ValueError(f"X has {len(batch.names)} columns, not {list(known.as_given)}")
    names = [name for name in batch.names if name in known.position]
    if lacking := [name for name in known.as_given if name not in names]:
        raise ValueError(
            f"coordinate {lacking[0]!r} is missing from the columns of X, {batch.names[:20]}: "
            f"give a frame with all of {list(known.as_given)}"
        )
    table = {name: frames.to_floats("coordinate", name, batch.column(name)) for name in names}
    return stack("coordinate", table, known, batch.n_rows, largest)

"""How many of an input's rows are separate observations of it.

A reading that is taken once a day, and repeated in every row of that day, is one. A flag or a
weekday has runs too, but its values come back, so what was learned at them is of use again.
"""

from __future__ import annotations

from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, real
from streamrbf.numerics.vector import clip

_REMEMBERED = 8  # distinct values: enough for the days of the week
_FREE_RUN, _LONGEST_RUN = 2.0, 50.0  # rows


class Runs(State):
    rows: float = real()
    values: Array = array("inputs", _REMEMBERED)  # the latest first
    is_recurring: Array = array("inputs")  # whether the latest was among them when its run began
    distinct: Array = array("inputs", fill=1.0)  # the share of rows that count


@inlined
def observations(runs: Runs, j: int, n_rows: float) -> float:
    """Of input `j`, in so many rows. Runs as short as rounding makes cost nothing."""
    return n_rows * clip(_FREE_RUN * runs.distinct[j], 1.0 / _LONGEST_RUN, 1.0)


@compiled
def update(runs: Runs, x: Array) -> None:
    has_moved = False
    for j in range(len(x)):
        has_moved |= x[j] != runs.values[j, 0]
    if not has_moved:  # a replicate says nothing of one input against another
        return
    runs.rows += 1.0
    rate = 2.0 / (runs.rows + 2.0)
    for j in range(len(x)):
        values, counts = runs.values[j], runs.is_recurring[j]
        if x[j] != values[0]:
            at, counts = 1, 1.0
            while at < _REMEMBERED - 1 and values[at] != x[j]:
                at += 1
            runs.is_recurring[j] = values[at] == x[j]
            for place in range(at, 0, -1):
                values[place] = values[place - 1]
            values[0] = x[j]
        runs.distinct[j] += rate * (counts - runs.distinct[j])

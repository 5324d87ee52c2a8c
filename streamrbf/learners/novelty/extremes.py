"""How far out a row's furthest number lies. A distance over many columns drowns a spike in one."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.calendar import NUMBER
from streamrbf.core.learner import Example, Steps
from streamrbf.learners.novelty import reference
from streamrbf.learners.novelty.reference import Reference, Standardised
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.state import Array, Indices, scratch

NORMAL_QUANTILE = 2.33  # each column's deviations get a standard normal's 98th percentile
FEWEST_VALUES = 50  # that show such a quantile
LINEAR_REACH = 6.0  # deviations; further ones are compressed, for the sake of heavy tails
UNIT = 0.03  # over which a normal tail falls by a factor of e, from 2.6 to 4 deviations


class Tails(Standardised):
    deviation: Array = scratch("columns")


@entry_point
def predict(tails: Tails, example: Example) -> None:
    most, n_judged = 0.0, 0
    for column, cell in enumerate(tails.cell):
        value = tails.row[column] = reference.bounded(example.cells[cell])
        tails.deviation[column] = 0.0
        if tails.gain[column] and not math.isnan(value):
            tails.deviation[column] = abs(reference.standardised(tails, column, value))
            most, n_judged = max(most, tails.deviation[column]), n_judged + 1
    # Of one number alone, the Gaussian says the same.
    tails.estimate[:] = math.log1p(most / LINEAR_REACH) / UNIT if n_judged > 1 else math.nan


class Extremes(Reference[Tails]):
    name, state_type = "extremes", Tails
    steps = Steps(predict, None, reference.update)
    share, most_rows, cell_bytes = 0.05, 1280, 8

    def choose_cells(self) -> Indices:
        return np.flatnonzero(self.example.role == NUMBER)

    def refit(self, values: Array) -> None:
        tails = self.state
        edges = tails.fit_scale(reference.without_gaps(values))
        tails.gain *= NORMAL_QUANTILE / np.maximum(edges, 1.0)
        tails.gain[np.sum(~np.isnan(values), axis=1) < FEWEST_VALUES] = 0.0

    def blame(self) -> Array:
        deviation = self.state.deviation
        return (deviation * (deviation == deviation.max(initial=0.0)))[None]

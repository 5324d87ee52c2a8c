"""How rare a row's categories are, each by itself and in pairs."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.calendar import CATEGORY
from streamrbf.core.learner import Example, Steps
from streamrbf.learners.novelty import reference
from streamrbf.learners.novelty.reference import Recent, Reference
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array, Indices, array, scratch
from streamrbf.numerics.vector import dot

UNIT = 0.7  # of the logarithm of a share
PRIOR_COUNT = 0.5  # added to a pair's expected and actual counts


class Counts(Recent):
    # For each count: minus the logarithm of the share of rows whose value is no commoner.
    rarity_of_count: Array = array("columns", "rows")
    matches: Array = scratch("columns", "rows", padded=True)  # 1 where a row has the same value
    n_matches: Array = scratch("columns")
    rarity: Array = scratch("columns")  # of the value, or of its rarest pair


@entry_point
def predict(counts: Counts, example: Example) -> None:
    matches, rarity, n_matches, most = counts.matches, counts.rarity, counts.n_matches, -1.0
    for column, cell in enumerate(counts.cell):
        code = counts.row[column] = example.cells[cell]
        n_matches[column] = rarity[column] = 0.0
        if math.isnan(code):
            continue
        for start in range(0, counts.count, WIDTH):
            gap = lanes.absolute(lanes.load(counts.values[column], start) - code)
            lanes.store(matches[column], start, lanes.add_above(0.0, 0.5, gap, 1.0))
        n_matches[column] = min(dot(matches[column], matches[column], counts.count), counts.count)
        rarity[column] = counts.rarity_of_count[column, int(n_matches[column])]
        for other in range(column):
            expected = n_matches[column] * n_matches[other] / max(counts.count, 1)
            if expected:
                found = dot(matches[column], matches[other], counts.count)
                lack = math.log((expected + PRIOR_COUNT) / (found + PRIOR_COUNT))
                rarity[column], rarity[other] = max(rarity[column], lack), max(rarity[other], lack)
        most = max(most, rarity[column])
    counts.estimate[:] = most / UNIT if most >= 0.0 else math.nan


class Rarity(Reference[Counts]):
    name, state_type = "rarity", Counts
    steps = Steps(predict, None, reference.update)
    share, most_rows, cell_bytes = 0.1, 2304, 24

    def choose_cells(self) -> Indices:
        return np.flatnonzero(self.example.role == CATEGORY)

    def refit(self, values: Array) -> None:
        for codes, rarity in zip(values, self.state.rarity_of_count, strict=True):
            sizes = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
            # A row is not among its own matches, so a column of ids has no rare value.
            no_commoner = np.cumsum(np.bincount(sizes - 1, sizes, len(rarity)))
            rarity[:] = np.log((sizes.sum() + 1) / (no_commoner + 1))

    def blame(self) -> Array:
        return np.expm1(self.state.rarity / UNIT)[None]

"""The least-squares plane through all the rows, which takes over far from the points."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array, State, array, derived, scratch, whole


class Trend(State):
    """Moments of the rows. Their columns are the coordinates less the origin, then the targets."""

    n_rows: int = whole()
    means: Array = array("columns")
    products: Array = array("columns", "axes")  # of deviations, summed
    squares: Array = array("targets")
    lowest: Array = array("targets")
    highest: Array = array("targets")
    deviations: Array = scratch("columns")

    # These are in positions, and `fit` sets them.
    fitted_to: Array = derived("axes")  # the scale; new rows reset it to 0
    center: Array = derived("axes")
    slopes: Array = derived("targets", "axes")
    most_rise: Array = derived("targets")  # the plane levels off this far from the mean

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"columns": sizes["axes"] + sizes["targets"]}

    def check(self) -> None:
        if (self.squares < 0).any() or (self.lowest > self.highest).any():
            raise ValueError("the targets have a negative spread")
        if max(np.abs(values).max() for values in self.to_arrays().values()) > 1e200:
            raise ValueError("the rows' moments are too large")

    def fit(self, scale: Array) -> None:
        """The better a plane fits, the further it is followed: without end, if it is exact."""
        if self.fitted_to.tolist() == scale.tolist():
            return
        products, n_axes = self.products * scale, len(scale)
        gram, moments = scale[:, None] * products[:n_axes], products[n_axes:]
        self.center = self.means[:n_axes] * scale
        self.slopes[:] = np.linalg.lstsq(gram, moments.T, rcond=1e-14)[0].T
        explained = np.sum(self.slopes * moments, axis=1)
        residual = np.sqrt(np.maximum(self.squares * (1 - 1e-12) - explained, 0) * self.n_rows)
        self.most_rise = explained / np.maximum(residual, 1e-100 * np.abs(explained) + 1e-300)
        self.fitted_to = scale


@batch_entry_point
def add_rows(trend: Trend, origin: Array, x: Array, y: Array) -> None:
    """Welford's update."""
    n_axes, deviations = len(origin), trend.deviations
    trend.fitted_to[0] = 0.0
    for row in range(len(x)):
        trend.n_rows += 1
        share = 1.0 - 1.0 / trend.n_rows
        for column in range(len(deviations)):
            value = x[row, column] - origin[column] if column < n_axes else y[row, column - n_axes]
            deviations[column] = value - trend.means[column]
            trend.means[column] += deviations[column] / trend.n_rows
        for column in range(len(deviations)):
            for axis in range(n_axes):
                trend.products[column, axis] += share * deviations[column] * deviations[axis]
        for target in range(len(trend.squares)):
            value, deviation = y[row, target], deviations[n_axes + target]
            trend.squares[target] += share * deviation * deviation
            trend.lowest[target] = min(trend.lowest[target], value) if share else value
            trend.highest[target] = max(trend.highest[target], value) if share else value

"""Moves centres and widths down the error's gradient, solving for the weights at each step."""

from __future__ import annotations

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis import adam, solving
from streamrbf.learners.basis.building import Scaling, Sliced, Space, design
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array

_STEP_SIZE = 0.05  # in deviations of the positions, and in the logarithm of a width


class Objective:
    """The penalised squared error of standardised targets, at the best weights.

    Its argument has a column for each centre: its coordinates over `deviation`, then −ln(width).
    """

    def __init__(self, basis: Basis, rows: Rows, ridge: float) -> None:
        self.basis, self.x, self.ridge = basis.copy(), rows.x, ridge / rows.w.mean()
        space = Space.of(basis)
        self.positions = space.positions(space.points(rows.x))
        self.deviation = np.sqrt(self.positions.var(axis=0).sum() / max(len(basis.metric), 1))
        self.roots = np.sqrt(rows.w / rows.w.mean())[:, None]
        scale = Scaling.of(rows.y, rows.w, np.arange(rows.y.shape[1])).scale
        self.y = self.roots * (rows.y - solving.target_offset(basis, rows)) * scale

    def __call__(self, values: Array) -> tuple[float, Array]:
        """The error and its gradient. It is flat in the best weights, so they add no term."""
        basis = self.basis
        basis.centers, basis.rates = self.deviation * values[:-1], np.exp(2 * values[-1])
        matrix = self.roots * design(basis, self.x)
        gram = matrix.T @ matrix
        diagonal = np.einsum("ii->i", gram)
        diagonal += 1e-10 * diagonal + 1e-30
        diagonal[basis.n_tail :] += self.ridge
        weights = np.linalg.solve(gram, matrix.T @ self.y)
        residuals = matrix @ weights - self.y

        squares = squared_distances(self.positions, basis.centers.T) * basis.rates
        # The derivative of the error in each row's s² to each centre.
        deltas = 2 * (self.roots * residuals) @ weights[basis.n_tail :].T
        deltas *= basis.function.slope(squares, len(basis.centers))
        pulls = basis.rates * (basis.centers * deltas.sum(axis=0) - self.positions.T @ deltas)
        gradient = 2 * np.vstack([self.deviation * pulls, np.sum(deltas * squares, axis=0)])
        return -np.sum(residuals * self.y), gradient


def optimize(
    basis: Basis, rows: Rows, ridge: float, steps: int, moves_widths: bool
) -> Sliced[Basis]:
    """The best basis met in `steps` steps of Adam on the logarithm of the error."""
    objective = Objective(basis, rows, ridge)
    if not objective.deviation or not basis.count:
        return basis
    parameter = np.zeros((4, len(basis.centers) + 1, basis.count + -basis.count % WIDTH))
    values, gradient = (parameter[part, :, : basis.count] for part in (adam.VALUE, adam.GRADIENT))
    values[:] = np.vstack([basis.centers / objective.deviation, np.log(basis.rates) / 2])
    best, lowest = values.copy(), np.inf
    for step in range(1, steps + 1):
        error, gradient[:] = objective(values)
        if error < lowest:
            best, lowest = values.copy(), error
        gradient /= max(error, 1e-30)
        gradient[-1] *= moves_widths
        adam.step(parameter, _STEP_SIZE * min(1.0, 2 * (1 - step / steps)), step)  # then rest
        yield
    moved = _moved(basis, objective.deviation * best[:-1])
    if moves_widths:
        moved.rates = np.exp(2 * best[-1])
    return moved


def _moved(basis: Basis, centers: Array) -> Basis:
    """The basis with its centres at these coordinates, by the least standardised move."""
    scale, moved = np.where(basis.tail_scale > 0, basis.tail_scale, 1.0), basis.copy()
    moved.points += np.linalg.lstsq(basis.metric / scale, centers - basis.centers)[0].T / scale
    moved.centers = Space.of(basis).positions(moved.points).T
    return moved

"""Two ways to place centres by the targets: orthogonal least squares, and gradient descent."""

from __future__ import annotations

import numpy as np

from streamrbf.basis import solving
from streamrbf.basis.building import Steps, design
from streamrbf.basis.derivatives import radial_slopes
from streamrbf.basis.state import Basis
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Rows

_NEGLIGIBLE = 1e-11  # of a candidate's squared length: the rest of it is rounding error
_STEP_SIZE = 0.05


def orthogonal_least_squares(
    candidates: Basis, rows: Rows, count: int, error_goal: float
) -> Steps[tuple[list[int], list[float]]]:
    """Choose centres one by one, each explaining the most of the error that is left.

    Returns their numbers, and the mean squared error after each. Orthogonalising the candidates'
    Gram matrix, and not their columns, keeps the memory independent of the rows.
    """
    gram, cross, offset = yield from solving.normal_equations(candidates, rows)
    error, scale = np.sum(rows.w @ (rows.y - offset) ** 2), rows.w.sum() * rows.y.shape[1]
    lengths, floor = gram.diagonal().copy(), _NEGLIGIBLE * gram.diagonal()
    tail = list(range(candidates.n_tail))
    factor = np.zeros((len(tail) + count, len(gram)))
    chosen: list[int] = []
    errors: list[float] = []
    for step in range(len(factor)):
        usable = lengths > floor
        if step < len(tail):
            best = tail[step]
            if not usable[best]:
                continue
        elif usable.any() and not (errors and errors[-1] <= error_goal):
            gains = np.sum(cross**2, axis=1) / np.where(usable, lengths, 1.0)
            best = int(np.argmax(np.where(usable, gains, -1.0)))
        else:
            break
        root = np.sqrt(lengths[best])
        factor[step], explained = (
            (gram[best] - factor[:step, best] @ factor[:step]) / root,
            cross[best] / root,
        )
        cross -= np.outer(factor[step], explained)
        lengths -= factor[step] ** 2
        lengths[best], error = 0.0, max(error - np.sum(explained**2), 0.0)
        if step >= len(tail):
            chosen.append(best - len(tail))
            errors.append(float(error / scale))
        if step % 16 == 0:
            yield
    return chosen, errors


def optimize(
    basis: Basis, rows: Rows, ridge: float, steps: int, moves_widths: bool
) -> Steps[Basis]:
    """Move centres and widths down the error's gradient by Adam, solving for the weights each step.

    At the best weights the error is flat in them, so its gradient needs no term for their change.
    """
    positions = (rows.x[:, basis.features] - basis.shift) @ basis.metric.T
    spread = np.sqrt(np.mean(positions.var(axis=0))) if positions.size else 0.0
    if not spread or not basis.count:
        return basis
    roots, deviations = np.sqrt(rows.w / rows.w.mean())[:, None], rows.y.std(axis=0)
    y = (
        roots
        * (rows.y - solving.target_offset(basis, rows))
        / np.where(deviations > 0, deviations, 1)
    )
    start, basis = basis, basis.copy()
    values = np.vstack([basis.centers / spread, np.log(basis.rates) / 2])
    mean, square, best, lowest = np.zeros_like(values), np.zeros_like(values), values, np.inf
    for step in range(1, steps + 1):
        basis.centers, basis.rates = spread * values[:-1], np.exp(2 * values[-1])
        matrix = roots * design(basis, rows.x)
        gram = matrix.T @ matrix
        diagonal = np.einsum("ii->i", gram)
        diagonal += 1e-10 * diagonal.max()
        diagonal[basis.n_tail :] += ridge / rows.w.mean()
        weights = np.linalg.solve(gram, matrix.T @ y)
        residuals = matrix @ weights - y
        if (error := -np.sum(residuals * y)) < lowest:  # with the penalty, at the best weights
            best, lowest = values, error
        yield
        squares = squared_distances(positions, basis.centers.T) * basis.rates
        blame = (
            (roots * residuals) @ weights[basis.n_tail :].T * radial_slopes(basis.shape, squares)
        )
        pulls = basis.rates * (basis.centers * blame.sum(axis=0) - positions.T @ blame)
        gradient = np.vstack(
            [spread * pulls, moves_widths * np.sum(blame * squares, axis=0)]
        ) / max(error, 1e-30)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        size = (
            _STEP_SIZE
            * min(1.0, 2 * (1 - step / steps))
            * np.sqrt(1 - 0.99**step)
            / (1 - 0.9**step)
        )
        values = values - size * mean / np.sqrt(square + 1e-20)
    basis.rates = np.exp(2 * best[-1]) if moves_widths else start.rates
    moves: Array = np.linalg.lstsq(
        basis.metric / np.where(basis.tail_scale > 0, basis.tail_scale, 1),
        spread * best[:-1] - start.centers,
    )[0]
    basis.points += moves.T / np.where(basis.tail_scale > 0, basis.tail_scale, 1)
    basis.centers = basis.metric @ (basis.points - basis.shift).T
    return basis

"""Makes bases, and evaluates them on many rows."""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.basis import state as kinds
from streamrbf.learners.basis.functions import fill_design
from streamrbf.learners.basis.online import NUGGET
from streamrbf.learners.basis.state import Basis
from streamrbf.learners.dataset import Rows
from streamrbf.learners.protocol import inverse_roots
from streamrbf.numerics.state import Array

Indices = NDArray[np.intp]
Result = TypeVar("Result")

# Work that yields between short slices, so that a stream can spread it over its next rows.
Steps = Generator[None, None, Result]


def finish(steps: Steps[Result]) -> Result:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


class Form(NamedTuple):
    """The part of a basis that the parameters fix."""

    shape: int
    tail: int
    is_kernel: bool = False
    field: int = kinds.SCALAR
    degree: int = 1
    offset: float = 0.0
    period: float = 1.0


class Frame(NamedTuple):
    """The features in use, with the shift and scale that standardise them."""

    columns: Indices
    shift: Array
    scale: Array  # one over the deviation; 0 for a constant

    @staticmethod
    def of(x: Array, weights: Array, columns: Indices) -> Frame:
        x = x[:, columns]
        # Measured from a row, so that a constant column has no deviation from rounding.
        shift = x[0] + weights @ (x - x[0]) / weights.sum()
        return Frame(columns, shift, inverse_roots(weights @ (x - shift) ** 2 / weights.sum()))

    def varying(self) -> Frame:
        varies = self.scale > 0
        return Frame(self.columns[varies], self.shift[varies], self.scale[varies])

    def standardise(self, x: Array) -> Array:
        return (x[:, self.columns] - self.shift) * self.scale


class Space(NamedTuple):
    """Where distances are measured: the frame's features, under a (coordinates, inputs) metric."""

    frame: Frame
    metric: Array

    @staticmethod
    def of(basis: Basis) -> Space:
        return Space(Frame(basis.features, basis.shift, basis.tail_scale), basis.metric)

    def points(self, x: Array) -> Array:
        return x[:, self.frame.columns]

    def positions(self, points: Array) -> Array:
        return (points - self.frame.shift) @ self.metric.T


def totals(labels: Indices, values: Array) -> Array:
    """The sum of the rows of `values` that have each label."""
    sums = np.zeros((labels.max() + 1, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums


def make_basis(
    form: Form, frame: Frame, metric: Array, points: Array, rates: Array | float
) -> Basis:
    """A basis with centres at `points`, which hold the frame's columns in the data's units."""
    components = len(metric) if form.field else 1
    basis = Basis(
        inputs=len(frame.columns),
        coordinates=len(metric),
        centers=len(points),
        components=components,
    )
    for name, value in form._asdict().items():
        setattr(basis, name, value)
    basis.columns[:], basis.shift, basis.tail_scale = frame
    basis.metric, basis.points, basis.count = metric, points, len(points)
    basis.centers = metric @ (points - frame.shift).T
    basis.rates[:] = rates
    basis.new_rate = float(np.max(rates, initial=0.0))
    return basis


def design_and_nearest(basis: Basis, x: Array, skipped: int = 0) -> tuple[Array, Array]:
    """The design matrix less its first `skipped` columns, and each row's s² to its nearest centre.

    The matrix has a row for each component of each row of `x`, and a column for each weight.
    """
    matrix = np.empty((len(x) * basis.n_components, basis.n_weights - skipped))
    nearest = np.empty(len(x))
    fill_design(basis, np.ascontiguousarray(x), skipped, matrix, nearest)
    return matrix, nearest


def design(basis: Basis, x: Array, skipped: int = 0) -> Array:
    return design_and_nearest(basis, x, skipped)[0]


def tail_design(basis: Basis, x: Array) -> Array:
    bare = basis.borrow()
    bare.count = 0
    return design(bare, x)


def center_design(basis: Basis, skipped: int = 0) -> Array:
    """The design matrix of the basis's own centres."""
    return design(basis, as_rows(basis, basis.points[: basis.count]), skipped)


def self_similarities(basis: Basis, positions: Array) -> Array:
    """`functions.self_similarity` at each position."""
    if basis.shape == kinds.POLYNOMIAL:
        return (basis.offset + basis.new_rate * np.sum(positions**2, axis=1)) ** basis.degree
    directions = 1 if basis.field == kinds.CURL_FREE else basis.n_components - 1
    return np.full(len(positions), 2.0 * basis.new_rate * directions if basis.field else 1.0)


def as_rows(basis: Basis, points: Array) -> Array:
    """Points in a basis's inputs, as rows of features."""
    x = np.zeros((len(points), basis.features.max(initial=-1) + 1))
    x[:, basis.features] = points
    return x


def equations(basis: Basis, rows: Rows) -> tuple[Array, Array]:
    """Targets and weights to go with `design`. For a field, a missing component has no weight."""
    if not basis.field:
        return rows.y, rows.w
    weights = (rows.w[:, None] * ~np.isnan(rows.y)).ravel()
    return np.nan_to_num(rows.y).reshape(-1, 1), weights


def penalty_root(basis: Basis) -> Array | None:
    """For a kernel, the upper Cholesky factor of its matrix; `None` stands for the identity.

    Centres that have no nugget yet are given one.
    """
    if not basis.is_kernel:
        return None
    matrix = center_design(basis, basis.n_tail)
    nuggets = basis.nuggets[: basis.count]
    nuggets[nuggets == 0] = NUGGET * matrix.diagonal().max(initial=0.0) + 1e-100
    matrix[np.diag_indices_from(matrix)] += np.repeat(nuggets, basis.n_components)
    return np.asarray(np.linalg.cholesky(matrix, upper=True), float)

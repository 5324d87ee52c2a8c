"""Makes bases, and evaluates them on many rows."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple, TypeVar

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import inverse_roots
from streamrbf.learners.basis.functions import fill_design
from streamrbf.learners.basis.shapes import SHAPES, Shape
from streamrbf.learners.basis.state import CONSTANT_TAIL, SCALAR, Basis
from streamrbf.numerics.state import Array, Indices

Result = TypeVar("Result")

# Work that yields between short slices, so that a stream can spread it over its next rows.
Sliced = Generator[None, None, Result]


def finish(work: Sliced[Result]) -> Result:
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value


class Form(NamedTuple):
    """The part of a basis that the parameters fix."""

    shape: type[Shape]
    tail: int
    is_kernel: bool = False
    field: int = SCALAR
    degree: int = 1
    offset: float = 0.0
    period: float = 1.0
    most_slopes: float = math.inf  # over more features, a linear tail is only a constant

    def tail_over(self, n_inputs: int) -> int:
        return self.tail if n_inputs <= self.most_slopes else min(self.tail, CONSTANT_TAIL)


class Scaling(NamedTuple):
    """The features in use, with the shift and scale that standardise them."""

    columns: Indices
    shift: Array
    scale: Array  # one over the deviation; 0 for a constant

    @staticmethod
    def of(x: Array, weights: Array, columns: Indices) -> Scaling:
        x = x[:, columns]
        # Measured from a row, so that a constant column has no deviation from rounding.
        shift = x[0] + weights @ (x - x[0]) / weights.sum()
        return Scaling(columns, shift, inverse_roots(weights @ (x - shift) ** 2 / weights.sum()))

    def varying(self) -> Scaling:
        varies = self.scale > 0
        return Scaling(self.columns[varies], self.shift[varies], self.scale[varies])

    def standardise(self, x: Array) -> Array:
        return (x[:, self.columns] - self.shift) * self.scale


class Space(NamedTuple):
    """Where distances are measured: the features in use, under a (coordinates, inputs) metric."""

    scaling: Scaling
    metric: Array

    @staticmethod
    def of(basis: Basis) -> Space:
        return Space(Scaling(basis.features, basis.shift, basis.tail_scale), basis.metric)

    def points(self, x: Array) -> Array:
        return x[:, self.scaling.columns]

    def positions(self, points: Array) -> Array:
        return (points - self.scaling.shift) @ self.metric.T


def totals(labels: Indices, values: Array) -> Array:
    """The sum of the rows of `values` that have each label."""
    sums = np.zeros((labels.max() + 1, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums


def make_basis(
    form: Form, scaling: Scaling, metric: Array, points: Array, rates: Array | float
) -> Basis:
    """A basis with centres at `points`, which hold the scaling's columns in the data's units."""
    components = len(metric) if form.field else 1
    basis = Basis(
        inputs=len(scaling.columns),
        coordinates=len(metric),
        centers=len(points),
        components=components,
    )
    basis.shape, basis.tail = SHAPES.index(form.shape), form.tail_over(len(scaling.columns))
    basis.is_kernel, basis.field = form.is_kernel, form.field
    basis.degree, basis.offset, basis.period = form.degree, form.offset, form.period
    basis.columns[:], basis.shift, basis.tail_scale = scaling
    basis.metric, basis.points, basis.count = metric, points, len(points)
    basis.centers = metric @ (points - scaling.shift).T
    basis.rates[:] = rates
    basis.new_rate = float(np.max(rates, initial=0.0))
    return basis


class Evaluation(NamedTuple):
    matrix: Array  # a row for each component of each row of features, and a column for each weight
    nearest: Array  # each row's s² to its nearest centre
    self_similarities: Array


def evaluate(basis: Basis, x: Array, skipped: int = 0) -> Evaluation:
    """The basis at some rows, less its first `skipped` functions."""
    matrix = np.empty((len(x) * basis.n_components, basis.n_weights - skipped))
    notes = np.empty((len(x), 2))
    fill_design(basis, np.ascontiguousarray(x), skipped, matrix, notes)
    return Evaluation(matrix, *notes.T)


def design(basis: Basis, x: Array, skipped: int = 0) -> Array:
    return evaluate(basis, x, skipped).matrix


def tail_design(basis: Basis, x: Array) -> Array:
    bare = basis.borrow()
    bare.count = 0
    return design(bare, x)


def center_design(basis: Basis, skipped: int = 0) -> Array:
    """The design matrix of the basis's own centres."""
    return design(basis, as_rows(basis, basis.points[: basis.count]), skipped)


def as_rows(basis: Basis, points: Array) -> Array:
    """Points in a basis's inputs, as rows of features."""
    x = np.zeros((len(points), basis.features.max(initial=-1) + 1))
    x[:, basis.features] = points
    return x


def equations(basis: Basis, rows: Rows) -> tuple[Array, Array]:
    """Targets and weights to go with `design`. An equation that lacks a target has no weight."""
    y = rows.y.reshape(rows.size * basis.n_components, rows.y.shape[1] // basis.n_components)
    weights, missing = np.repeat(rows.w, basis.n_components), np.isnan(y)
    if not missing.any():
        return y, weights
    return np.where(missing, 0.0, y), weights * ~missing.any(axis=1)

"""The transfer functions and kernels. To add one, define a `Shape` and append it to `SHAPES`.

Each is a function of a *measure* between a row and a centre: for the radial ones s², the squared
distance over the squared width.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from streamrbf.numerics import lanes, vector
from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.lanes import WIDTH, Lanes, fma, load
from streamrbf.numerics.state import Array, State, array, real, scratch, whole

_TINY = 1e-200  # a smaller measure is at the centre, where a function with a cusp counts as flat


class Geometry(State):
    """What a shape reads of a `Basis`: its own parameters, the centres, and the row in hand."""

    degree: int = whole(1, at_most=100)
    offset: float = real()
    period: float = real(1.0)

    count: int = whole(at_most="centers")
    centers: Array = array("coordinates", "centers", padded=True)
    position: Array = scratch("coordinates")
    values: Array = scratch("room", padded=True)  # of each centre's scalar function

    @property
    def heights(self) -> Array:
        return self.values[: self.count]


class Shape:
    """`measure` and `value` are compiled; `slope` and `gradients` are their derivatives.

    `slope` runs both on arrays and, compiled, on single numbers.
    """

    name: ClassVar[str]
    is_transfer: ClassVar[bool] = True  # offered to RBF networks
    is_kernel: ClassVar[bool] = False  # offered to kernel machines
    power: ClassVar[int] = (
        0  # of s, if it is a spline: its interpolant does not depend on the width
    )
    sign: ClassVar[float] = 1.0  # of its matrix, which is definite once the tail is projected out
    has_metric: ClassVar[bool] = True  # a learned metric suits it
    is_rescaled: ClassVar[bool] = True  # standardised features suit it
    is_stationary: ClassVar[bool] = True  # it does not depend on the origin

    @staticmethod
    def measure(basis: Geometry, start: int) -> Lanes:
        """From `basis.position` to the centres from `start` on, for a width of 1."""
        position, centers = basis.position, basis.centers
        even = odd = lanes.broadcast(0.0)  # summed apart, so as not to wait for each addition
        if len(position) % 2:
            offset = position[0] - load(centers[0], start)
            even = offset * offset
        for pair in range(len(position) // 2):
            axis = 2 * pair + len(position) % 2
            offset = position[axis] - load(centers[axis], start)
            following = position[axis + 1] - load(centers[axis + 1], start)
            even, odd = fma(offset, offset, even), fma(following, following, odd)
        return even + odd

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return vector.exp(0.0 - measure)

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        """The derivative of `value`."""
        return -np.exp(-measure)

    @classmethod
    def gradients(cls, basis: Geometry, offsets: Array, rates: Array) -> Array:
        """(centres, coordinates): each function's gradient, at `offsets` from its centre."""
        measures = rates * np.sum(offsets**2, axis=1, keepdims=True)
        return 2.0 * rates * cls.slope(measures, offsets.shape[1]) * offsets

    @staticmethod
    def embed(positions: Array, period: float) -> Array:
        """Points between which distance is about what the function makes of it."""
        return positions


class Gaussian(Shape):
    name, is_kernel = "gaussian", True


class Cubic(Shape):
    name, power = "cubic", 3

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return lanes.sqrt(measure) * measure

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        return 1.5 * np.sqrt(measure)


class ThinPlate(Shape):
    name, power = "thin_plate", 2

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return 0.5 * measure * vector.log(lanes.maximum(measure, 1e-300))

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        return 0.5 * np.log(np.maximum(measure, _TINY)) + 0.5


class Cauchy(Shape):
    name = "cauchy"

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return 1.0 / (1.0 + lanes.sqrt(measure))

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        s = np.sqrt(np.maximum(measure, _TINY))
        return -0.5 * (measure > _TINY) / (s * (1.0 + s) * (1.0 + s))


class Multiquadric(Shape):
    name, sign = "multiquadric", -1.0

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return lanes.sqrt(1.0 + measure)

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        return 0.5 / np.sqrt(1.0 + measure)


class InverseMultiquadric(Shape):
    name = "inverse_multiquadric"

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return 1.0 / lanes.sqrt(1.0 + measure)

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        return -0.5 * (1.0 + measure) ** -1.5


class Identity(Shape):
    name, sign, power = "identity", -1.0, 1

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return lanes.sqrt(measure)

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        return 0.5 * (measure > _TINY) / np.sqrt(np.maximum(measure, _TINY))


class Matern32(Shape):
    name, is_kernel = "matern32", True

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        r = lanes.minimum(lanes.sqrt(3.0 * measure), -vector.LOWEST_EXPONENT)
        return (1.0 + r) * vector.exp(0.0 - r)

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        return -1.5 * np.exp(-np.sqrt(3.0 * measure))


class Matern52(Shape):
    name, is_kernel = "matern52", True

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        r = lanes.minimum(lanes.sqrt(5.0 * measure), -vector.LOWEST_EXPONENT)
        return (1.0 + r + r * r / 3.0) * vector.exp(0.0 - r)

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        r = np.sqrt(5.0 * measure)
        return -5.0 / 6.0 * (1.0 + r) * np.exp(-r)


class Wendland(Shape):
    """(1 − s)ᵏ(ks + 1) up to s = 1. Past three axes k rises from 4, to stay positive definite."""

    name, is_kernel = "wendland", True

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        s, k = lanes.sqrt(measure), max(len(basis.position) // 2 + 3, 4)
        height, rest = k * s + 1.0, lanes.maximum(1.0 - s, 0.0)
        for _ in range(k):
            height *= rest
        return height

    @staticmethod
    def slope(measure: Array, n_axes: int) -> Array:
        k = max(n_axes // 2 + 3, 4)
        return -0.5 * k * (k + 1) * np.maximum(1.0 - np.sqrt(measure), 0.0) ** (k - 1.0)


class Laplace(Shape):
    name, is_transfer, is_kernel = "laplace", False, True

    @staticmethod
    def measure(basis: Geometry, start: int) -> Lanes:
        total = lanes.broadcast(0.0)
        for axis in range(len(basis.position)):
            total += lanes.absolute(basis.position[axis] - load(basis.centers[axis], start))
        return total * total

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        return vector.exp(0.0 - lanes.sqrt(measure))

    @classmethod
    def gradients(cls, basis: Geometry, offsets: Array, rates: Array) -> Array:
        return -basis.heights[:, None] * np.sqrt(rates) * np.sign(offsets)


class Periodic(Shape):
    name, is_transfer, is_kernel = "periodic", False, True
    has_metric = is_rescaled = False

    @staticmethod
    def measure(basis: Geometry, start: int) -> Lanes:
        total = lanes.broadcast(0.0)
        for axis in range(len(basis.position)):
            for lane in range(WIDTH):
                offset = basis.position[axis] - basis.centers[axis, start + lane]
                total += 2.0 * math.sin(offset * (math.pi / basis.period)) ** 2 * lanes.unit(lane)
        return total

    @classmethod
    def gradients(cls, basis: Geometry, offsets: Array, rates: Array) -> Array:
        frequency = 2 * np.pi / basis.period
        return -basis.heights[:, None] * rates * frequency * np.sin(frequency * offsets)

    @staticmethod
    def embed(positions: Array, period: float) -> Array:
        turns = 2 * np.pi / period * positions
        return np.hstack([np.cos(turns), np.sin(turns)]) / np.sqrt(2.0)  # a ring for each feature


class Polynomial(Shape):
    name, is_transfer, is_kernel = "polynomial", False, True
    has_metric = is_stationary = False

    @staticmethod
    def measure(basis: Geometry, start: int) -> Lanes:
        total = lanes.broadcast(0.0)
        for axis in range(len(basis.position)):
            total = fma(basis.position[axis], load(basis.centers[axis], start), total)
        return total

    @staticmethod
    def value(measure: Lanes, basis: Geometry) -> Lanes:
        power = lanes.broadcast(1.0)
        for _ in range(basis.degree):
            power = lanes.maximum(lanes.minimum(power * (measure + basis.offset), 1e100), -1e100)
        return power

    @classmethod
    def gradients(cls, basis: Geometry, offsets: Array, rates: Array) -> Array:
        centers = rates * basis.centers[:, : basis.count].T
        inner = centers @ basis.position[:, None] + basis.offset
        return basis.degree * inner ** (basis.degree - 1) * centers


# Model files hold a shape's place in this list.
SHAPES: tuple[type[Shape], ...] = (
    *(Gaussian, Cubic, ThinPlate, Cauchy, Multiquadric, InverseMultiquadric, Identity),
    *(Laplace, Periodic, Polynomial, Matern32, Matern52, Wendland),
)
BY_NAME = {shape.name: shape for shape in SHAPES}
TRANSFERS = tuple(shape.name for shape in SHAPES if shape.is_transfer)
KERNELS = tuple(shape.name for shape in SHAPES if shape.is_kernel)
IS_STATIONARY = tuple(shape.is_stationary for shape in SHAPES)


def _switch(method: str, numbers: Sequence[int]) -> Any:
    """A function that calls `method` of the shape with a given number, or else of the first."""
    own, number = inlined(getattr(SHAPES[numbers[-1]], method)), numbers[-1]
    if len(numbers) == 1:
        return inlined(lambda shape, first, second: own(first, second))
    others = _switch(method, numbers[:-1])
    return inlined(
        lambda shape, first, second: (
            own(first, second) if shape == number else others(shape, first, second)
        )
    )


def _dispatch(method: str, shapes: Sequence[type[Shape]]) -> Any:
    return _switch(method, [0, *(SHAPES.index(shape) for shape in shapes if method in vars(shape))])


measure, value = _dispatch("measure", SHAPES), _dispatch("value", SHAPES)
# These need nothing of their second argument but its `position`, or the number of axes.
transfer_value, transfer_slope = (
    _dispatch(method, [BY_NAME[name] for name in TRANSFERS]) for method in ("value", "slope")
)

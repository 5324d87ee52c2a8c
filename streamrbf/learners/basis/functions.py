"""Evaluates a basis at a row. O(coordinates · (inputs + centres))."""

from __future__ import annotations

import math

from streamrbf.learners.basis import state as kinds
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics import lanes, vector
from streamrbf.numerics.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.lanes import WIDTH, Lanes, fma, load, store
from streamrbf.numerics.state import Array

_LARGEST = 1e60  # measures and activations stop here, so that nothing downstream overflows


@inlined
def tail_size(basis: Basis) -> int:
    if basis.tail == kinds.LINEAR_TAIL:
        return 1 + len(basis.columns)
    return basis.tail * len(basis.activations)


@inlined
def weight_count(basis: Basis) -> int:
    return tail_size(basis) + basis.count * len(basis.activations)


@compiled
def _locate(basis: Basis, x: Array) -> None:
    for index in range(len(basis.columns)):
        basis.shifted[index] = x[int(basis.columns[index])] - basis.shift[index]
    for axis in range(len(basis.position)):
        basis.position[axis] = vector.dot(basis.metric[axis], basis.shifted, len(basis.columns))


@compiled
def _measure(basis: Basis) -> None:
    """Fill `values` with what each function is a function of: s² for the radial ones."""
    position, values, shape = basis.position, basis.values, basis.shape
    for start in range(0, basis.count, WIDTH):
        measure = lanes.broadcast(0.0)
        if shape < kinds.LAPLACE:
            for axis in range(len(position)):
                offset = position[axis] - load(basis.centers[axis], start)
                measure = fma(offset, offset, measure)
        elif shape == kinds.LAPLACE:
            for axis in range(len(position)):
                measure += lanes.absolute(position[axis] - load(basis.centers[axis], start))
            measure *= measure
        elif shape == kinds.POLYNOMIAL:
            for axis in range(len(position)):
                measure = fma(position[axis], load(basis.centers[axis], start), measure)
        store(values, start, lanes.minimum(measure * load(basis.rates, start), _LARGEST))
    if shape == kinds.PERIODIC:
        for center in range(basis.count):
            for axis in range(len(position)):
                turn = (position[axis] - basis.centers[axis, center]) * (math.pi / basis.period)
                values[center] += 2.0 * basis.rates[center] * math.sin(turn) ** 2


@inlined
def _transfer(basis: Basis, measure: Lanes) -> Lanes:
    """Every shape but the two commonest, which have loops of their own."""
    shape = basis.shape
    if shape == kinds.POLYNOMIAL:
        power = lanes.broadcast(1.0)
        for _ in range(basis.degree):
            power = lanes.maximum(lanes.minimum(power * (measure + basis.offset), 1e100), -1e100)
        return power
    if shape == kinds.MULTIQUADRIC:
        return lanes.sqrt(1.0 + measure)
    if shape == kinds.INVERSE_MULTIQUADRIC:
        return 1.0 / lanes.sqrt(1.0 + measure)
    s = lanes.sqrt(measure)
    if shape == kinds.CUBIC:
        return s * measure
    if shape == kinds.CAUCHY:
        return 1.0 / (1.0 + s)
    return vector.exp(0.0 - s) if shape == kinds.LAPLACE else s


@compiled
def _fill_field(basis: Basis, first: int) -> None:
    """Spread each centre's Gaussian over its D × D block of the matrix-valued kernel."""
    position, size = basis.position, len(basis.position)
    for center in range(basis.count):
        rate, square = 2.0 * basis.rates[center], 0.0
        for axis in range(size):
            square += (position[axis] - basis.centers[axis, center]) ** 2
        outer, diagonal = rate, size - 1.0 - rate * square
        if basis.field == kinds.CURL_FREE:
            outer, diagonal = -rate, 1.0
        height = rate * basis.values[center] if rate * square < 200.0 else 0.0
        for row in range(size):
            along = outer * (position[row] - basis.centers[row, center])
            for column in range(size):
                entry = along * (position[column] - basis.centers[column, center])
                entry += diagonal if row == column else 0.0
                basis.activations[row, first + center * size + column] = height * entry


@compiled
def activate(basis: Basis, x: Array) -> None:
    """Fill `basis.activations`, and zero the rest of their last `Lanes`."""
    _locate(basis, x)
    _measure(basis)
    first, values, count = tail_size(basis), basis.values, basis.count
    for unused in range(count, (count + WIDTH - 1) // WIDTH * WIDTH):
        values[unused] = _LARGEST
    nearest = lanes.broadcast(-_LARGEST)
    for start in range(0, count, WIDTH):
        nearest = lanes.maximum(0.0 - load(values, start), nearest)
    basis.nearest = -lanes.largest(nearest) if count and basis.shape != kinds.POLYNOMIAL else 0.0

    out = values if basis.field else basis.activations[0, first:]
    if basis.shape == kinds.GAUSSIAN or basis.shape == kinds.PERIODIC:
        for start in range(0, count, WIDTH):
            store(out, start, vector.exp(0.0 - load(values, start)))
    elif basis.shape == kinds.THIN_PLATE:
        for start in range(0, count, WIDTH):
            square = load(values, start)
            store(out, start, 0.5 * square * vector.log(lanes.maximum(square, 1e-300)))
    else:
        for start in range(0, count, WIDTH):
            store(out, start, _transfer(basis, load(values, start)))
    if basis.field:
        _fill_field(basis, first)

    for component in range(len(basis.activations)):
        activations = basis.activations[component]
        store(activations, weight_count(basis), lanes.broadcast(0.0))
        if basis.tail:
            activations[component] = 1.0
    if basis.tail == kinds.LINEAR_TAIL:
        for index in range(len(basis.columns)):
            basis.activations[0, 1 + index] = basis.shifted[index] * basis.tail_scale[index]


@compiled
def self_similarity(basis: Basis) -> float:
    """A kernel's k(x, x) at the row last activated; for a field, each diagonal entry."""
    if basis.field:
        directions = 1 if basis.field == kinds.CURL_FREE else len(basis.position) - 1
        return 2.0 * basis.new_rate * directions
    if basis.shape != kinds.POLYNOMIAL:
        return 1.0
    square = 0.0
    for axis in range(len(basis.position)):
        square += basis.position[axis] ** 2
    return lanes.largest(_transfer(basis, lanes.broadcast(square * basis.new_rate)))


@batch_entry_point
def fill_design(basis: Basis, x: Array, skipped: int, design: Array, nearest: Array) -> None:
    """Write each row's activations, less the first `skipped`, as a row for each component."""
    components = len(basis.activations)
    for index in range(len(x)):
        activate(basis, x[index])
        nearest[index] = basis.nearest
        for component in range(components):
            activations = basis.activations[component, skipped : skipped + design.shape[1]]
            vector.copy(design[index * components + component], activations)

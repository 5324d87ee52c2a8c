"""Evaluates a basis at a row. O(coordinates · (inputs + centres))."""

from __future__ import annotations

from streamrbf.learners.basis import fields, shapes
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis
from streamrbf.numerics import lanes, products, vector
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.lanes import WIDTH, load, store
from streamrbf.numerics.state import Array

_LARGEST = 1e60  # measures stop here, so that nothing downstream overflows


@inlined
def tail_size(basis: Basis) -> int:
    if basis.tail == LINEAR_TAIL:
        return 1 + len(basis.columns)
    return basis.tail * len(basis.activations)


@inlined
def weight_count(basis: Basis) -> int:
    return tail_size(basis) + basis.count * len(basis.activations)


@compiled
def _locate(basis: Basis, x: Array) -> None:
    for index in range(len(basis.columns)):
        basis.shifted[index] = x[int(basis.columns[index])] - basis.shift[index]
    basis.position[:] = 0.0
    products.add_dots(basis.position, 1.0, basis.shifted, basis.metric)


@compiled
def _evaluate(basis: Basis, first: int) -> None:
    """Fill `values` and the activations from `first` on, and find `nearest` and k(x, x)."""
    values, shape, count = basis.values, basis.shape, basis.count
    for start in range(0, count, WIDTH):
        measure = shapes.measure(shape, basis, start) * load(basis.rates, start)
        store(values, start, lanes.minimum(measure, _LARGEST))
    for unused in range(count, (count + WIDTH - 1) // WIDTH * WIDTH):
        values[unused] = _LARGEST
    nearest, own = lanes.broadcast(-_LARGEST), 0.0
    for start in range(0, count, WIDTH):
        nearest = lanes.maximum(0.0 - load(values, start), nearest)
    basis.nearest = -lanes.largest(nearest) if count and shapes.IS_STATIONARY[shape] else 0.0
    if not shapes.IS_STATIONARY[shape]:
        for axis in range(len(basis.position)):
            own += basis.position[axis] ** 2
    values[count] = own * basis.new_rate  # the row's measure to itself rides along
    for start in range(0, count + 1, WIDTH):
        heights = shapes.value(shape, load(values, start), basis)
        store(values, start, heights)
        store(basis.activations[0], first + start, heights)
    basis.self_similarity = values[count]


@compiled
def activate(basis: Basis, x: Array) -> None:
    """Fill `basis.activations`, and zero the rest of their last `Lanes`."""
    _locate(basis, x)
    _evaluate(basis, tail_size(basis))
    if basis.field:
        fields.fill_blocks(basis, tail_size(basis))
    for component in range(len(basis.activations)):
        activations = basis.activations[component]
        store(activations, weight_count(basis), lanes.broadcast(0.0))
        for index in range(tail_size(basis)):
            activations[index] = index == component
    if basis.tail == LINEAR_TAIL:
        for index in range(len(basis.columns)):
            basis.activations[0, 1 + index] = basis.shifted[index] * basis.tail_scale[index]


@batch_entry_point
def fill_design(basis: Basis, x: Array, skipped: int, design: Array, notes: Array) -> None:
    """Write each row's activations, less the first `skipped`, as a row for each component.

    `notes` takes each row's `nearest` and `self_similarity`.
    """
    components = len(basis.activations)
    for index in range(len(x)):
        activate(basis, x[index])
        notes[index, 0], notes[index, 1] = basis.nearest, basis.self_similarity
        for component in range(components):
            activations = basis.activations[component, skipped : skipped + design.shape[1]]
            vector.copy(design[index * components + component], activations)

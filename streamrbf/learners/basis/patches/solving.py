"""Solves a patch: an RBF with a linear tail through its stencil. O(members³).

[Φ + ridge/w  P] [coefficients]   [y]
[Pᵀ           0] [tail        ] = [0]
"""

from __future__ import annotations

import math

from streamrbf.learners.basis import shapes
from streamrbf.learners.basis.patches import stencils
from streamrbf.learners.basis.patches.state import Indices32, Patches
from streamrbf.learners.basis.patches.tree import EPSILON
from streamrbf.numerics import elimination, lanes
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array

# Limits on the sum of the coefficients, in the values' spread. Large ones cancel, at a cost in
# rounding, and make a spline swing widely between points. A global spline is left free to swing.
_HEAVIEST, _HEAVIEST_SPLINE, _HEAVIEST_GLOBAL = 1e6, 3e3, 1e9
_NARROWINGS = 8
SPIKE = 3e-3  # its height


@compiled
def activate(patches: Patches, count: int, position: Array, rate: float, heights: Array) -> None:
    """Fill `measures`, and the `heights` at a position of the functions on the `stencil`."""
    for start in range(0, count, WIDTH):
        square = lanes.broadcast(0.0)
        for axis in range(len(position)):
            offset = position[axis] - load(patches.stencil[axis], start)
            square = fma(offset, offset, square)
        measure = lanes.minimum(square * rate, 1e100)
        store(patches.measures, start, measure)
        store(heights, start, shapes.transfer_value(patches.shape, measure, patches))


@inlined
def inner(a: Array, b: Array) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@compiled
def _span(patches: Patches, patch: int) -> int:
    """Find the `directions` that the stencil spans, by Gram–Schmidt, and return their number.

    Each is divided by the stencil's extent along it. Also sets `across` and the first width.
    """
    count, offsets, across = patches.n_members[patch], patches.offsets, patches.across[patch]
    n_axes, first, rounding, squares = len(across), patches.members[patch, 0], 0.0, 0.0
    n_near = max(patches.n_inside[patch], count // 2 + 1)
    for axis in range(n_axes):
        rounding += 16.0 * EPSILON * abs(patches.points[first, axis]) * patches.scale[axis]
        for other in range(n_axes):
            across[axis, other] = axis == other
        for place in range(count):
            offsets[place, axis] = patches.stencil[axis, place] - patches.stencil[axis, 0]
            squares += offsets[place, axis] * offsets[place, axis] * (place < n_near)
    patches.rates[patch] = n_near / (squares * (1 if patches.power else 16)) if squares else 1
    for rank in range(n_axes):
        farthest, most = 0, 0.0
        for place in range(count):
            square = inner(offsets[place], offsets[place])
            if square > most:
                farthest, most = place, square
        direction, extent = patches.directions[rank], math.sqrt(most)
        if extent <= (max(rounding, 1e-10 * math.sqrt(squares)) if rank else 0.0):
            return rank
        for axis in range(n_axes):
            direction[axis] = inner(across[axis], offsets[farthest]) / most
        for place in range(count):
            along = inner(direction, offsets[place]) * most
            for axis in range(n_axes):
                offsets[place, axis] -= along * direction[axis]
        for axis in range(n_axes):
            for other in range(n_axes):
                across[axis, other] -= most * direction[axis] * direction[other]
                across[axis, other] *= rank + 1 < n_axes
    return n_axes


@compiled
def _fill(patches: Patches, patch: int, rank: int, matrix: Array) -> None:
    """Write the system, with a column for each target after it."""
    count, members, rate = patches.n_members[patch], patches.members[patch], patches.rates[patch]
    size, first = count + rank + 1, members[0]
    ridge = patches.ridge * math.pow(rate, 0.5 * patches.power)
    spike = SPIKE if patches.spike_rates[patch] else 0.0
    for row in range(size):
        for start in range(0, size + len(patches.spreads), WIDTH):
            store(matrix[row], start, lanes.broadcast(0.0))
    for place in range(count):
        member, entries = members[place], matrix[place]
        position = patches.positions[member]
        activate(patches, count, position, rate, entries)
        store(entries, count, lanes.broadcast(0.0))
        entries[place] += patches.sign * min(ridge / patches.weights[member] + spike, 1e100)
        for term in range(rank):
            along = 0.0
            for axis in range(len(position)):
                offset = position[axis] - patches.positions[first, axis]
                along += patches.directions[term, axis] * offset
            entries[count + term] = matrix[count + term, place] = along
        entries[size - 1] = matrix[size - 1, place] = 1.0
        for target in range(len(patches.spreads)):
            rise = patches.values[member, target] - patches.values[first, target]
            entries[size + target] = rise
            patches.spreads[target] = max(abs(rise), patches.spreads[target] * (place > 0))


@compiled
def _keep(patches: Patches, patch: int, rank: int, matrix: Array) -> float:
    """Copy the solutions to the patch, and return how heavy they are."""
    count, heaviness = patches.n_members[patch], 0.0
    size = count + rank + 1
    for target in range(len(patches.spreads)):
        coefficients, tail = patches.coefficients[patch, target], patches.tails[patch, target]
        solution, total = matrix[size + target], 0.0
        for place in range(len(coefficients)):
            coefficients[place] = solution[place] if place < count else 0.0
            total += abs(coefficients[place])
        heaviness += total / max(patches.spreads[target], 1e-300)
        for axis in range(len(tail) - 1):
            tail[axis] = 0.0
            for term in range(rank):
                tail[axis] += solution[count + term] * patches.directions[term, axis]
        level = patches.values[patches.members[patch, 0], target]
        tail[len(tail) - 1] = level + solution[size - 1]
    return heaviness / len(patches.spreads)


@compiled
def _least_measure(patches: Patches, patch: int) -> float:
    least = 1.0
    for place in range(1, patches.n_members[patch]):
        position = patches.positions[patches.members[patch, place]]
        activate(patches, place, position, patches.rates[patch], patches.heights)
        for other in range(place):
            least = min(least, patches.measures[other])
    return max(least, 1e-300)


@batch_entry_point
def solve(patches: Patches, chosen: Indices32, heap: Array, matrix: Array) -> None:
    """Threads may solve different patches at once.

    Heavy coefficients are cured by narrowing the functions, if they have a width. If that fails,
    points that lie close have very different values. Each function then gets a `SPIKE` that is too
    narrow to reach another point: it steadies the system as a ridge does, but loses no exactness.
    """
    most = _HEAVIEST_SPLINE if patches.n_patches > 1 else _HEAVIEST_GLOBAL
    most = most if patches.power else _HEAVIEST
    for entry in range(len(chosen)):
        patch = chosen[entry]
        stencils.choose(patches, patch, heap)
        rank, narrowings = _span(patches, patch), 0 if patches.power else _NARROWINGS
        patches.spike_rates[patch] = 0.0
        while True:
            _fill(patches, patch, rank, matrix)
            elimination.solve(matrix, patches.n_members[patch] + rank + 1, len(patches.spreads))
            if _keep(patches, patch, rank, matrix) <= most or patches.spike_rates[patch]:
                break
            if narrowings:
                patches.rates[patch] *= 3.0
                narrowings -= 1
            else:
                patches.spike_rates[patch] = 1.0 / _least_measure(patches, patch)


@batch_entry_point
def settle(patches: Patches, solved: Indices32) -> None:
    """Once stale patches are solved, pass their reaches up the tree."""
    for entry in range(len(solved)):
        patch = solved[entry]
        patches.is_stale[patch], node = 0, patches.leaf[patch]
        while node != patches.root:
            node = patches.parent[node]
            child = patches.child[node]
            patches.reach[node] = max(patches.reach[child], patches.reach[patches.after[child]])
    patches.n_stale -= len(solved)

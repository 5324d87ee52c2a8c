"""Chooses the points around a support that join its stencil.

They are taken from the nearest outwards, and thinned in proportion to their distance. So a stencil
on one survey track reaches the next, and one in a hole reaches all its shores.
"""

from __future__ import annotations

from streamrbf.learners.basis.patches.state import NONE, NOWHERE, Patches
from streamrbf.learners.basis.patches.tree import THINNING, gap, holds, least_spacing
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load
from streamrbf.numerics.state import Array

_FARTHEST = 1e8  # a gap, in least spacings: members beyond it would only cost precision

# A heap's rows are (gap, item). An item is a point's index, or −1 − a node's.


@inlined
def _precedes(key: float, item: float, other: Array) -> bool:
    return (key < other[0]) | ((key == other[0]) & (item < other[1]))


@compiled
def _rise(heap: Array, place: int, key: float, item: float) -> None:
    """Put an entry in the vacant `place`, or as far above it as it belongs."""
    while place:
        above = (place - 1) >> 1
        if not _precedes(key, item, heap[above]):
            break
        heap[place, 0], heap[place, 1] = heap[above, 0], heap[above, 1]
        place = above
    heap[place, 0], heap[place, 1] = key, item


@compiled
def _remove_first(heap: Array, new_size: int) -> None:
    place = 0
    while 2 * place + 1 < new_size:
        below = 2 * place + 1
        below += _precedes(heap[below + 1, 0], heap[below + 1, 1], heap[below])
        heap[place, 0], heap[place, 1] = heap[below, 0], heap[below, 1]
        place = below
    _rise(heap, place, heap[new_size, 0], heap[new_size, 1])


@inlined
def _is_crowded(stencil: Array, count: int, lower: Array, upper: Array, limit: float) -> bool:
    """Whether one member is within a squared distance of the whole of a box."""
    least = lanes.broadcast(NOWHERE * NOWHERE)
    for start in range(0, count, WIDTH):
        square = lanes.broadcast(0.0)
        for axis in range(len(stencil)):
            members = load(stencil[axis], start)
            farthest = lanes.maximum(members - lower[axis], upper[axis] - members)
            square = fma(farthest, farthest, square)
        least = lanes.minimum(square, least)
    return -lanes.largest(0.0 - least) < limit


@compiled
def _list_points(patches: Patches, leaf: int, other: int, heap: Array, end: int) -> int:
    """Append another leaf's own points outside the support, without a branch. Returns the end."""
    patch = patches.patch[other]
    for place in range(patches.n_inside[patch]):
        member = patches.members[patch, place]
        position = patches.positions[member]
        own_gap = gap(patches, leaf, position, position)
        heap[end, 0], heap[end, 1] = own_gap, member
        end += (own_gap > 0.0) & holds(patches, other, position)
    return end


@compiled
def gather(patches: Patches, patch: int, count: int, filler: float) -> None:
    """Copy the first members' positions to `stencil`, and fill the rest of it."""
    stencil, members = patches.stencil, patches.members[patch]
    for axis in range(len(stencil)):
        for place in range(count):
            stencil[axis, place] = patches.positions[members[place], axis]
        for place in range(count, len(members)):
            stencil[axis, place] = filler


@compiled
def choose(patches: Patches, patch: int, heap: Array) -> None:
    """Fill a patch's `members` and `stencil`, and set its leaf's `reach`."""
    leaf, count, stencil = patches.leaf[patch], patches.n_inside[patch], patches.stencil
    gather(patches, patch, count, NOWHERE)
    spacing = least_spacing(patches, leaf)
    heap[0, 0], heap[0, 1], size, key = 0.0, -1 - patches.root, 1, 0.0
    while size and count < patches.most_members and heap[0, 0] <= _FARTHEST * spacing:
        key, item, size = heap[0, 0], int(heap[0, 1]), size - 1
        _remove_first(heap, size)
        limit = THINNING * key + spacing
        if item >= 0:
            position = patches.positions[item]
            if not _is_crowded(stencil, count, position, position, limit):
                patches.members[patch, count] = item
                for axis in range(len(position)):
                    stencil[axis, count] = position[axis]
                count += 1
            continue
        node = -1 - item
        if _is_crowded(stencil, count, patches.lowest[node], patches.highest[node], limit):
            continue
        child = patches.child[node]
        if child != NONE:
            for _ in range(2):
                own_gap = gap(patches, leaf, patches.lowest[child], patches.highest[child])
                if patches.lowest[child, 0] < NOWHERE and child != leaf:
                    _rise(heap, size, own_gap, -1.0 - child)
                    size += 1
                child = patches.after[child]
            continue
        for place in range(size, _list_points(patches, leaf, node, heap, size)):
            own_gap, member = heap[place, 0], heap[place, 1]
            position = patches.positions[int(member)]
            if not _is_crowded(stencil, count, position, position, THINNING * own_gap + spacing):
                _rise(heap, size, own_gap, member)
                size += 1
    patches.n_members[patch] = count
    patches.reach[leaf] = key if count == patches.most_members else _FARTHEST * spacing

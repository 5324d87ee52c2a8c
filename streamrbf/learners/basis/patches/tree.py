"""Puts points in the tree. A cell is halved when its support is full, and the root is doubled.

Cells never move, so the order of the points cannot unbalance the tree. Counting the support, not
the cell, makes cells shrink gradually towards a cluster.
"""

from __future__ import annotations

from streamrbf.learners.basis.patches.state import NONE, OVERLAP, Indices32, Patches
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.state import Array

# The origin is a third of the way along each side of the root. A root this many times as wide as
# the points are far from the origin keeps them all out of the support of any cell beside it.
ROOT_SIDE = 10.0
# Outside a support, members keep a squared distance of THINNING·gap + `least_spacing`.
THINNING = 0.2
EPSILON = 2.0**-52
_FARTHEST = 1e100


@inlined
def locate(patches: Patches, point: Array) -> None:
    for axis in range(len(point)):
        position = (point[axis] - patches.origin[axis]) * patches.scale[axis]
        patches.position[axis] = vector.clip(position, -_FARTHEST, _FARTHEST)


@inlined
def gap(patches: Patches, node: int, lower: Array, upper: Array) -> float:
    """The squared distance from a node's support to a box, or to a point given twice."""
    total = 0.0
    for axis in range(len(lower)):
        start, end = patches.lower[node, axis], patches.upper[node, axis]
        margin = OVERLAP * (end - start)
        distance = max(max(start - margin - upper[axis], lower[axis] - (end + margin)), 0.0)
        total += distance * distance
    return total


@inlined
def holds(patches: Patches, node: int, position: Array) -> bool:
    is_inside = True
    for axis in range(len(position)):
        is_inside &= patches.lower[node, axis] <= position[axis]
        is_inside &= position[axis] < patches.upper[node, axis]
    return is_inside


@inlined
def least_spacing(patches: Patches, leaf: int) -> float:
    side = 0.0
    for axis in range(len(patches.position)):
        side = max(side, patches.upper[leaf, axis] - patches.lower[leaf, axis])
    return 0.02 * side * side


@compiled
def next_support(patches: Patches, node: int) -> int:
    """The first leaf from `node` on, in the tree's order, whose support holds `position`."""
    while node != NONE:
        if gap(patches, node, patches.position, patches.position) > 0.0:
            node = patches.after[node]
        elif patches.child[node] != NONE:
            node = patches.child[node]
        else:
            break
    return node


@compiled
def _enclose(patches: Patches, node: int, position: Array) -> bool:
    """Stretch the box around a node's points to this one. False if it was inside."""
    was_outside = False
    for axis in range(len(position)):
        lowest, highest = patches.lowest[node, axis], patches.highest[node, axis]
        was_outside |= not lowest <= position[axis] <= highest
        patches.lowest[node, axis] = min(lowest, position[axis])
        patches.highest[node, axis] = max(highest, position[axis])
    return was_outside


@compiled
def _find_equal(patches: Patches, point: Array) -> int:
    """A point that differs from this one only by rounding."""
    node, position = patches.root, patches.position
    while patches.child[node] != NONE:
        node = patches.child[node]
        if not holds(patches, node, position):
            node = patches.after[node]
    patch = patches.patch[node]
    for place in range(patches.n_inside[patch]):
        member = patches.members[patch, place]
        for axis in range(len(point)):
            size = abs(point[axis]) + 64.0 * abs(point[axis] - patches.origin[axis])
            if abs(patches.points[member, axis] - point[axis]) > EPSILON * size + 1 / _FARTHEST:
                break
        else:
            return member
    return NONE


@compiled
def _mark_stale(patches: Patches, patch: int) -> None:
    patches.n_stale += 1 - patches.is_stale[patch]
    patches.is_stale[patch] = 1


@compiled
def _make_node(patches: Patches, node: int, like: int, parent: int, after: int) -> None:
    vector.copy(patches.lower[node], patches.lower[like])
    vector.copy(patches.upper[node], patches.upper[like])
    patches.parent[node], patches.after[node] = parent, after


@compiled
def _make_leaf(patches: Patches, node: int, patch: int, source: int, count: int) -> None:
    """Give a node a patch, with those of the first `count` members of `source` that it supports."""
    patches.patch[node], patches.leaf[patch], kept = patch, node, 0
    for place in range(count):
        member = patches.members[source, place]
        position = patches.positions[member]
        patches.members[patch, kept] = member
        kept += gap(patches, node, position, position) == 0.0
        if holds(patches, node, position):
            _enclose(patches, node, position)
    patches.n_inside[patch] = kept
    _mark_stale(patches, patch)


@compiled
def _double_root(patches: Patches, axis: int) -> None:
    old, patch = patches.root, patches.n_patches
    root, sibling = 2 * patch - 1, 2 * patch
    _make_node(patches, root, old, NONE, NONE)
    _make_node(patches, sibling, old, root, old)
    start, end = patches.lower[old, axis], patches.upper[old, axis]
    if start + end > 0.0:
        patches.lower[root, axis] = patches.lower[sibling, axis] = 2.0 * start - end
        patches.upper[sibling, axis] = start
    else:
        patches.upper[root, axis] = patches.upper[sibling, axis] = 2.0 * end - start
        patches.lower[sibling, axis] = end
    patches.root, patches.parent[old], patches.child[root] = root, root, sibling
    patches.reach[root], patches.n_patches = patches.reach[old], patch + 1
    vector.copy(patches.lowest[root], patches.lowest[old])
    vector.copy(patches.highest[root], patches.highest[old])
    _make_leaf(patches, sibling, patch, patch, 0)


@compiled
def _cover(patches: Patches) -> bool:
    """Make the root large enough for `position`. False if there is no room."""
    position, distance = patches.position, 0.0
    for axis in range(len(position)):
        distance = max(distance, abs(position[axis]))
    while True:
        shortest, least = NONE, ROOT_SIDE * distance
        for axis in range(len(position)):
            side = patches.upper[patches.root, axis] - patches.lower[patches.root, axis]
            if side < least:
                shortest, least = axis, side
        if shortest == NONE or patches.n_patches == len(patches.leaf):
            return shortest == NONE
        _double_root(patches, shortest)


@compiled
def _split(patches: Patches, node: int) -> bool:
    """Halve a leaf's longest side. False if rounding leaves no side to halve."""
    longest, most = NONE, 0.0
    for axis in range(len(patches.position)):
        side = patches.upper[node, axis] - patches.lower[node, axis]
        if side > max(1.01 * most, 8.0 * EPSILON * abs(patches.lower[node, axis])):
            longest, most = axis, side
    if longest == NONE:
        return False
    old, new = patches.patch[node], patches.n_patches
    first, second = 2 * new - 1, 2 * new
    _make_node(patches, first, node, node, second)
    _make_node(patches, second, node, node, patches.after[node])
    middle = patches.lower[node, longest] + 0.5 * most
    patches.upper[first, longest] = patches.lower[second, longest] = middle
    patches.child[node], patches.n_patches = first, new + 1
    _make_leaf(patches, second, new, old, patches.n_inside[old])
    _make_leaf(patches, first, old, old, patches.n_inside[old])
    return True


@compiled
def _is_thinned_out(patches: Patches, node: int, own_gap: float) -> bool:
    """Whether a member that is nearer to the support keeps `position` out of a leaf's stencil."""
    patch, position = patches.patch[node], patches.position
    least = 0.999 * (THINNING * own_gap + least_spacing(patches, node))  # never hide a change
    for place in range(patches.n_members[patch]):
        member, square = patches.positions[patches.members[patch, place]], 0.0
        for axis in range(len(position)):
            square += (member[axis] - position[axis]) * (member[axis] - position[axis])
        if square < least and gap(patches, node, member, member) < own_gap:
            return True
    return False


@compiled
def _touch(patches: Patches, is_new: bool) -> int:
    """Mark the patches that `position` changes, and list those whose supports must take it.

    Returns the length of the list, or `NONE` if there is no room.
    """
    node, position, count = patches.root, patches.position, 0
    while node != NONE:
        own_gap, patch = gap(patches, node, position, position), patches.patch[node]
        if own_gap <= patches.reach[node]:
            if patches.child[node] != NONE:
                node = patches.child[node]
                continue
            if is_new and own_gap == 0.0:
                if patches.n_inside[patch] < patches.most_inside:
                    patches.listed[count] = patch
                    count += 1
                elif patches.n_patches == len(patches.leaf):
                    return NONE
                elif _split(patches, node):
                    continue
            if not patches.is_stale[patch] and not _is_thinned_out(patches, node, own_gap):
                _mark_stale(patches, patch)
        node = patches.after[node]
    return count


@compiled
def _place(patches: Patches, point: Array) -> int:
    locate(patches, point)
    index, position = _find_equal(patches, point), patches.position
    is_new = index == NONE
    if not is_new:
        vector.copy(position, patches.positions[index])
    elif patches.n_points == len(patches.points) or not _cover(patches):
        return NONE
    count = _touch(patches, is_new)
    if count == NONE or not is_new:
        return index
    index = patches.n_points
    for entry in range(count):
        patch = patches.listed[entry]
        patches.members[patch, patches.n_inside[patch]] = index
        patches.n_inside[patch] += 1
        node = patches.leaf[patch] if holds(patches, patches.leaf[patch], position) else NONE
        while node != NONE and _enclose(patches, node, position):
            node = patches.parent[node]
    for axis in range(len(point)):
        patches.points[index, axis], patches.positions[index, axis] = point[axis], position[axis]
    patches.n_points += 1
    return index


@batch_entry_point
def place(patches: Patches, x: Array, indices: Indices32) -> int:
    """Find or add each row's point, until there is no room. Returns the number of rows done."""
    for row in range(len(x)):
        indices[row] = _place(patches, x[row])
        if indices[row] == NONE:
            return row
    return len(x)


@batch_entry_point
def average_in(patches: Patches, indices: Indices32, y: Array, w: Array) -> None:
    for row in range(len(indices)):
        index = indices[row]
        patches.weights[index] += w[row]
        values, share = patches.values[index], w[row] / patches.weights[index]
        for target in range(len(values)):
            values[target] += share * (y[row, target] - values[target])


@batch_entry_point
def list_stale(patches: Patches, x: Array) -> int:
    """List, once each, the stale patches that these questions need. Returns their number."""
    count = 0
    for row in range(len(x)):
        locate(patches, x[row])
        node = next_support(patches, patches.root)
        while node != NONE:
            patch = patches.patch[node]
            if patches.is_stale[patch]:
                patches.listed[count], patches.is_stale[patch] = patch, 0
                count += 1
            node = next_support(patches, patches.after[node])
    for entry in range(count):
        patches.is_stale[patches.listed[entry]] = 1
    return count

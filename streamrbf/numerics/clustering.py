"""k-means++ and k-means, on points that are already scaled."""

from __future__ import annotations

import numpy as np

from streamrbf.numerics.state import Array, Indices


def squared_distances(points: Array, centers: Array) -> Array:
    """(points, centers), by one matrix product; the points should lie about the origin."""
    squares = points @ (-2.0 * centers.T)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    squares += np.einsum("ij,ij->i", centers, centers)
    return np.maximum(squares, 0.0, out=squares)


def spread_out(points: Array, count: int, weights: Array, random: np.random.Generator) -> Indices:
    """The indices of up to `count` distinct points, chosen by k-means++."""
    chosen: list[int] = []
    columns = np.ascontiguousarray(points.T)
    odds, nearest = weights, np.full(len(points), np.inf)
    while len(chosen) < count and (cumulative := np.cumsum(odds))[-1] > 0:
        chosen.append(int(cumulative.searchsorted(random.random() * cumulative[-1], "right")))
        offsets = columns - columns[:, chosen[-1], None]
        np.minimum(nearest, np.einsum("ji,ji->i", offsets, offsets), out=nearest)
        odds = weights * nearest
    return np.array(chosen, np.intp)


def k_means(points: Array, centers: Array, weights: Array, iterations: int) -> Array:
    """Lloyd's algorithm from `centers`. A centre that loses all its points stays where it is."""
    for _ in range(iterations):
        nearest = squared_distances(points, centers).argmin(axis=1)
        mass = np.bincount(nearest, weights, len(centers))[:, None]
        sums = np.zeros_like(centers)
        np.add.at(sums, nearest, weights[:, None] * points)
        moved = np.divide(sums, mass, out=centers.copy(), where=mass > 0)
        if np.array_equal(moved, centers):
            break
        centers = moved
    return centers

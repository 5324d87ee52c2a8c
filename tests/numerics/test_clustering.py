import numpy as np
from numpy.testing import assert_allclose

from streamrbf.numerics import clustering


def test_starts_are_distinct_points_that_have_weight():
    points, weights = np.array([[0.0], [0], [1], [1], [5]]), np.array([1.0, 1, 1, 1, 0])
    chosen = clustering.spread_out(points, 4, weights, np.random.default_rng(0))
    assert sorted(points[chosen, 0]) == [0, 1]


def test_k_means_finds_weighted_means_and_leaves_an_empty_centre():
    points, weights = np.array([[0.0], [1], [10], [14]]), np.array([1.0, 3, 1, 1])
    centers = clustering.k_means(points, np.array([[0.0], [1.5], [99]]), weights, 10)
    assert_allclose(centers[:, 0], [0.75, 12, 99])

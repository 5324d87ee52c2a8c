import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrbf.numerics import cholesky
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.lanes import WIDTH


@entry_point
def factorise_solve_and_invert(matrix, floor, values, inverse):
    cholesky.factorise(matrix, floor)
    cholesky.solve(matrix, values)
    cholesky.invert(matrix, inverse)


def padded(matrix):
    return np.pad(matrix, ((0, 0), (0, -len(matrix) % WIDTH)))


@pytest.mark.parametrize("size", [1, 2, 9, 30])
def test_against_lapack(size):
    random = np.random.default_rng(size)
    root, values = random.normal(size=(size, 2 * size)), random.normal(size=size)
    matrix = root @ root.T
    factor, solution, inverse = padded(np.triu(matrix)), values.copy(), padded(np.tri(size))
    factorise_solve_and_invert(factor, 0.0, solution, inverse)
    lower = np.linalg.cholesky(matrix)
    assert_allclose(np.triu(factor), padded(lower.T), atol=1e-12)
    assert_allclose(solution, np.linalg.solve(matrix, values), atol=1e-12)
    assert_allclose(inverse, padded(np.linalg.inv(lower)), atol=1e-12)


def test_a_singular_matrix_meets_the_floor():
    factor, solution = padded(np.ones((3, 3))), np.ones(3)
    factorise_solve_and_invert(factor, 1e-12, solution, padded(np.zeros((3, 3))))
    assert_allclose(np.diag(factor), [1, 1e-6, 1e-6])
    assert_allclose(solution, [1, 0, 0])

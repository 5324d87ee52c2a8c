"""Products of small matrices, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrbf.numerics import products
from streamrbf.numerics.compile.jit import entry_point


@entry_point
def multiply(result, left, right):
    products.multiply(result, left, right)


@entry_point
def add_dots(result, scale, row, matrix):
    products.add_dots(result, scale, row, matrix)


def matrices(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize("n_rows", range(1, 10))
def test_multiply(n_rows):
    result, left, right = matrices((n_rows, 16), (n_rows + 1, 7), (5, 16))
    expected = left[:-1, :5] @ right
    multiply(result, left, right)
    assert_allclose(result, expected, atol=1e-13)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-4)])
@pytest.mark.parametrize("n_rows", range(1, 10))
def test_add_dots(n_rows, dtype, tolerance):
    result, row, matrix = (each.astype(dtype) for each in matrices(n_rows + 1, 32, (n_rows, 32)))
    expected = result + np.r_[-2.0 * matrix @ row, 0.0]
    add_dots(result, -2.0, row, matrix)
    assert_allclose(result, expected, atol=tolerance)

"""Products of small matrices, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrbf.numerics import products
from streamrbf.numerics.compile.jit import entry_point


@entry_point
def multiply(result, left, right, adds):
    products.multiply(result, left, right, adds)


@entry_point
def fill_dots(result, left, right):
    products.fill_dots(result, left, right)


def matrices(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("n_rows", range(1, 10))
def test_multiply(n_rows, adds):
    result, left, right = matrices((n_rows, 16), (n_rows + 1, 7), (5, 16))
    expected = adds * result + left[:-1, :5] @ right
    multiply(result, left, right, adds)
    assert_allclose(result, expected, atol=1e-13)


@pytest.mark.parametrize("n_columns", range(1, 10))
def test_fill_dots(n_columns):
    result, left, right = matrices((3, n_columns + 1), (3, 16), (n_columns, 16))
    expected = np.c_[left @ right.T, result[:, -1]]
    fill_dots(result, left, right)
    assert_allclose(result, expected, atol=1e-13)

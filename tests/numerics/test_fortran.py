import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrbf.numerics.fortran import triangle


@pytest.mark.parametrize("shape", [(200, 70), (33, 33), (5, 40), (1, 1), (0, 3), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_triangle_is_numpys_and_the_matrix_is_left_alone(shape, order):
    matrix = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    before, found = matrix.copy(), triangle(matrix)
    assert np.array_equal(matrix, before)
    assert_allclose(np.abs(found), np.abs(np.linalg.qr(matrix, "r")), atol=1e-11, strict=True)
    assert_allclose(found.T @ found, matrix.T @ matrix, atol=1e-10)

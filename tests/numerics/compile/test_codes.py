"""`Line`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamrbf.numerics import codes
from streamrbf.numerics.codes import LINE, load
from streamrbf.numerics.compile.jit import entry_point


@entry_point
def apply_operations(totals, a_row, b_row, out):
    a, b = load(a_row, 0), load(b_row, 0)
    codes.store(out[0], 0, codes.add_gap(load(totals, 0), a, b))
    codes.store(out[1], 0, codes.minimum(load(totals, 0), a))
    codes.store(out[2], 0, codes.repeat(a_row[3]))
    bits = codes.below(a, load(totals, 0))
    return bits, codes.lowest_bit(bits), codes.count_bits(bits)


@pytest.mark.parametrize("seed", range(5))
def test_lines_do_what_numpy_does(seed):
    random = np.random.default_rng(seed)
    totals, (a, b) = random.integers(2**16, size=LINE), random.integers(2**15, size=(2, LINE))
    out = np.empty((3, LINE), np.uint16)
    bits, lowest, count = apply_operations(*np.array([totals, a, b], np.uint16), out)
    sums = np.minimum(totals + abs(a - b), 2**16 - 1)
    assert_array_equal(out, [sums, np.minimum(totals, a), np.full(LINE, a[3])])
    below = np.flatnonzero(a < totals)
    assert (bits, lowest, count) == (np.sum(2**below), below[0], len(below))

"""`State`: what Python writes, compiled code reads, and the reverse."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamrbf.numerics.compile.jit import entry_point, prepare
from streamrbf.numerics.compile.lowering import WIDTH
from streamrbf.numerics.state import State, array, derived, part, real, scratch, whole


class Totals(State):
    sums: np.ndarray = array("columns", fill=1.0)


class Sample(State):
    count: int = whole(at_most="slots")
    rate: float = real(0.5)
    passing: float = real(7.0, kept=False)
    x: np.ndarray = array("slots", "features", padded=True)
    doubled: np.ndarray = derived("slots", "features")
    work: np.ndarray = scratch("features")
    totals: Totals = part(Totals, columns="features")

    def restore(self):
        self.doubled = 2 * self.x


@entry_point
def append(sample, value):
    """Returns the length that compiled code sees of a padded row."""
    for feature in range(len(sample.work)):
        sample.x[sample.count, feature] = sample.work[feature] = sample.rate * value + feature
        sample.totals.sums[feature] += value
    sample.count += 1
    sample.passing = value
    return sample.x.shape[1]


@pytest.fixture
def sample():
    sample = Sample(slots=2, features=3)
    append(sample, 4.0)
    return sample


def test_both_sides_share_the_fields(sample):
    sample.rate, sample.totals.sums = 2.0, 0.0
    assert append(sample, 5.0) == WIDTH
    assert_array_equal(sample.x, [[2, 3, 4], [10, 11, 12]])
    assert (sample.count, sample.passing, sample.totals.sums.tolist()) == (2, 5.0, [5, 5, 5])
    assert sample.x.ctypes.data % 64 == 0


def test_bare_machine_code_takes_an_address(sample):
    prepare(append, sample, 1.0)(int(sample), 6.0)
    assert_array_equal(sample.x[1], [3, 4, 5])


def test_resizing_keeps_what_fits_and_fills_the_rest(sample):
    wider = sample.resized(features=9)
    assert wider.totals.sums.tolist() == [5] * 3 + [1] * 6
    assert wider.doubled[0].tolist() == [4, 6, 8] + [0] * 6
    assert (wider.count, wider.passing) == (1, 7.0)
    assert append(wider, 1.0) == 2 * WIDTH
    assert sample.count == 1
    assert_array_equal(sample.resized(slots=1, features=2).x, [[2, 3]])


def test_reset_renews_one_entry(sample):
    sample.totals.reset("columns", 1)
    assert sample.totals.sums.tolist() == [5, 1, 5]


def test_a_borrowed_state_shares_all_but_its_working_space(sample):
    twin = sample.borrow()
    append(twin, 8.0)
    assert_array_equal([sample.x[1], twin.work, sample.work], [[4, 5, 6], [4, 5, 6], [2, 3, 4]])
    assert (sample.count, sample.passing) == (1, 4.0)


def test_only_kept_fields_are_stored(sample):
    assert list(sample.to_arrays()) == ["count", "rate", "x", "totals.sums"]
    twin = pickle.loads(pickle.dumps(sample))
    assert_array_equal(twin.doubled, 2 * sample.x)
    append(twin, 2.0)
    assert (twin.totals.sums[0], sample.totals.sums[0]) == (7, 5)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("count", 3, "count is out of range"),
        ("count", -1, "count is out of range"),
        ("count", 1.0, "count has the wrong type"),
        ("count", [1], "count has the wrong shape"),
        ("rate", np.nan, "rate holds values that are not finite"),
        ("x", np.full((2, 3), np.inf), "x holds values that are not finite"),
        ("x", np.zeros((2, 3), np.float32), "x has the wrong type"),
        ("x", np.zeros(6), "x has the wrong shape"),
        ("totals.sums", np.zeros(2), "totals.sums has the wrong shape"),
        ("rate", None, "rate is missing"),
    ],
)
def test_bad_arrays_are_refused(sample, name, value, message):
    arrays = {**sample.to_arrays(), name: np.array(value)}
    if value is None:
        del arrays[name]
    with pytest.raises(ValueError, match=message):
        Sample.from_arrays(arrays, {})


def test_known_sizes_are_enforced(sample):
    with pytest.raises(ValueError, match="x has the wrong shape"):
        Sample.from_arrays(sample.to_arrays(), {"features": 4})

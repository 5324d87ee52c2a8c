"""Runs `tests/bounds.py` in a process that compiles everything again, with bounds checks."""

import pytest

from tests.support import run_python


@pytest.mark.bounds
def test_compiled_code_stays_in_bounds():
    run_python("from tests.bounds import main; main()", NUMBA_BOUNDSCHECK="1", NUMBA_OPT="0")

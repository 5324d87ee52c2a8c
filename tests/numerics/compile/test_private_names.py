"""What the package assumes of River's and Numba's private names. An upgrade should fail here."""

import re

import numba
import numpy as np
import pytest
from river import base, preprocessing, proba

from streamrbf.numerics.compile import jit
from streamrbf.numerics.state import State, real
from tests.support import ROOT, trained


def test_river_gaussian_from_state():
    gaussian = proba.Gaussian._from_state(1, 2.0, 9.0, ddof=0)
    assert (gaussian.mu, gaussian.sigma) == (2.0, 3.0)


def test_river_get_params_reads_the_constructor(single_class):
    assert single_class(seed=5)._get_params()["seed"] == 5


def test_river_mutate_asks_for_mutable_attributes():
    class Probe(base.Base):
        _mutable_attributes = frozenset({"free"})

        def __init__(self, free=0, fixed=0):
            self.free, self.fixed = free, fixed

    probe = Probe()
    probe.mutate({"free": 1})
    assert probe.free == 1
    with pytest.raises(ValueError, match="fixed"):
        probe.mutate({"fixed": 1})


def test_river_reports_raw_memory_usage(single_class):
    model = trained(single_class)
    number, unit = model._memory_usage.split()
    size = float(number) * 1024 ** "BKM".index(unit[0])
    assert size == pytest.approx(model._pipeline.nbytes, rel=0.01)
    assert (preprocessing.StandardScaler() | model)._raw_memory_usage > 0


def test_one_folder_uses_numbas_private_attributes():
    """An import contract covers its modules; these need no import."""
    names = re.compile(r"\b(_numba_type_|_nrt|get_call_template|targetctx|overloads)\b|\._cache\b")
    files = (ROOT / "streamrbf").rglob("*.py")
    folders = {path.parent for path in files if names.search(path.read_text("utf-8"))}
    assert folders == {ROOT / "streamrbf/numerics/compile"}


def test_numba_type_of_an_object_is_its_numba_type_attribute():
    class Probe(State):
        value: float = real()

    assert numba.typeof(Probe()).kind is Probe


def test_numba_without_its_runtime_cannot_allocate():
    with pytest.raises(numba.NumbaError, match="NRT"):
        jit.compiled(lambda n: np.zeros(n)).compile((numba.int64,))


def test_numba_compiles_a_callee_once_for_all_constants():
    double = jit.compiled(lambda n: 2 * n)
    assert numba.njit(lambda: double(1) + double(2))() == 6
    assert double.signatures == [(numba.int64,)]


def test_numba_inlines_on_request():
    double = jit.inlined(lambda n: 2 * n)
    double.compile((numba.int64,))
    assert "alwaysinline" in double.inspect_llvm((numba.int64,))

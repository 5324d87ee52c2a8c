"""`streamrbf compile`. These hold whatever is in the cache, so they need not empty it."""

import json

from streamrbf.cli import workloads
from streamrbf.numerics.compile.cache import Cache
from tests.support import run_python

COMPILE_AND_USE = """
    import json
    import numpy as np
    import streamrbf
    from streamrbf.cli import main, workloads
    from tests import support

    def signatures():
        functions = workloads.entry_points()
        return {f"{f.__module__}.{f.__name__}": list(map(str, f.signatures)) for f in functions}

    main(["compile"], standalone_mode=False)
    before = signatures()
    for model_class in [*support.SINGLE, streamrbf.MultiRegressor]:
        support.exercise(model_class, n_rows=120)
    wide = np.random.default_rng(0).normal(size=(150, 40))
    wide.flags.writeable = False
    for model in streamrbf.Regressor(), streamrbf.Classifier(), streamrbf.NGnetRegressor():
        assert model.fit(wide, wide[:, 0] > 0).importances
    print(json.dumps([before, signatures()]))
"""


def test_it_leaves_nothing_to_compile():
    before, after = json.loads(run_python(COMPILE_AND_USE))
    assert [name for name, signatures in before.items() if not signatures] == []
    assert after == before


def test_a_cache_that_cannot_be_written_is_named(run, monkeypatch):
    monkeypatch.setattr(Cache, "cache_path", "no such folder")
    assert "NUMBA_CACHE_DIR" in run("compile", status=1).stderr


def test_code_that_the_cache_has_lost_is_noticed(monkeypatch, tmp_path):
    workloads.compile_step()
    monkeypatch.setattr(Cache, "_folders", lambda _: iter([tmp_path]))
    assert not workloads.is_all_cached()

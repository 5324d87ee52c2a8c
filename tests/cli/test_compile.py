"""`streamrbf compile`. These hold whatever is in the cache, so they need not empty it."""

import inspect
import json
from pathlib import Path

import pytest

import streamrbf
from streamrbf.cli import compile, workloads
from streamrbf.numerics.compile import cache
from tests.support import run_python

RUN_WORKLOADS_THEN_MORE = """
    import importlib, json, pkgutil
    import numpy as np
    import streamrbf
    from streamrbf.cli import workloads
    from streamrbf.numerics.compile.cache import Cache
    from tests import support

    found = pkgutil.walk_packages(streamrbf.__path__, "streamrbf.")
    front_ends = "__main__", "plot", "sklearn", "distributed"  # slow to import
    names = [each.name for each in found if each.name.split(".")[1] not in front_ends]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    functions = {value for value in values if isinstance(getattr(value, "_cache", None), Cache)}

    def signatures():
        return {f"{f.__module__}.{f.__name__}": list(map(str, f.signatures)) for f in functions}

    for workload in workloads.WORKLOADS:
        workload()
    before = signatures()
    for model_class in [*support.SINGLE, *support.MULTI]:
        support.exercise(model_class, n_rows=120)
    wide = np.random.default_rng(0).normal(size=(150, 40))
    wide.flags.writeable = False
    for model in streamrbf.Regressor(), streamrbf.Classifier(), streamrbf.NGnetRegressor():
        assert model.fit(wide, wide[:, 0] > 0).importances
    forecaster = streamrbf.Forecaster(season=7)
    forecaster.learn_many(None, wide[:, 0])
    forecaster.learn_one(1)
    forecaster.forecast(3), forecaster.forecast_many(3)
    print(json.dumps([before, signatures()]))
"""


def test_the_workloads_leave_nothing_to_compile():
    before, after = json.loads(run_python(RUN_WORKLOADS_THEN_MORE))
    assert [name for name, signatures in before.items() if not signatures] == []
    assert after == before


def test_every_public_class_has_a_workload():
    classes = [name for name in streamrbf.__all__ if inspect.isclass(getattr(streamrbf, name))]
    used = {name for workload in workloads.WORKLOADS for name in workload.__code__.co_names}
    assert {name.removeprefix("Multi") for name in classes} - used == set()


def test_a_cache_that_cannot_be_written_is_named(run, monkeypatch):
    monkeypatch.setattr(cache, "writable_folder", lambda: Path("no such folder"))
    assert "NUMBA_CACHE_DIR" in run("compile", status=1).stderr


def test_code_that_the_cache_has_lost_is_noticed(monkeypatch):
    monkeypatch.setattr(workloads, "WORKLOADS", [lambda: None])
    monkeypatch.setattr(cache, "failed_writes", [OSError(28, "No space left on device")])
    with pytest.raises(ValueError, match="No space left"):
        compile._run(0)

"""Fork, spawn, threads, and the cache of compiled code."""

import multiprocessing
import pickle
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import (
    EVERY_CLASS,
    ROOT,
    assert_same_learning,
    classifies,
    first,
    label,
    learn,
    predict,
    records,
    run_python,
    snapshot,
    spread_one,
    stock,
    surface,
    trained,
)


def carry_on(models):
    """Uses the single-row path, then batch work that is large enough for a pool of threads."""
    X, y = surface(2100, seed=1)
    return [predict(learn(model, X[:40], y[:40], route="learn_one"), X) for model in models]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_models_carry_on_after_fork(set_threads):
    set_threads(2)
    models = [trained(kind, 60, "fit") for kind in EVERY_CLASS]
    carry_on(models)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(carry_on(models)), daemon=True)
    child.start()
    sender.close()
    assert receiver.poll(120)
    np.testing.assert_equal(receiver.recv(), carry_on(models))
    child.join()


def test_models_carry_on_after_spawn():
    models = [trained(kind, 60) for kind in EVERY_CLASS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        X, y = surface(60, seed=1)
        learned = [pool.submit(learn, model, X, y).result() for model in models]
    for model, other in zip(models, learned, strict=True):
        assert_same_learning(learn(model, X, y), other)


@pytest.fixture
def pool():
    """Threads that the interpreter switches between as often as it can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_separate_models_in_separate_threads(any_class, pool):
    routes = ["learn_one", "learn_many", "fit", "fit"]
    models = list(pool.map(lambda route: trained(any_class, 40, route), routes))
    for model, route in zip(models, routes, strict=True):
        assert_same_learning(model, stock(any_class, 40, route))


def test_concurrent_predictions_are_those_of_one_thread(any_class, pool):
    model, rows = trained(any_class), records(surface(400, seed=1)[0])
    assert list(pool.map(model.predict_one, rows)) == list(map(model.predict_one, rows))


def test_concurrent_calls_on_one_model_lose_no_row(any_class, pool):
    model, (X, y) = trained(any_class, 20), surface(60, seed=1)

    def use(row):
        x = {"a": X.a[row], "b": X.b[row], f"joins at {row // 20}": 1.0}
        model.learn_one(x, label(model, y[row]))
        if row % 20 == 0:
            learn(model, X[:5], y[:5])
            pickle.loads(snapshot(model)).debug_one(x)
            model.mutate({"track_level": row % 40 == 0})
        point = [] if classifies(model) else [first(model.predict_one(x))]
        return [*spread_one(model, x), *point]

    assert np.isfinite(np.concatenate(list(pool.map(use, range(60))))).all()
    assert model.n_rows == 20 + 60 + 3 * 5


@pytest.fixture
def installation(tmp_path):
    """A copy of the package with nothing compiled, and a cached caller of a callee elsewhere."""
    package = tmp_path / "streamrbf"
    shutil.copytree(ROOT / "streamrbf", package, ignore=shutil.ignore_patterns("__pycache__"))
    imports = "from streamrbf.numerics.compile.jit import compiled, entry_point\n"
    (package / "heads/callee.py").write_text(imports + "answer = compiled(lambda: 1)\n")
    (package / "stream/caller.py").write_text(
        imports + "from streamrbf.heads.callee import answer\n"
        "@entry_point\ndef ask():\n    return answer()\n"
    )
    return package


ASK = "from streamrbf.stream.caller import ask; print(ask())"


def test_an_edited_callee_never_runs_stale(installation):
    assert run_python(ASK, folder=installation.parent, NUMBA_CACHE_DIR="") == "1\n"
    assert list(installation.rglob("caller.ask*.nbc"))
    callee = installation / "heads/callee.py"
    callee.write_text(callee.read_text().replace("lambda: 1", "lambda: 20"))
    assert run_python(ASK, folder=installation.parent, NUMBA_CACHE_DIR="") == "20\n"


def test_no_writable_cache_folder(installation, tmp_path):
    # A file in the place of each folder stops even the superuser.
    for module in installation.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    code = f"from streamrbf import *; {ASK}"
    assert run_python(code, folder=tmp_path, **folders) == "1\n"
    assert not list(tmp_path.rglob("*.nbc"))

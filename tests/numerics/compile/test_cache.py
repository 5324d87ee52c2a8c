import os
import shutil
from pathlib import Path

import numba
import pytest

from streamrbf.numerics.compile import cache, jit
from tests.support import ROOT, run_python


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Gives a fresh entry point over one cache folder, as each new process has."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def define(step=1):
        def successor(value):
            return value + step

        return jit.entry_point(successor)

    return define


def is_loaded(function):
    assert function(1) == 2
    return function.stats.cache_hits.total() == 1


def test_each_signature_and_closure_has_its_file(new_process, tmp_path):
    assert (new_process()(1), new_process()(1.5), new_process(5)(1)) == (2, 2.5, 6)
    assert len(list(tmp_path.rglob("*.nbc"))) == 3
    later = new_process()
    assert (later(1.5), later(1)) == (2.5, 2)
    assert (later.stats.cache_hits.total(), later.stats.cache_misses.total()) == (2, 0)


def test_a_full_disk_is_survived(new_process, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    monkeypatch.setattr(cache, "failed_writes", [])
    assert [is_loaded(new_process()), is_loaded(new_process())] == [False, False]
    assert [error.errno for error in cache.failed_writes] == [28, 28]


@pytest.mark.parametrize(
    "damaged",
    [lambda _: b"", lambda code: code[:-9], lambda code: code[:999] + bytes(99) + code[1098:]],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_file_is_replaced(new_process, tmp_path, damaged):
    new_process()(1)
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(damaged(path.read_bytes()))
    assert [is_loaded(new_process()), is_loaded(new_process())] == [False, True]


def test_another_functions_file_is_not_run(new_process, tmp_path):
    assert (new_process()(1), new_process(5)(1)) == (2, 6)
    first, second = tmp_path.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    assert (new_process()(1), new_process(5)(1)) == (2, 6)


def test_a_read_only_cache_is_read(new_process, monkeypatch):
    new_process()(1)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not stop the superuser.
    assert is_loaded(new_process())


def test_compiling_is_announced_once_and_loading_never(new_process, caplog):
    for n_messages in (1, 0):
        cache._announce_compiling.cache_clear()
        caplog.clear()
        assert (new_process()(1), new_process()(1.5)) == (2, 2.5)
        assert ["compiling" in message for message in caplog.messages] == [True] * n_messages


def test_compiling_cannot_be_turned_off(new_process, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(ValueError, match="unset NUMBA_DISABLE_JIT"):
        new_process()


def test_an_upgraded_zip_never_runs_stale(tmp_path):
    package = tmp_path / "source" / "streamrbf"
    shutil.copytree(ROOT / "streamrbf", package, ignore=shutil.ignore_patterns("__pycache__"))
    imports = "from streamrbf.numerics.compile.jit import compiled, entry_point\n"
    (package / "stream/caller.py").write_text(
        f"{imports}from streamrbf.stream.callee import answer\nask = entry_point(lambda: answer())"
    )
    code = "from streamrbf.stream.caller import ask; print(ask(), ask.stats.cache_hits.total())"
    for answer, n_hits in (1, 0), (1, 1), (20, 0):
        (package / "stream/callee.py").write_text(f"{imports}answer = compiled(lambda: {answer})")
        archive = shutil.make_archive(str(tmp_path / "release"), "zip", package.parent)
        places = {"PYTHONPATH": archive, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert run_python(code, folder=tmp_path, **places) == f"{answer} {n_hits}\n"

"""Wheels from the real build backend, installed outside the checkout.

Compiling every model again would take too long, so the sources here have one small workload.
`tests/cli/test_compile.py` shows that the real ones reach everything.
"""

import base64
import csv
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata

import pytest
from packaging import tags

from streamrbf.numerics.compile import processor
from tests.support import ROOT, run_python

pytest.importorskip("setuptools", "77")

WORKLOADS = """
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.state import State, array

class Row(State):
    x = array(8, fill=1.5)

@entry_point
def add_up(row):
    return int(lanes.total(lanes.load(row.x, 0)))

WORKLOADS = [lambda: add_up(Row())]
"""
ASK = """
from streamrbf.cli.workloads import Row, add_up
print(add_up(Row()), "loaded" if add_up.stats.cache_hits else "compiled")
"""
LOADED, COMPILED = "12 loaded\n", "12 compiled\n"
PURE = "-py3-none-any.whl"


def copy_sources(folder, workloads=WORKLOADS):
    for name in "streamrbf", "backend":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "MANIFEST.in", "README.md":
        shutil.copy(ROOT / name, folder)
    (folder / "streamrbf/cli/workloads.py").write_text(workloads)
    return folder


def call_backend(call, sources, **environment):
    code = f"from streamrbf_build import *; print({call})"
    environment = {"PYTHONPATH": "backend", "STREAMRBF_PRECOMPILE": "", **environment}
    return run_python(code, folder=sources, **environment).splitlines()[-1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a source release, by someone whose settings of Numba are not the user's."""
    sources = copy_sources(tmp_path_factory.mktemp("sources"))
    release = call_backend("build_sdist('dist')", sources)
    with tarfile.open(sources / "dist" / release) as archive:
        archive.extractall(sources / "unpacked", filter="data")
    [sources] = (sources / "unpacked").iterdir()
    name = call_backend("build_wheel('dist')", sources, NUMBA_BOUNDSCHECK="1", NUMBA_OPT="0")
    assert [path.name for path in (sources / "dist").iterdir()] == [name]
    return sources / "dist" / name


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = "pip", "install", "-q", "--no-deps", "--no-index", "--no-compile", "--target"
    subprocess.run([sys.executable, "-m", *install, folder, wheel], check=True)
    (folder / "streamrbf/__pycache__").touch()  # a file in its place stops even the superuser
    return folder


def ask(site, code=ASK, **environment):
    """In a process that can write no cache."""
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    return run_python(code, folder=site, **nowhere | environment)


def test_tags_and_record_are_true(wheel):
    tag = next(tags.sys_tags())
    assert wheel.name.endswith(f"-{tag}.whl")
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    [record] = [name for name in files if name.endswith("/RECORD")]
    description = files[record.replace("RECORD", "WHEEL")].decode().splitlines()
    assert {f"Tag: {tag}", "Root-Is-Purelib: false"} <= set(description)
    listed = {name: rest for name, *rest in csv.reader(files.pop(record).decode().splitlines())}
    assert listed.pop(record) == ["", ""]
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        assert listed.pop(name) == [f"sha256={digest}", str(len(data))]
    assert not listed


def test_shipped_code_is_loaded_wherever_the_cache_is(site, tmp_path):
    assert ask(site) == ask(site, NUMBA_CACHE_DIR=str(tmp_path)) == LOADED
    assert not list(tmp_path.rglob("*.nbc"))


def test_compile_needs_no_folder_if_all_is_shipped(site):
    assert ask(site, "from streamrbf.cli import main; main(['compile'])") == ""


@pytest.mark.parametrize(
    "difference",
    [
        "import numba; numba.__version__ += '.1'",
        "import sys, numba; sys.implementation.cache_tag = 'cpython-399'",
        "import os; os.environ['NUMBA_BOUNDSCHECK'] = '1'",
        pytest.param(
            "import os; os.environ['NUMBA_ENABLE_AVX'] = '0'",
            marks=pytest.mark.skipif(
                not processor.portable_settings()["NUMBA_CPU_FEATURES"], reason="needs AVX2"
            ),
        ),
    ],
    ids=["Numba", "Python", "settings", "processor"],
)
def test_shipped_code_must_match(site, difference):
    assert ask(site, difference + ASK) == COMPILED


@pytest.mark.parametrize("pattern", ["machine_code/*.nbc", "numerics/vector.py"])
def test_a_changed_file_means_compiling(site, tmp_path, pattern):
    copy = shutil.copytree(site, tmp_path / "site")
    [path] = (copy / "streamrbf").glob(pattern)
    path.write_bytes(path.read_bytes()[:-1])
    assert ask(copy) == COMPILED


def test_a_failure_to_compile_leaves_a_pure_wheel(tmp_path):
    sources = copy_sources(tmp_path, "import a_missing_dependency")
    name = call_backend("build_wheel('dist')", sources)
    assert name.endswith(PURE)
    with zipfile.ZipFile(sources / "dist" / name) as archive:
        assert "streamrbf/py.typed" in archive.namelist()


@pytest.mark.parametrize(("kind", "setting"), [("editable", ""), ("wheel", "0")])
def test_builds_that_compile_nothing(tmp_path, kind, setting):
    mark = tmp_path / "ran"
    sources = copy_sources(tmp_path, f"open({str(mark)!r}, 'w')")
    call = f"get_requires_for_build_{kind}(), build_{kind}('dist')"
    answer = call_backend(call, sources, STREAMRBF_PRECOMPILE=setting)
    assert answer.startswith("[] ")
    assert answer.endswith(PURE)
    assert not mark.exists()


def test_the_build_asks_for_the_installed_numba(tmp_path):
    needed = call_backend("get_requires_for_build_wheel()", copy_sources(tmp_path))
    assert f"'numba=={metadata.version('numba')}'" in needed
    assert "'river>=" in needed

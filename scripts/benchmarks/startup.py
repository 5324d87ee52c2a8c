"""The time from starting Python to the first prediction."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.models import REGRESSORS
from benchmarks.timing import fastest

IMPORTS = "import numba, river.linear_model"
FIRST_PREDICTION = """
import streamrbf
model = streamrbf.{}()
model.learn_one(dict(x=1.0), 2)
model.predict_one(dict(x=1.5))
"""
ROWS = """
import hashlib, time, numpy as np, streamrbf
x = np.random.default_rng(0).uniform(-1, 1, (20_000, 8))
y = np.sin(3 * x[:, 0]) * x[:, 1] + np.random.default_rng(1).normal(0, 0.1, len(x))
for _ in range(2):  # the first loads the code
    model, start = streamrbf.{}(), time.process_time()
    model.learn_many(x, y)
    answers = np.asarray(model.predict_many(x))
print(time.process_time() - start, hashlib.sha256(answers.tobytes()).hexdigest())
"""
CLASSES = [*(kind.__name__ for kind in REGRESSORS.values()), "Classifier"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run(repeats: int, cold: bool, wheel: bool) -> None:
    programs = {f"`{IMPORTS}`": IMPORTS} | {name: FIRST_PREDICTION.format(name) for name in CLASSES}
    # Taking turns spreads any disturbance evenly. The first round fills the caches.
    rounds = [[_seconds(program) for program in programs.values()] for _ in range(1 + repeats)]
    times = dict(zip(programs, np.min(rounds[1:], axis=0), strict=True))
    report.table(
        f"A new process that learns one row and predicts one, cache warm, best of {repeats}.",
        ["process", "seconds", "over the imports"],
        ([name, time, time / times[f"`{IMPORTS}`"]] for name, time in times.items()),
    )
    if cold:
        report.table(
            "The same with no machine code.",
            ["model", "seconds"],
            ([name, _first_seconds(programs[name])] for name in CLASSES),
        )
    if wheel:
        with tempfile.TemporaryDirectory() as site:
            _run_wheel(site, repeats)


def _run_wheel(site: str, repeats: int) -> None:
    install = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site
    build = partial(subprocess.run, [*install, Path(__file__).parents[2]], check=True)
    seconds = fastest(build, 1)[0]
    report.table(
        f"The first process after an install from source, which took {seconds:.0f} s.",
        ["model", "seconds", "over the next process"],
        ([name, *_compare_starts(name, site)] for name in CLASSES),
    )
    report.table(
        f"The wheel's code against this processor's own, on 20,000 rows, best of {repeats}.",
        ["model", "CPU time over the processor's own", "same bits"],
        ([name, *_compare_rows(name, site, repeats)] for name in CLASSES if name != "Classifier"),
    )


def _compare_starts(name: str, site: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as empty:
        start = partial(_seconds, FIRST_PREDICTION.format(name), PYTHONPATH=site)
        first, later = (start(NUMBA_CACHE_DIR=empty) for _ in range(2))
    return first, first / later


def _compare_rows(name: str, site: str, repeats: int) -> tuple[float, bool]:
    program = ROWS.format(name)
    with tempfile.TemporaryDirectory() as empty:
        places = {"PYTHONPATH": site, "NUMBA_CACHE_DIR": empty}, {}
        runs = np.array([[_python(program, **p).split() for p in places] for _ in range(repeats)])
    shipped, own = runs[..., 0].astype(float).min(axis=0)
    return shipped / own, len(np.unique(runs[..., 1])) == 1


def _python(program: str, **variables: str) -> str:
    command = [sys.executable, "-P", "-c", program]  # -P: the working folder is not searched
    return subprocess.check_output(command, env=os.environ | ONE_THREAD | variables, text=True)


def _seconds(program: str, **variables: str) -> float:
    return fastest(partial(_python, program, **variables), 1)[0]


def _first_seconds(program: str, **variables: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return _seconds(program, NUMBA_CACHE_DIR=empty, **variables)

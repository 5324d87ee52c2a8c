"""The time from starting Python to the first prediction."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks import report
from benchmarks.models import REGRESSORS
from benchmarks.timing import fastest

IMPORTS = "import numba, river.linear_model"
FIRST_PREDICTION = """
import streamrbf
model = streamrbf.{}()
model.learn_one(dict(x=1.0), 2.0)
model.predict_one(dict(x=1.5))
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run(repeats: int, cold: bool) -> None:
    programs = {f"`{IMPORTS}`": IMPORTS}
    programs |= {name: FIRST_PREDICTION.format(kind.__name__) for name, kind in REGRESSORS.items()}
    # Taking turns spreads any disturbance evenly. The first round fills the caches.
    rounds = [[_seconds(program) for program in programs.values()] for _ in range(1 + repeats)]
    times = np.min(rounds[1:], axis=0)
    report.table(
        f"A new process that learns one row and predicts one, cache warm, best of {repeats}.",
        ["process", "seconds", "over the imports"],
        zip(programs, times, times / times[0], strict=True),
    )
    if cold:
        report.table(
            "The same with an empty cache, and for a `Classifier` with what the other left there.",
            ["model", "seconds", "then `Classifier`"],
            ([name, *_cold_seconds(programs[name], name == "Regressor")] for name in REGRESSORS),
        )


def _seconds(program: str, **variables: str) -> float:
    command = [sys.executable, "-P", "-c", program]  # -P: the working folder is not searched
    environment = os.environ | ONE_THREAD | variables
    return fastest(partial(subprocess.run, command, env=environment, check=True), 1)[0]


def _cold_seconds(program: str, then_classify: bool) -> list[object]:
    with tempfile.TemporaryDirectory() as empty:
        run = partial(_seconds, NUMBA_CACHE_DIR=empty)
        return [run(program), run(FIRST_PREDICTION.format("Classifier")) if then_classify else ""]

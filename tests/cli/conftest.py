import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from streamrbf.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lines():
    """Write flats.csv, whose price is not linear in its area, and return its lines."""
    rng = np.random.default_rng(0)
    lines = ["id,day,town,area,floor,price\n"]
    for i in range(300):
        town, area, floor = rng.choice(["Oslo", "Zürich"]), rng.uniform(20, 80), rng.integers(6)
        price = 30 * np.sin(area / 10) + 2 * floor + 20 * (town == "Oslo") + rng.normal()
        lines.append(f"{i:04},2024-03-{i % 28 + 1:02},{town},{area:.1f},{floor},{price:.2f}\n")
    Path("flats.csv").write_text("".join(lines), "utf-8")
    return lines


@pytest.fixture
def run():
    """Run a command in this process, and check its status and that it did not crash."""

    def run(command, stdin=None, status=0):
        stdin = None if stdin is None else "".join(stdin)
        result = CliRunner().invoke(main, command, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        result.rows = list(csv.DictReader(io.StringIO(result.stdout)))
        return result

    return run


@pytest.fixture(scope="session")
def first_fit():
    return {}


@pytest.fixture
def fitted(run, lines, first_fit):
    """Write flats.model, which is fitted only once, and return that command's result."""
    if not first_fit:
        first_fit["result"] = run("fit flats.csv --target price --model ngnet --out flats.model")
        first_fit["model"] = Path("flats.model").read_bytes()
    Path("flats.model").write_bytes(first_fit["model"])
    return first_fit["result"]


@pytest.fixture
def start():
    """Start Python with these arguments and three pipes."""
    processes = []

    def start(*arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        command = [sys.executable, *map(str, arguments)]
        processes.append(subprocess.Popen(command, env=environment, encoding="utf-8", **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()

from pathlib import Path

import numpy as np
import pytest

import streamrbf

FLAGS = "--target depth --ignore salt --model interpolate --out sea.model"


@pytest.fixture
def survey():
    """Write sea.csv, in the order of its times, and return its lines."""
    lines = ["id,ship,time,north,depth,salt\n"]
    for i, (time, north) in enumerate(sorted(np.random.default_rng(0).random((700, 2)).tolist())):
        lines.append(f"{i},Fram,{time},{north},{np.sin(5 * time) * north},{time + north}\n")
    Path("sea.csv").write_text("".join(lines))
    return lines


def errors(result, target="depth"):
    return np.array([abs(float(row[target]) - float(row[f"{target}_pred"])) for row in result.rows])


def test_a_fit_passes_through_its_rows_and_every_command_reads_it(run, survey):
    fitted = run(f"fit sea.csv {FLAGS}")
    assert "drawn at random" in fitted.stdout and "'ship'" in fitted.stderr
    assert streamrbf.load("sea.model").features == ("time", "north")
    assert errors(run("predict sea.model sea.csv")).max() < 1e-9
    assert "Interpolator" in run("score sea.model sea.csv").stdout
    assert "distinct points" in run("info sea.model").stdout
    run("plot sea.model sea.csv --kind fit --out sea.png")
    assert Path("sea.png").stat().st_size > 1000
    assert "no --interval" in run("predict sea.model sea.csv --interval 0.9", status=1).stderr


def test_several_targets_and_a_ridge(run, survey):
    run("fit sea.csv --target depth --target salt --model interpolate --set ridge=0.1 --out m")
    predicted = run("predict m sea.csv")
    assert errors(predicted, "salt").max() < 1e-9 < errors(predicted).max() < 0.5


def test_a_stream_resumes(run, survey):
    run(f"stream - {FLAGS} --delay 1 --report-every 99", stdin=survey[:601])
    resumed = run("stream sea.csv --resume sea.model --out sea.model --skip 600 --delay 0")
    assert np.median(errors(resumed)) < 0.01  # each row lies past all that were learned
    assert streamrbf.load("sea.model").n_points == 700


@pytest.mark.parametrize("command", ["fit", "stream"])
def test_a_row_without_a_coordinate_is_named_or_skipped(run, survey, command):
    Path("sea.csv").write_text("".join([*survey[:30], "29,Fram,0.5,,1,1\n", *survey[30:60]]))
    refused = run(f"{command} sea.csv {FLAGS}", status=1)
    assert "line 31, column 'north': a coordinate is missing" in refused.stderr
    Path("sea.model").unlink(missing_ok=True)
    run(f"{command} sea.csv {FLAGS} --on-bad-row skip")
    assert streamrbf.load("sea.model").n_points == 59


@pytest.mark.parametrize("flag", ["--categorical ship", "--workers 2", "--classify"])
def test_flags_that_cannot_apply_are_refused(run, survey, flag):
    assert "--model interpolate" in run(f"fit sea.csv {FLAGS} {flag}", status=2).stderr

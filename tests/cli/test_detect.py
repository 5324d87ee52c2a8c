import signal
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import streamrbf
from tests.learners.novelty.streams import follow, shops


@pytest.fixture
def table():
    X = shops(600)
    X.loc[400, "c"] = 40
    X.to_csv("shops.csv", index=False)
    return X


def scores(result):
    return [float(row["anomaly_score"]) for row in result.rows]


def test_it_writes_what_the_library_says_and_draws(run, table):
    result = run("detect shops.csv --out m --plot p.png")
    model, expected = follow(table)
    assert scores(result) == expected.tolist()
    assert [i for i, row in enumerate(result.rows) if row["alarm"] == "1"] == model.alarms == [400]
    assert "line 402: 'c' (100%)." in result.stderr and "Alarms: 1." in result.stderr
    assert plt.imread("p.png").std() > 0.01
    assert "the latest at row 400" in run("info m").stdout


def test_a_resumed_run_goes_on_exactly(run, table):
    whole = run("detect shops.csv --ignore town --alarm-rate 0.01")
    first = Path("shops.csv").read_text().splitlines(keepends=True)[:301]
    early = run("detect - --ignore town --alarm-rate 0.01 --out m", stdin=first)
    assert "holds a model" in run("detect shops.csv --out m", status=1).stderr
    assert early.rows + run("detect shops.csv --resume m --skip 300 --out m").rows == whole.rows
    assert (streamrbf.load("m").n_rows, streamrbf.load("m").alarm_rate) == (600, 0.01)


def test_a_bad_row_stops_the_run_and_loses_nothing(run, table):
    table.astype({"a": object}).assign(a=[*table.a[:-1], "oops"]).to_csv("bad.csv", index=False)
    result = run("detect bad.csv --out m", status=1)
    assert "line 601, column 'a'" in result.stderr and "--skip 599" in result.stderr
    assert streamrbf.load("m").n_rows == 599
    assert len(run("detect bad.csv --on-bad-row skip").rows) == 599


def test_a_pipe_is_answered_row_by_row_and_saved_at_a_signal(start):
    process = start("-m", "streamrbf", "detect", "-", "--out", "m", "--checkpoint-every", "2")
    print("a,b", "1,2", sep="\n", file=process.stdin, flush=True)
    assert process.stdout.readline() == "a,b,anomaly_score,alarm\n"
    for line in "1,2", "2,3", "3,4":
        assert process.stdout.readline() == f"{line},0.0,0\n"
        if line != "3,4":
            print(f"{int(line[0]) + 1},{int(line[2]) + 1}", file=process.stdin, flush=True)
    assert streamrbf.load("m").n_rows == 2
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM and streamrbf.load("m").n_rows == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict m shops.csv", "Use: streamrbf detect"),
        ("stream shops.csv --resume m", "Use: streamrbf detect"),
        ("merge m m2 --out n", "AnomalyDetector"),
        ("detect shops.csv --resume other", "not an AnomalyDetector"),
        ("detect shops.csv --resume m --max-size 5", "cannot change"),
        ("detect shops.csv --ignore a,b,c,time,town,currency", "No column is left"),
    ],
)
def test_what_cannot_be_done_is_explained(run, table, command, message):
    for path in "m", "m2":
        follow(table[:20])[0].save(path)
    streamrbf.Regressor().save("other")
    assert message in run(command, status=1).stderr

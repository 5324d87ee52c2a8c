"""The commands with the default models: raw rows, late labels and classes."""

import json
import re
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrbf

AUTO = "--target rides"
CLASSIFY = "--target busy --ignore rides --classify"


@pytest.fixture
def rows():
    """Write rides.csv, whose target needs the hour and 60 stations, and return its rows."""
    rng, rows = np.random.default_rng(0), []
    for i in range(400):
        at, station = datetime(2024, 3, 1) + timedelta(hours=i), int(rng.integers(60))
        rides = 20 + 10 * np.sin(at.hour / 24 * 2 * np.pi) + 3 * (station % 2) + rng.normal()
        x = {"id": i, "at": at, "station": f"s{station}", "opens": time(6 + i % 3, 30)}
        rows.append({**x, "wait": timedelta(hours=i % 30), "rides": round(float(rides), 2)})
    pd.DataFrame(rows).to_csv("rides.csv", index=False)
    return rows


def with_classes(rows, quiet, busy):
    frame = pd.DataFrame(rows)
    return frame.assign(busy=[busy if rides > 21 else quiet for rides in frame["rides"]])


def features(row):
    return {name: value for name, value in row.items() if name != "rides"}


def column(result, name):
    return [float(row[name]) for row in result.rows]


def figure(report, name):
    return float(re.search(rf"{name}\s+([\d.]+)", report)[1])


def test_fit_uses_every_kind_and_python_takes_the_same_rows(run, rows):
    pd.DataFrame(rows).sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    result = run(f"fit shuffled.csv {AUTO} --out m")
    assert 2 * figure(result.stdout, "Regressor") < figure(result.stdout, "the mean")
    model = streamrbf.load("m")
    assert set(model.features) == {"at", "station", "opens", "wait"}
    expected = [model.predict_one(row, level=False) for row in rows]
    assert column(run("predict m rides.csv"), "rides_pred") == expected
    model.learn_one(features(rows[0]), 1.0)
    assert re.search(r"read as durations\s+wait", run("info m").stdout)


@pytest.mark.parametrize("command", ["predict m -", "score m -", "stream other.csv --resume m"])
def test_a_saved_model_names_a_stray_spelling_once(run, command):
    table = "town,y\n" + "Oslo,1\nBergen,2\n" * 5
    run("stream - --target y --model auto --out m", table)
    Path("other.csv").write_text(table + "OSLO,1\n")
    assert run(command, table + "OSLO,1\n").stderr.count("'Oslo' and 'OSLO'") == 1


def test_a_family_names_the_option(run, rows):
    assert "--model auto" in run("stream rides.csv --target rides --model rbf").stderr


def test_a_model_from_python_reads_its_columns_from_a_file(run, rows):
    frame = pd.DataFrame(rows)
    model = streamrbf.Regressor(ignore=["id"]).fit(frame.drop(columns="rides"), frame["rides"])
    model.save("m")
    frame.to_parquet("rides.parquet")
    expected = [model.predict_one(row, level=False) for row in rows]
    for data in ("rides.csv", "rides.parquet"):
        assert column(run(f"predict m {data}"), "rides_pred") == expected


@pytest.mark.parametrize("delay", [0, 24])
def test_a_delay_holds_back_labels_from_the_model_and_the_baselines(run, rows, delay):
    result = run(f"stream rides.csv {AUTO} --delay {delay} --out m")
    model, expected = streamrbf.load("m").clone(), []
    for i, row in enumerate(rows):
        expected.append(model.predict_one(features(row)))
        if i >= delay:
            model.learn_one(features(rows[i - delay]), rows[i - delay]["rides"])
    assert column(result, "rides_pred") == expected
    assert streamrbf.load("m").n_rows == len(rows) - delay
    y = np.array([row["rides"] for row in rows])
    of_last = np.abs(y[delay + 1 :] - y[: -delay - 1]).mean()
    assert f" {of_last:.4g}" in result.stderr


def test_a_delay_turns_on_late_labels_in_a_family(run, lines):
    run("stream flats.csv --target price --model ngnet --delay 5 --out m")
    assert streamrbf.load("m").late_labels


def test_resuming_equals_one_run(run, rows):
    header, *lines = Path("rides.csv").read_text().splitlines(True)
    whole = run(f"stream rides.csv {AUTO}").rows
    Path("first.csv").write_text("".join([header, *lines[:100]]))
    first = run(f"stream first.csv {AUTO} --out m").rows
    assert first + run(f"stream - {AUTO} --resume m", [header, *lines[100:]]).rows == whole


@pytest.mark.parametrize("cut", [10, 100])
def test_resuming_with_a_delay_equals_one_run(run, rows, cut):
    Path("first.csv").write_text("".join(Path("rides.csv").read_text().splitlines(True)[: cut + 1]))
    whole = run(f"stream rides.csv {AUTO} --delay 24 --interval 0.9").rows
    first = run(f"stream first.csv {AUTO} --delay 24 --interval 0.9 --out m").rows
    rest = run(f"stream rides.csv --resume m --skip {cut} --interval 0.9 --out m").rows
    assert first + rest == whole
    run("stream rides.csv --resume m --skip 400 --delay 0 --out m")
    assert streamrbf.load("m").n_rows == 400


def test_a_pipe_learns_late_columns_and_keys_as_a_file_does(run):
    records = [{"b": 0.5, "y": 1}] + [{"a": i % 3, "b": i % 2, "y": i % 3} for i in range(60)]
    Path("a.jsonl").write_text(text := "\n".join(map(json.dumps, records)))
    from_file, from_pipe = (run(f"stream {data} --target y", text) for data in ("a.jsonl", "-"))
    assert column(from_pipe, "y_pred") == column(from_file, "y_pred")
    run("stream - --target y --out m", "town,at,y\n,,1\nOslo,2024-01-01,2\n")
    assert set(streamrbf.load("m").features) == {"town", "at"}


def test_a_line_of_units_does_not_decide_the_columns_of_a_pipe(run):
    run("stream - --target y --on-bad-row skip --out m", "a,y\nkm,kW\n1,2\n3,4\n")
    assert streamrbf.load("m").categorical is None


@pytest.mark.parametrize("command", ["fit - --holdout 0", "stream -"])
@pytest.mark.parametrize("flags", ["--date-format %d/%m/%Y", ""])
def test_a_model_keeps_how_its_table_was_read(run, command, flags):
    table = ["day,a,y\n", *(f"{13 + i % 9}/02/2024,{i},{i}\n" for i in range(30))]
    run(f"{command} --target y --missing -999 {flags} --out m", table)
    run("stream - --resume m --out m", "day,a,y\n2024-02-20,1,1\n")
    expected = streamrbf.load("m").predict_one(
        {"day": datetime(2024, 2, 1), "a": None}, level=False
    )
    assert column(run("predict m -", "day,a\n01/02/2024,-999\n"), "y_pred") == [expected]


@pytest.mark.parametrize(
    ("layout", "flags", "how"),
    [
        (lambda frame: frame, "", "the latest by 'at'"),
        (lambda frame: frame[::-1], "", "the latest by 'at'"),
        (lambda frame: frame.sort_values(["opens", "at"]), "", "the latest by 'at'"),
        (lambda frame: frame, "--ignore at", "the latest by 'at'"),
        (lambda frame: frame.assign(at=1, year=frame["id"] // 8), "", "the latest by 'year'"),
        (lambda frame: frame.sample(frac=1, random_state=0), "", "drawn at random"),
    ],
)
def test_fit_holds_out_the_latest_of_rows_in_time_order(run, rows, layout, flags, how):
    frame = pd.DataFrame(rows[:40]).assign(rides=[0] * 32 + [5] * 8)
    layout(frame).to_csv("rides.csv", index=False)
    report = run(f"fit rides.csv {AUTO} {flags} --out m").stdout
    assert f"8 held-out rows, {how}" in report
    assert (figure(report, "the mean") == 5) == ("latest" in how)


def test_a_pipe_may_hold_text_of_many_values(run):
    table = ["x,y\n", *(f"order-{i},1\n" for i in range(99))]
    assert len(run("stream - --target y --model auto", table).rows) == 99


def test_an_ambiguous_date_is_not_skipped_as_a_bad_row(run):
    table = "day,y\n01/01/2024,1\n01/02/2024,2\n"
    command = "stream - --target y --model auto --on-bad-row skip"
    assert "--date-format" in run(command, table, status=1).stderr
    assert len(run(f"{command} --date-format %d/%m/%Y", table).rows) == 2


# Uncertainty and health.


@pytest.mark.parametrize("command", ["predict m rides.csv", f"stream rides.csv {AUTO}"])
def test_quantiles_agree_with_the_interval(run, rows, command):
    run(f"fit rides.csv {AUTO} --holdout 0 --out m")
    result = run(f"{command} --interval 0.5 --quantile 0.75 --quantile 0.1")
    assert list(result.rows[0])[-2:] == ["rides_q0.75", "rides_q0.1"]
    assert column(result, "rides_q0.75") == pytest.approx(column(result, "rides_upper"))
    gaps = np.subtract(column(result, "rides_lower"), column(result, "rides_q0.1"))
    assert gaps.min() >= 0 < np.median(gaps)  # Early on, both may be held at zero.


def test_health_is_reported_as_json_lines(run, rows):
    result = run(f"stream rides.csv {AUTO} --delay 10 --report-every 150")
    reports = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    assert [(r["rows"], r["waiting"]) for r in reports] == [(150, 10), (300, 10)]
    assert 0 < reports[-1]["error"] < reports[-1]["naive_error"]


def test_score_measures_what_predict_writes(run, rows):
    run(f"fit rides.csv {AUTO} --holdout 0 --out m")
    report = run("score m rides.csv --interval 0.8").stdout
    written = run("predict m rides.csv --interval 0.8")
    y, said, lower, upper = (
        np.array(column(written, f"rides{end}")) for end in ("", "_pred", "_lower", "_upper")
    )
    assert figure(report, "Regressor") == pytest.approx(np.mean((y - said) ** 2) ** 0.5, rel=1e-3)
    assert figure(report, "these rows") == pytest.approx(y.std(), rel=1e-3)
    assert figure(report, "80%") == pytest.approx(100 * np.mean((lower <= y) & (y <= upper)), 1e-2)
    assert re.search(r"importance\s+\S+\s+at ", report)


def test_score_takes_several_targets_with_gaps_and_needs_a_label(run, lines):
    run("fit flats.csv --target price,floor --model ngnet --holdout 0 --out m")
    table = "town,area,floor,price\nOslo,50,,3\nOslo,60,,\nOslo,70,2,5\n"
    report = run("score m -", table).stdout
    assert "on 2 rows" in report
    assert figure(report, "price +baseline: the mean of these rows") == 1
    assert "No row" in run("score m -", "town,area,price\nOslo,1,\n", status=1).stderr
    assert "no column 'price'" in run("score m -", "town,area\nOslo,1\n", status=1).stderr


# Classes.


@pytest.mark.parametrize("classes", [("none", "=high"), (0, 1), (False, True), ("007", "7")])
def test_classes_come_back_as_they_went_in(run, rows, classes):
    with_classes(rows[:150], *classes).to_csv("busy.csv", index=False)
    run(f"fit busy.csv {CLASSIFY} --holdout 0 --out m")
    learned = streamrbf.load("m").classes
    assert set(map(repr, learned)) == set(map(repr, classes))
    written = run("predict m busy.csv").rows
    assert np.mean([row["busy_pred"] == row["busy"] for row in written]) > 0.8
    assert all(0.5 <= float(row["busy_proba"]) <= 1 for row in written)
    assert "'=high" in run("predict m busy.csv").stdout or "=high" not in classes


@pytest.mark.parametrize("classes", [("0", "1"), (0, 1), (False, True)])
def test_json_lines_keep_the_type_of_a_class(run, classes):
    table = [json.dumps({"x": i % 2, "y": classes[i % 2]}) + "\n" for i in range(40)]
    first, *_, last = run("stream - --target y --classify --out m", table).rows
    assert (first["y_pred"], first["y_proba"], last["y_pred"]) == ("", "", last["y"])
    assert repr(streamrbf.load("m").classes) == repr(classes)


def test_reports_follow_a_classifier(run, rows):
    with_classes(rows, "quiet", "busy").to_csv("busy.csv", index=False)
    report = run(f"fit busy.csv {CLASSIFY} --out m").stdout
    assert 2 * figure(report, "Classifier") < figure(report, "commonest class")
    wrong = np.mean([row["busy_pred"] != row["busy"] for row in run("predict m busy.csv").rows])
    assert figure(run("score m busy.csv").stdout, "Classifier") == pytest.approx(wrong, rel=1e-3)
    assert re.search(r"classes\s+(busy, quiet|quiet, busy)", run("info m").stdout)
    streamed = run(f"stream busy.csv {CLASSIFY} --resume m")
    wrong = np.mean([row["busy_pred"] != row["busy"] for row in streamed.rows[1:]])
    assert figure(streamed.stderr, "Classifier") == pytest.approx(wrong, rel=1e-3)
    assert "no --interval" in run("predict m busy.csv --interval 0.9", status=1).stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit flats.csv --target town --out m", 1, "--classify"),
        ("stream flats.csv --target price --set n_units=3", 1, "It needs --model ngnet."),
        ("stream flats.csv --target town", 1, "--classify"),
        ("stream flats.csv --target town --classify --model rbf", 2, "cannot --classify"),
        ("stream flats.csv --target town,floor --classify", 1, "one target"),
        ("fit flats.csv --target price --classify --out m", 1, "limit of 200"),
        ("stream flats.csv --resume flats.model --classify", 1, "cannot resume"),
        ("stream flats.csv --resume flats.model --model auto", 1, "cannot resume"),
    ],
)
def test_a_mistake_gets_a_message(run, fitted, command, status, message):
    assert message in run(command, status=status).stderr


# In parallel.


@pytest.mark.parametrize("flags", [f"{AUTO} --ignore busy", CLASSIFY])
@pytest.mark.parametrize("way", ["merge", "cluster"])
def test_shards_give_a_model_that_beats_its_baseline(run, rows, flags, way):
    from streamrbf.cli.cluster import local_cluster

    frame = with_classes(rows, 0, 1)
    for i in range(2):
        frame[i::2].to_csv(f"part{i}.csv", index=False)
    if way == "merge":
        for i in range(2):
            run(f"fit part{i}.csv {flags} --holdout 0 --out {i}.model")
        run("merge 0.model 1.model --out m")
    else:
        with local_cluster(1, processes=False, protocol="tcp") as cluster:
            fit = run(f"fit part*.csv {flags} --scheduler {cluster.scheduler_address} --out m")
        assert "80 held-out rows, the latest by 'at'" in fit.stdout
    model, report = streamrbf.load("m"), run("score m part*.csv").stdout
    assert (model.n_rows, getattr(model, "classes", (0, 1))) == (400, (0, 1))
    assert 2 * figure(report, type(model).__name__) < figure(report, "these rows")

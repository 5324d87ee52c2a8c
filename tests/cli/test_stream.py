import csv
import os
import re
import signal
import sys
from pathlib import Path

import pytest

import streamrbf

SCRIPTS = Path(__file__).parents[2] / "scripts"
FLAGS = "--target price --model ngnet"

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def predictions(result):
    return [row["price_pred"] for row in result.rows]


def test_each_row_is_predicted_and_then_learned(run, lines):
    lines[5] = lines[5].rpartition(",")[0] + ",\n"
    result = run(f"stream - {FLAGS} --out m", lines)
    model, expected = streamrbf.NGnetRegressor(categorical=("town",)), []
    for row in csv.DictReader(lines):
        x = {"town": row["town"], "area": float(row["area"]), "floor": float(row["floor"])}
        expected.append(repr(model.predict_one(x)))
        if row["price"]:
            model.learn_one(x, float(row["price"]))
    assert predictions(result) == expected
    assert "Read 300 rows, learned 299." in result.stderr
    assert streamrbf.load("m").n_rows == 299


def test_the_summary_gives_the_errors_of_what_was_written(run):
    result = run("stream - --target y --model ngnet", "x,y\n1,1\n2,3\n3,8\n")
    errors = [abs(float(row["y"]) - float(row["y_pred"])) for row in result.rows[1:]]
    shown = [float(line.split()[-2]) for line in result.stderr.splitlines()[-3:]]
    assert shown == pytest.approx([sum(errors) / 2, (2 + 6) / 2, (2 + 5) / 2], rel=1e-3)


@pytest.mark.parametrize("cut", [2, 60])
@pytest.mark.parametrize(
    "flags",
    [FLAGS, "--target price,floor --model ngnet", "--target price --model rbf --set seed=3"],
)
def test_stopping_and_resuming_equals_one_run(run, lines, flags, cut):
    lines = [lines[0], "0000,2024-03-01,Oslo,,,5\n", *lines[2:120]]
    flags += " --interval 0.9"
    whole = run(f"stream - {flags}", lines).rows
    first = run(f"stream - {flags} --out m", lines[:cut]).rows
    second = run(f"stream - {flags} --resume m", lines[:1] + lines[cut:]).rows
    assert first + second == whole


@pytest.mark.parametrize("bad", ["1,2024-01-01,Oslo,5O,1,3\n", "1,2024\n", '1,"a"b,Oslo,5,1,3\n'])
def test_a_bad_row_saves_and_stops_or_is_skipped(run, lines, bad):
    clean = predictions(run(f"stream flats.csv {FLAGS}"))
    Path("dirty.csv").write_text("".join([*lines[:101], bad, *lines[101:]]), "utf-8")

    skipped = run(f"stream dirty.csv {FLAGS} --on-bad-row skip")
    assert "Skipped dirty.csv, line 102" in skipped.stderr
    assert predictions(skipped) == clean

    stopped = run(f"stream dirty.csv {FLAGS} --out m", status=1)
    assert "Error: dirty.csv, line 102" in stopped.stderr
    assert "--skip 100." in stopped.stderr
    assert (
        predictions(stopped) + predictions(run("stream flats.csv --resume m --skip 100")) == clean
    )


def test_bytes_that_are_not_text_save_and_stop(run, lines):
    Path("dirty.csv").write_bytes("".join(lines * 10).encode() + b"\xfc\n")
    result = run(f"stream dirty.csv {FLAGS} --on-bad-row skip --out m", status=1)
    assert "dirty.csv is not utf-8 text" in result.stderr
    assert streamrbf.load("m").n_rows == len(result.rows) > 2000


def test_a_pipe_may_start_with_a_bad_row(run, lines):
    result = run(f"stream - {FLAGS} --on-bad-row skip", [lines[0], "1,2\n", *lines[1:]])
    assert predictions(result) == predictions(run(f"stream flats.csv {FLAGS}"))


def test_json_lines_may_bring_the_target_late(run):
    rows = run("stream - --target y --model ngnet --out m", '{"x": 1}\n{"y": 5, "x": 2}\n').rows
    assert [(row["x"], row["y"]) for row in rows] == [("1", ""), ("2", "5")]
    assert streamrbf.load("m").n_rows == 1


def test_json_lines_take_a_list_of_targets(run):
    [row] = run("stream - --target a,b --model ngnet", '{"x": 1, "a": 2}\n').rows
    assert list(row) == ["x", "a", "b", "a_pred", "b_pred"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1O,1\n"] + ["2,2\n"] * 20, "line 2, column 'x': '1O' is not a number"),
        ([f"order-{i},1\n" for i in range(99)], "'x' holds text with over 50 values"),
    ],
)
def test_a_pipe_whose_first_row_misleads_is_stopped(run, rows, message):
    assert message in run("stream - --target y --model ngnet", ["x,y\n", *rows], status=1).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model kernel", "cannot resume a saved NGnetRegressor"),
        ("--set seed=4", "has seed=0"),
        ("--target area", "predicts 'price', not 'area'"),
        ("--ignore area", "cannot change how it treats 'area'"),
        ("--categorical floor", "cannot change how it treats 'floor'"),
    ],
)
def test_flags_cannot_contradict_a_resumed_model(run, fitted, flags, message):
    assert message in run(f"stream flats.csv --resume flats.model {flags}", status=1).stderr


def test_skipping_more_than_the_input_is_pointed_out(run, fitted):
    command = "stream flats.csv --resume flats.model --skip"
    assert "which has only 300 rows" in run(f"{command} 301").stderr
    assert "only" not in run(f"{command} 300").stderr


@posix_only
def test_a_model_never_takes_the_place_of_a_pipe(run, lines):
    os.mkfifo("pipe")
    assert "not an ordinary file" in run(f"stream flats.csv {FLAGS} --out pipe", status=1).stderr
    assert Path("pipe").is_fifo()


def test_a_run_that_learns_nothing_leaves_an_old_model_alone(run, fitted):
    before = Path("flats.model").read_bytes()
    result = run(f"stream - {FLAGS} --out flats.model --overwrite", "x,price\n1,\n", status=1)
    assert "No row has a target" in result.stderr
    assert Path("flats.model").read_bytes() == before


@posix_only
def test_a_live_pipe_is_answered_row_by_row_and_ctrl_c_saves(start, run, lines):
    process = start(SCRIPTS / "stream.py", "-", *FLAGS.split(), "--out", "m")
    process.stdin.write(lines[0])
    output = []
    for line in lines[1:21]:
        process.stdin.write(line)
        process.stdin.flush()
        output += [process.stdout.readline() for _ in range(1 if output else 2)]
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    output += run("stream flats.csv --resume m --skip 20").stdout.splitlines(True)[1:]
    assert "".join(output) == run(f"stream flats.csv {FLAGS}").stdout


@posix_only
def test_sigterm_stops_between_rows_though_nobody_reads(start, run, lines):
    Path("many.csv").write_text("".join(lines * 7), "utf-8")
    process = start("-m", "streamrbf", "stream", "many.csv", *FLAGS.split(), "--out", "m")
    output = [process.stdout.readline() for _ in range(200)]
    process.terminate()
    assert process.wait() == 143
    output += process.stdout.readlines()
    [n_read] = re.findall(r"--skip (\d+)", process.stderr.read())
    output += run(f"stream many.csv --resume m --skip {n_read}").stdout.splitlines(True)[1:]
    assert "".join(output) == run(f"stream many.csv {FLAGS}").stdout


@posix_only
def test_a_kill_at_any_moment_leaves_a_whole_checkpoint(start, run, lines):
    Path("many.csv").write_text("".join(lines * 2), "utf-8")
    flags = [*FLAGS.split(), "--checkpoint-every", "1", "--out", "m"]
    process = start("-m", "streamrbf", "stream", "many.csv", *flags)
    for n_written in range(-1, 15):
        process.stdout.readline()
        if n_written > 1:  # What a frozen process has on disk is what a kill would leave.
            process.send_signal(signal.SIGSTOP)
            assert streamrbf.load("m").n_rows >= n_written
            process.send_signal(signal.SIGCONT)
    process.kill()
    process.wait()
    n_learned = streamrbf.load("m").n_rows
    resumed = run(f"stream many.csv --resume m --skip {n_learned}")
    assert predictions(resumed) == predictions(run(f"stream many.csv {FLAGS}"))[n_learned:]


@posix_only
def test_a_full_disk_leaves_the_last_checkpoint_whole(start, run, lines):
    run(f"stream flats.csv {FLAGS} --out m")
    before = Path("m").read_bytes()
    limited = (
        "import resource; from streamrbf.cli import main; "
        f"resource.setrlimit(resource.RLIMIT_FSIZE, [{len(before) // 2}] * 2); main()"
    )
    flags = ["--resume", "m", "--out", "m", "--checkpoint-every", "10"]
    process = start("-c", limited, "stream", "flats.csv", *flags)
    _, messages = process.communicate()
    assert process.returncode == 1
    assert "Error: m: File too large. The model was not saved" in messages
    assert Path("m").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["flats.csv", "m"]


@posix_only
def test_unbuffered_output_that_is_cut_short_is_an_error(start, run, lines):
    room = len(run(f"stream flats.csv {FLAGS}").stdout_bytes) - 5
    limited = (
        "import os, resource; from streamrbf.cli import main; "
        "os.dup2(os.open('out', os.O_WRONLY | os.O_CREAT), 1); "
        f"resource.setrlimit(resource.RLIMIT_FSIZE, [{room}] * 2); main()"
    )
    process = start("-uc", limited, "stream", "flats.csv", *FLAGS.split())
    assert "Error: File too large" in process.communicate()[1]
    assert process.returncode == 1

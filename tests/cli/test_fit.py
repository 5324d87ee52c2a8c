import re
import sys
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import streamrbf


def rmse(report, name):
    return float(re.search(rf"{name}\s+([\d.]+)", report)[1])


def predictions(run, model, data="flats.csv", stdin=None):
    return [float(row["price_pred"]) for row in run(f"predict {model} {data}", stdin).rows]


def write_parts(lines, suffix):
    Path("parts").mkdir()
    for i in range(3):
        path = Path(f"parts/{i}.csv")
        path.write_text("".join([lines[0], *lines[1 + 100 * i : 101 + 100 * i]]), "utf-8")
        if suffix == "parquet":
            pq.write_table(pyarrow.csv.read_csv(path), path.with_suffix(".parquet"))


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--model rbf", "RBFRegressor"),
        ("--model ngnet", "NGnetRegressor"),
        ("--model kernel", "KernelRegressor"),
    ],
)
def test_fit_beats_its_baselines_and_saves_a_model_of_all_rows(run, lines, flag, name):
    result = run(f"fit flats.csv --target price {flag} --out m")
    assert "60 held-out rows" in result.stdout
    linear = rmse(result.stdout, "linear regression")
    assert 2 * rmse(result.stdout, name) < linear < rmse(result.stdout, "the mean")
    assert "'id' (identifiers), 'day' (dates or times)" in result.stderr
    model = streamrbf.load("m")
    assert (type(model).__name__, model.n_rows, model.targets) == (name, 300, ("price",))
    assert re.search(
        rf"model\s+{name}\s+rows learned\s+300\s+targets\s+price", run("info m").stdout
    )


def test_python_takes_the_files_rows_as_they_are(run, fitted):
    model, frame = streamrbf.load("flats.model"), pd.read_csv("flats.csv")
    assert set(model.features) == {"town", "area", "floor"}
    expected = predictions(run, "flats.model")
    assert model.predict_many(frame).tolist() == pytest.approx(expected)
    row = frame.to_dict("records")[0]
    assert model.predict_one(row) == expected[0]
    price = row.pop("price")
    model.learn_one(row, price)
    assert set(model.features) == {"town", "area", "floor"}


def test_a_category_of_whole_numbers_may_be_saved_with_a_point(run, lines):
    frame = pd.read_csv("flats.csv").astype({"floor": float})
    frame.to_csv("points.csv", index=False)
    run("fit points.csv --target price --categorical floor --model ngnet --holdout 0 --out m")
    expected = predictions(run, "m", "points.csv")
    assert predictions(run, "m", "flats.csv") == expected
    assert streamrbf.load("m").predict_many(frame).tolist() == pytest.approx(expected)
    assert run("predict m points.csv").stderr == ""


def test_columns_and_parameters_can_be_chosen(run, lines):
    flags = "--columns area --categorical floor --set n_units=3 --set track_level=false --holdout 0"
    assert run(f"fit flats.csv --target PRICE --model ngnet {flags} --out m").stdout == ""
    model = streamrbf.load("m")
    assert (set(model.features), model.categorical) == ({"area", "floor"}, ("floor",))
    assert (model.n_units, model.track_level, model.targets) == (3, False, ("price",))


def test_several_targets_with_gaps(run, lines):
    lines[1:3] = ["1,2024-01-01,Oslo,50,,\n", "2,2024-01-01,Oslo,50,3,\n"]
    result = run("fit - --target price --target floor --model ngnet --holdout 0 --out m", lines)
    assert "for want of a target: 1." in result.stderr
    assert streamrbf.load("m").n_rows == 299
    assert {"price_pred", "floor_pred"} <= set(run("predict m flats.csv").rows[0])


def test_columns_that_turn_out_empty_or_varied_are_left_out(run, monkeypatch):
    monkeypatch.setattr("streamrbf.cli.tables.table.SAMPLE_ROWS", 5)
    rows = ["x,blank,note,y\n", *(f"{i},,n{i},{i}\n" for i in range(60))]
    result = run("fit - --target y --model ngnet --holdout 0 --out m", rows)
    assert "'blank' (empty), 'note' (text with over 50 values)" in result.stderr
    assert streamrbf.load("m").features == ("x",)


def test_names_are_not_taken_as_markup(run):
    rows = ["x,[/b]y:smile:\n", *(f"{i},{i}\n" for i in range(20))]
    assert "[/b]y:smile:" in run("fit - --target [/b]y:smile: --model ngnet --out m", rows).stdout
    assert "[/b]y:smile:" in run("info m").stdout


def test_values_that_look_alike_are_pointed_out(run, lines):
    lines[-1] = "1,2024-01-01,oslo,50,1,3\n"
    result = run("fit - --target price --model ngnet --holdout 0 --out m", lines)
    assert "'Oslo' and 'oslo' count as different values" in result.stderr


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_pattern_fits_like_one_file(run, lines, fitted, suffix):
    write_parts(lines, suffix)
    result = run(f"fit parts/*.{suffix} --target price --model ngnet --out m")
    assert result.stdout == fitted.stdout
    assert predictions(run, "m") == predictions(run, "flats.model")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "flats.csv --target cost",
            "Its columns are 'id', 'day', 'town', 'area', 'floor', 'price'",
        ),
        ("flats.csv --target town", "line 2, column 'town': 'Zürich' is not"),
        ("flats.csv --target price --ignore town,area,floor", "No column is left"),
        ("flats.csv --target price --set units=3", "no parameter 'units'. It has"),
        ("flats.csv --target price --set n_units=-3", "n_units"),
        ("flats.csv --target price --set seed", "NAME=VALUE"),
        ("flats.csv --target price --out flats.csv", "would overwrite an input"),
        ("flats.csv --target price --out nowhere/m", "there is no folder nowhere"),
        ("flat.csv --target price", "No file is named flat.csv"),
        (". --target price", "is a folder"),
        ("- --target y", "has a header but no rows"),
    ],
)
def test_a_mistake_gets_a_message_and_no_model(run, lines, arguments, message):
    assert message in run(f"fit --model ngnet --out m {arguments}", "x,y\n", status=1).stderr
    assert not Path("m").exists()
    assert Path("flats.csv").read_text("utf-8") == "".join(lines)


def test_a_missing_extra_is_named(run, lines, monkeypatch):
    monkeypatch.delitem(sys.modules, "streamrbf.cli.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    result = run("fit flats.csv --target price --model ngnet --workers 1 --out m", status=1)
    assert "pip install '.[dask]'" in result.stderr


def test_fit_on_local_workers(run, lines):
    write_parts(lines, "parquet")
    result = run("fit parts/*.parquet --target price --model ngnet --workers 1 --out m")
    assert 2 * rmse(result.stdout, "NGnetRegressor") < rmse(result.stdout, "linear regression")
    model = streamrbf.load("m")
    assert (model.n_rows, model.targets, model.categorical) == (300, ("price",), ("town",))


def test_fit_on_a_running_cluster(run, lines):
    from streamrbf.cli.cluster import local_cluster

    write_parts(lines, "csv")
    with local_cluster(1, processes=False, protocol="tcp") as cluster:
        flags = f"--model ngnet --holdout 0 --scheduler {cluster.scheduler_address}"
        run(f"fit parts/*.csv --target price,floor {flags} --out m")
    model = streamrbf.load("m")
    assert (model.n_rows, set(model.targets)) == (300, {"price", "floor"})


def test_merge_joins_the_models_of_shards(run, lines):
    write_parts(lines, "csv")
    for i in range(3):
        flags = f"--model ngnet --holdout 0 --missing {-900 - i}"
        run(f"fit parts/{i}.csv --target price {flags} --out {i}.model")
    run("merge 0.model 1.model 2.model --out m")
    merged = streamrbf.merge([streamrbf.load(f"{i}.model") for i in range(3)])
    expected = merged.predict_many(pd.read_csv("flats.csv")).tolist()
    assert predictions(run, "m") == pytest.approx(expected)
    assert predictions(run, "m", "-", "town,area,floor\nOslo,-902,1\n") == [
        merged.predict_one({"town": "Oslo", "floor": 1}, level=False)
    ]
    assert "at least two" in run("merge 0.model --out m", status=2).stderr


def test_fit_skips_bad_rows_when_asked(run, lines, fitted):
    dirty = [lines[0], ",,,m²,,€\n", *lines[1:50], "1,2\n", *lines[50:]]
    command = "fit - --target price --model ngnet --holdout 0 --out m"
    assert "line 2, column 'area'" in run(command, dirty, status=1).stderr
    assert run(f"{command} --on-bad-row skip", dirty).stderr.count("Skipped") == 2
    assert predictions(run, "m") == predictions(run, "flats.model")

from pathlib import Path

import numpy as np
import pytest

import streamrbf

SCRIPTS = Path(__file__).parents[2] / "scripts"


def test_the_input_is_kept_as_it_was_and_predictions_follow(run, lines, fitted):
    output = run("predict flats.model flats.csv").stdout.splitlines()
    assert output[0].endswith(",price_pred")
    assert [line.rpartition(",")[0] + "\n" for line in output] == lines


def test_columns_are_matched_by_name(run, fitted):
    result = run("predict flats.model -", 'note, FLOOR ,Area,town\n"a, ""b""\nc",2,NA,Oslo\n')
    [row] = result.rows
    assert (row["note"], row["Area"]) == ('a, "b"\nc', "NA")
    expected = streamrbf.load("flats.model").predict_one({"floor": 2, "town": "Oslo"})
    assert float(row["price_pred"]) == expected


def test_decimal_commas_give_the_output_of_a_clean_file(run, lines, fitted):
    german = [line.replace(",", ";").replace(".", ",") for line in lines]
    assert run("predict flats.model -", german).stdout == run("predict flats.model -", lines).stdout


def test_among_decimal_commas_only_numbers_are_respelled(run, fitted):
    german = [
        "town;area;floor;rooms;code;price\n",
        "Oslo;50,5;true;1,2;1.200;1.200\n",
        "Oslo;1.050;false;hall;1.300;900,5\n",
        "Oslo;60;2;attic;1.400;\n",
    ]
    assert [list(row.values())[1:-1] for row in run("predict flats.model -", german).rows] == [
        ["50.5", "true", "1,2", "1.200", "1200"],
        ["1050", "false", "hall", "1.300", "900.5"],
        ["60", "2", "attic", "1.400", ""],
    ]


def test_json_booleans_keep_their_spelling(run, fitted):
    record = '{"town": "Oslo", "area": 50, "floor": 1, "lift": true}'
    assert run("predict flats.model -", record).rows[0]["lift"] == "true"


def test_a_category_is_known_however_its_accents_are_saved(run, fitted):
    result = run("predict flats.model -", "town,area,floor\nZürich,50,1\nZu\u0308rich,50,1\n")
    composed, decomposed = result.rows
    assert (decomposed["town"], result.stderr) == ("Zu\u0308rich", "")
    model = streamrbf.load("flats.model")
    in_python = model.predict_one({"town": "Zu\u0308rich", "area": 50, "floor": 1})
    assert float(composed["price_pred"]) == float(decomposed["price_pred"]) == in_python


def test_intervals_hold_about_their_share(run, fitted):
    rows = run("predict flats.model flats.csv --interval 0.8").rows
    inside = [float(r["price_lower"]) < float(r["price"]) < float(r["price_upper"]) for r in rows]
    assert 0.65 < np.mean(inside) < 0.97


def test_the_level_is_left_out(run, lines):
    run("stream flats.csv --target price --model ngnet --out m")
    model, x = streamrbf.load("m"), {"town": "Oslo", "area": 50.0, "floor": 1.0}
    [row] = run("predict m -", "town,area,floor\nOslo,50,1\n").rows
    assert float(row["price_pred"]) == model.predict_one(x, level=False) != model.predict_one(x)


def test_a_model_fitted_on_an_array_reads_columns_named_by_number(run):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = streamrbf.NGnetRegressor().fit(X, X[:, 0])
    model.save("m")
    [row] = run("predict m -", "1,0\n0.5,0.25\n").rows
    assert float(row["y_pred"]) == model.predict_one({0: 0.25, 1: 0.5})


def test_the_first_unseen_category_is_pointed_out(run, fitted):
    result = run("predict flats.model -", "town,area,floor\nOslo,1,1\n,1,1\noslo,1,1\nRome,1,1\n")
    [message] = result.stderr.splitlines()
    assert "line 4, column 'town': the model has not seen 'oslo'" in message


def test_an_earlier_prediction_is_kept(run, fitted):
    once = run("predict flats.model flats.csv").stdout
    row = run("predict flats.model -", once).rows[0]
    assert row["price_pred"] == row["price_pred_2"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ("flats.model -", "town,size,floor\nOslo,1,2\n", "lacks 'area'"),
        ("flats.model -", "town,area,floor\nOslo,big,2\n", "line 2, column 'area': 'big'"),
        ("flats.csv flats.model", "", "flats.csv"),
    ],
)
def test_a_mistake_gets_a_message(run, fitted, arguments, stdin, message):
    assert message in run(f"predict {arguments}", stdin, status=1).stderr


def test_a_reader_that_leaves_ends_it_quietly(start, lines, fitted):
    Path("many.csv").write_text("".join(lines * 30), "utf-8")
    process = start(SCRIPTS / "predict.py", "flats.model", "many.csv")
    assert process.stdout.readline().endswith("price_pred\n")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


def test_cells_and_names_are_copied_exactly(run, fitted):
    table = ["town, area,floor, =1+1", "Oslo, 50,***, =2+2"]
    output = run("predict flats.model - --missing *** --exact-text", "\n".join(table)).stdout
    assert [line.rpartition(",")[0] for line in output.splitlines()] == table


@pytest.mark.parametrize("command", ["predict flats.model -", "stream - --resume flats.model"])
def test_formulas_are_defused(run, fitted, command):
    table = "town,area,floor,price,=a,b,c,d,e\nOslo,-5e1,+1,-,=2+2, @SUM(1),-1+2,a=b,\t+x\n"
    header, row = run(command, table).stdout.splitlines()
    assert header == "town,area,floor,price,'=a,b,c,d,e,price_pred"
    assert row.rpartition(",")[0] == "Oslo,-5e1,+1,-,'=2+2, @SUM(1),'-1+2,a=b,'\t+x"
    assert "'" not in run(f"{command} --exact-text", table).stdout

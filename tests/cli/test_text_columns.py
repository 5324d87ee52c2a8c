"""The commands on words, tags and wide rows of numbers."""

import numpy as np
import pandas as pd
import pytest

import streamrbf
from tests.texts import reviews


def predictions(result):
    return np.array([float(row["y_pred"]) for row in result.rows])


@pytest.mark.parametrize("command", ["fit", "stream"])
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_words_and_tags_are_read_as_in_python(run, command, name):
    X, y = reviews(400)
    X.assign(y=y).to_json("rows.jsonl", orient="records", lines=True, double_precision=15)
    X.assign(y=y).to_parquet("rows.parquet")
    assert "lists of text: 'tags'" in run(f"{command} {name} --target y --out m").stderr
    result = run(f"predict m {name}")
    expected = streamrbf.load("m").predict_many(X, level=False)
    assert predictions(result) == pytest.approx(expected, abs=1e-4)
    assert np.std(expected - y) < 0.5 * np.std(y)

    pd.DataFrame(result.rows)[list(X)].to_csv("copy.csv", index=False)  # the lists are JSON
    assert predictions(run("predict m copy.csv")) == pytest.approx(expected, abs=1e-4)
    X.assign(tags="new").to_csv("copy.csv", index=False)
    assert "not a list of text" in run("predict m copy.csv", status=1).stderr


def test_an_embedding(run):
    random = np.random.default_rng(0)
    y = random.normal(size=100)
    X = (np.outer(y, random.normal(size=520)) + random.normal(size=(100, 520))).round(3)
    pd.DataFrame(X).assign(y=y).to_csv("wide.csv", index=False)
    run("fit wide.csv --target y --out m")
    run("stream wide.csv --resume m --out resumed")
    assert np.std(predictions(run("predict resumed wide.csv")) - y) < 0.4

    model = streamrbf.Regressor().fit(X, y)
    model.save("array")
    expected = model.predict_many(X, level=False)
    assert predictions(run("predict array wide.csv")) == pytest.approx(expected, abs=1e-4)
    assert "no column of numbers" in run("predict m -", ["a\n", "text\n"], status=1).stderr

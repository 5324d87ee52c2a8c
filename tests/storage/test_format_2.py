"""Files and pickles of format 2, which every release must open. Never write them again."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

import streamrbf
from tests.fixtures.format_2.streams import answers

FOLDER = Path(__file__).parents[1] / "fixtures" / "format_2"
ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))


@pytest.mark.parametrize("stored_as", ["file", "pickle", "pipeline"])
@pytest.mark.parametrize("name", ANSWERS)
def test_it_opens_whole_and_learns_on_as_well(name, stored_as):
    alone, pipeline = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    opened = streamrbf.load(FOLDER / f"{name}.model")
    model = {"file": opened, "pickle": alone, "pipeline": pipeline[-1]}[stored_as]
    expected = ANSWERS[name]
    found = answers(model, name, expected["rows"])
    for key in "rows", "features", "waiting":
        assert found[key] == expected[key]
    for key in "function", "next", "health_error":
        assert found[key] == pytest.approx(expected[key], rel=1e-6)
    assert found.get("width", 0) == pytest.approx(expected.get("width", 0), rel=0.1)
    assert found["error"] <= 1.05 * expected["error"]


def test_an_estimator_for_scikit_learn_opens():
    estimator, rows, expected = pickle.loads((FOLDER / "sklearn.pickle").read_bytes())
    assert estimator.predict(pd.DataFrame(rows)) == pytest.approx(expected, rel=1e-6)


def test_all_nine_classes_are_stored():
    assert len({name.split("-")[0] for name in ANSWERS}) == 9

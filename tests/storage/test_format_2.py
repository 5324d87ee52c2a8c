"""Files and pickles of format 2, which every release must open. Never write them again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf.storage import format_2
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


def test_rows_that_only_the_trees_had_are_kept_and_are_nobodys_neighbours():
    with np.load(FOLDER / "Regressor-fitted.model") as file:
        old = dict(file)
    slots = np.roll(np.arange(100, 200), 30)  # the newest rows, in a ring that has wrapped
    for name in "window.x", "codes", "window.y", "window.weight", "residual":
        axis = int(name in ("window.x", "codes"))
        old[f"neighbours.{name}"] = old[f"neighbours.{name}"].take(slots, axis)
    old |= {"neighbours.window.count": np.array(100), "neighbours.window.next_slot": np.array(30)}
    model, found = streamrbf.load(FOLDER / "Regressor-fitted.model"), []
    pipeline = model._pipeline
    rows = pipeline.stream.window.rows()
    for count in 0, 200:
        arrays = old | {"tables.window.count": np.array(count)}
        pipeline.load_arrays(format_2.upgrade(arrays, "Regressor", 32), *pipeline.shape)
        found.append([pipeline.learners[3].predict_rows(rows.x)[0], pipeline.stream.window.count])
    np.testing.assert_array_equal(found[0][0], found[1][0])
    assert (found[0][1], found[1][1]) == (100, 200)
    window = pipeline.stream.window
    np.testing.assert_equal(window.rows(), rows)
    residual = pipeline.learners[2].state.residual[window.oldest_first()]
    np.testing.assert_allclose(residual, old["tables.residual"][:200], atol=1e-9)


def test_an_estimator_for_scikit_learn_opens():
    estimator, rows, expected = pickle.loads((FOLDER / "sklearn.pickle").read_bytes())
    assert estimator.predict(pd.DataFrame(rows)) == pytest.approx(expected, rel=1e-6)


def test_all_nine_classes_are_stored():
    assert len({name.split("-")[0] for name in ANSWERS}) == 9

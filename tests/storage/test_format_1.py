"""Files of format 1, which every release must open. Never write them again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import streamrbf
from tests.fixtures.format_1.streams import answers
from tests.support import FAMILY_CLASSES

FOLDER = Path(__file__).parents[1] / "fixtures" / "format_1"
EXPECTED = json.loads((FOLDER / "predictions.json").read_text("utf-8"))
ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))
ROW = {"a": 0.3, 7: -0.4, "colour": "red"}


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_predicts_and_goes_on_learning(name):
    path = FOLDER / name
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else streamrbf.load(path)
    assert (model.n_rows, model.features) == (EXPECTED[name]["rows"], tuple(ROW))
    prediction, (lower, upper) = (
        model.predict_one(ROW, level=False),
        model.predict_interval_one(ROW),
    )
    assert prediction == pytest.approx(EXPECTED[name]["function"], rel=1e-6)
    widths = np.subtract(*([*v.values()] if isinstance(v, dict) else v for v in (upper, lower)))
    assert widths == pytest.approx(EXPECTED[name]["width"], rel=0.1)
    for a in np.linspace(-1, 1, 50).tolist():
        model.learn_one(ROW | {"a": a}, prediction)
    assert np.isfinite(model.predict_interval_many(np.zeros((1, 8)))).all()


@pytest.mark.parametrize("stored_as", ["file", "pickle", "pipeline"])
@pytest.mark.parametrize("name", ANSWERS)
def test_it_opens_whole_and_learns_on_as_well(name, stored_as):
    alone, pipeline, table = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    opened = streamrbf.load(FOLDER / f"{name}.model")
    model = {"file": opened, "pickle": alone, "pipeline": pipeline[-1]}[stored_as]
    assert np.array_equal(table.centers, (model.units if "NGnet" in name else model.basis).centers)
    expected = ANSWERS[name]
    found = answers(model, name, expected["rows"])
    for key in "rows", "features", "changes":
        assert found[key] == expected[key]
    assert found["function"] == pytest.approx(expected["function"], rel=1e-6)
    assert found["width"] == pytest.approx(expected["width"], rel=0.1)
    assert found["error"] <= 1.05 * expected["error"]


def test_every_class_has_a_file():
    assert {f"{kind.__name__}.model" for kind in FAMILY_CLASSES} <= set(EXPECTED)

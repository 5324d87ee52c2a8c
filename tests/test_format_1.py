"""Files of format 1, which every release must open. Never write them again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import streamrbf

FOLDER = Path(__file__).parent / "fixtures" / "format_1"
EXPECTED = json.loads((FOLDER / "predictions.json").read_text("utf-8"))
ROW = {"a": 0.3, 7: -0.4, "colour": "red"}


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_predicts_and_goes_on_learning(name):
    path = FOLDER / name
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else streamrbf.load(path)
    assert (model.n_rows, model.features) == (EXPECTED[name]["rows"], tuple(ROW))
    prediction, (lower, upper) = model.predict_one(ROW), model.predict_interval_one(ROW)
    for key, found in {"prediction": prediction, "lower": lower, "upper": upper}.items():
        assert found == pytest.approx(EXPECTED[name][key], rel=1e-6)
    for a in np.linspace(-1, 1, 50).tolist():
        model.learn_one(ROW | {"a": a}, prediction)
    assert np.isfinite(model.predict_interval_many(np.zeros((1, 8)))).all()


def test_every_class_has_a_file():
    assert {f"{name}.model" for name in streamrbf._CLASSES} <= set(EXPECTED)

"""`health`, against the same numbers worked out by hand."""

import json

import numpy as np
import pytest

from streamrbf import Regressor
from tests.support import learn, records, stock, surface


@pytest.mark.parametrize("delay", [0, 20])
def test_it_reports_what_was_said_of_the_last_labels(delay):
    X, y = surface(900 + delay)
    rows, model, said = records(X), Regressor(), []
    for index, x in enumerate(rows):
        said.append([model.predict_one(x), *model.predict_interval_one(x)])
        if index >= delay:
            model.learn_one(rows[index - delay], y[index - delay])
    (prediction, lower, upper), labels = np.transpose(said[400:900]), y[400:900]
    health = model.health
    assert (health["labels"], health["label_delay"], health["waiting"]) == (500, delay, delay)
    assert health["error"] == pytest.approx(np.abs(labels - prediction).mean())
    assert health["naive_error"] == pytest.approx(np.abs(labels - y.mean()).mean(), rel=0.02)
    covered = np.mean((lower <= labels) & (labels <= upper))
    assert health["coverage"] == pytest.approx(covered, abs=0.005)


def test_it_counts_gaps_and_wild_values():
    X, y = surface(1000)
    X.loc[::5, "a"], X.loc[701::100, "b"], y[702::100] = np.nan, 1e9, 1e9
    health = learn(Regressor(), X, y).health
    assert health["missing"] == pytest.approx(0.1)
    assert health["outliers"] == pytest.approx(6 / 500, abs=2.5 / 500)


def test_it_is_plain_numbers_from_the_start(any_class):
    for model in any_class(), stock(any_class):
        assert json.loads(json.dumps(model.health, allow_nan=False)) == model.health

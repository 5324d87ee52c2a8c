import numpy as np
import pytest

from streamrbf import AnomalyDetector
from tests.learners.novelty.streams import learned, noise, shops
from tests.naive import anomaly as naive


def measures(model, x):
    model.score_one(x)
    return model._scorer._pipeline.answer.estimates[:, 0].copy()


@pytest.mark.parametrize("n_rows", [170, 333, 1000])
def test_measures_follow_their_definitions(n_rows):
    X = shops(n_rows + 1).drop(columns="c")
    X["time"] = X.time[0] + (X.time - X.time[0]) / 12  # no weekend
    X["id"] = [f"x{number}" for number in np.random.default_rng(1).zipf(1.6, len(X))]
    X["a"] += 3 * np.sin(X.index * np.pi / 144)
    X.loc[n_rows, "currency"] = "EUR" if X.town[n_rows] == "Oslo" else "NOK"
    numbers, labels = X[["a", "b"]].to_numpy(), X[["town", "currency", "id"]].to_numpy()
    expected = [
        *naive.distances(numbers, np.arange(len(X)) / 12),
        naive.extreme(numbers),
        naive.rarity(labels.tolist()),
        naive.course(numbers),
    ]
    assert measures(learned(X[:-1]), X.iloc[-1].to_dict()) == pytest.approx(expected)


def test_scores_and_alarms_follow_their_definitions():
    X = noise(3000, 2, "min")
    X.loc[[300, 340, 900], "a"] = 30
    X.loc[1200:1700, "b"] *= 1000  # more anomalies than are withheld
    model, rows, scores = AnomalyDetector(alarm_rate=0.01), [[np.nan] * 5], [0.0]
    for x in X.to_dict("records"):
        if model.n_rows:
            rows.append(measures(model, x))
            scores.append(model.score_one(x))
        model.learn_one(x)
    expected, alarms = naive.scores_and_alarms(rows, 0.01)
    assert scores == pytest.approx(expected, abs=1e-12)
    assert model.alarms == alarms
    assert {300, 900} < set(alarms)


def test_a_gaussian_over_more_columns_than_rows_sees_a_broken_pattern():
    random = np.random.default_rng(0)
    X = random.normal(size=(121, 1)) + 0.05 * random.normal(size=(121, 150))
    X[-1] = np.resize([0.3, -0.3], 150)
    assert learned(X[:-1]).score_many(X[-1:])[0] > 0.99

"""What is found, and what the scores and alarms mean."""

import numpy as np
import pandas as pd
import pytest

from streamrbf import AnomalyDetector
from tests.learners.novelty.streams import dated, follow, learned, noise, shops

ORDINARY = {
    "normal": lambda random, shape: 1e9 + random.normal(size=shape),
    "skewed": lambda random, shape: 1e-9 * random.lognormal(size=shape),
    "heavy": lambda random, shape: random.standard_t(3, shape),
    "counts": lambda random, shape: random.poisson(2, shape),
    "clusters": lambda random, shape: (
        random.normal(size=shape) + 20 * (random.random(shape) < 0.05)
    ),
    "labels": lambda random, shape: np.char.add("c", random.zipf(2, shape).astype(str)),
}


def ordinary(kind, n_rows, every):
    X = pd.DataFrame(ORDINARY[kind](np.random.default_rng(0), (n_rows, 3)), columns=list("abc"))
    return dated(X, every) if every else X


def wave(n_rows, period, every):
    X = noise(n_rows, 1, every)
    return X.assign(a=0.1 * X.a + np.sin(2 * np.pi * X.index / period))


@pytest.mark.parametrize("every", [None, "10min"])
@pytest.mark.parametrize("kind", ORDINARY)
def test_one_ordinary_row_in_a_hundred_scores_over_099(kind, every):
    scores = follow(ordinary(kind, 5000, every))[1][500:]
    least = 0 if kind == "labels" else 0.005  # over 1% of those rows tie, each with a new label
    assert least < np.mean(scores > 0.99) < 0.017
    assert 0.08 < np.mean(scores > 0.9) < 0.12


@pytest.mark.parametrize("every", [None, "10min"])
@pytest.mark.parametrize("kind", ORDINARY)
def test_noise_raises_at_most_one_alarm_in_2000_rows(kind, every):
    assert learned(ordinary(kind, 16_000, every)).n_alarms <= 8


def test_the_rate_of_alarms_is_set_and_changed():
    model = learned(noise(10_000), alarm_rate=0.005)
    assert 10 <= (n_alarms := model.n_alarms) <= 50
    model.alarm_rate = 1e-6
    model.learn_many(noise(5000, seed=1))
    assert model.n_alarms == n_alarms


def test_only_the_last_thousand_alarms_are_kept():
    model = learned(noise(500))
    model._head.state.n_alarms, model._head.state.alarms = 2500, np.roll(np.arange(1000) // 2, 500)
    model.learn_one({"a": 100.0})
    assert model.alarms == [*(np.arange(1, 1000) // 2), 500]


def test_rows_beyond_all_others_are_still_ranked():
    model = learned(noise(1000))
    scores = [model.score_one({"a": a, "b": 0, "c": 0}) for a in (4, 8, 30, 1e3, 1e6, 1e12)]
    assert np.all(np.diff([0.99, *scores, 1]) > 0)
    assert scores[-1] < model.score_one({"a": 1e308, "b": -1e308}) < 1


@pytest.mark.parametrize(
    ("change", "culprits"),
    [
        ({"b": 9000.0}, {"b"}),
        ({"a": 1.0, "b": -1000.0}, {"a", "b"}),
        ({"town": "Graz"}, {"town"}),
        ({"currency": "CHF"}, {"town", "currency"}),
    ],
)
def test_what_is_unusual_in_a_raw_row_is_found_and_named(change, culprits):
    X = shops(1501)
    model = learned(X[:-1])
    usual = {"a": 0.1, "b": 100.0, "c": None, "time": X.time[1500], "town": "Oslo"}
    usual["currency"] = "NOK"
    assert model.score_one(usual) < 0.9 and model.score_one(usual | change) > 0.999
    shares = model.explain_one(usual | change)
    assert next(iter(shares)) in culprits and sum(shares[name] for name in culprits) > 0.5
    assert shares["c"] == 0 and sum(shares.values()) == pytest.approx(1)


def test_a_gap_is_not_unusual():
    X = shops(3000)
    X["b"] = X.b.mask(X.index % 5 == 0)
    assert np.mean(follow(X)[1][500::5] > 0.99) < 0.025


@pytest.mark.parametrize(("every", "period"), [("h", 24), ("5min", 288)])
def test_a_usual_value_at_an_unusual_hour(every, period):
    X = wave(8 * period + period // 4 + 1 + 288, period, every)
    X = X.join(noise(len(X), 5, seed=1).drop(columns="a") * (X.index < len(X) - 1)[:, None])
    model, x = learned(X[:-1]), X.iloc[-1].to_dict()
    assert model.score_one(x) < 0.99 and model.score_one(x | {"a": -x["a"]}) > 0.999


def test_a_busy_weekend():
    X = noise(24 * 7 * 5 + 24 * 5 + 13, 1, "h")
    X["a"] += 10 * (X.time.dt.day_of_week < 5)
    model, saturday = learned(X[:-1]), X.time.iloc[-1]
    assert model.score_one({"a": 0, "time": saturday}) < 0.99
    assert model.score_one({"a": 10, "time": saturday}) > 0.99


@pytest.mark.parametrize("fault", ["stuck", "flat", "faster", "burst"])
def test_an_episode_raises_one_alarm(fault):
    X = noise(3000, 2, "min") if fault in ("stuck", "burst") else wave(3000, 50, "min")
    faster = np.sin(np.arange(201) / 2)
    X.loc[2000:2200, "a"] = {"stuck": 0.2, "flat": 0, "faster": faster, "burst": 12}[fault]
    [alarm] = [row for row in learned(X).alarms if row > 1000]
    assert 2000 <= alarm < 2080
    assert next(iter(learned(X[:2100]).explain_one(X.iloc[2100].to_dict()))) == "a"


def test_each_of_several_spikes_raises_an_alarm():
    X = noise(3000)
    X.loc[500::400, "a"] = 12
    assert learned(X).alarms == list(range(500, 3000, 400))


@pytest.mark.parametrize(("n_columns", "every"), [(3, "min"), (10, None), (25, None)])
def test_a_spike_in_one_of_many_columns_raises_an_alarm(n_columns, every):
    n_found = 0
    for seed in range(10):
        X = noise(800, n_columns, every, seed)
        X.loc[799, "a"] = 6 * (-1) ** seed
        n_found += 799 in learned(X).alarms
    assert n_found >= 7


@pytest.mark.parametrize("rows", [slice(1000, 1080), slice(1000, None, 25)])
def test_anomalies_do_not_soon_become_normal(rows):
    X = noise(2000)
    X.loc[rows, "a"] = 10
    assert follow(X)[1][X.a == 10].min() > 0.999


def test_an_absurd_value_hides_no_later_anomaly():
    X = noise(1500, 2, "min")
    X.loc[[3, 1000], "a"], X.loc[1400, "a"] = 1e300, 12
    assert {1000, 1400} <= set(learned(X).alarms)


@pytest.mark.parametrize("every", [None, "min"])
def test_a_lasting_change_becomes_normal(every):
    X = noise(4500, 3, every)
    X.loc[2000:, "a"] += 10
    model, scores = follow(X)
    assert [row for row in model.alarms if row > 1000] == [2000]
    assert np.mean(scores[2600:] > 0.99) < 0.02 and 0.4 < np.median(scores[3000:]) < 0.6


def test_a_constant_stream_is_ordinary_until_it_moves():
    model, scores = follow(pd.DataFrame({"a": [5.0] * 400 + [5.5], "b": "same"}))
    assert scores[:-1].max() == 0 and model.alarms == [400]


def test_a_late_column_is_watched_and_raises_no_alarm_by_coming():
    X = noise(2000, 3, "min")
    X.loc[:1000, "c"], X.loc[1900, "c"] = np.nan, 15
    assert [row for row in learned(X).alarms if row > 900] == [1900]


def test_an_absent_number_may_count_as_zero():
    for absent, is_unusual in ("zero", True), ("missing", False):
        model = learned(noise(500) + 50, absent=absent)
        assert (model.score_one({"a": 50, "b": 50}) > 0.99) == is_unusual
    model = learned(noise(500), absent="zero")
    model.learn_one({"new": 1.0})
    assert model.score_one({"new": 1.0}) > 0.99


def test_a_new_detector_finds_nothing_unusual():
    model = AnomalyDetector()
    assert (model.score_one({"a": 1}), model.explain_one({"a": 1}), model.alarms) == (0, {}, [])
    assert model.score_many(noise(3)).tolist() == [0, 0, 0]
    model.learn_one({})
    model.learn_one({"a": 1})
    assert model.explain_one({"a": 2}) == {"a": 0} and model.n_rows == 2

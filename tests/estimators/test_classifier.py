"""`Classifier`: its labels, its probabilities, and streams in service."""

import datetime
import decimal
import enum
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import streamrbf
from streamrbf import Classifier
from tests.support import assert_same_learning, records, snapshot


def sectors(n_rows, seed=0):
    """Raw rows of three classes, by the angle of (a, b). A shop turns the angle."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["a", "b"])
    X["shop"] = random.choice(["north", "south"], n_rows)
    X["time"] = pd.date_range("2024-01-01", periods=n_rows, freq="h")
    turn = np.arctan2(X.a, X.b) / (2 * np.pi) + (X.shop == "north") / 3
    return X, np.array(["red", "green", "blue"])[(3 * (turn % 1)).astype(int)].tolist()


def logistic(n_rows, offset=0.0, seed=0):
    """Rows, their classes, and the true probabilities of True."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    truth = (1 / (1 + np.exp(offset - 1.5 * X.a - X.b))).to_numpy()
    return X, random.random(n_rows) < truth, truth


def stream(model, X, y, delay=0):
    """The probabilities that were given for each row, whose class comes `delay` rows later."""
    rows, said = records(X), []
    for index, x in enumerate(rows):
        said.append(model.predict_proba_one(x))
        if index >= delay:
            model.learn_one(rows[index - delay], y[index - delay])
    return pd.DataFrame(said).fillna(0.0)


def calibration_error(p, hits):
    bins = pd.DataFrame({"bin": (10 * p).astype(int), "gap": p - hits}).groupby("bin").gap
    return bins.sum().abs().sum() / len(p)


def taught(X, y, w=None, **parameters):
    model = Classifier(**parameters)
    model.learn_many(X, y, w)
    return model


def test_it_has_none_of_the_regressors_answers():
    words = "interval", "quantile", "gradient", "dist_one"
    assert not [name for name in dir(Classifier()) if any(word in name for word in words)]


def test_before_any_label_it_has_no_answer():
    model, X = Classifier(), pd.DataFrame({"a": [1.0, 2.0]})
    assert model.predict_one({"a": 1}) is None
    assert (model.predict_proba_one({"a": 1}), model.classes) == ({}, ())
    assert model.predict_many(X).tolist() == [None, None]
    assert model.predict_proba_many(X).shape == (2, 0)
    model.learn_one({"a": 1}, "only")
    assert model.predict_proba_one({"a": 5}) == {"only": 1.0}


# Labels.

LABELS = [True, "1", 0, 2.5, "True", ("a", 1), b"\xff", frozenset({3}), decimal.Decimal("0.1")]
LABELS += [datetime.date(2024, 5, 3), datetime.datetime(2024, 5, 3, 8), uuid.UUID(int=7)]


@pytest.mark.parametrize("route", ["learn_one", "learn_many", "fit"])
def test_labels_come_back_as_they_went_in(route, tmp_path):
    X, y = pd.DataFrame({"name": list(map(repr, LABELS)) * 20}), LABELS * 20
    model = Classifier()
    stream(model, X, y) if route == "learn_one" else getattr(model, route)(X, y)
    model.save(tmp_path / "model")
    for own in model, streamrbf.load(tmp_path / "model"):
        one_by_one = [own.predict_one(x, level=False) for x in records(X[: len(LABELS)])]
        assert repr(one_by_one) == repr(LABELS)
        assert repr(own.predict_many(X[: len(LABELS)], level=False).tolist()) == repr(LABELS)


def test_a_class_that_no_file_can_hold_is_refused_there_and_pickled(tmp_path):
    model = taught(np.eye(2), [enum.FlagBoundary, object])
    with pytest.raises(TypeError, match="pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(model)).classes == (enum.FlagBoundary, object)


@pytest.mark.parametrize("labels", [[True, False], [7, 3], ["yes", "no"]])
def test_a_batch_is_answered_in_its_own_container(labels):
    X, y = pd.DataFrame({"a": [0.0, 1.0] * 30}, index=range(5, 65)), labels * 30
    model = taught(X, pd.Series(y, name="sold"))
    for answer in model.predict_many(X), model.predict_many(pl.DataFrame(X.to_dict("list"))):
        assert (answer.name, repr(answer[-2:].to_list())) == ("sold", repr(labels))
    table = model.predict_proba_many(X)
    assert (list(table.columns), list(table.index)) == (labels, list(X.index))


@pytest.mark.parametrize("label", [None, float("nan"), pd.NA, pd.NaT, ["a"], {"a": 1}])
def test_a_bad_label_is_refused_and_changes_nothing(label):
    X, y = sectors(40)
    model = taught(X, y)
    before = snapshot(model)
    with pytest.raises((TypeError, ValueError), match="class"):
        model.learn_one(records(X)[0], label)
    with pytest.raises((TypeError, ValueError), match="row 2"):
        model.learn_many(X[:3], ["new", "red", label])
    with pytest.raises(ValueError, match="infinite"):
        model.learn_one({"a": np.inf}, "new")
    model.learn_one(records(X)[0], "new", w=0)
    assert snapshot(model) == before


def test_text_and_numbers_as_classes_need_a_column_that_holds_both():
    model, X = Classifier(), {"a": [0.0, 1.0] * 20}
    model.learn_many(pd.DataFrame(X), ["1", 1] * 20)
    assert model.predict_many(pd.DataFrame(X), level=False).tolist() == ["1", 1] * 20
    with pytest.raises(TypeError, match="use pandas"):
        model.predict_many(pl.DataFrame(X))


def test_past_200_classes_it_refuses():
    with pytest.raises(ValueError, match=r"limit of 200.*Regressor"):
        Classifier().fit(np.zeros((100_000, 1)), np.linspace(0, 1, 100_000))
    model = taught(np.arange(200.0)[:, None], [f"class {n}" for n in range(200)])
    before = snapshot(model)
    with pytest.raises(ValueError, match="limit of 200: join"):
        model.learn_one({0: 1.0}, "one more")
    with pytest.raises(ValueError, match="limit of 200: join"):
        model.learn_many(np.zeros((2, 1)), ["class 1", "one more"])
    assert snapshot(model) == before


def test_a_new_class_is_usable_at_once_and_harms_no_other():
    X, y = sectors(1800)
    model = taught(X[:1500], y[:1500])
    far = X[1490:1500].assign(a=6 + X.a / 5, b=6 + X.b / 5)
    before = np.mean(model.predict_many(X[1500:], level=False) == y[1500:])
    model.learn_many(far[:5], ["new"] * 5)
    assert model.predict_many(far[5:], level=False).tolist() == ["new"] * 5
    assert np.mean(model.predict_many(X[1500:], level=False) == y[1500:]) > before - 0.02 > 0.9


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_ten_rows_teach_a_new_class(seed):
    X, y = sectors(1500, seed)
    model, far = taught(X, y), X[-20:].assign(a=6 + X.a / 5, b=6 + X.b / 5)
    model.learn_many(far[:10], ["new"] * 10)
    assert model.predict_many(far[10:], level=False).tolist() == ["new"] * 10


@pytest.mark.parametrize("level", [True, False])
def test_one_row_of_a_new_class_makes_it_no_likely_one(level):
    X, y, _ = logistic(1000)
    model = taught(X, y)
    model.learn_one({"a": 0.1, "b": 0.1, "c": 0.0}, "new")
    assert model.predict_proba_many(X, level=level)["new"].mean() < 0.05


def test_classes_may_come_one_after_another():
    y = np.repeat(np.arange(3), 600)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1800, 2)) + 6 * y[:, None])
    model = taught(X, y)
    assert np.mean(model.predict_many(X, level=False) == y) > 0.95
    assert model.health["outliers"] == 0


# Rules.


def test_it_learns_a_rule_over_categories_that_say_nothing_alone():
    X = pd.DataFrame(np.random.default_rng(0).choice(["yes", "no"], (1000, 5)))
    y = np.where(X[0] == "yes", X[1] == X[2], X[3] != X[2])
    model = taught(X[:800], y[:800])
    assert np.mean(model.predict_many(X[800:], level=False) == y[800:]) > 0.97


def test_it_finds_the_thresholds_among_idle_features():
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(2000, 12)))
    y = np.where(X[0] > 2, np.where(X[1] < 1, "low", "high"), "usual")
    model = taught(X[:1500], y[:1500])
    assert np.mean(model.predict_many(X[1500:], level=False) == y[1500:]) > 0.98


def test_a_late_category_is_no_outlier_however_close_the_first_two_codes_lie():
    X = pd.DataFrame(np.repeat([["a"], ["b"]] * 20 + [["c"]], 100, axis=1))
    assert taught(X, X[0]).health["outliers"] == 0


# Routes.


def test_a_batch_equals_the_loop():
    X, y = sectors(300)
    y[40], y[200], w = "weightless", "late", np.arange(300) % 4
    y[201], loop = "late", Classifier()
    for x, label, weight in zip(records(X), y, w, strict=True):
        loop.predict_one(x)
        loop.learn_one(x, label, weight)
    batch = taught(X, y, w)
    assert batch.classes == loop.classes
    assert set(batch.classes) == {"red", "green", "blue", "late"}
    assert_same_learning(batch, loop)


def test_it_resumes_bit_for_bit_with_rows_that_wait(tmp_path):
    X, y = sectors(400)
    y[330], model = "late", taught(X[:300], y[:300])
    model.predict_proba_many(X[300:350])
    model.save(tmp_path / "model")
    twins = model, streamrbf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for twin in twins:
        twin.learn_many(X[300:], y[300:])
        assert_same_learning(twin, model)
        assert twin.predict_proba_many(X, level=False).equals(
            model.predict_proba_many(X, level=False)
        )


# Probabilities.


def test_probabilities_are_calibrated_whatever_the_scale():
    X, y, truth = logistic(4000)
    said = stream(Classifier(), X * [1e9, 1e-9, 1], y)[500:]
    np.testing.assert_allclose(said.sum(axis=1), 1)
    assert calibration_error(said[True], y[500:]) < 0.03
    assert np.abs(said[True] - truth[500:]).mean() < 0.05


def test_no_value_makes_it_certain():
    X, y, _ = logistic(1000)
    model = taught(X, y)
    for size in 1e3, -1e12, 1e300:
        said = model.predict_proba_one({"a": size, "b": size, "c": 0.0})
        assert sum(said.values()) == pytest.approx(1)
        assert min(said.values()) > 1e-4


def test_a_rare_class_is_ranked_and_calibrated():
    """One stream has under a hundred positives, so the bins are summed over four."""
    said, true = np.zeros(2), np.zeros(2)
    for seed in range(4):
        X, y, truth = logistic(10_000, offset=6.1, seed=seed)
        model = Classifier()
        p, y, truth = stream(model, X, y)[True].to_numpy()[2000:], y[2000:], truth[2000:]
        assert 0.005 < y.mean() < 0.015
        assert calibration_error(p, y) < 0.005
        said, true = said + np.bincount(p >= 0.02, p), true + np.bincount(p >= 0.02, truth)
        X, y, truth = logistic(10_000, offset=6.1, seed=seed + 1)
        p = model.predict_proba_many(X, level=False)[True]
        assert roc_auc_score(y, p) > roc_auc_score(y, truth) - 0.03
    assert said == pytest.approx(true, rel=0.35)


@pytest.mark.parametrize("level", [True, False])
def test_weights_move_the_odds(level):
    X, y, truth = logistic(3000)
    said = taught(X, y, np.where(y, 5.0, 1.0)).predict_proba_many(X, level=level)[True]
    assert said.mean() == pytest.approx(np.mean(5 * truth / (1 + 4 * truth)), abs=0.04)


@pytest.mark.parametrize("seed", [0, 4, 6])
def test_weights_that_balance_the_classes_are_no_change(seed):
    X, y, _ = logistic(4000, offset=6.1, seed=seed)
    model = taught(X, y, np.where(y, 99.0, 1.0))
    assert model.changes == []
    said = model.predict_proba_many(logistic(4000, seed=1)[0], level=False)[True]
    truth = logistic(4000, offset=6.1, seed=1)[2]
    assert np.corrcoef(said, 99 * truth / (1 + 98 * truth))[0, 1] > 0.8


def test_late_labels_keep_it_from_trusting_the_last_class():
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(3000) < 0.1) % 2 == 0  # runs of about ten rows
    X = pd.DataFrame({"noise": random.normal(size=3000)})
    prompt = stream(Classifier(), X, y)[True][1000:]
    assert np.mean((prompt > 0.5) == y[1000:]) > 0.85
    late = stream(Classifier(), X, y, delay=100)[True][1000:]
    assert np.mean((late - y[1000:]) ** 2) < 0.27  # a coin has 0.25, and the last class 0.4


def test_it_follows_classes_that_change_places():
    X, y = sectors(4000)
    y[3000:] = [{"red": "green", "green": "blue", "blue": "red"}[label] for label in y[3000:]]
    model = taught(X[:3500], y[:3500])
    assert np.mean(stream(model, X[3500:], y[3500:]).idxmax(axis=1) == y[3500:]) > 0.85


def test_many_classes_stay_within_max_size():
    y = np.arange(1500) % 30
    X = np.random.default_rng(0).normal(size=(1500, 4)) + 8 * y[:, None]
    model = taught(X, y, max_size=2)
    assert np.mean(model.predict_many(X) == y) > 0.9
    assert model._nbytes < 2 * 2**20


def test_health_and_importances():
    X, y = sectors(700)
    model = Classifier()
    wrong = stream(model, X, y).idxmax(axis=1) != y
    health = model.health
    assert health["error"] == pytest.approx(wrong[-health["labels"] :].mean())
    assert health["error"] < 0.2 < 0.55 < health["naive_error"] < 0.7
    assert list(model.importances)[-1] == "time"


@pytest.mark.parametrize("slope", [0.0, 0.6, 3.0])
def test_a_class_seen_once_keeps_to_its_share(slope):
    random = np.random.default_rng(1)
    X = random.normal(size=(1500, 3))
    y = np.where(random.logistic(size=1500) < slope * X[:, 0], "yes", "no").tolist()
    y[1000], model, probabilities = "Yes", Classifier(), []
    model.learn_many(X[:1001], y[:1001])
    for row, label in zip(X[1001:].tolist(), y[1001:], strict=True):
        probabilities.append(model.predict_proba_one(dict(enumerate(row)))["Yes"])
        model.learn_one(dict(enumerate(row)), label)
    assert max(probabilities) < 0.2
    assert np.mean(probabilities) < 0.01

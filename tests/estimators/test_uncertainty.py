"""Quantiles, intervals and surprise."""

import numpy as np
import pytest
from river import anomaly

from streamrbf import MultiRegressor, NGnetRegressor, Regressor
from tests.support import first, label, learn, records, stock, surface

ROW = {"a": 0.3, "b": -0.2}


@pytest.mark.parametrize("level", [True, False])
def test_quantiles_rise_and_agree_with_intervals(model_class, level):
    model, X = stock(model_class), surface(20, seed=1)[0]
    shares = [1e-300, 0.001, 0.05, 0.3, 0.5, 0.7, 0.95, 0.999, 1 - 1e-16]
    found = np.array([first(model.predict_quantile_many(X, q, level=level)) for q in shares])
    assert np.isfinite(found).all() and (np.diff(found, axis=0) > 0).all()
    for bound, q in zip(model.predict_interval_many(X, level=level), (0.05, 0.95), strict=True):
        assert np.asarray(first(bound)) == pytest.approx(found[shares.index(q)])
        ones = [first(model.predict_quantile_one(x, q, level=level)) for x in records(X)]
        assert ones == pytest.approx(found[shares.index(q)])


@pytest.mark.parametrize("q", [0, 1, -0.1, 50, float("nan"), "0.5", None])
def test_a_bad_share_is_refused(q):
    with pytest.raises((ValueError, TypeError), match="q must be"):
        NGnetRegressor().predict_quantile_one(ROW, q)


def test_before_learning_the_target_is_a_standard_gaussian(single_class):
    assert single_class().predict_quantile_one(ROW, 0.975) == pytest.approx(1.96, abs=0.001)
    assert single_class().score_one(ROW, 1e9) == 0


def test_the_score_of_a_bound_is_its_coverage(single_class):
    model = stock(single_class)
    for coverage in 0.2, 0.9, 0.999:
        for bound in model.predict_interval_one(ROW, coverage):
            assert model.score_one(ROW, bound) == pytest.approx(coverage)
    assert model.score_one(ROW, 1e308) == model.score_one(ROW, -1e308) == 1
    with pytest.raises(ValueError, match="target"):
        model.score_one(ROW, float("nan"))


@pytest.mark.parametrize("family", [Regressor, NGnetRegressor])
def test_scores_are_uniform_under_heavy_tails(family):
    X, y = surface(6000, noise=0)
    y, model, scores = y + 0.1 * np.random.default_rng(1).standard_t(4, 6000), family(), []
    for x, value in zip(records(X), y, strict=True):
        scores.append(model.score_one(x, value))
        model.learn_one(x, value)
    scores = np.array(scores[1000:])
    assert np.histogram(scores, 5, (0, 1))[0] / 5000 == pytest.approx([0.2] * 5, abs=0.02)
    assert 1 <= np.sum(scores > 0.999) <= 12


def test_several_targets_have_one_score():
    model = stock(MultiRegressor)
    y = {
        "y": model.predict_quantile_one(ROW, 0.9)["y"],
        "z": model.predict_quantile_one(ROW, 0.4)["z"],
    }
    assert model.score_one(ROW, y) == pytest.approx(0.8**2)
    assert model.score_one(ROW, {"z": y["z"], "y": None, "new": 5.0}) == pytest.approx(0.2)


def test_a_late_label_is_judged_by_what_was_said(model_class):
    X, y = surface(500)
    model = learn(model_class(late_labels=True), X[:400], y[:400])
    said = first(model.predict_one(ROW))
    learn(model, X[400:], y[400:] + np.linspace(0, 3, 100))
    assert model.score_one(ROW, label(model, said)) < 0.9
    assert model.score_one(ROW | {"a": 0.3001}, label(model, said)) > 0.97


def test_river_s_filter_keeps_wrong_labels_out():
    X, y = surface(700)
    model = learn(Regressor(), X[:500], y[:500])
    guard = anomaly.ThresholdFilter(model, threshold=0.999)
    y[500::20] += 2
    flagged = []
    for index, x in enumerate(records(X[500:]), 500):
        flagged += [index] * guard.classify(guard.score_one(x, y[index]))
        guard.learn_one(x, y[index])
    assert set(range(500, 700, 20)) <= set(flagged) and len(flagged) <= 12
    assert model.n_rows == 700 - len(flagged)

"""Columns whose oddities are real, and must not pass for outliers or for new units."""

import numpy as np
import pytest

from streamrbf import NGnetRegressor, RBFRegressor

pytestmark = pytest.mark.filterwarnings("ignore:outliers set aside")


def test_a_rare_and_heavy_tailed_target_does_not_start_the_model_again():
    for seed in range(30):
        random, model = np.random.default_rng(seed), NGnetRegressor()
        x = random.uniform(-2, 2, (1500, 2))
        model.learn_many(x, (random.random(1500) < 0.03) * random.lognormal(0, 2.5, 1500))
        assert model._pipeline.stream.doubt.start == 0


def test_a_feature_that_seldom_changes_is_soon_believed_when_it_moves_far():
    random, model = np.random.default_rng(0), RBFRegressor()
    x = np.c_[random.uniform(-2, 2, 1600), np.repeat(random.normal(size=32), 50)]
    x[1500:, 1] += 200
    model.learn_many(x, np.sin(x[:, 0]))
    assert model._pipeline.stream.features.high[1] == x[:, 1].max()


def test_quiet_and_busy_hours_are_no_change_of_units():
    random, model = np.random.default_rng(0), RBFRegressor()
    size = np.exp(3 * np.sin(np.arange(20_000) * 2 * np.pi / 1440))
    x = np.c_[size * random.normal(size=20_000), random.normal(size=20_000)]
    model.learn_many(x, 2 * x[:, 0] + size * random.normal(0, 0.1, 20_000))
    assert model._pipeline.stream.doubt.start == 0


def test_a_target_that_has_moved_to_a_constant_still_has_outliers():
    random, model = np.random.default_rng(0), RBFRegressor()
    x = random.uniform(-2, 2, (1600, 2))
    y = np.where(np.arange(1600) < 1000, np.sin(x[:, 0]), 500.0)
    y[1550] = 9999
    model.learn_many(x, y)
    assert model.predict_many(x, level=False) == pytest.approx(500)

"""What `Forecaster` makes of series of each shape."""

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics

from streamrbf import Forecaster
from tests.forecasting.series import fitted, panel, wave
from tests.naive import forecasting as naive


def of(values, **parameters):
    return Forecaster(**parameters).fit(None, np.asarray(values, float))


def test_the_blend_follows_its_equations():
    y = wave(range(40), 4) + np.arange(40) + np.random.default_rng(0).normal(0, 8, 40)
    model, said = Forecaster(1, season=4, max_size=1), []  # too small for a correction
    for value in y:
        model.learn_one(value)
        said += model.forecast(1)
    assert said == pytest.approx(naive.one_step_forecasts(y, 4), rel=1e-5)


@pytest.mark.parametrize("slope", [1, -1])
def test_a_line_goes_on(slope):
    assert of(slope * np.arange(60)).forecast(24) == pytest.approx(slope * np.arange(60, 84), abs=1)


@pytest.mark.parametrize("shift", [0, -100, -500])
@pytest.mark.parametrize("period", [7, 12, 24])
def test_a_common_season_is_found_without_dates_in_values_of_either_sign(period, shift):
    y = wave(range(200), period) + shift + np.random.default_rng(0).normal(size=200)
    assert of(y).forecast(12) == pytest.approx(wave(range(200, 212), period) + shift, abs=3)


@pytest.mark.parametrize("value", [0, 5, -1e9])
def test_a_constant_stays(value):
    model = of([value] * 50)
    assert model.forecast(3) == pytest.approx([value] * 3)
    assert np.ravel(model.forecast_interval(3)) == pytest.approx([value] * 6, rel=0.02)


@pytest.mark.parametrize("values", [[10], [10, 12], [10, 12, 11]])
def test_a_few_points_give_a_forecast_and_a_wide_interval(values):
    model = of(values)
    (lower, upper), forecast = model.forecast_interval(3), model.forecast(3)
    assert forecast == pytest.approx([11] * 3, abs=4)
    assert max(lower) < 9 < 13 < min(upper) < 50


def test_sizes_that_differ_a_millionfold_do_not_matter():
    rows = panel()
    factors = {"a": 1e-6, "b": 1.0, "c": 1e6}
    plain, scaled = fitted(rows), fitted(rows.assign(y=rows.y * rows.series.map(factors)))
    for name, factor in factors.items():
        expected = factor * np.ravel(plain.forecast_interval(6, series=name))
        assert np.ravel(scaled.forecast_interval(6, series=name)) == pytest.approx(expected, 1e-3)


def test_intermittent_counts_get_their_mean_and_a_median_of_nothing():
    rows = panel(120, range(30))
    table = fitted(rows.assign(y=np.random.default_rng(0).poisson(0.2, len(rows)))).forecast_many(
        6, quantiles=(0.05, 0.5, 0.95)
    )
    assert table["forecast"].mean() == pytest.approx(0.2, abs=0.04)
    assert 0 <= table["q0.05"].min() <= table["q0.5"].mean() < 0.1 < 0.7 < table["q0.95"].mean()


@pytest.mark.parametrize("wild", [1e4, -1e9, 1e90])
@pytest.mark.parametrize("place", [0, 1, 2, 30, 59])
def test_one_wild_value_spoils_nothing(place, wild):
    rows = panel(names="a")
    rows.loc[place, "y"] = wild
    model = fitted(rows)
    assert model.forecast(12) == pytest.approx(wave(range(60, 72)), abs=5)
    assert np.ptp(model.forecast_interval(1)) < 25
    assert (model.n_outliers, model.health["error"][1] < 10) == (1, True)


@pytest.mark.filterwarnings("error")
def test_a_jump_that_lasts_is_followed():
    y = np.r_[np.full(60, 10), np.full(15, 1000)] + np.random.default_rng(0).normal(size=75)
    assert of(y, season=1).forecast(2) == pytest.approx([1000] * 2, rel=0.1)


def test_a_spike_that_comes_every_year_is_expected():
    rows = panel(71, "a").assign(y=np.random.default_rng(0).normal(100, 1, 71))
    rows.loc[11::12, "y"] = 2000
    assert fitted(rows).forecast(2) == pytest.approx([2000, 100], rel=0.2)


@pytest.mark.parametrize("lacks", ["rows", "values"])
def test_gaps_keep_the_season_in_step(lacks):
    rows = panel(96)
    is_lost = (np.random.default_rng(0).random(len(rows)) < 0.2) & (rows.index < 280)
    is_lost |= rows.time.between("2023-02", "2023-08")
    model = fitted(rows[~is_lost] if lacks == "rows" else rows.assign(y=rows.y.mask(is_lost)))
    assert model.forecast(12, series="a") == pytest.approx(wave(range(96, 108)), abs=5)


def test_a_series_that_resumes_after_years_starts_from_where_it_is():
    rows = pd.DataFrame({"time": [*range(50), *range(9000, 9004)], "y": np.arange(54.0)})
    model = fitted(rows, season=1)
    assert np.ravel(model.forecast_interval(2)) == pytest.approx([54] * 4, abs=10)


def test_a_new_series_borrows_the_season_of_the_others():
    rows = panel(63, "abcdefgh")
    model = fitted(rows[(rows.series != "a") | (rows.time >= "2024")])
    assert model.forecast(12, series="a") == pytest.approx(wave(range(63, 75)), abs=8)


@pytest.mark.parametrize("spelled", [(0, 1), (None, "sale"), ("yes", "no")])
@pytest.mark.parametrize("effect", [40, 2000])
def test_a_regressor_moves_the_forecast_and_narrows_the_interval(spelled, effect):
    rows = panel(407, "a", "D", 7)
    on_sale = np.r_[np.random.default_rng(1).random(400) < 0.2, [1, 0, 0, 1, 0, 1, 0]]
    rows = rows.assign(y=rows.y + effect * on_sale, offer=[spelled[flag] for flag in on_sale])
    table = fitted(rows[:400], 7).forecast_many(7, rows[400:], quantiles=(0.1, 0.9))
    assert table["forecast"].to_numpy() == pytest.approx(rows.y[400:], abs=3 + 0.01 * effect)
    assert (table["q0.9"] - table["q0.1"]).mean() < 0.2 * effect


def test_each_series_has_its_own_slope():
    rows = panel(67, "ab", "D", 7).assign(price=np.random.default_rng(1).normal(5e6, 1e6, 134))
    rows["y"] += 1e-5 * rows.price * np.where(rows.series == "a", 1, -1)
    future = rows[120:].sort_values(["series", "time"])
    table = fitted(rows[:120], 7).forecast_many(7, future)
    assert (table["forecast"] - future.y.values).abs().mean() < 3  # of 8 without slopes


def test_the_correction_learns_what_no_slope_can():
    rows = panel(614, "a", "D", 7).assign(heat=np.random.default_rng(1).uniform(-2, 2, 614))
    rows["y"] += 20 * rows.heat**2
    errors = fitted(rows[:600], 7).forecast_many(14, rows[600:])["forecast"] - rows.y[600:].values
    assert errors.abs().mean() < 8  # of 20 without it


def test_intervals_hold_and_widen_on_random_walks_and_health_says_so():
    rows = panel(112, range(150))
    walks = np.random.default_rng(0).normal(size=(112, 150)).cumsum(axis=0)
    model = fitted(rows.assign(y=walks.ravel())[: 100 * 150])
    table = model.forecast_many(12, quantiles=(0.1, 0.9))
    lower, upper = (table[q].to_numpy().reshape(150, 12).T for q in ("q0.1", "q0.9"))
    assert np.mean((lower <= walks[100:]) & (walks[100:] <= upper)) == pytest.approx(0.8, abs=0.07)
    assert 2.5 < np.mean(upper - lower, axis=1)[-1] / np.mean(upper - lower, axis=1)[0] < 4.5
    health = pd.DataFrame(model.health)
    assert health["naive_error"].tolist() == pytest.approx([(24 / np.pi) ** 0.5] * 4, rel=0.1)
    assert health["error"][1] == pytest.approx((2 / np.pi) ** 0.5, rel=0.2)
    assert health["coverage"].between(0.82, 0.96).all()
    assert health["forecasts"][1] == pytest.approx(88 * 150, rel=0.1)


def test_it_beats_last_year_in_rivers_evaluation_with_no_arguments():
    dataset = datasets.AirlinePassengers()
    errors = evaluate.evaluate(dataset, Forecaster(), metrics.MAE(), horizon=12).get()
    y = np.array([value for _, value in dataset])
    assert np.mean(errors) < 0.8 * np.abs(y[12:] - y[:-12]).mean()

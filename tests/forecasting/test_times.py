"""The grid of times: what comes next, and what is refused."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest

from streamrbf import Forecaster, load
from tests.forecasting.series import answers, fitted, panel, streamed, wave

GRIDS = {
    "15min": (96, 672),
    "h": (24, 168),
    "6h": (4, 28),
    "D": (7,),
    "B": (5,),
    "W-WED": (52,),
    "28D": (13,),
    "30D": (12,),
    "14D": (26,),
    "15D": (24,),
    "SMS": (24,),
    "SMS-16": (24,),
    "SME": (24,),
    "MS": (12,),
    "ME": (12,),
    "BME": (12,),
    "BQS": (4,),
    "QS": (4,),
    "QE": (4,),
    "YE": (),
    pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu Sat"): (6,),
}


@pytest.mark.parametrize("learn", [fitted, streamed])
@pytest.mark.parametrize("freq", GRIDS, ids=str)
def test_the_next_times_and_the_seasons_follow_from_the_times(freq, learn):
    rows = panel(40, "a", freq)
    model = learn(rows[:26], max_size=1)
    assert model.seasons == GRIDS[freq]
    assert model.forecast_many(14)["time"].tolist() == rows.time[26:].tolist()


@pytest.mark.parametrize("times", [[3, 4, 6, 7, 8], [0, 10, 15, 20, 25], [0.1, 0.2, 0.3, 0.4, 0.5]])
def test_times_may_be_numbers_and_the_first_gap_may_mislead(times):
    model = streamed(pd.DataFrame({"time": times[:-1], "y": 1.0}))
    assert model.forecast_many(1)["time"].tolist() == pytest.approx(times[-1:])


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times.dt.date,
        lambda times: times.dt.strftime("%Y-%m-%d"),
        lambda times: times.dt.strftime("%Y-%m"),
        lambda times: times.dt.to_period("M"),
        lambda times: times.dt.as_unit("s"),
        lambda times: times.dt.tz_localize("America/Chicago"),
    ],
)
def test_dates_may_be_spelled_in_many_ways(spell):
    rows = panel(30, "a")
    table = fitted(rows.assign(time=spell(rows.time))).forecast_many(5)
    assert str(table["time"][4]).startswith("2021-11-01")
    assert table["forecast"].tolist() == pytest.approx(fitted(rows).forecast(5), rel=0.01)


def test_the_times_may_be_in_an_index_or_under_another_name():
    rows = panel(30, "a").drop(columns="series")
    expected = fitted(rows).forecast(3)
    assert fitted(rows.rename(columns={"time": "ds"})).forecast(3) == expected
    assert fitted(rows.set_index("time").rename_axis(None)).forecast(3) == expected
    assert Forecaster().fit(None, rows.set_index("time").y).forecast(3) == expected


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("start", ["2024-03-01", "2024-09-27"])
def test_seasons_follow_the_wall_clock_through_daylight_saving(start, as_text):
    times = pd.date_range(start, periods=31 * 24, freq="h", tz="Europe/Paris")
    rows = pd.DataFrame({"time": times, "y": np.where(times.hour == 9, 50.0, 10.0)})
    model = fitted(rows.assign(time=rows.time.map(pd.Timestamp.isoformat)) if as_text else rows, 24)
    table = model.forecast_many(24)
    assert table["time"][0] == times[-1] + pd.Timedelta(hours=1)
    assert table["forecast"].to_numpy() == pytest.approx(
        np.where(table["time"].dt.hour == 9, 50, 10), abs=2
    )


def test_days_in_a_zone_stay_at_midnight():
    rows = panel(40, "a", "D", start="2024-03-01", tz="Europe/Paris")
    assert fitted(rows[:28]).forecast_many(12)["time"].tolist() == rows.time[28:].tolist()
    assert fitted(rows).seasons == (7,)


def test_a_loggers_jitter_is_no_irregularity():
    rows = panel(100, "a", "h", 24)
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-40, 40, 100), "s")
    assert streamed(rows.assign(time=rows.time + jitter)).seasons == (24, 168)


def test_times_in_xs_decide_the_steps():
    model = fitted(panel(60, "a"))
    xs = [{"time": dt.date(2024, month, 1)} for month in (4, 10)]
    assert model.forecast(2, xs) == pytest.approx(wave([63, 69]), abs=3)


def test_each_series_goes_on_from_its_own_last_time():
    rows = panel()
    table = fitted(rows[(rows.series != "b") | (rows.time < "2022")]).forecast_many(1)
    assert table["time"].dt.year.tolist() == [2024, 2022, 2024]


@pytest.mark.parametrize("n_steps", [10, 60])
@pytest.mark.parametrize(
    ("days", "cause"), [(0, "twice"), (-31, "backward"), (14, "irregular"), (45, "irregular")]
)
def test_a_bad_time_is_named_and_changes_nothing(n_steps, days, cause):
    rows = panel(n_steps + 1)
    model = fitted(rows[:-3])
    before, bad = pickle.dumps(model), rows.time.iloc[-4] + pd.Timedelta(days=days)
    batch = pd.DataFrame({"time": [rows.time.iloc[-1]] * 2 + [bad], "series": ["a", "new", "b"]})
    for learn in (
        lambda: model.learn_one(1.0, {"time": bad, "series": "b"}),
        lambda: model.learn_many(batch, [1.0, 2.0, 3.0]),
    ):
        with pytest.raises(ValueError, match=f"series 'b' has the time {bad.date()}.*{cause}"):
            learn()
        assert pickle.dumps(model) == before


def test_times_at_random_are_refused():
    seconds = np.random.default_rng(0).integers(1, 9000, 50).cumsum()
    with pytest.raises(ValueError, match="irregular"):
        fitted(pd.DataFrame({"time": pd.to_datetime(seconds, unit="s"), "y": 1.0}))


def test_a_saturday_among_business_days_is_refused():
    with pytest.raises(ValueError, match=r"2019-03-02.*Mon, Tue, Wed, Thu, Fri"):
        fitted(panel(40, "a", "B")).learn_one(1, {"time": dt.date(2019, 3, 2), "series": "a"})


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([20240130, 20240131, 20240201], "dates as numbers"),
        ([202311, 202312, 202401], "dates as numbers"),
        (["01/02/2024", "02/02/2024", "03/02/2024"], "not a date"),
        ([None, dt.date(2024, 1, 1), dt.date(2024, 1, 2)], "has no 'time'"),
    ],
)
def test_times_that_would_be_misread_are_refused(times, message):
    with pytest.raises(ValueError, match=message):
        fitted(pd.DataFrame({"time": times, "y": 1.0}))


def test_a_day_between_two_steps_a_month_is_refused():
    rows = panel(30, "a", "SME")
    model = pickle.loads(pickle.dumps(fitted(rows)))
    with pytest.raises(ValueError, match="irregular for steps on days 15 and 31 of each month"):
        model.learn_one(1, {"series": "a", "time": rows.time.max() + pd.Timedelta(days=14)})


@pytest.mark.parametrize("learn", [fitted, streamed])
@pytest.mark.parametrize(
    ("usual", "longer", "steps"), [("D", "MS", 30), ("D", "W", 7), ("MS", "QS", 3), ("h", "D", 24)]
)
def test_a_series_with_longer_steps_is_not_forecast_on_those_of_others(usual, longer, steps, learn):
    rows, apart = panel(40, "a", usual), panel(21, "b", longer)
    model = pickle.loads(pickle.dumps(learn(pd.concat([rows[:38], apart[:20]]), max_size=1)))
    with pytest.raises(ValueError, match=f"series 'b' has a row only every {steps} steps"):
        model.forecast_many(2)
    assert model.forecast_many(2, series="a")["time"].tolist() == rows.time[38:].tolist()
    assert len(model.forecast_many(1, apart[20:].drop(columns="y"), series="b")) == 1


def test_series_that_lack_most_rows_by_chance_are_forecast():
    rows = panel(40, [str(n) for n in range(300)], "D")
    shares = 0.05 + rows.series.astype(int) / 400
    kept = rows[np.random.default_rng(0).random(len(rows)) < shares]
    assert len(fitted(kept).forecast_many(1)) == kept.series.nunique()


def mistyped(rows, at, years):
    times = rows.time.copy()
    times.iloc[at] += pd.DateOffset(years=years)
    return rows.assign(time=times)


def assert_same_forecasts(model, expected):
    pd.testing.assert_frame_equal(answers(model), answers(expected))


@pytest.mark.parametrize("freq", ["h", "B", "W", "MS", "WOM-1MON"])
@pytest.mark.parametrize(
    ("learn", "at", "years"),
    [(fitted, at, years) for at in (0, 20, -1) for years in (180, -100)]
    + [(streamed, at, 180) for at in (0, 1, 5, 30)]
    + [(streamed, 0, -100), (streamed, 1, -100), (streamed, 30, 1)],
)
def test_a_row_with_a_mistyped_year_is_left_out(freq, learn, at, years):
    rows = panel(34, "a", freq)
    with pytest.warns(UserWarning, match="series 'a' has the time .* set aside"):
        model = learn(mistyped(rows, at, years), max_size=1)
    assert_same_forecasts(model, learn(rows.drop(rows.index[at]), max_size=1))


@pytest.mark.parametrize("learn", [fitted, streamed])
@pytest.mark.parametrize("at", [[80], [78, 79, 80], [10, 82], [0, 1, 2]])
def test_mistyped_years_do_not_vouch_for_each_other(learn, at):
    rows = panel(40, freq="D")
    with pytest.warns(UserWarning, match="set aside"):
        model = learn(mistyped(rows, at, 180), max_size=1)
    assert_same_forecasts(model, learn(rows.drop(at), max_size=1))


def test_a_date_that_is_a_year_late_is_known_by_the_hole_that_it_leaves():
    rows = panel(365, "a", "D")
    with pytest.warns(UserWarning, match="2020-03-02"):
        model = fitted(mistyped(rows, 60, 1), max_size=1)
    assert_same_forecasts(model, fitted(rows.drop(60), max_size=1))


def test_a_mistyped_year_among_numbers_is_left_out():
    rows = pd.DataFrame({"time": [*range(1990, 2010), 2110, 2011], "y": 1.0})
    with pytest.warns(UserWarning, match="2110"):
        assert fitted(rows).forecast_many(1)["time"].tolist() == [2012]


def test_the_first_row_after_a_long_break_is_learned_with_the_next(tmp_path):
    rows = panel(1000, "a", "D").drop(range(40, 998))
    with pytest.warns(UserWarning, match="set aside"):
        streamed(rows[:-1], max_size=1).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.n_rows == 40
    model.learn_one(rows.y.iloc[-1], rows.iloc[-1].drop("y").to_dict())
    assert_same_forecasts(model, fitted(rows, max_size=1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learn", [fitted, streamed])
def test_a_series_may_come_back_at_any_time_that_others_have_reached(learn):
    rows = panel(60, "ab")
    rows = rows[(rows.series == "a") | (rows.time < "2020") | (rows.time == rows.time.max())]
    assert learn(rows, max_size=1).n_rows == len(rows)


MONTHS = pd.date_range("2019-01-01", periods=44, freq="MS")
BUSINESS_DAY = pd.offsets.BDay()
RULES = {
    "first Monday": pd.date_range("2019", periods=44, freq="WOM-1MON"),
    "third Friday of a quarter": pd.date_range("2019-03", periods=132, freq="WOM-3FRI")[::3],
    "fourth Thursday of November": pd.date_range("1980-11", periods=528, freq="WOM-4THU")[::12],
    "last Friday": pd.date_range("2019", periods=44, freq="LWOM-FRI"),
    "third business day": pd.date_range("2019", periods=44, freq="BMS") + 2 * BUSINESS_DAY,
    "the 15th or the next business day": MONTHS + pd.Timedelta(days=13) + BUSINESS_DAY,
    "the 1st or the business day before": MONTHS + pd.Timedelta(days=1) - BUSINESS_DAY,
    "the last day but one": MONTHS - pd.Timedelta(days=2),
}


@pytest.mark.parametrize("learn", [fitted, streamed])
@pytest.mark.parametrize("rule", RULES)
def test_dates_may_follow_a_rule_of_the_calendar(rule, learn):
    rows = pd.DataFrame({"time": RULES[rule], "y": wave(range(44))})
    model = pickle.loads(pickle.dumps(learn(rows[:30].drop([8, 9, 26, 27]), max_size=1)))
    assert model.forecast_many(14)["time"].tolist() == rows.time[30:].tolist()
    assert model.seasons == {"quarter": (4,), "November": ()}.get(rule.split()[-1], (12,))


@pytest.mark.parametrize("learn", [fitted, streamed])
@pytest.mark.parametrize(("freq", "days"), [("WOM-1MON", 1), ("BMS", 1), ("BME", -1)])
def test_holidays_may_move_some_dates_off_their_rule(freq, days, learn):
    rows = panel(40, "a", freq)
    moved = rows.time.where(~rows.time.dt.month.isin([1, 9]), rows.time + days * BUSINESS_DAY)
    model = learn(rows.assign(time=moved)[:33], max_size=1)
    assert model.forecast_many(7)["time"].tolist() == rows.time[33:].tolist()


CLOCKS = {
    "time": lambda times: times.dt.time,
    "Time": lambda times: times.dt.strftime("%I:%M %p"),
    "hour": lambda times: times.dt.hour + times.dt.minute / 60,
    "since": lambda times: times - times.dt.normalize(),
}


@pytest.mark.parametrize("learn", [fitted, streamed])
@pytest.mark.parametrize("name", CLOCKS)
def test_days_and_times_of_day_may_have_a_column_each(name, learn):
    rows = panel(60, "ab", "30min")
    apart = rows.drop(columns="time").assign(
        date=rows.time.dt.date, **{name: CLOCKS[name](rows.time)}
    )
    named = {} if name.lower() == "time" else {"time": ("date", name)}
    model, expected = learn(apart[:112], max_size=1, **named), fitted(rows[:112], max_size=1)
    for future in None, apart[112:].drop(columns="y"):
        table = pickle.loads(pickle.dumps(model)).forecast_many(4, future)
        assert table["date"].tolist() == answers(expected)["time"].tolist()
        assert table["forecast"].tolist() == answers(expected)["forecast"].tolist()
    with pytest.raises(ValueError, match=f"has no 'date' or no '{name}'"):
        model.learn_one(1.0, {"date": dt.date(2019, 1, 3), "series": "a"})


def test_a_time_of_day_is_part_of_the_time_only_if_days_repeat():
    for freq, regressors in ("h", ()), ("D", ("opens",)):
        rows = panel(30, "a", freq)
        rows = rows.assign(time=rows.time.dt.normalize(), opens=rows.time.dt.strftime("%H:%M"))
        assert fitted(rows).regressors == regressors


def test_a_column_that_may_be_hours_is_asked_for():
    rows = pd.DataFrame({"date": "2024-01-01", "slot": [900, 1000], "y": 1.0})
    with pytest.raises(ValueError, match=r"twice.*name both as `time`"):
        fitted(rows)
    with pytest.raises(ValueError, match="900 in 'slot' is neither a time of day"):
        fitted(rows, time=("date", "slot"))

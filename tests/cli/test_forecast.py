from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from tests.forecasting.series import answers, fitted, panel

SALES = "forecast sales.csv --target sales --series shop --horizon 4"
NAMES = {"y": "sales", "series": "shop", "time": "month"}


def save(rows, path, **options):
    rows.rename(columns=NAMES).to_csv(path, index=False, **options)


def numbers(result, column="forecast"):
    return [float(row[column]) for row in result.rows]


@pytest.fixture
def rows():
    rows = panel(64, ["007", "7", "=1+1"]).round({"y": 2})
    save(rows[:180], "sales.csv")
    return rows


def test_it_writes_the_librarys_forecasts_and_reports_the_backtest(run, rows):
    result, model = run(f"{SALES} --quantile 0.9 --plot fan.png"), fitted(rows[:180], 4)
    assert list(result.rows[0]) == ["shop", "month", "forecast", "q0.9"]
    assert [row["shop"] for row in result.rows[::4]] == ["007", "7", "'=1+1"]
    assert result.rows[1]["month"] == "2024-02-01"
    assert numbers(result, "q0.9") == answers(model)["q0.9"].tolist()
    assert "seasonal naive" in result.stderr
    assert f"{model.health['naive_error'][4]:.4g}" in result.stderr
    assert plt.imread("fan.png").std() > 0.01


def test_resuming_gives_what_one_run_does(run, rows):
    whole = run(SALES).stdout
    save(rows[:99], "sales.csv")
    save(rows[99:180], "later.csv")
    run(f"{SALES} --out m")
    assert run("forecast later.csv --resume m --out m").stdout == whole
    saved = Path("m").read_bytes()
    assert "series '007'" in run("forecast later.csv --resume m --out m", status=1).stderr
    assert "--overwrite" in run(f"{SALES} --out m", status=1).stderr
    assert Path("m").read_bytes() == saved
    assert "3, in steps of 1 month" in run("info m").stdout


def test_the_columns_of_the_future_are_regressors_however_it_is_spelled(run, rows):
    rows = rows.assign(price=np.sin(np.arange(192)).round(3))
    rows = rows.assign(y=(rows.y - 30 * rows.price).round(2))
    european = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}
    save(rows[:180].assign(note="x"), "sales.csv", **european)
    save(rows[180:].drop(columns="y"), "plan.csv", **european)
    result = run(f"{SALES} --future plan.csv --date-format %d.%m.%Y --out m")
    assert numbers(result) == answers(fitted(rows[:180], 4), 4, rows[180:])["forecast"].tolist()
    assert "Left out, for want of their values in --future: 'note'" in result.stderr
    save(rows[180:], "later.csv")
    assert "lacks the regressor 'price'" in run("forecast later.csv --resume m", status=1).stderr


def test_shards_merge_and_other_commands_point_to_this_one(run, rows):
    for name, shard in rows[:180].groupby(rows.series == "7"):
        save(shard, "sales.csv")
        run(f"{SALES} --out {name}.model")
    run("merge True.model False.model --out m")
    save(rows[180:], "later.csv")
    assert len(run("forecast later.csv --resume m --target sales").rows) == 12
    for command in "predict m later.csv", "stream later.csv --resume m":
        assert "streamrbf forecast DATA --resume m" in run(command, status=1).stderr


def test_an_hour_that_daylight_saving_repeats_is_no_repeated_time(run):
    save(panel(60, "a", "h", 24, "2024-10-26", tz="Europe/Paris"), "sales.csv")
    assert run(SALES).rows[0]["month"] == "2024-10-28 11:00:00+01:00"


@pytest.mark.parametrize(("columns", "first"), [({}, "30"), ({"time": range(1990, 2020)}, "2020")])
def test_rows_need_no_dates(run, columns, first):
    text = pd.DataFrame({**columns, "y": range(30)}).to_csv(index=False)
    result = run("forecast - --target y --horizon 2 --plot fan.svg", stdin=text)
    assert (result.rows[0]["time"], numbers(result)) == (first, pytest.approx([30, 31], abs=0.1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target sales --horizon 2", "twice"),
        ("--target sales --horizon 2 --series sales", "different columns"),
        ("--target price --horizon 2", "no column 'price'"),
        ("--target sales", "--horizon"),
        ("--target sales --horizon 2 --series shop --out sales.csv", "overwrite an input"),
        ("--target sales --horizon 2 --plot sales.csv", "must end in"),
    ],
)
def test_mistakes_are_named(run, rows, arguments, message):
    status = 2 if message in ("--horizon", "must end in") else 1
    assert message in run(f"forecast sales.csv {arguments}", status=status).stderr


def test_a_column_of_years_is_the_time_even_if_the_newest_come_first(run):
    years = np.arange(2020, 1990, -1).repeat(2)
    rows = pd.DataFrame({"Year": years, "shop": ["a", "b"] * 30, "y": years - 1900})
    result = run("forecast - --target y --series shop --horizon 1", stdin=rows.to_csv(index=False))
    assert [row["Year"] for row in result.rows] == ["2021", "2021"]
    assert numbers(result) == pytest.approx([121, 121], abs=0.1)


def test_years_and_months_in_two_columns_are_never_forecast_backward(run):
    steps = np.arange(36)
    rows = pd.DataFrame({"year": 2020 + steps // 12, "month": 1 + steps % 12, "y": steps})
    command = "forecast - --target y --horizon 1"
    assert numbers(run(command, stdin=rows.to_csv(index=False))) == pytest.approx([36], abs=0.1)
    assert "newest first" in run(command, stdin=rows[::-1].to_csv(index=False), status=1).stderr


@pytest.mark.parametrize("year", ["2204", "1924"])
def test_a_mistyped_year_is_named_and_left_out(run, rows, year):
    save(rows[:180].drop(100), "sales.csv")
    expected = run(SALES).stdout
    save(rows[:180], "sales.csv")
    Path("sales.csv").write_text(
        Path("sales.csv").read_text().replace("2021-10-01,7", f"{year}-10-01,7")
    )
    result = run(f"{SALES} --plot fan.png")
    assert result.stdout == expected
    assert f"series '7' has the time {year}-10-01" in result.stderr


def test_first_mondays_are_months(run):
    save((rows := panel(44, "a", "WOM-1MON"))[:40], "sales.csv")
    assert [row["month"] for row in run(SALES).rows] == rows.time[40:].astype(str).tolist()


@pytest.mark.parametrize(
    ("name", "form", "flag"),
    [
        ("Time", "%H:%M", ""),
        ("Time", "%H.%M.%S", "--time Time"),
        ("at", "%I:%M %p", "--time Date"),
        ("Hour", "%H", ""),
        ("h", "%H", "--time Date,h"),
    ],
)
def test_dates_and_times_of_day_in_two_columns_are_joined(run, name, form, flag):
    rows = panel(60, "ab", "h", 24, "2024-03-13").round({"y": 2})
    save(rows, "sales.csv")
    expected = run(SALES).stdout.replace("month", "Date")
    times = rows.pop("time").dt
    rows = rows.assign(Date=times.strftime("%d/%m/%Y"), **{name: times.strftime(form)})
    save(rows[:90], "sales.csv")
    save(rows[90:], "later.csv")
    run(f"{SALES} {flag} --out m")
    assert run("forecast later.csv --resume m").stdout == expected


def test_the_time_of_a_daily_reading_is_left_out(run):
    rows = panel(30, "a", "D").assign(read=["08:00", "17:30", "11:10"] * 10)
    save(rows, "sales.csv")
    assert run(SALES).rows[0]["month"] == "2019-01-31"

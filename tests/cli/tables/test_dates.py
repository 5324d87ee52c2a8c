"""Dates, times and durations, as people write them."""

from datetime import datetime, time, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.table import open_table
from streamrbf.cli.tables.values import Spelling

MOMENTS = [datetime(2024, 2, 1, 0, 5), datetime(2024, 1, 31, 14, 30), datetime(2024, 5, 3, 12)]


def read_file(path, spelling):
    with open_table([path], spelling, ["y"]) as table:
        return choose_schema(table, Choice(["y"], raw=True)).collect(table.parts)["x"].to_pylist()


@pytest.fixture
def read(tmp_path):
    def read(cells, *formats):
        path = tmp_path / "data.csv"
        path.write_text("x,y\n" + "".join(f'"{cell}",1\n' for cell in cells))
        return read_file(str(path), Spelling(date_formats=formats))

    return read


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S+05:30",
        "%Y-%m-%d %H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S",
        "%d/%m/%Y %H.%M.%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%Y, %H:%M:%S",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %I:%M%p",
        "%a, %d %b %Y %H:%M:%S -0400",
    ],
)
def test_dates_keep_their_wall_clock_in_every_spelling(read, form):
    cells = [*(moment.strftime(form) for moment in MOMENTS), "NA"]
    assert read(cells * 20) == [*MOMENTS, None] * 20  # enough rows for Arrow to take some


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2024-03", "Apr 2024"], [datetime(2024, 3, 1), datetime(2024, 4, 1)]),
        (["2024-02-29 24:00"], [datetime(2024, 3, 1)]),
        (["9:05", "12:30:01 am", "2:30 PM"], [time(9, 5), time(0, 30, 1), time(14, 30)]),
        (["18.00.00", "10.11.12"], [time(18), time(10, 11, 12)]),
        (["01:30:00", "36:00:00"], [timedelta(hours=1.5), timedelta(hours=36)]),
        (
            ["0 days 01:30:00", "1 day, 0:00:01.5", "-1 days +23:00:00", "2 days", "90"],
            [timedelta(seconds=s) for s in (5400, 86401.5, -3600, 172800, 90)],
        ),
    ],
)
def test_months_times_and_durations(read, cells, values):
    assert read(cells) == values


def test_the_user_settles_the_order_of_day_and_month(read):
    with pytest.raises(ValueError, match=r"line 3, .* 2024-01-02 or 2024-02-01; .* --date-format"):
        read(["01/01/2024", "01/02/2024"])
    assert read(["01/02/2024"], "%d/%m/%Y") == [datetime(2024, 2, 1)]
    assert read(["01/02/2024"], "%m/%d/%Y") == [datetime(2024, 1, 2)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "01/13/2024", "01/02/2024"], "line 4, .* 2024-01-02 or 2024-02-01"),
        (["24/01/31"], "2024-01-31 or 2031-01-24"),
        (["2024-01-01", "2024-02-30"], "line 3, column 'x': '2024-02-30' is not a date"),
        (["2024-01-01", "2024-01-01 25:00"], "is not a date"),
        (["2024-01-01", "2024-01-02", "45352"], "'45352' is not a date"),
        (["10:00", "11:00", "noon"], "'noon' is not a time of day"),
        (["1 days", "2 days", "inf"], "'inf' is not a duration"),
    ],
)
def test_nothing_is_guessed(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pa.array([0], pa.timestamp("ns", "Asia/Kolkata")), datetime(1970, 1, 1, 5, 30)),
        (pa.array([1], pa.date32()), datetime(1970, 1, 2)),
        (pa.array([61 * 10**9], pa.time64("ns")), time(0, 1, 1)),
        (pa.array([1500], pa.duration("ms")), timedelta(seconds=1.5)),
    ],
)
def test_parquet_keeps_its_kinds(tmp_path, column, value):
    pq.write_table(pa.table({"x": column, "y": [1]}), tmp_path / "data.parquet")
    assert read_file(str(tmp_path / "data.parquet"), Spelling()) == [value]

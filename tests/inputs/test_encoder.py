"""Dicts and every kind of frame give the same checked row."""

import datetime as dt
import enum
import math
import pickle
import warnings
from collections import UserDict
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamrbf.inputs import kinds
from streamrbf.inputs.columns import Columns, Reading, is_zone
from streamrbf.inputs.encoder import Encoder
from streamrbf.inputs.frames import Batch

TOKYO = ZoneInfo("Asia/Tokyo")
ROWS = [
    {
        "size": 1.5,
        "shop": "Zürich",
        "when": dt.datetime(2024, 5, 3, 8, 30, 0, 250),
        "abroad": dt.datetime(2024, 5, 3, 8, 30, tzinfo=TOKYO),
        "day": dt.date(1969, 12, 31),
        "opens": dt.time(9, 15),
        "wait": dt.timedelta(minutes=2, microseconds=1),
    },
    dict.fromkeys(["size", "shop", "when", "abroad", "day", "opens", "wait"]),
]
FRAMES = {
    "pandas": pd.DataFrame,
    "pandas of objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "pandas on Arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "pandas, coded": lambda rows: pd.DataFrame(rows).astype(
        {"shop": "category", "when": "M8[ns]", "wait": "m8[ns]"}
    ),
    "polars": lambda rows: pl.from_arrow(pa.Table.from_pylist(rows)),
    "polars, coded": lambda rows: pl.from_arrow(pa.Table.from_pylist(rows)).cast(
        {"shop": pl.Enum(["Bern", "Zürich"])}
    ),
    "Arrow": pa.Table.from_pylist,
    "Arrow, coded": lambda rows: (table := pa.Table.from_pylist(rows)).set_column(
        1, "shop", table["shop"].dictionary_encode()
    ),
}


def blank(**parameters):
    return Encoder({"categorical": None, "ignore": None, "absent": "auto", **parameters}, True)


def knowing(row, **parameters):
    encoder, new = blank(**parameters), {}
    encoder.row(row, new)
    return encoder.over((Columns().extended(list(new), list(new)), Columns()))


def test_each_kind_is_read_in_its_unit():
    encoder = knowing(ROWS[0])
    cells = dict(zip(encoder.features.names, encoder.row(ROWS[0]), strict=True))
    assert cells["size"] == 1.5
    assert cells[Reading("when", "trend")] == 1714725000.00025
    assert cells[Reading("abroad", "trend")] == 1714725000
    assert cells[Reading("day", "trend")] == -86400
    assert cells[Reading("opens", "time sine")] == 9.25 * 3600
    assert cells[Reading("wait", "seconds")] == 120.000001
    assert encoder.names == tuple(ROWS[0])


def test_a_category_has_one_code_in_every_process_and_spelling():
    assert kinds.code_of("Zürich") == kinds.code_of(" Zu\u0308rich") == 238923901999159


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_frames_agree_with_dicts(make):
    encoder, batch = knowing(ROWS[0]), Batch(make(ROWS))
    expected = [encoder.row(row) for row in ROWS]
    assert np.isnan(expected[1]).all()
    for table in blank().table(batch), encoder.known_table(batch):
        assert [name for name in table if not is_zone(name)] == list(encoder.features.names)
        np.testing.assert_array_equal(encoder.matrix(table, slice(0, 2)), expected)
    ignoring = blank(ignore=list(ROWS[0]))
    assert ignoring.ignored_in(batch).tolist() == [ignoring.ignored(ROWS[0]), 0]


def test_scalars_of_other_libraries_agree():
    encoder = knowing(ROWS[0])
    expected = [encoder.row(row) for row in ROWS]
    arrow = pa.Table.from_pylist(ROWS)
    from_arrow = [{name: arrow[name][row] for name in ROWS[0]} for row in range(2)]
    from_numpy = [
        row | {"when": np.datetime64(row["when"], "ns"), "wait": np.timedelta64(row["wait"], "ns")}
        for row in ROWS
    ]
    for rows in pd.DataFrame(ROWS).to_dict("records"), from_arrow, from_numpy:
        np.testing.assert_array_equal([encoder.row(row) for row in rows], expected)


def test_the_fast_path_agrees_and_survives_pickling():
    encoder = pickle.loads(pickle.dumps(knowing(ROWS[0])))
    for row in ROWS:
        np.testing.assert_array_equal(encoder.usual_row(row)[0], encoder.row(row))
        # `row` takes the fast path too, for a plain dict.
        np.testing.assert_array_equal(encoder.usual_row(row)[0], encoder.row(UserDict(row)))


def test_enums_are_text():
    shop = enum.Enum("Shop", {"FIRST": "Zürich", "Bern": 2})
    encoder = knowing({"shop": shop.FIRST})
    assert [encoder.row({"shop": value}) for value in shop] == [
        encoder.row({"shop": text}) for text in ("Zürich", "Bern")
    ]


def test_numbers_are_categories_where_that_is_declared():
    encoder = knowing({"zone": 7}, categorical=["zone"])
    codes = [encoder.row({"zone": zone})[0] for zone in (7, 7.0, "7", 8, None)]
    assert codes[0] == codes[1] == codes[2] != codes[3]
    assert math.isnan(codes[4])
    zones = pd.DataFrame({"zone": [7, 7, 7, 8, None]})
    for table in encoder.table(Batch(zones)), blank().table(Batch(zones.astype("category"))):
        np.testing.assert_array_equal(table[Reading("zone", "label")], codes)


@pytest.mark.parametrize("name", ROWS[0])
def test_another_kind_is_refused_by_name(name):
    encoder = knowing(ROWS[0])
    others = [ROWS[0][other] for other in ("size", "shop", "when", "opens", "wait")]
    own = kinds.kind_of(name, ROWS[0][name])
    if own is kinds.TEXT:  # it takes what text can spell
        others = [ROWS[0]["wait"]]
    for value in [value for value in others if kinds.kind_of(name, value) is not own] + [[1], {}]:
        with pytest.raises(TypeError, match=f"feature '{name}'"):
            encoder.row({name: value})
        with pytest.raises(TypeError, match=f"feature '{name}'"):
            encoder.table(Batch(pd.DataFrame({name: [None, value]})))


@pytest.mark.parametrize("categorical", [None, ["tags"]])
@pytest.mark.parametrize("value", [[1], {"a": 1}, np.ones(2)])
def test_a_new_column_of_containers_is_refused(value, categorical):
    with pytest.raises(TypeError, match="feature 'tags'"):
        blank(categorical=categorical).row({"tags": value}, {})
    with pytest.raises(TypeError, match="feature 'tags'"):
        blank(categorical=categorical).table(Batch(pd.DataFrame({"tags": [value]})))


def test_an_empty_column_of_another_type_is_missing():
    encoder = knowing({"shop": "a"})
    table = encoder.table(Batch(pd.DataFrame({"shop": [np.nan]})))
    assert np.isnan(encoder.matrix(table, slice(0, 1))).all()


@pytest.mark.parametrize(
    ("text", "remedy"),
    [("12.5%", "float"), ("1,200", "float"), ("03.05.2024 08:30", "parse"), ("3/5/24", "parse")],
)
def test_a_local_spelling_warns_when_it_joins(text, remedy):
    with pytest.warns(UserWarning, match=f"'field'.*{remedy}"):
        encoder = knowing({"field": text})
    with pytest.warns(UserWarning, match=f"'field'.*{remedy}"):
        blank().table(Batch(pl.DataFrame({"field": [None, text]})))
    with warnings.catch_warnings(action="error"):
        encoder.row({"field": text}, {})
        knowing({"field": text, "code": "A12", "name": "Nan"}, categorical=["field"])


def test_ignored_columns_tell_rows_apart():
    encoder = blank(ignore=["id", "tags"])
    rows = [{"id": 1}, {"id": 2}, {"tags": 1}, {"id": 1, "tags": ["a"]}, {}]
    assert len({encoder.ignored(row) for row in rows}) == len(rows)
    assert encoder.ignored({"id": 1.0, "tags": None, "size": 3}) == encoder.ignored(rows[0])

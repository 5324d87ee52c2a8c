"""The table reader, on files as people save them."""

import csv
import datetime
import decimal
import gzip
import io
import json
import math
import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrbf.cli.paths import expand
from streamrbf.cli.tables import delimited
from streamrbf.cli.tables.contents import Content, content_of
from streamrbf.cli.tables.formats import CODECS
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.rows import Block, rows_of
from streamrbf.cli.tables.table import open_table
from streamrbf.cli.tables.values import Spelling

CLEAN = "town,area,price\nZürich,50.5,1200.25\nOslo,,900\nOslo,-3,1500.5\n"
EXPECTED = [("Zürich", 50.5, 1200.25), ("Oslo", None, 900), ("Oslo", -3, 1500.5)]
RECORDS = [dict(zip(["town", "area", "price"], row, strict=True)) for row in EXPECTED]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(*paths, live=False, choice=None, **spelling):
    choice = choice or Choice(["price"])
    paths = [str(path) for path in paths]
    with open_table(paths, Spelling(**spelling), choice.names_wanted(), live=live) as table:
        schema = choose_schema(table, choice)
        rows = schema.collect(table.parts).select([column.key for column in schema.columns])
    return [tuple(row.values()) for row in rows.to_pylist()]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "grouped by points": GERMAN.replace("1200", "1.200"),
    "grouped by spaces": GERMAN.replace("1200", "1\u00a0200"),
    "grouped by commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Flats, by town\n\n" + CLEAN,
    "padded title": "Flats,,\nExported,2024,\n,,\n" + CLEAN,
    "title with an inch mark": 'Flats with 5" pipes\n' + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "padding": CLEAN.replace(",", " , "),
    "names in brackets": CLEAN.replace("town", "[town]"),
    "upper case": CLEAN.replace("town,area,price", "TOWN,Area,PRICE"),
    "wrapped name": CLEAN.replace("area", '"area\n(m2)"'),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "minus sign": CLEAN.replace("-", "−"),
    "full-width numbers": CLEAN.replace("50.5", "５０．５").replace("-3", "－３"),
    "repeated header": CLEAN.replace("Oslo,-3", "town,area,price\nOslo,-3"),
    "joined exports": "\ufeff" + CLEAN.replace("Oslo,-3", "\ufefftown,area,price\nOslo,-3"),
    "zero-width space": CLEAN.replace("price", "price\u200b"),
    "totals": CLEAN + "Total,47.5,3600.75\n",
    "note below": CLEAN + "\nSource: a survey\n",
    "notes with commas below totals": CLEAN + "Total,1,2\nSource: Oslo, 2020\n* rough figures,,\n",
    "sentence below": CLEAN + "Exported by the city\n",
    "padding before quotes": CLEAN.replace("50.5", ' "50.5"').replace("area", ' "area"'),
    "quoted between tabs": CLEAN.replace(",", "\t").replace("Oslo", '"Oslo"'),
    "JSON Lines": JSON_LINES,
    "JSON array": json.dumps(RECORDS),
    "indented JSON array": json.dumps(RECORDS, indent=2),
    "JSON Lines with absent keys": JSON_LINES.replace('"area": null, ', ""),
    **{word: CLEAN.replace(",,", f",{word},") for word in ["NA", "n/a", "NaN", "NULL", "#N/A"]},
}


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, name, live):
    assert read(saved(SAME_AS_CLEAN[name]), live=live) == EXPECTED


@pytest.mark.parametrize("name", [name for name in SAME_AS_CLEAN if "JSON" not in name])
def test_arrow_reads_a_long_file_as_the_csv_module_does(saved, monkeypatch, name):
    monkeypatch.setattr(delimited, "BLOCK_ROWS", 70)
    text = SAME_AS_CLEAN[name]
    rows = [line for line in text.splitlines(True) if "Oslo" in line][:1]
    path = saved(text.replace(rows[0], rows[0] * 130, 1))
    assert read(path) == read(path, live=True) == [EXPECTED[0], *[EXPECTED[1]] * 130, EXPECTED[2]]


@pytest.mark.parametrize("cell", ["Oslo", '"Os, ""lo"""', '"Os\nlo"'])
def test_regular_lines_go_to_arrow_and_a_fault_among_them_has_its_line(saved, cell):
    text = "town,area,price\n" + f"{cell},1.5,2\n" * 100
    with open_table([str(saved(text))], Spelling(), ["price"]) as table:
        assert isinstance(next(table.parts), Block)
    line = text.count("\n") + 1
    for bad in ["Oslo,1O,2", "Oslo,inf,2", "Oslo,1", '"Os"lo,1,2']:
        path = saved(f"{text}{bad}\n{text.partition(chr(10))[2]}")
        with pytest.raises(ValueError, match=f"line {line}[:,]"):
            read(path)
        assert len(read(path, skips_bad_rows=True)) == 200


def test_group_labels_above_the_header_may_name_the_target(saved):
    assert read(saved("Flat,,,Price\ntown,area,floor,price\nOslo,1,2,3\n")) == [("Oslo", 1, 2, 3)]


def test_a_title_may_mention_the_target(saved):
    assert read(saved("Price, by town\nprice,,\n" + CLEAN)) == EXPECTED


def cells(path, *wanted, **spelling):
    with open_table([str(path)], Spelling(**spelling), wanted) as table:
        rows = (row.fault or list(row.cells.values()) for row in rows_of(table.parts))
        return [list(table.header), *rows]


@pytest.mark.parametrize("above", ["month,year\n1,2018\n2,2007\n", "a,b,c,d\n1,2,3,4\n\n"])
def test_a_small_table_above_the_header_is_passed_over(saved, above):
    assert read(saved(f"Site: 4\n{above}{CLEAN}")) == EXPECTED


def test_a_later_row_of_numbers_is_never_the_header(saved):
    assert cells(saved("a,b\n5,6\n0,1\n7,8\n"), "0", "1")[0] == ["a", "b"]


@pytest.mark.parametrize("wanted", ["price", "absent"])
@pytest.mark.parametrize("cell", ["a|b|c|d|e", "1|2|3|4|5", "new|price|big|old"])
def test_bars_in_cells_do_not_make_the_delimiter(saved, cell, wanted):
    rows = [["tags", "price"], [cell, "1"], [cell, "2"]]
    assert cells(saved("".join(f"{a},{b}\n" for a, b in rows)), wanted) == rows


@pytest.mark.parametrize("note", ['"Big" one', '"unclosed', '5" pipe', 'a "b" c', '"a" or "b"'])
def test_a_stray_quote_between_tabs_is_text(saved, note):
    rows = [["a", "note", "y"], ["1", note, "2"], ["3", 'closed"', "4"]]
    assert cells(saved("".join("\t".join(row) + "\n" for row in rows)), "y") == rows


@pytest.mark.parametrize("delimiter", delimited.DELIMITERS)
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    rows=st.lists(st.lists(st.text('a ",;|\n=', max_size=6), min_size=2, max_size=2), max_size=4)
)
def test_cells_are_read_exactly_as_they_were_written(tmp_path_factory, delimiter, rows):
    rows = [["n", "a", "b"], *([str(n), *row] for n, row in enumerate(rows))]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    path.write_bytes(text.getvalue().encode())
    assert cells(path, "n") == rows


def test_a_long_cell_is_read(saved):
    note = "a word\n" * 40_000
    assert cells(saved(f'a,note\n1,"{note}"\n2,b\n'), "a")[1:] == [["1", note], ["2", "b"]]


@pytest.mark.parametrize("start", ["x" * 200, "x\n" * 100, 'one\nsaid "so" '])
def test_no_line_of_an_unreadable_cell_becomes_a_row(saved, monkeypatch, start):
    monkeypatch.setattr(delimited, "LONGEST_CELL", 100)
    try:
        with pytest.raises(ValueError, match="line 2: check the quotes"):
            cells(saved(f'a,note\n1,"{start}\n7,inside\nend"\n2,b\n'), "a")
    finally:
        csv.field_size_limit(2**17)


def test_the_user_names_marks_for_missing(saved):
    path = saved("town,area,price\n***,***,1\nOslo,-999.000,2\nUNKNOWN,-999,3\nOslo,999,4\n")
    rows = read(path, missing=["***", "-999", "unknown"])
    assert rows == [(None, None, 1), ("Oslo", None, 2), (None, None, 3), ("Oslo", 999, 4)]


def test_parts_are_read_by_number(saved, tmp_path, capsys):
    paths = [str(saved(f"a,price\n{i},1\n", f"part.{i}.csv")) for i in range(12)]
    assert expand([str(tmp_path / "part.*.csv")]) == expand(paths) == paths
    assert not capsys.readouterr().err
    assert expand(sorted(paths)) == sorted(paths)
    assert "quote their pattern" in capsys.readouterr().err


def test_partition_folders_are_columns(tmp_path):
    folder = tmp_path / "run=3"
    columns = {"a": [1, 2, 3], "shop": ["007", None, "a/b c"], "price": [4, 5, 6]}
    pq.write_to_dataset(pa.table(columns), folder, partition_cols=["shop"])
    paths, choice = expand([f"{folder}/**/*.parquet"]), Choice(["price"], categorical=["shop"])
    expected = [(1, "007", 4), (2, None, 5), (3, "a/b c", 6)]
    assert read(*paths, choice=choice) == expected
    assert read(paths[0]) == [(1, 4)]
    assert read(paths[0], choice=Choice(["price"], columns=["run"])) == [(3, 4)]
    assert cells(paths[0], "shop") == [["a", "price", "shop"], [1, 4, "007"]]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_seconds(unit):
    waits = pd.to_timedelta([90, None, -2], "s").as_unit(unit)
    pd.DataFrame({"wait": waits, "price": [1, 2, 3]}).to_parquet("a.parquet")
    expected = [(90, 1), (None, 2), (-2, 3)]
    assert read("a.parquet") == expected


def test_parquet_heeds_missing_marks_and_skips_bad_rows():
    pq.write_table(pa.table({"a": [-999, math.inf, 5], "price": [1, 2, 3]}), "a.parquet")
    rows = read("a.parquet", skips_bad_rows=True, missing=["-999"])
    assert rows == [(None, 1), (5, 3)]


def test_a_row_of_numbers_is_no_repeat_of_the_header(saved):
    assert read(saved("0,1\n0,1\n2,3\n"), choice=Choice(["1"])) == [(0, 1), (2, 3)]


def test_na_and_none_are_categories_among_text_and_gaps_among_numbers(saved):
    path = saved("town,area,price\nNA,NA,1\nNone,None,2\nEU,3,3\nn/a,4,4\n")
    assert read(path) == [("NA", None, 1), ("None", None, 2), ("EU", 3, 3), (None, 4, 4)]
    assert read(path, missing=["NA"])[0] == (None, None, 1)


@pytest.mark.parametrize(("other", "first"), [("EU", "NA"), ("1", None), ("true", None)])
def test_na_is_a_class_only_among_words(saved, other, first):
    rows = read(saved(f"a,y\n1,NA\n2,{other}\n"), choice=Choice(["y"], classify=True))
    assert rows == [(1, first), (2, other)]


@pytest.mark.parametrize("codes", [["007", "7", "null", "-", None], ["1.2.10", "1.3.11"]])
def test_text_in_parquet_stays_text(codes):
    pq.write_table(pa.table({"code": codes, "price": range(len(codes))}), "a.parquet")
    assert [code for code, _ in read("a.parquet")] == codes


@pytest.mark.parametrize("live", [False, True])
def test_a_column_or_key_joins_at_its_first_value(saved, monkeypatch, live):
    monkeypatch.setattr("streamrbf.cli.tables.table.SAMPLE_ROWS", 3)
    expected = [(1, None, 2)] * 90 + [(1, "Oslo", 2)] * 90
    assert read(saved("a,town,price\n" + "1,,2\n" * 90 + "1,Oslo,2\n" * 90), live=live) == expected
    records = '{"a": 1, "price": 2}\n' * 90 + '{"a": 1, "town": "Oslo", "price": 2}\n' * 90
    assert read(saved(records), live=live) == expected


def test_total_is_a_category_when_it_is_not_only_the_last_row(saved):
    for n in (1, 100):
        rows = read(saved("sex,price\nTotal,3\n" + "male,1\n" * n + "Total,4\n"))
        assert rows == [("Total", 3), *[("male", 1)] * n, ("Total", 4)]


@pytest.mark.parametrize(("suffix", "codec"), CODECS.items())
def test_compressed_files(suffix, codec):
    for name, text in {"a.csv": CLEAN, "a.jsonl": JSON_LINES}.items():
        with pa.CompressedOutputStream(name + suffix, codec) as file:
            file.write(text.encode())
        assert read(name + suffix) == EXPECTED


def test_other_encodings(saved):
    for encoding in ["cp1252", "utf-16"]:
        assert read(saved(CLEAN.encode(encoding)), encoding=encoding) == EXPECTED


def test_files_are_joined_by_column_name(saved, tmp_path):
    saved(CLEAN, "a.csv")
    saved("PRICE,town,area\n7,Oslo,8\n", "b.csv")
    assert read(*expand([str(tmp_path / "*.csv")])) == [*EXPECTED, ("Oslo", 8, 7)]
    saved("price,town,area,floor\n7,Oslo,8,1\n", "c.csv")
    with pytest.raises(ValueError, match=r"c\.csv has columns that the first file lacks: 'floor'"):
        read(*expand([str(tmp_path / "*.csv")]))


REFUSED = [
    (CLEAN.replace("-3", "3O"), "line 4, column 'area': '3O' is not"),
    (CLEAN.replace("50.5", "5o.5"), "line 2, column 'area': '5o.5' is not"),
    ("Title\n\n" + CLEAN.replace("-3", "inf"), "line 6, column 'area': 'inf' is not"),
    (CLEAN.replace("Zürich", '"Zü\nrich"').replace("-3", "1_0"), "line 5, column 'area'"),
    (CLEAN.replace("-3", "1e999"), "line 4, column 'area': '1e999' is too large"),
    (CLEAN.replace("-3", '"1,5"'), "line 4, column 'area': '1,5' is not a number with a decimal"),
    ("share,price\n5%,1\n6%,2\n", "line 2, column 'share': '5%' is not.*its unit.*--ignore"),
    (CLEAN.replace("900", "$900"), "line 3, column 'price': .*remove its unit"),
    (CLEAN.replace("-3", "(3)"), "line 4, column 'area': .*leading minus sign"),
    (CLEAN.replace("-3", "3-"), "line 4, column 'area': .*leading minus sign"),
    (CLEAN.replace("-3", "3²"), "line 4, column 'area': '3²' is not"),
    (CLEAN.replace("price\n", "price\n,m²,€\n"), "line 2, .*skip.*extra line of the header"),
    ('"area","price"\n"1",5,6\n', "line 2: .*R's row names, add a first name"),
    ("area price\n5 6\n", "only 'area price'.* split by commas"),
    ("Title\n" * 60 + CLEAN, "within 50 lines of the top"),
    ('{"area": {"0": 1}, "price": {"0": 2}}', "line 1: .*orient='records'"),
    (json.dumps({"rows": RECORDS}, indent=1), "line 1: .*an object for each row"),
    (json.dumps(RECORDS)[:-1], "an object for each row.*Expecting"),
    (gzip.compress(CLEAN.encode()), "only if its name ends in .gz"),
    (b"ARROW1\0\0\xff", "format that is not read. Save it as"),
    (CLEAN + "Source: a survey\nOslo,1,2\n", "line 5: .*this row 1, starting with 'Source: a"),
    (CLEAN + "Osl", "line 5: .*this row 1, starting with 'Osl'"),
    (CLEAN + "New York,5", "line 5: .*this row 2, starting with 'New York'"),
    ('area,price\n"1,234",5\n', "'1,234' is 1234 or 1.234; choose with --decimal"),
    ("area;price\n1.234;5\n", "'1.234' is 1.234 or 1234; choose with --decimal"),
    (CLEAN + "Oslo,1\n", "line 5: the header has 3 cells, this row 2"),
    (CLEAN + "Oslo,1,5,2\n", "line 5: the header has 3 cells, this row 4"),
    (CLEAN.replace("Oslo,,", '"Oslo,,'), "line 3: check the quotes"),
    (CLEAN.encode("cp1252"), r"data\.csv is not utf-8 text: it has the byte 0xfc.*--encoding"),
    (CLEAN.encode("utf-16"), r"data\.csv is not utf-8 text: it has the byte 0xff.*--encoding"),
    (CLEAN.replace("price", "cost"), "no column 'price'. Its columns are 'town', 'area', 'cost'"),
    (GERMAN.replace("price", "cost"), "Its columns are 'town', 'area', 'cost'"),
    (CLEAN.replace("town", "area"), "more than one column named 'area'"),
    ("Price,PRICE\n1,2\n", "'price' could be any of 'Price', 'PRICE'"),
    (JSON_LINES + '{"area": 1\n', "line 4: .*an object for each row"),
    (JSON_LINES.replace("-3", "1" * 400), "line 3, column 'area': .* is too large"),
    (JSON_LINES.replace("Oslo", "\\ud800"), "line 2: .*surrogates not allowed"),
    (JSON_LINES.replace("900}", "900,}"), r"line 2: .*char 4\d"),
    ("\n", "is empty"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv.gz", "Cannot read"),
        ("a.parquet", "Cannot read"),
        ("a.xlsx", "Save it as CSV"),
        ("a.csv.zip", "Unpack it"),
        ("a.csv.xz", "Unpack it"),
    ],
)
def test_a_file_that_is_not_what_it_seems_is_named(saved, name, message):
    with pytest.raises(ValueError, match=message):
        read(saved(gzip.compress(CLEAN.encode())[:-12], name))


def test_the_user_settles_an_ambiguous_decimal_mark(saved):
    path = saved("area;price\n1.234;5,678\n")
    assert read(path, decimal_mark=".") == [(1.234, 5678)]
    assert read(path, decimal_mark=",") == [(1234, 5.678)]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["1", "2", "oops"], Content.NUMBER),
        ("x", ["true", "FALSE", ""], Content.NUMBER),
        ("x", ["a", "b", "3"], Content.CATEGORY),
        ("x", ["Jan", "May", "Sat"], Content.CATEGORY),
        ("x", ["2024-03-01T10:00:00Z", "1.3.2024", "3/1/24"], Content.DATE),
        ("x", ["1 March 2024", "Mar 1, 2024", "14:30"], Content.DATE),
        ("x", [f"order-{i}" for i in range(12)], Content.IDENTIFIER),
        ("x", [f"note {i % 60}" for i in range(200)], Content.FREE_TEXT),
        ("x", [[1], None], Content.NESTED),
        ("ID", ["1"], Content.IDENTIFIER),
        ("", ["0", "1"], Content.IDENTIFIER),
        ("order_id", list(range(12)), Content.IDENTIFIER),
        ("shop_id", [1, 2, 3] * 4, Content.NUMBER),
        ("humid", list(range(12)), Content.NUMBER),
        ("heat index", list(range(12)), Content.NUMBER),
    ],
)
def test_kinds_of_column(name, cells, kind):
    assert content_of(name, cells) is kind


def test_the_user_chooses_columns(saved):
    path = saved("id,zip,day,area,price\n1,007,2024-01-01,3,4\n")
    assert read(path, choice=Choice(["price"], columns=["id,area"])) == [(1, 3, 4)]
    assert read(path, choice=Choice(["price"], ignore=["AREA"], categorical=["zip"])) == [
        ("007", 4)
    ]
    with pytest.raises(ValueError, match="'day' holds dates"):
        read(path, choice=Choice(["price"], columns=["day"]))
    with pytest.raises(ValueError, match="'price' is a target"):
        read(path, choice=Choice(["price"], columns=["price"]))


def test_parquet_reads_the_same_whole_and_in_parts(tmp_path):
    path = str(tmp_path / "data.parquet")
    columns = {
        "town": pa.array(["Zürich", "Oslo", "NA"]).dictionary_encode(),
        "at": pa.array([1, 2, 3], pa.timestamp("ns")),
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
        " area ": pa.array([50.5, math.nan, None], pa.float32()),
        "lift": [True, False, None],
        "fee": [decimal.Decimal("1.250"), None, decimal.Decimal("2.000")],
        "price": [1, 2, 3],
    }
    pq.write_table(pa.table(columns), path, row_group_size=1)
    expected = [("Zürich", 50.5, 1, 1.25, 1), ("Oslo", None, 0, None, 2), ("NA", None, None, 2, 3)]
    assert read(path) == expected

    def read_last_group():
        with open_table([path], Spelling(), ["price"], groups=range(2, 3)) as table:
            return choose_schema(table, Choice(["price"])).collect(table.parts)["price"].to_pylist()

    assert read_last_group() == [3]
    pq.write_table(pa.table({**columns, "price": [1, 2, math.inf]}), path, row_group_size=1)
    with pytest.raises(ValueError, match="row 3, column 'price': 'inf'"):
        read_last_group()


def parquet_bytes():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(RECORDS), sink)
    return sink.getvalue().to_pybytes()


ORIGINALS = {
    "clean.csv": CLEAN.encode(),
    "german.csv": GERMAN.encode(),
    "quoted.tsv": CLEAN.replace(",", "\t").replace("Oslo", '"Os\nlo"').encode(),
    "margins.csv": f"Site: 4\na,b\n1,2\n{CLEAN}Total,1,2\nSource: a, b\n".encode(),
    "clean.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "clean.jsonl": JSON_LINES.encode(),
    "clean.parquet": parquet_bytes(),
}
SPLINTERS = st.binary(max_size=3) | st.sampled_from(
    [bytes([byte]) for byte in b'",;\t\n\r\0.{}[]\\e-| '] + [b"inf", b"1e999", b"price", b"\\ud800"]
)
N_MUTATIONS = int(os.environ.get("STREAMRBF_FUZZ_EXAMPLES", "40"))
EDITS = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 12), SPLINTERS), max_size=4)


@pytest.mark.parametrize("name", ORIGINALS)
@settings(derandomize=True, database=None, deadline=None, max_examples=N_MUTATIONS)
@given(edits=EDITS, live=st.booleans())
def test_a_mutated_table_gives_finite_values_or_names_itself(tmp_path_factory, name, edits, live):
    content = bytearray(ORIGINALS[name])
    for at, length, splinter in edits:
        at %= len(content) + 1
        content[at : at + length] = splinter
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    try:
        rows = read(path, live=live)
    except ValueError as error:
        assert name in str(error)
    else:
        assert all(math.isfinite(cell) for row in rows for cell in row if isinstance(cell, float))

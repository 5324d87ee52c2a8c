"""What a command may replace."""

import re
from pathlib import Path

import pytest

import streamrbf
from streamrbf.cli.paths import expand

FLAGS = "--target price --model ngnet"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"fit flats.csv {FLAGS} --out other.csv", "is not a model"),
        (f"stream flats.csv {FLAGS} --out other.csv --overwrite", "is not a model"),
        (f"stream flats.csv {FLAGS} --out flats.csv --overwrite", "overwrite an input"),
        (f"stream flats.csv {FLAGS} --out flats.model", "--resume flats.model.*--overwrite"),
        ("stream flats.csv --resume other.png --out flats.model", "holds a model"),
        ("merge flats.model other.png --out other.csv", "is not a model"),
        ("merge flats.model other.png --out flats.model", "overwrite an input"),
        ("plot flats.model flats.csv --out other.png", "is not a picture"),
        (f"fit flats.model {FLAGS} --out m", "format that is not read"),
    ],
)
def test_nothing_is_lost(run, fitted, command, message):
    Path("other.csv").write_text("a,b\n1,2\n")
    Path("other.png").write_bytes(Path("flats.model").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(message, run(command, status=1).stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_empty_file_and_a_model_may_be_replaced(run, lines):
    Path("m").touch()
    run(f"stream flats.csv {FLAGS} --out m")
    run(f"stream flats.csv {FLAGS} --out m --overwrite")
    run(f"fit flats.csv {FLAGS} --holdout 0 --out m")
    run("stream flats.csv --resume m --out ./m")
    assert streamrbf.load("m").n_rows == 600


def test_the_output_is_not_added_to_an_input(lines, monkeypatch):
    with Path("flats.csv").open("a") as output:
        monkeypatch.setattr("sys.stdout", output)
        with pytest.raises(ValueError, match="which is an input"):
            expand(["flats.csv"])

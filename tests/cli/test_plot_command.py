import errno
from pathlib import Path

import matplotlib
import pytest


@pytest.mark.parametrize(
    ("flags", "texts"),
    [
        ("", ["Fit", "Units", "Residuals", "Learning curve"]),
        ("--kind fit --feature FLOOR --interval 0.5", [">floor<", "50% interval"]),
        ("--kind units --feature area,floor", ["Units", ">area<", ">floor<"]),
        ("--kind residuals", ["predicted price"]),
        ("--kind learning-curve", ["rows learned"]),
        ("--kind importances", ["Importances", ">town<"]),
        ("--kind effect --feature town", ["Effect of town", ">Oslo<"]),
        ("--kind stream --interval 0.5", ["surprises", "50% interval"]),
    ],
)
def test_plot_writes_the_picture_asked_for(run, fitted, flags, texts):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run(f"plot flats.model flats.csv --out p.svg {flags}")
    picture = Path("p.svg").read_text("utf-8")
    assert [text for text in texts if text not in picture] == []


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--out p.png --feature size", 1, "no feature 'size'. Its features are"),
        ("--out p.png --kind field", 1, "needs two numeric features and two targets"),
        ("--out p.png --kind fit --feature area,floor", 2, "takes at most 1 --feature, not 2"),
        ("--out p.png --kind learning-curve --feature area", 2, "takes no --feature"),
        ("--out p.txt", 2, "must end in one of .png"),
    ],
)
def test_a_mistake_gets_a_message(run, fitted, flags, status, message):
    assert message in run(f"plot flats.model flats.csv {flags}", status=status).stderr


def test_a_picture_that_cannot_be_finished_leaves_the_last_one(run, fitted, monkeypatch):
    command = "plot flats.model flats.csv --kind residuals --out p.PNG"
    run(command)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert before[Path("p.PNG")].startswith(b"\x89PNG")

    def fill_the_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fill_the_disk)
    assert "p.PNG: No space left" in run(f"{command} --feature area", status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

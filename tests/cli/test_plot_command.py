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
        ("--out p.txt", 2, "must end in one of .png"),
    ],
)
def test_a_mistake_gets_a_message(run, fitted, flags, status, message):
    assert message in run(f"plot flats.model flats.csv {flags}", status=status).stderr

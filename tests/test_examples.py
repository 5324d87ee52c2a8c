"""Each example runs as a script, saves its picture, and shows what it says that it shows."""

import re
import runpy

import matplotlib.pyplot as plt
import pytest

from tests.support import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def errors_printed_by(name):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr("sys.argv", [name, str(picture)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert plt.imread(picture).std() > 0.01
        printed = capsys.readouterr().out
        return [float(error) for error in re.findall(r"(?:MAE|MSE) (\S+)$", printed, re.MULTILINE)]

    plt.switch_backend("agg")
    yield errors_printed_by
    plt.close("all")


def test_every_example_has_a_test():
    assert [s for s in (ROOT / "examples").glob("*.py") if f"test_{s.stem}" not in globals()] == []


def test_forecast(run):
    ours, last_year = run("forecast")
    assert ours < 0.5 * last_year


def test_service(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["service"])
    runpy.run_path(str(ROOT / "examples" / "service.py"), run_name="__main__")
    assert 86 <= int(re.search(r"(\d+)%", capsys.readouterr().out)[1]) <= 94


def test_text(run):
    (error,) = run("text")
    assert error < 0.05


def test_river_pipeline(run):
    *ours, linear = run("river_pipeline")
    assert max(ours) < min(linear, 0.6)


def test_ngnet_surfaces(run):
    ripple, crater = run("ngnet_surfaces")
    assert ripple < 0.07
    assert crater < 0.15


def test_rbf_number_of_centers(run):
    errors = run("rbf_number_of_centers")
    assert errors[0] > min(errors) < errors[-1]


def test_rbf_choosing_centers(run):
    at_random, _, selected, optimized = run("rbf_choosing_centers")
    assert max(selected, optimized) < 0.6 * at_random


def test_vector_fields(run):
    errors = run("vector_fields")
    winners = [min(range(3), key=errors[start : start + 3].__getitem__) for start in (0, 3, 6)]
    assert winners == [1, 2, 0]


def test_flow_from_probes(run):
    early, later, last = run("flow_from_probes")
    assert early > later > last
    assert last < 0.1


def test_survey(run):
    [error] = run("survey")
    assert error < 0.01


def test_machine_faults(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["machine_faults", str(tmp_path / "picture.png")])
    plt.switch_backend("agg")
    runpy.run_path(str(ROOT / "examples/machine_faults.py"), run_name="__main__")
    assert re.findall(r"Alarm at (\d+) March", capsys.readouterr().out) == ["16", "23", "31"]
    assert plt.gca().get_title("left") == "3 alarms in 3,360 rows"
    assert plt.gca().get_ylabel() == "flow"
    plt.close("all")

"""The line that a long fit keeps on a terminal."""

import io
import logging
import sys
import threading

import numpy as np
import pytest

from streamrbf import Forecaster, Regressor
from streamrbf.core import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_stage = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        count = super().write(text)
        if "the learners" in text:
            self.has_stage.set()
        return count


class Notebook(Terminal):
    __module__ = "ipykernel.iostream"

    def isatty(self):
        return False


def watch(monkeypatch, screen, quiet_seconds=0.0):
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    return screen


def fit(kind=Regressor):
    x = np.random.default_rng(0).normal(size=(600, 2))
    kind().fit(x if kind is Regressor else None, x[:, 0])


@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_the_line_names_the_stage_and_is_wiped_even_after_an_error(monkeypatch, kind):
    screen = watch(monkeypatch, kind())
    with pytest.raises(KeyboardInterrupt), progress.shown():
        progress.report("the learners")
        assert screen.has_stage.wait(60)
        raise KeyboardInterrupt
    *_, last, wiped, rest = screen.getvalue().split("\r")
    assert last.startswith("Fitting, ") and last.endswith(" s: the learners")
    assert (wiped, rest) == (" " * len(last), "")


@pytest.mark.parametrize("kind", [Regressor, Forecaster])
def test_a_fit_is_shown(monkeypatch, kind):
    screen = watch(monkeypatch, Terminal())
    fit(kind)
    assert "Fitting, " in screen.getvalue()


def test_a_short_fit_a_file_and_a_logger_with_a_handler_get_nothing(monkeypatch):
    fit()  # compiles, and may say so
    screens = [watch(monkeypatch, Terminal(), quiet_seconds=600.0)]
    fit()
    screens.append(watch(monkeypatch, io.StringIO()))
    fit()
    screens.append(watch(monkeypatch, Terminal()))
    monkeypatch.setattr(logging.getLogger("streamrbf.fit"), "handlers", [logging.NullHandler()])
    fit()
    assert [screen.getvalue() for screen in screens] == ["", "", ""]

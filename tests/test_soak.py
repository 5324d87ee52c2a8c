"""The short form of scripts/soak.py."""

import runpy
from pathlib import Path

import pytest

import streamrbf

soak = runpy.run_path(str(Path(__file__).parent.parent / "scripts" / "soak.py"))


@pytest.mark.parametrize("forgetting", soak["FORGETTING"])
@pytest.mark.parametrize("name", soak["FAMILIES"].values())
def test_a_model_comes_through_every_trouble(name, forgetting):
    model = getattr(streamrbf, name)(forgetting_factor=forgetting)
    outcome = soak["soak"](model, rows_for_each=3000, recovery_rows=7000)
    assert outcome.passed, outcome

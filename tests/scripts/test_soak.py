"""The short form of scripts/soak.py."""

import runpy

import pytest

from tests.support import ROOT

soak = runpy.run_path(str(ROOT / "scripts" / "soak.py"))
MODELS = [
    (family, forgetting)
    for family, (task, _) in soak["FAMILIES"].items()
    for forgetting in task.forgetting or [""]
]


@pytest.mark.parametrize(("family", "forgetting"), MODELS)
def test_a_model_comes_through_every_trouble(family, forgetting):
    task = soak["tasks_of"](family)[forgetting]
    outcome = soak["soak"](task, rows_for_each=3000, recovery_rows=7000)
    assert outcome.passed, outcome

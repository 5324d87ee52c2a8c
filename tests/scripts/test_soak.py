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
    # A recovery is just longer than the 4,096 rows that a basis model keeps.
    outcome = soak["soak"](task, rows_for_each=3000, recovery_rows=4500)
    assert outcome.passed, outcome

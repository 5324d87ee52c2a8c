"""Turns a model of any earlier format into one of today's, a format at a time.

Migrations go from arrays to arrays and import no live class, so later changes cannot break them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamrbf.storage import format_1, format_2


def parameters(state: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's arguments."""
    return {**state["parameters"], **({"late_labels": False} if state["format"] == 1 else {})}


def arrays(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """`None` stands for a field that the model's format lacked."""
    found = state["arrays"]
    if state["format"] <= 1:
        found = format_1.upgrade(found)
    if state["format"] <= 2:
        found = format_2.upgrade(found, state["class"])
    return found

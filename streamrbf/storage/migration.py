"""Turns a model of any earlier format into one of today's, a format at a time.

Migrations go from arrays to arrays and import no live class, so later changes cannot break them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from streamrbf.storage import format_1, format_2
from streamrbf.storage.records import Reading


def parameters(state: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's arguments."""
    return {**state["parameters"], **({"late_labels": False} if state["format"] == 1 else {})}


def features(state: Mapping[str, Any]) -> list[Any]:
    """The features' names. Up to format 2, text was read as declared categories are."""

    def renamed(name: Any) -> Any:
        is_text = state["format"] <= 2 and isinstance(name, Reading) and name.cell == "text"
        return Reading(name.feature, "label") if is_text else name

    names, as_given, *rest = state["features"]
    return [list(map(renamed, names)), list(map(renamed, as_given)), *rest]


def arrays(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """`None` stands for a field that the model's format lacked."""
    found = state["arrays"]
    if state["format"] <= 1:
        found = format_1.upgrade(found)
    if state["format"] <= 2:
        found = format_2.upgrade(
            found, state["class"], state["parameters"].get("max_size", math.inf)
        )
    return found

"""Turns the arrays of format 1 into those of today's format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def from_format_1(old: Mapping[str, NDArray[Any]]) -> Arrays:
    return {"changes": old["changes"], **_parts(old), **_learner(old)}


def _under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _parts(old: Mapping[str, NDArray[Any]]) -> Arrays:
    return _under("stream.", old)


def _learner(old: Mapping[str, NDArray[Any]]) -> Arrays:
    learner = _under("learner.", old)
    arrays = _ngnet(learner) if "center" in learner else _expansion(learner, old["changes"])
    return {f"learner.{key}": values for key, values in arrays.items()}


def _ngnet(old: Arrays) -> Arrays:
    return {"deficit" if key == "hunger" else key: values for key, values in old.items()}


def _expansion(old: Arrays, changes: NDArray[Any]) -> Arrays:
    """A rebuild that was under way starts again."""
    names = {"sample": "reservoir", "born": "serials", "draft": "pilot"}
    names |= {"strangers": "novel_rows", "hurry": "early_rebuilds"}
    arrays = {".".join(names.get(word, word) for word in key.split(".")): old[key] for key in old}
    arrays |= {f"backlog.{key}": old[f"backlog.{key}"][:0] for key in "xyw"}
    return arrays | {
        "has_forgotten": np.array(len(changes) > 0, np.int64),
        "since": np.array(old["since"] + old["rebuilding"] * old["age"]),
        "rebuilding": np.array(0, np.int64),
        "backlog.count": np.array(0, np.int64),
    }

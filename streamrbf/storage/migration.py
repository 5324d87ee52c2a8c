"""Turns a model of format 1 into one of today's format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.basis.online import NEW_SHARE
from streamrbf.learners.ngnet.linear import Linear
from streamrbf.learners.ngnet.runs import Runs
from streamrbf.learners.ngnet.screening import Screening
from streamrbf.storage import format_1, format_2
from streamrbf.stream.pipeline import Pipeline

Arrays = dict[str, NDArray[Any]]


def parameters(state: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's arguments, of a model in any format."""
    return (
        {**state["parameters"], "late_labels": False}
        if state["format"] == 1
        else state["parameters"]
    )


def load_arrays(pipeline: Pipeline, state: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
    """Fill a new pipeline from a model in any format."""
    old = state["arrays"]
    if state["format"] > 1:
        pipeline.load_arrays(format_2.upgrade(old) if state["format"] == 2 else old, sizes)
        return
    around = _under("stream.", old)
    pipeline.load_arrays(
        {"changes": old["changes"], **format_1.parts(around), **_learner(old)}, sizes
    )
    format_1.hand_over_rows(pipeline, around)


def _under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _learner(old: Mapping[str, NDArray[Any]]) -> Arrays:
    learner = _under("learner.", old)
    arrays = _ngnet(learner) if "center" in learner else _expansion(learner, old["changes"])
    return {f"learner.{key}": values for key, values in arrays.items()}


def _ngnet(old: Arrays) -> Arrays:
    """Every feature is an input of the units, however many there are."""
    _, n_targets, n_features = old["slopes"].shape
    sizes = {"features": n_features, "targets": n_targets}
    return {
        **{key: values for key, values in old.items() if key != "hunger"},
        "scored": np.array(old["received"].sum()),
        "mean_error": old["mean_noise"],
        "mean_spread": np.array(1.0),
        "columns": np.arange(n_features),
        **Linear(**sizes).to_arrays("linear."),
        **Screening(**sizes).to_arrays("screening."),
        **Runs(inputs=n_features).to_arrays("runs."),
    }


def _expansion(old: Arrays, changes: NDArray[Any]) -> Arrays:
    """A rebuild that was under way starts again."""
    names = {"sample": "reservoir", "born": "serials", "draft": "pilot"}
    names |= {"strangers": "misfit", "hurry": "early_rebuilds"}
    arrays = {".".join(names.get(word, word) for word in key.split(".")): old[key] for key in old}
    arrays |= {f"backlog.{key}": old[f"backlog.{key}"][:0] for key in "xyw"}
    # Its next rebuild was due when the stream had doubled since the last, and still is.
    since = old["since"] + (2 * NEW_SHARE - 1) * (old["age"] - old["since"]) * (old["hurry"] == 0)
    return arrays | {
        "has_forgotten": np.array(len(changes) > 0, np.int64),
        "since": np.array(since + old["rebuilding"] * old["age"]),
        "rebuilding": np.array(0, np.int64),
        "is_lost": np.array(0, np.int64),
        "backlog.count": np.array(0, np.int64),
    }

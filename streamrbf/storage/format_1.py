"""What format 1 stored around its learner, as today's parts and neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.scaler import Scaler
from streamrbf.core.window import FIRST_ROWS
from streamrbf.heads import history
from streamrbf.heads.stacker import BLEND_PENALTY, DETAIL_PENALTY, LEVEL_PENALTY
from streamrbf.learners.neighbours import Memory
from streamrbf.stream.parts import Parts
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.waiting import FIRST_SLOTS

Arrays = Mapping[str, NDArray[Any]]

_SAME = ("rows", "mean_weight", "features", "targets", "plain", "levelled")
# The old level's five inputs, in their order.
_LEVEL_INPUTS = [*range(history.LAST_LABEL), history.STEP_BACK]
_EVIDENCE = 400.0  # the most rows that an old weight is worth


def parts(old: Arrays) -> dict[str, NDArray[Any]]:
    sizes = {"features": len(old["features.mean"]), "targets": len(old["targets.mean"])}
    has_neighbours = len(old["recall.filled"]) > 0
    stages = {"smooth": 1, "corrections": 2 * has_neighbours, "recents": history.N_INPUTS}
    new = Parts(learners=0, softmaxes=0, spreads=0, slots=FIRST_SLOTS, **stages, **sizes)
    _scaler(new.features, old, "features")
    _scaler(new.targets, old, "targets")
    new.features.indicator = old["indicator"]
    _stacker(new, old)
    _sample(new, old)
    arrays = new.to_arrays()
    arrays |= {key: old[key] for key in arrays if key in old and key.split(".")[0] in _SAME}
    for key in old:
        if key.startswith(("visible.", "hidden.")):
            arrays[f"detector.{key}"] = old[key]
    return arrays | Memory(rows=FIRST_ROWS, **sizes).to_arrays("neighbours.")


def _scaler(scaler: Scaler, old: Arrays, name: str) -> None:
    first_values, scaler.is_warm = old[f"{name}.opening"], old[f"{name}.settled"]
    scaler.recent[:, : first_values.shape[1]] = first_values
    scaler.seen = old[f"{name}.count"] * (scaler.is_warm == 0)


def _sample(new: Parts, old: Arrays) -> None:
    """No rows were kept, so they are drawn from each feature's moments and range."""
    mean, variance = old["features.mean"], np.maximum(old["features.variance"], 0.0)
    x = mean + np.sqrt(variance) * np.random.default_rng(0).normal(size=new.sample.x.shape)
    new.sample.start_from(np.clip(x, old["features.low"], old["features.high"]), len(x))


def _stacker(new: Parts, old: Arrays) -> None:
    stacker, recent, rows = new.stacker, new.history, float(old["level.rows"])
    stacker.restrains = int(old["overshoot.enabled"])
    stacker.ties_targets = recent.is_uniform = int(old["level.tied"])
    evidence = min(rows, _EVIDENCE)
    stacker.blend.start_at(1.0 - old["overshoot.trust"][:, None], evidence, BLEND_PENALTY)
    if len(stacker.detail.prior):
        stacker.detail.start_at(old["recall.gain"][:, None] * [1.0, 0.0], evidence, DETAIL_PENALTY)
    weights, share = np.zeros_like(stacker.level.departure), old["level.blend"][:, 2]
    weights[:, _LEVEL_INPUTS], weights[:, history.LAST_LABEL] = (
        (1 - share[:, None]) * old["level.weights"],
        share,
    )
    stacker.level.start_at(weights, evidence, LEVEL_PENALTY)

    recent.rows, recent.last_x = rows, old["level.last_x"]
    recent.last_value, recent.usual_step = old["level.last_value"], old["level.usual_step"]
    recent.usual_value = recent.last_value
    recent.longest_distance = 2.0 * float(old["level.usual_jump"]) + 1.0
    recent.averages[:, : history.LAST_LABEL] = old["level.history"]
    recent.averages[:, history.LAST_LABEL :] = (recent.last_value + recent.averages[:, 0])[:, None]


def hand_over_rows(pipeline: Pipeline, old: Arrays) -> None:
    """Give the neighbours the remembered rows. Only residuals were kept, so labels are remade."""
    count, capacity = int(old["recall.count"]), len(old["recall.filled"])
    if count:
        order = np.roll(np.arange(count), -(int(old["recall.rows"]) + 1) * (count == capacity))
        (learner, neighbours), x = pipeline.learners, old["recall.x"].T[order]
        pipeline.make_ready(n_new_rows=0)
        base = learner.predict_rows(x)[0]
        rows = Rows(x, base + old["recall.residuals"].T[order], old["recall.filled"][order])
        neighbours.fit(Dataset(rows), base=lambda kept: base[-len(kept) :])

"""Format 1's arrays as those of format 2. It held the three families alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrbf.storage.arrays import Arrays, blank, prefixed, renamed, under

_EVIDENCE = 400.0  # the most rows that an old weight is worth
_NEW_SHARE = 0.68  # of the stream, at which format 2 rebuilt a basis


def upgrade(stored: Mapping[str, Any]) -> Arrays:
    old, learner, changes = under("stream.", stored), under("learner.", stored), stored["changes"]
    n_targets = len(old["targets.mean"])
    learner = _ngnet(learner) if "center" in learner else _expansion(learner, changes)
    return {
        **renamed(old, {"visible": "detector.visible", "hidden": "detector.hidden"}),
        **blank("", "health plain_spread levelled_spread detector.spells"),
        **blank("influence.", "labels limit was_cut last_x last_y genuine_rows"),
        **_scaler(old, "features."),
        **_scaler(old, "targets."),
        "features.indicator": old["indicator"],
        "changes": changes,
        **prefixed("learner.", learner),
        **prefixed("neighbours.", _neighbours(old)),
        **prefixed("history.", _lags(old)),
        **prefixed("sample.", _sample(old)),
        **_stacker(old),
        **blank("waiting.", "first span asked_at copies width answers"),
        "waiting.identity": np.zeros(4, np.int64),
        "waiting.inputs": np.zeros((4, n_targets, 12 + 2 * _has_neighbours(old)), np.float32),
    }


def _has_neighbours(old: Arrays) -> bool:
    return len(old["recall.filled"]) > 0


def _scaler(old: Arrays, prefix: str) -> Arrays:
    first_values, is_warm = old[prefix + "opening"], old[prefix + "settled"]
    new = "indicator is_bounded former_span run last_outlier tail repeats log_steps unusual"
    return blank(prefix, new) | {
        prefix + "is_warm": is_warm,
        prefix + "recent": np.pad(first_values, ((0, 0), (0, 32 - first_values.shape[1]))),
        prefix + "seen": old[prefix + "count"] * (is_warm == 0),
    }


def _sample(old: Arrays) -> Arrays:
    """No rows were kept, so they are drawn from each feature's moments and range."""
    mean, variance = old["features.mean"], np.maximum(old["features.variance"], 0.0)
    x = mean + np.sqrt(variance) * np.random.default_rng(0).normal(size=(128, len(mean)))
    return {"x": np.clip(x, old["features.low"], old["features.high"]), "offered": np.array(128)}


def _stacker(old: Arrays) -> Arrays:
    rows, share = min(float(old["level.rows"]), _EVIDENCE), old["level.blend"][:, 2]
    level = np.zeros((len(share), 11))
    level[:, [0, 1, 2, 3, 7]], level[:, 4] = (1 - share[:, None]) * old["level.weights"], share
    detail = old["recall.gain"][:, None] * [1.0, 0.0][: 2 * _has_neighbours(old)]
    return {
        **prefixed("stacker.blend.", _lasso(1.0 - old["overshoot.trust"][:, None], rows, 3.0, 0.0)),
        **prefixed("stacker.detail.", _lasso(detail, rows, 10.0, 0.5)),
        **prefixed("stacker.level.", _lasso(level, rows, 20.0, 1.5)),
    }


def _lasso(weights: Any, rows: float, prior_rows: float, threshold: float) -> Arrays:
    """As if so many rows with independent inputs had led to these weights, under this penalty."""
    n_targets, n_inputs = weights.shape
    return {
        "prior": np.zeros(n_inputs),
        "departure": weights,
        "rows": np.full(n_targets, rows),
        "noise": np.zeros(n_targets),
        "gram": rows * np.eye(n_inputs) * (weights != 0)[:, None],
        "gradient": threshold * np.sqrt(rows) * np.sign(weights) + prior_rows * weights,
        "mean_input": np.zeros_like(weights),
        "mean_response": np.zeros(n_targets),
    }


def _lags(old: Arrays) -> Arrays:
    level = under("level.", old)
    last_label = (level["last_value"] + level["history"][:, 0])[:, None]
    return blank("", "slopes value_slopes") | {
        **{name: level[name] for name in ("last_x", "last_value", "usual_step")},
        "rows": np.array(level["rows"], float),
        "usual_value": level["last_value"],
        "longest_distance": np.array(2.0 * level["usual_jump"] + 1.0),
        "averages": np.hstack([level["history"], *[last_label] * 3]),
    }


def _neighbours(old: Arrays) -> Arrays:
    """Only residuals were kept, and no labels."""
    count, slots = int(old["recall.count"]), len(old["recall.filled"])
    order = np.roll(np.arange(count), -(int(old["recall.rows"]) + 1) * (count == slots))
    most = 480 if slots <= 512 else 2016
    order, capacity = order[-most:], min(max(1 << count.bit_length(), 64), most)
    free = (0, capacity - len(order))
    x = np.pad(old["recall.x"][:, order], ((0, 0), free))
    residual = np.pad(old["recall.residuals"].T[order], (free, (0, 0)), constant_values=np.nan)
    mean, variance = old["features.mean"], old["features.variance"]
    gain = (variance > 1e-290) / np.sqrt(np.maximum(variance, 1e-290))
    emphasis = (gain > 0) * np.sqrt(1 / max(len(gain), 1) + 1e-4)
    standard = np.clip((x - mean[:, None]) * gain[:, None], -1e9, 1e9)
    codes = 2**13 * emphasis[:, None] * (1 + standard / (2 + np.abs(standard)))
    return blank("", "window.pending_fade noise recoded wait") | {
        "window.count": np.array(len(order)),
        "window.next_slot": np.array(len(order) % capacity),
        "window.x": x,
        "window.y": np.full_like(residual, np.nan),
        "window.weight": np.pad(old["recall.filled"][order], free),
        "residual": residual,
        "labels": np.sum(~np.isnan(residual), axis=0, dtype=float),
        "centre": mean,
        "gain": gain,
        "emphasis": emphasis,
        "codes": codes.astype(np.uint16),
    }


def _ngnet(old: Arrays) -> Arrays:
    """Every feature is an input of the units, however many there are."""
    return {
        **old,
        **blank("", "linear screening runs"),
        "scored": np.array(old["received"].sum()),
        "mean_error": old["mean_noise"],
        "mean_spread": np.array(1.0),
        "columns": np.arange(old["slopes"].shape[2]),
    }


def _expansion(old: Arrays, changes: Any) -> Arrays:
    """A rebuild that was under way starts again."""
    names = {"sample": "reservoir", "born": "serials", "draft": "pilot"}
    names |= {"strangers": "misfit", "hurry": "early_rebuilds"}
    arrays = {".".join(names.get(word, word) for word in key.split(".")): old[key] for key in old}
    arrays |= {f"backlog.{key}": old[f"backlog.{key}"][:0] for key in "xyw"}
    # Its next rebuild was due when the stream had doubled since the last, and still is.
    since = old["since"] + (2 * _NEW_SHARE - 1) * (old["age"] - old["since"]) * (old["hurry"] == 0)
    return arrays | {
        "has_forgotten": np.array(len(changes) > 0, np.int64),
        "since": np.array(since + old["rebuilding"] * old["age"]),
        "rebuilding": np.array(0, np.int64),
        "is_lost": np.array(0, np.int64),
        "backlog.count": np.array(0, np.int64),
    }

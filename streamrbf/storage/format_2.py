"""Format 2's arrays as those of format 3. Arrays that no field asks for are passed over."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrbf.storage.arrays import Arrays, blank, prefixed, renamed, under

_NAMES = {
    "tables": "trees",
    "keys.factor": "effects.main",
    "keys.effects": "effects.additive",
    "keys.trail": "effects.recent",
    "keys": "effects",
    "waiting.sides": "pending.scales",
    "waiting": "pending",
    "influence.last_x": "repeats.last_x",
    "influence.last_y": "repeats.last_y",
    "influence.genuine_rows": "repeats.genuine_rows",
    "influence": "head.influence",
    "history": "head.stack.lags",
    "stacker": "head.stack.stacker",
    "detector.spells": "head.stack.drift.blocks",
    "detector": "head.stack.drift",
    "plain": "head.plain",
    "levelled": "head.levelled",
    "plain_spread": "head.plain_scale",
    "levelled_spread": "head.levelled_scale",
    "softmax": "head.softmax",
}
_N_HORIZONS, _WARM_UP, _TREND = 13, 16, 2
_LEVELLED = (
    "head.stack.stacker.level.",
    "head.levelled.",
    "head.levelled_scale.below.",
    "head.levelled_scale.above.",
    "head.softmax.levelled.",
)


def upgrade(old: Mapping[str, Any], class_name: str, max_size: float) -> Arrays:
    family = class_name.removeprefix("Multi").removesuffix("Regressor").lower()
    new = renamed(old, {**_NAMES, "learner": family})
    new |= {"role": old.get("keys.role"), "salt": old.get("keys.salt")}
    if class_name == "Classifier":
        new["targets.indicator"] = np.ones_like(old["targets.indicator"])
        for prefix in "head.softmax.plain.", "head.softmax.levelled.":
            new |= prefixed(prefix, _over_shares(under(prefix, new)))
    if class_name in ("Regressor", "MultiRegressor", "Classifier"):
        new |= _with_hashed(new)
    new |= _columns(new) | _effects(new) | _one_window(new)
    return new | _questions(new) | _by_horizon(new, class_name, max_size)


def _columns(new: Arrays) -> Arrays:
    """Nothing is known yet of counters, gaps and far labels. A date keeps its longer reach."""
    changed = blank("", "set_aside counters gaps doubt")
    for part in "features.", "targets.":
        changed |= blank(part, "first_changes explained gap heading reach")
        changed[part + "has_fractions"] = np.ones_like(new[part + "mean"])
        changed[part + "changes"] = new[part + "count"] + _WARM_UP + 1
    if new["role"] is not None:
        changed["features.heading"] = 1.0 * (new["role"] == _TREND)
        changed["features.reach"] = np.where(new["role"] == _TREND, 1 / 4, 1 / 128)
    return changed


def _one_window(new: Arrays) -> Arrays:
    """The neighbours' window, after any older rows that the trees' had.

    The neighbours' rows keep their order, which breaks ties. To them, the older rows lie far from
    every other until they are next coded, and ask for no correction.
    """
    window, trees = under("neighbours.window.", new), under("trees.", new)
    if not trees:
        return prefixed("window.", window) or {"window": None}
    other, count, place = under("window.", trees), int(window["count"]), int(window["next_slot"])
    residual, codes = new["neighbours.residual"], new["neighbours.codes"]
    slots = np.roll(np.arange(len(other["weight"]))[: other["count"]], -other["next_slot"])
    older = slots[: max(len(slots) - count, 0)]
    at = np.full(len(older), place)
    window |= {
        "count": np.array(count + len(older), np.int64),
        "x": np.insert(window["x"], at, other["x"][:, older], axis=1),
        "y": np.insert(window["y"], at, other["y"][older], axis=0),
        "weight": np.insert(window["weight"], at, other["weight"][older]),
    }
    return prefixed("window.", window) | {
        "neighbours.residual": np.insert(residual, at, 0.0 * other["y"][older], axis=0),
        "neighbours.codes": np.insert(codes, at, 2**16 - 1, axis=1),
        **prefixed("trees.", _enrolled(trees, window)),
    }


def _enrolled(trees: Arrays, window: Arrays) -> Arrays:
    """Each row's leaf in each tree, and what the trees leave of its label."""
    x, (n_trees, n_leaves) = np.pad(window["x"], ((0, 1), (0, 0))), trees["threshold"].shape
    tree, row = np.arange(n_trees)[:, None], np.arange(x.shape[1])
    node = np.ones((n_trees, len(row)), np.int64)
    for _ in range(n_leaves.bit_length() - 1):
        node = 2 * node + (x[trees["feature"][tree, node], row] > trees["threshold"][tree, node])
    leaf = (node - n_leaves).astype(np.uint8)
    fitted = sum(values[own] for values, own in zip(trees["fitted"], leaf, strict=True))
    return {"leaf": leaf, "residual": window["y"] - trees["offset"] - fitted}


def _effects(new: Arrays) -> Arrays:
    """Target encoding stays in the units that it had reached, and no group is known to be small."""
    if (statistics := new.get("effects.table.statistics")) is None:
        return {}
    variance = new["targets.variance"]
    variances = np.broadcast_to(np.c_[variance, 0 * variance], (*statistics.shape[:2], 2))
    return {
        **blank("effects.", "gaps day trial.limit trial.written trial.due"),
        "effects.trial.cells": np.empty((0, len(new["role"]))),
        "effects.trial.errors": np.empty(0),
        "effects.origin": new["targets.mean"],
        "effects.inverse_unit": (variance > 1e-290) / np.sqrt(np.maximum(variance, 1e-290)),
        "effects.table.statistics": np.concatenate([statistics, variances], axis=2),
    }


def _with_hashed(new: Arrays) -> Arrays:
    """The hashed learner knows nothing, and its two estimates, which come last, have no weight."""
    n_smooth, n_local = (
        len(new[f"head.stack.stacker.{each}.prior"]) for each in ("blend", "detail")
    )

    def widened(values: Any, place: int, n_axes: int = 1) -> Any:
        for axis in range(-n_axes, 0):
            values = np.insert(values, [place, place], 0, axis)
        return values

    changed = blank("", "hashed.table bags.keys bags.sizes bags.entries head.softmax.losses")
    changed["pending.inputs"] = widened(new["pending.inputs"], n_smooth + n_local)
    places = {"head.stack.stacker.detail.": n_local}
    places |= {f"head.softmax.{each}.": 4 + n_smooth + n_local for each in ("plain", "levelled")}
    for part, place in places.items():
        for name in under(part, new).keys() - {"rows", "noise", "mean_response"}:
            changed[part + name] = widened(new[part + name], place, 1 + (name == "gram"))
    return changed


def _questions(new: Arrays) -> Arrays:
    """Each waiting row becomes a question, asked at the horizon that their number suggests."""
    pending, n_slots = under("pending.", new), len(new["pending.identity"])
    is_used, first = pending["identity"] > 0, int(pending["first"] or 0)
    turns = np.roll(np.cumsum(np.roll(is_used, -first)), first) * is_used
    count = np.array(is_used.sum(), np.int64)
    return {
        **blank("", "health.unmatched pending.cells pending.repeats pending.lead"),
        **blank("clock.", "time step cell heading has_counter position asked"),
        **blank("matcher.", "turn last_identity last_wanted is_disordered n_fitting surpluses"),
        **blank("matcher.", "usual_backlog nearness n_unseen"),
        **dict.fromkeys(["clock.n_questions", "matcher.n_turns", "matcher.turns_at_label"], count),
        **dict.fromkeys(["pending.turn", "pending.serial"], turns),
        "pending.horizon": np.full(n_slots, _longest_horizon(new), np.int8) * is_used,
        "pending.scales": pending["scales"] if np.size(pending.get("scales", ())) else None,
    }


def _longest_horizon(new: Arrays) -> int:
    """That of the labels' mean delay. Horizon n holds from 2ⁿ⁻¹ to 2ⁿ - 1 steps."""
    rows, _, delay = new["health.sums"].sum(axis=0)[:3] if "health.sums" in new else (0, 0, 0)
    return min(round(1 + delay / max(rows, 1)).bit_length(), _N_HORIZONS - 1)


def _by_horizon(new: Arrays, class_name: str, max_size: float) -> Arrays:
    """The one level and calibration serve each horizon up to the longest. The rest are untested."""
    is_coarse = (
        class_name != "Classifier" and len(new["targets.mean"]) * 169_000 > 0.2 * max_size * 2**20
    )
    horizons = np.array([1, 2] if is_coarse else range(_N_HORIZONS))
    is_tested = horizons <= _longest_horizon(new)
    changed: Arrays = blank("head.", "squared_errors stack.contributions stack.calm_noise")
    for part in _LEVELLED:
        for name, values in under(part, new).items():
            if name != "prior":
                untested = np.full_like(values, name == "factor")
                by_horizon = np.stack([values if tested else untested for tested in is_tested], 1)
                changed[part + name] = by_horizon.reshape(
                    len(values) * len(horizons), *values.shape[1:]
                )
    if class_name == "Classifier":
        level = under(_LEVELLED[0], new)
        changed |= {_LEVELLED[0] + name: level[name][:0] for name in level if name != "prior"}
    return changed


def _over_shares(lasso: Arrays) -> Arrays:
    """The softmax's terms 1 and 2 now have term 3, the log of the class's share, taken off."""
    prior, departure = lasso["prior"].copy(), lasso["departure"].copy()
    change = np.eye(len(prior))
    change[1:3, 3] = -1.0
    departure[:, 3] = (prior + departure)[:, 1:4].sum(axis=1) - 1.0
    prior[3] = 1.0
    return {
        "prior": prior,
        "departure": departure,
        "gram": change @ lasso["gram"] @ change.T,
        "gradient": lasso["gradient"] @ change.T,
    }

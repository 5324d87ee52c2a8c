"""Format 2's arrays as those of format 3. Arrays that no field asks for are passed over."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrbf.storage.arrays import Arrays, prefixed, renamed, under

_NAMES = {
    "tables": "trees",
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


def upgrade(old: Mapping[str, Any], class_name: str) -> Arrays:
    family = class_name.removeprefix("Multi").removesuffix("Regressor").lower()
    new = renamed(old, {**_NAMES, "learner": family})
    new |= {"role": old.get("keys.role"), "salt": old.get("keys.salt")}
    if not np.size(old.get("waiting.sides", ())):
        new["pending.scales"] = None
    if class_name == "Classifier":
        new["targets.indicator"] = np.ones_like(old["targets.indicator"])
        for prefix in "head.softmax.plain.", "head.softmax.levelled.":
            new |= prefixed(prefix, _over_shares(under(prefix, new)))
    return new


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

"""The table that `debug_one` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.columns import Name
from streamrbf.stream.engine import Engine

_TERMS_SHOWN = 10


def describe(engine: Engine[Any], targets: Sequence[Name], order: list[int]) -> str:
    """The largest terms of the prediction last made, then lines that add up to it."""
    stream = engine.stream
    if stream.rows == 0:
        return "Nothing has been learned yet: the prediction is 0."
    names, activations, terms = engine.contributions()
    ranked = np.argsort(-np.abs(terms).sum(axis=1), kind="stable")
    shown, others = ranked[:_TERMS_SHOWN], ranked[_TERMS_SHOWN:]
    lines = [(names[term], f"{activations[term]:.4g}", terms[term]) for term in shown]
    if len(others):
        lines.append((f"{len(others)} others", "", terms[others].sum(axis=0)))
    if np.any(stream.value != stream.estimate):
        lines.append(("range guard", "", stream.value - stream.estimate))
    lines.append(("level", "", stream.prediction - stream.value))
    lines.append(("prediction", "", stream.prediction))

    cells = [["term", "activation", *map(str, targets)]]
    cells += [[name, share, *(f"{v:.6g}" for v in values[order])] for name, share, values in lines]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
    )

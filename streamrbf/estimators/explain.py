"""The table that `debug_one` returns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.inputs.columns import Name
from streamrbf.online.pipeline import Pipeline

_TERMS_SHOWN = 10


def describe(pipeline: Pipeline, targets: Sequence[Name], order: list[int]) -> str:
    """The largest terms of the prediction last made, then lines that add up to it."""
    parts, (learner,) = pipeline.parts, pipeline.learners
    if parts.rows == 0:
        return "Nothing has been learned yet: the prediction is 0."
    names, activations, terms = learner.terms()
    ranked = np.argsort(-np.abs(terms).sum(axis=1), kind="stable")
    shown, others = ranked[:_TERMS_SHOWN], ranked[_TERMS_SHOWN:]
    lines = [(names[term], f"{activations[term]:.4g}", terms[term]) for term in shown]
    if len(others):
        lines.append((f"{len(others)} others", "", terms[others].sum(axis=0)))
    if np.any(parts.value != learner.state.estimate):
        lines.append(("range guard", "", parts.value - learner.state.estimate))
    lines.append(("level", "", parts.prediction - parts.value))
    lines.append(("prediction", "", parts.prediction))

    cells = [["term", "activation", *map(str, targets)]]
    cells += [[name, share, *(f"{v:.6g}" for v in values[order])] for name, share, values in lines]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
    )

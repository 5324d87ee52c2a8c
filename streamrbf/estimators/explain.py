"""The table that `debug_one` returns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.heads.stacker import BASE, N_ANSWERS, START, VALUE
from streamrbf.inputs.columns import Name
from streamrbf.numerics.state import Array
from streamrbf.stream.pipeline import Pipeline

_TERMS_SHOWN = 10

Line = tuple[str, str, Array]


def describe(pipeline: Pipeline, targets: Sequence[Name], order: list[int]) -> str:
    """The largest terms of the prediction last made, then lines that add up to it."""
    if pipeline.parts.rows == 0:
        return "Nothing has been learned yet: the prediction is 0."
    parts = pipeline.parts
    lines = _terms(pipeline) if pipeline.recipe.local_is_level else _learners(pipeline)
    last = "softmax" if pipeline.recipe.classifies else "level"
    lines.append((last, "", parts.prediction - parts.stacker.said[:, parts.plain_stage]))
    lines.append(("prediction", "", parts.prediction))

    cells = [
        ["term", "activation" if pipeline.recipe.local_is_level else "weight", *map(str, targets)]
    ]
    cells += [[name, share, *(f"{v:.6g}" for v in values[order])] for name, share, values in lines]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
    )


def _terms(pipeline: Pipeline) -> list[Line]:
    """The one learner's largest terms."""
    learner, base = pipeline.learners[0], pipeline.parts.stacker.said[:, BASE]
    names, activations, terms = learner.terms()
    ranked = np.argsort(-np.abs(terms).sum(axis=1), kind="stable")
    shown, others = ranked[:_TERMS_SHOWN], ranked[_TERMS_SHOWN:]
    lines = [(names[term], f"{activations[term]:.4g}", terms[term]) for term in shown]
    if len(others):
        lines.append((f"{len(others)} others", "", terms[others].sum(axis=0)))
    if np.any(base != learner.state.estimate):
        lines.append(("range guard", "", base - learner.state.estimate))
    return lines


def _learners(pipeline: Pipeline) -> list[Line]:
    """The main learner's estimate, and what each other learner adds. Weights are means."""
    stacker, recipe = pipeline.parts.stacker, pipeline.recipe
    weights = np.hstack([stacker.blend.weights, stacker.detail.weights])
    added = weights * stacker.said[:, N_ANSWERS : N_ANSWERS + weights.shape[1]]
    main, *others = recipe.smooth
    owners = np.array(["range guard", *others, *(name for name, _ in recipe.estimates)])
    lines = [(main, "", stacker.said[:, START])]
    for name in dict.fromkeys(owners.tolist()):
        weight = weights[:, owners == name].sum(axis=1).mean()
        lines.append((name, f"{weight:.3g}", added[:, owners == name].sum(axis=1)))
    lifted = stacker.said[:, VALUE] - stacker.said[:, START] - added.sum(axis=1)
    if np.any(stacker.said[:, VALUE] == 0):
        lines.append(("never negative", "", lifted))
    return lines

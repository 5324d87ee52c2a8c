"""The table that `debug_one` returns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core.head import BASE, N_STAGES, START, VALUE
from streamrbf.estimators import attribution
from streamrbf.heads.classes import Softmax
from streamrbf.inputs.columns import Name
from streamrbf.numerics.state import Array
from streamrbf.stream.pipeline import Pipeline

_TERMS_SHOWN = 10

Line = tuple[str, str, Array]


def describe(pipeline: Pipeline, targets: Sequence[Name], order: list[int]) -> str:
    """The largest terms of the prediction last made, then lines that add up to it."""
    if pipeline.stream.rows == 0:
        return "Nothing has been learned yet: the prediction is 0."
    is_one_learner = attribution.stack_of(pipeline).plain_stage == BASE
    lines = _terms(pipeline) if is_one_learner else _learners(pipeline)
    last = "softmax" if isinstance(pipeline.head, Softmax) else "level"
    lines.append((last, "", attribution.levels(pipeline)))
    lines.append(("prediction", "", pipeline.answer.prediction))

    cells = [["term", "activation" if is_one_learner else "weight", *map(str, targets)]]
    cells += [[name, share, *(f"{v:.6g}" for v in values[order])] for name, share, values in lines]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
    )


def _terms(pipeline: Pipeline) -> list[Line]:
    """The one learner's largest terms."""
    learner, base = pipeline.learners[0], pipeline.answer.predictions[:, BASE]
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
    stacker, predictions = attribution.stack_of(pipeline).stacker, pipeline.answer.predictions
    weights = np.hstack([stacker.blend.weights, stacker.detail.weights])
    added = weights * predictions[:, N_STAGES : N_STAGES + weights.shape[1]]
    main, *others = (each.name for each in pipeline.learners for _ in range(each.n_estimates))
    owners = np.array(["range guard", *others])
    lines = [(main, "", predictions[:, START])]
    for name in dict.fromkeys(owners.tolist()):
        weight = weights[:, owners == name].sum(axis=1).mean()
        lines.append((name, f"{weight:.3g}", added[:, owners == name].sum(axis=1)))
    lifted = predictions[:, VALUE] - predictions[:, START] - added.sum(axis=1)
    if np.any(predictions[:, VALUE] == 0):
        lines.append(("never negative", "", lifted))
    return lines

"""What each of the user's features does to the prediction, found by asking the model itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from streamrbf.heads.stack import Stack, StackHead
from streamrbf.inputs.columns import Category, Record, feature_of
from streamrbf.inputs.encoder import Encoder
from streamrbf.numerics.state import Array, Indices
from streamrbf.stream import sample, stack_merging
from streamrbf.stream.pipeline import Pipeline

Owners = Indices  # for each column, the place of its feature among the user's own


def owners_of(encoder: Encoder) -> Owners:
    place = {name: index for index, name in enumerate(encoder.names)}
    return np.array([place[feature_of(cell)] for cell in encoder.features.names], np.intp)


def stack_of(pipeline: Pipeline) -> Stack:
    return cast(StackHead[Any], pipeline.head).stack


def levels(pipeline: Pipeline) -> Array:
    """What the level added to the prediction last made."""
    answer = pipeline.answer
    return answer.prediction - answer.predictions[:, stack_of(pipeline).plain_stage]


def gradient(pipeline: Pipeline) -> Array:
    """(targets, features): the derivatives of the base at the row last predicted."""
    example, estimates = pipeline.answer.example, pipeline.answer.estimates[: len(pipeline.smooth)]
    weights = stack_of(pipeline).stacker.sensitivities(estimates, example.targets)
    slopes = np.einsum("lt,ltf->tf", weights, [learner.jacobian() for learner in pipeline.smooth])
    return slopes * (np.isnan(example.cells) | (example.cells == example.x))


def blank_row(pipeline: Pipeline) -> Array:
    """A row of which nothing is known. A feature whose absence says something holds its mean."""
    features = pipeline.stream.features
    return np.where((features.indicator > 0) | ~np.isnan(features.gap), features.mean, math.nan)


def baseline(pipeline: Pipeline) -> Array:
    return pipeline.predict_rows(lambda _: blank_row(pipeline)[None], 1, 0)[0][0]


def contributions(
    pipeline: Pipeline, row: Array, owners: Owners, scale: Callable[[Array], Array]
) -> Array:
    """(features, targets): how the prediction, on this scale, moves from the blank row to this one.

    The features are revealed one by one, and then hidden again in the same order. The mean of each
    one's two steps is its Shapley value, exactly so if features interact only in pairs.
    """
    blank, n_features = blank_row(pipeline), owners.max(initial=-1) + 1
    # The order is that of the columns, and so does not depend on the order of a dict's keys.
    turns = np.argsort(list(dict.fromkeys(owners.tolist())))

    def read(piece: slice) -> Array:
        since_turn = np.arange(piece.start, piece.stop)[:, None] - turns[owners]
        return np.where((since_turn > 0) & (since_turn <= n_features), row, blank)

    path = scale(pipeline.predict_rows(read, 2 * n_features, 0)[0])
    steps = np.concatenate((path[1:], path[:1])) - path
    return (0.5 * (steps[:n_features] - steps[n_features:]))[turns]


def explain_numbers(
    pipeline: Pipeline, encoder: Encoder, x: Record, words: bool
) -> list[dict[Any, float]]:
    """`{feature: contribution}` for each target, for the row `x` that was last predicted."""
    weights = stack_of(pipeline).stacker.detail.weights

    def weigh(effects: Array) -> Array:
        return np.einsum("net,te->nt", effects, weights[:, -effects.shape[1] :])

    return _explain(pipeline, encoder, x, words, lambda values: values, weigh)


def explain_class(pipeline: Pipeline, encoder: Encoder, x: Record, words: bool) -> dict[Any, float]:
    """The same, to the log-odds of the likeliest class."""
    probabilities, weights = pipeline.answer.prediction, pipeline.head.state.softmax.plain.weights
    is_best = np.arange(len(probabilities)) == probabilities.argmax()
    slopes = np.where(is_best, 1.0, -probabilities / probabilities[~is_best].sum())

    def log_odds(values: Array) -> Array:
        return np.log(values[:, is_best] / values[:, ~is_best].sum(axis=1, keepdims=True))

    def weigh(effects: Array) -> Array:
        return (effects @ slopes @ weights[0, -effects.shape[1] :])[:, None]

    return _explain(pipeline, encoder, x, words, log_odds, weigh)[0]


def _explain(
    pipeline: Pipeline,
    encoder: Encoder,
    x: Record,
    words: bool,
    scale: Callable[[Array], Array],
    weigh: Callable[[Array], Array],
) -> list[dict[Any, float]]:
    """`weigh` takes the sparse learner's effects of entries to the `scale` of the contributions."""
    cells, entries = pipeline.answer.example.cells.copy(), []
    for place, feature, names in encoder.entry_names(x, words):
        assert pipeline.sparse
        entries.append((feature, names, weigh(pipeline.sparse.entry_effects(place))))
    shares = contributions(pipeline, cells, owners_of(encoder), scale)
    found = dict(zip(encoder.names, shares, strict=True))
    for feature, names, effects in entries:
        for name, effect in zip(names, effects, strict=True):
            found[feature], found[name] = found[feature] - effect, found.get(name, 0.0) + effect
    return [
        {name: float(found[name][target]) for name in found} for target in range(shares.shape[1])
    ]


def importances(pipeline: Pipeline, owners: Owners) -> Array:
    """Each feature's share of the squared changes in predictions when its values are shuffled."""
    rows, n_features = pipeline.stream.sample.rows, owners.max(initial=-1) + 1
    if pipeline.bags.kept:  # those of the sample may be gone
        rows = stack_merging.kept_rows(pipeline).x[-sample.SIZE :]
    order = np.random.default_rng(0).permutation(len(rows))
    rows, others = rows[order], rows[np.roll(order, 1)]

    def read(piece: slice) -> Array:
        shuffled, index = np.divmod(np.arange(piece.start, piece.stop), len(rows))
        return np.where(owners == shuffled[:, None], others[index], rows[index])

    with pipeline.holding(pipeline.bags.kept):
        answers = pipeline.predict_rows(read, (n_features + 1) * len(rows), 0)[0]
    answers = answers.reshape(n_features + 1, len(rows), pipeline.shape[1])
    changes = (answers[:-1] - answers[-1]) * pipeline.stream.targets.inverse_deviations()
    sums = np.square(changes).sum(axis=(1, 2))
    return sums / sums.sum() if sums.any() else np.ones(n_features) / max(n_features, 1)


def missing_share(pipeline: Pipeline, encoder: Encoder) -> float:
    """The share of the user's values that were missing in recent rows."""
    stream, present = pipeline.stream, dict.fromkeys(encoder.names, 0.0)
    shares = stream.health.presence().tolist()
    for cell, share, is_indicator in zip(
        encoder.features.names, shares, stream.features.indicator, strict=True
    ):
        if isinstance(cell, Category):
            present[cell.feature] += share
        else:  # text has cells that only some of its values fill
            feature = feature_of(cell)
            present[feature] = max(present[feature], 1.0 if is_indicator else share)
    return sum(max(1.0 - share, 0.0) for share in present.values()) / max(len(present), 1)

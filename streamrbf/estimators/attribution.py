"""What each of the user's features does to the prediction, found by asking the model itself."""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamrbf.heads.stack import Stack, StackHead
from streamrbf.inputs.columns import Category, feature_of
from streamrbf.inputs.encoder import Encoder
from streamrbf.numerics.state import Array
from streamrbf.stream.pipeline import Pipeline

Owners = NDArray[np.intp]  # for each column, the place of its feature among the user's own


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
    """A row of which nothing is known. An indicator cannot be missing, so it holds its mean."""
    features = pipeline.stream.features
    return np.where(features.indicator > 0, features.mean, math.nan)


def baseline(pipeline: Pipeline) -> Array:
    return pipeline.predict_rows(lambda _: blank_row(pipeline)[None], 1, 0)[0][0]


def contributions(pipeline: Pipeline, row: Array, owners: Owners) -> Array:
    """(features, targets): how the prediction moves from the blank row to this one.

    The features are revealed one by one, and then hidden again in the same order. The mean of each
    one's two steps is its Shapley value, exactly so if features interact only in pairs.
    """
    blank, n_features = blank_row(pipeline), owners.max(initial=-1) + 1
    # The order is that of the columns, and so does not depend on the order of a dict's keys.
    turns = np.argsort(list(dict.fromkeys(owners.tolist())))

    def read(piece: slice) -> Array:
        since_turn = np.arange(piece.start, piece.stop)[:, None] - turns[owners]
        return np.where((since_turn > 0) & (since_turn <= n_features), row, blank)

    path = pipeline.predict_rows(read, 2 * n_features, 0)[0]
    steps = np.concatenate((path[1:], path[:1])) - path
    return (0.5 * (steps[:n_features] - steps[n_features:]))[turns]


def importances(pipeline: Pipeline, owners: Owners) -> Array:
    """Each feature's share of the squared changes in predictions when its values are shuffled."""
    rows, n_features = pipeline.stream.sample.rows, owners.max(initial=-1) + 1
    order = np.random.default_rng(0).permutation(len(rows))
    rows, others = rows[order], rows[np.roll(order, 1)]

    def read(piece: slice) -> Array:
        shuffled, index = np.divmod(np.arange(piece.start, piece.stop), len(rows))
        return np.where(owners == shuffled[:, None], others[index], rows[index])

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

"""`merge`: one model from several. This file checks them and lines up their columns."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from streamrbf.estimators.model import Model, is_model
from streamrbf.inputs import frames, kinds, limits, sparse
from streamrbf.inputs.columns import Columns, Name, Reading, feature_of
from streamrbf.numerics import threads
from streamrbf.stream import pooling
from streamrbf.stream.pipeline import Pipeline

AnyModel = TypeVar("AnyModel", bound=Model)

_ROLES = "features", "targets"


def merge(models: Iterable[AnyModel]) -> AnyModel:
    """A new model that knows what `models` learned from different rows, and can go on learning.

    The models are left as they are. They need the same class, parameters, targets and features,
    but for indicators, categories and classes, of which each may have seen its own. `seed`,
    `forgetting_factor` and `track_level` may differ, and are taken from the first. `Forecaster`s
    must each have learned different series.

    Examples
    --------
    >>> import numpy as np, streamrbf
    >>> X = np.random.default_rng(0).uniform(-3, 3, (2000, 1))
    >>> halves = [streamrbf.RBFRegressor().fit(x, np.sin(x[:, 0])) for x in (X[:1000], X[1000:])]
    >>> streamrbf.merge(halves).n_rows
    2000
    """
    copies = _copies_of(models)
    merged = copies[0].clone()
    _check_parameters(copies)
    if hasattr(merged, "_take_over"):  # a Forecaster
        merged._take_over(copies, merge)
        return merged
    trained = {number: model for number, model in enumerate(copies, 1) if model.n_rows}
    if not trained:
        return merged
    _check_columns(trained)
    parts = list(trained.values())
    features, targets = (_union([getattr(p._encoder, role) for p in parts]) for role in _ROLES)
    limits.check_columns(len(features), len(targets))
    pipeline = merged._pipeline
    pipeline.parameters["seed"] = copies[0]._pipeline.parameters["seed"]
    pipeline.check_room(len(features), len(targets), sum(part.n_rows for part in parts))

    with threads.serial_blas:
        _drop_early_outliers(parts, features, targets)
        shards = [_lined_up(part, features, targets) for part in parts]
        pooling.merge(pipeline, shards)
    merged._encoder = merged._encoder.over((features, targets))
    named = next((part for part in parts if part._target_name is not None), parts[0])
    merged._target_name = named._target_name
    merged._target_name_was_set = named._target_name_was_set
    return merged


# What may be merged. Messages count the models from 1.


def _copies_of(models: Iterable[AnyModel]) -> list[AnyModel]:
    if not isinstance(models, Iterable):
        raise TypeError(f"merge takes a list of models, not one {type(models).__name__}")
    given = list(models)
    if not given:
        raise ValueError("merge needs at least one model, and was given none")
    for number, model in enumerate(given, 1):
        if not (is_model(model) or hasattr(model, "_take_over")):
            raise TypeError(f"model {number} is a {type(model).__name__}, which cannot be merged")
    return [copy.deepcopy(model) for model in given]


def _refusal(difference: str) -> ValueError:
    return ValueError(f"cannot merge: {difference}")


def _check_parameters(models: Sequence[Model]) -> None:
    first = models[0]
    for number, model in enumerate(models, 1):
        if type(model) is not type(first):
            raise _refusal(
                f"model 1 is of class {type(first).__name__}, "
                f"but model {number} is of class {type(model).__name__}"
            )
        for name, value in first._parameters.items():
            other = getattr(model, name)
            if name not in {"seed", *first._mutable} and not agree(name, value, other):
                raise _refusal(
                    f"model 1 has {name}={value!r:.200}, but model {number} has {other!r:.200}"
                )


def agree(name: str, value: Any, other: Any) -> bool:
    """Whether two values of a parameter mean the same."""
    if name in ("categorical", "ignore"):
        return set(value or ()) == set(other or ())
    same_names = frames.column_names(value) == frames.column_names(other)
    return same_names and np.array_equal(value, other)


def _check_columns(models: Mapping[int, Model]) -> None:
    """What one model has learned, the others must have too, unless its absence means zero."""
    if clash := kinds.clash(name for m in models.values() for name in m._encoder.features.names):
        raise _refusal(f"{clash}, in different models")
    owners: dict[tuple[str, Name], int] = {}
    is_sparse = any(model._encoder.hashes_numbers for model in models.values())
    for number, model in models.items():
        for name in _named_targets(model):
            owners.setdefault(("target", name), number)
        for name, indicator in zip(
            model._encoder.features.names, model._pipeline.stream.features.indicator, strict=True
        ):
            may_lack = is_sparse and (name == sparse.CELL or not isinstance(name, Reading))
            if not (indicator or may_lack or model.absent == "zero"):
                owners.setdefault(("feature", feature_of(name)), number)
    for number, model in models.items():
        known = {"target": _named_targets(model), "feature": model.features}
        for (role, name), owner in owners.items():
            # A single target that came without a name can be any.
            if name not in known[role] and (role == "feature" or known[role]):
                raise _refusal(f"model {owner} has the {role} {name!r}, but model {number} has not")


def _named_targets(model: Model) -> Sequence[Name]:
    return () if getattr(model, "target_name", "") is None else model.targets


# Lining up.


def _union(known: Sequence[Columns]) -> Columns:
    columns = known[0]
    for own in known:
        new = [name for name in own.as_given if name not in columns.position]
        columns = columns.extended(new, [*new, *own.marks])
    return columns


def _drop_early_outliers(models: Sequence[Model], features: Columns, targets: Columns) -> None:
    """A model that has learned an outlier has seen very few rows, and gives those up."""
    for role, columns in zip(_ROLES, (features, targets), strict=True):
        for name in columns.names:
            places = [getattr(model._encoder, role).position.get(name) for model in models]
            owners = [
                (m._pipeline, at) for m, at in zip(models, places, strict=True) if at is not None
            ]
            cells = [(getattr(pipeline.stream, role), at) for pipeline, at in owners]
            for pipeline, _ in itertools.compress(owners, pooling.drop_early_outliers(cells)):
                pipeline.start_again()


def _lined_up(model: Model, features: Columns, targets: Columns) -> Pipeline:
    """The model's pipeline, changed in place to use all these columns, in their order."""
    pipeline = model._pipeline
    pipeline.make_ready(n_new_rows=0)
    for scaler, place in pipeline.scalers:
        for column in np.flatnonzero(scaler.live == 0).tolist():  # it joined only lately
            scaler.describe(column, scaler.recent_values(column))
            place(column, scaler.mean[column])
    unseen = [name for name in features.names if name not in model._encoder.features.position]
    indicators = [model._encoder.is_indicator(name, True) for name in unseen]
    classes = [name for name in targets.names if name not in model._encoder.targets.position]
    pipeline.widen(indicators, len(classes), kinds.cells_of(unseen))

    own_features = model._encoder.features.extended(unseen, unseen)
    own_targets = model._encoder.targets.extended(classes, classes)
    pipeline.reorder(
        [own_features.position[name] for name in features.names],
        [own_targets.position[name] for name in targets.names],
    )
    return pipeline

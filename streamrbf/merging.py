"""`merge`: one model from several. This file lines up their columns and pools their streams."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from streamrbf import limits, storage
from streamrbf.basis import merging as basis_merging
from streamrbf.basis.engine import BasisEngine
from streamrbf.columns import Columns, Name
from streamrbf.model import Model
from streamrbf.ngnet import merging as ngnet_merging
from streamrbf.ngnet.engine import NGnetEngine
from streamrbf.numerics import threads
from streamrbf.numerics.state import State
from streamrbf.stream.calibration import Calibration
from streamrbf.stream.engine import Engine
from streamrbf.stream.scales import OPENING, Scales
from streamrbf.stream.state import Stream

AnyModel = TypeVar("AnyModel", bound=Model)


def merge(models: Iterable[AnyModel]) -> AnyModel:
    """A new model that knows what `models` learned from different rows, and can go on learning.

    The models are left as they are. They need the same class, parameters, targets and features,
    but for indicators and categories, of which each may have seen its own. `seed`,
    `forgetting_factor` and `track_level` may differ, and are taken from the first.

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
    trained = {number: model for number, model in enumerate(copies, 1) if model.n_rows}
    if not trained:
        return merged
    _check_columns(trained)
    parts = list(trained.values())
    features, targets = _all_features(parts), parts[0]._targets
    engine = merged._engine
    engine.parameters["seed"] = copies[0]._engine.parameters["seed"]
    engine.check_room(len(features), len(targets), sum(part.n_rows for part in parts))

    with threads.serial_blas:
        shards: list[Any] = [_lined_up(part, features, targets) for part in parts]
        engine.start(_pool_streams(engine, [shard.stream for shard in shards]))
        if len(shards) == 1:
            engine.install(engine.stream, shards[0].learner)
        elif isinstance(engine, BasisEngine):
            basis_merging.merge(engine, shards)
        else:
            ngnet_merging.merge(cast(NGnetEngine, engine), shards)
    merged._features, merged._targets = features, targets
    merged._target_name = next((p._target_name for p in parts if p._target_name is not None), None)
    return merged


# What may be merged. Messages count the models from 1.


def _copies_of(models: Iterable[AnyModel]) -> list[AnyModel]:
    if not isinstance(models, Iterable):
        raise TypeError(f"merge takes a list of models, not one {type(models).__name__}")
    given = list(models)
    if not given:
        raise ValueError("merge needs at least one model, and was given none")
    for number, model in enumerate(given, 1):
        if not isinstance(model, Model):
            raise TypeError(f"model {number} is a {type(model).__name__}, not a streamrbf model")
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
        for name, value in first._get_params().items():
            other = getattr(model, name)
            if name not in {"seed", *first._mutable_attributes} and not _agree(name, value, other):
                raise _refusal(
                    f"model 1 has {name}={value!r:.200}, but model {number} has {other!r:.200}"
                )


def _agree(name: str, value: Any, other: Any) -> bool:
    if name in ("categorical", "ignore"):
        return set(value or ()) == set(other or ())
    same_names = storage.column_names(value) == storage.column_names(other)
    return same_names and np.array_equal(value, other)


def _check_columns(models: Mapping[int, Model]) -> None:
    """What one model has learned, the others must have too, unless its absence means zero."""
    owners: dict[tuple[str, Name], int] = {}
    for number, model in models.items():
        for name in _named_targets(model):
            owners.setdefault(("target", name), number)
        for name, indicator in zip(
            model._features.names, model._engine.stream.indicator, strict=True
        ):
            if not indicator and model.absent != "zero":
                owners.setdefault(("feature", name), number)
    for number, model in models.items():
        known = {"target": _named_targets(model), "feature": model._features.position}
        for (role, name), owner in owners.items():
            # A single target that came without a name can be any.
            if name not in known[role] and (role == "feature" or known[role]):
                raise _refusal(f"model {owner} has the {role} {name!r}, but model {number} has not")


def _named_targets(model: Model) -> Sequence[Name]:
    return () if getattr(model, "target_name", "") is None else model.targets


# Lining up.


def _all_features(models: Sequence[Model]) -> Columns:
    features = models[0]._features
    for model in models:
        new = [name for name in model._features.as_given if name not in features.position]
        features = features.extended(new, new)
    limits.check_columns(len(features), 0)
    return features


def _lined_up(model: Model, features: Columns, targets: Columns) -> Engine[Any]:
    """The model's engine, changed in place to use all these columns, in their order."""
    engine = model._engine
    engine.reconfigure(engine.parameters)  # drops any rebuild under way
    engine.make_ready(n_new_rows=0)
    stream = engine.stream
    groups = (stream.features, engine.place_feature), (stream.targets, engine.place_target)
    for scales, place in groups:
        for column in np.flatnonzero(scales.live == 0).tolist():  # it joined only lately
            scales.describe(column, scales.opening[column, : int(scales.count[column])])
            place(column, scales.mean[column])
    unseen = [name for name in features.names if name not in model._features.position]
    engine.widen([model._is_indicator(name, True) for name in unseen], 0)

    own = model._features.extended(unseen, unseen)
    orders = {
        "features": [own.position[name] for name in features.names],
        "targets": [model._targets.position[name] for name in targets.names],
    }
    _reorder(engine.stream, orders)
    _reorder(engine.learner, orders)
    if isinstance(engine, BasisEngine):
        basis_merging.follow_order(engine, **orders)
    return engine


def _reorder(state: State, orders: Mapping[str, Any]) -> None:
    """Put the entries along the named axes of every stored array in these orders."""
    for name, field in state._fields.items():
        value = getattr(state, name)
        if isinstance(value, State):
            _reorder(value, field.translate(orders))
        elif field.kept and isinstance(value, np.ndarray):
            for position, axis in enumerate(field.axes):
                if axis in orders:
                    value[...] = value.take(orders[axis], position)


# Pooling.


def _pool_streams(engine: Engine[Any], streams: Sequence[Stream]) -> Stream:
    """The level and the change detector start afresh: they describe the rows that came last."""
    pooled = engine.new_stream(len(streams[0].x), len(streams[0].y))
    rows = [stream.rows for stream in streams]
    pooled.rows = sum(rows)
    pooled.mean_weight = np.average([stream.mean_weight for stream in streams], weights=rows)
    pooled.indicator = np.min([stream.indicator for stream in streams], axis=0)
    _pool_scales(pooled.features, [stream.features for stream in streams])
    _pool_scales(pooled.targets, [stream.targets for stream in streams])
    _average(pooled.overshoot, [stream.overshoot for stream in streams], rows)
    calibrations: list[Calibration] = [stream.plain for stream in streams]
    for calibration in pooled.plain, pooled.levelled:  # alike, while the level is zero
        _average(calibration, calibrations, rows)
    return pooled


def _average(pooled: State, states: Sequence[State], weights: Sequence[float]) -> None:
    for name, field in pooled._fields.items():
        if field.kept and isinstance(getattr(pooled, name), np.ndarray):
            values = [getattr(state, name) for state in states]
            setattr(pooled, name, np.average(values, axis=0, weights=weights))


def _pool_scales(pooled: Scales, parts: Sequence[Scales]) -> None:
    counts, means, variances, lows, highs, settled = (
        np.array([getattr(part, name) for part in parts])
        for name in ("count", "mean", "variance", "low", "high", "settled")
    )
    pooled.count, pooled.live[:] = counts.sum(axis=0), 1
    shares, is_known = counts / np.maximum(pooled.count, 1e-300), pooled.count > 0
    pooled.low = np.where(is_known, lows.min(axis=0, where=counts > 0, initial=np.inf), 0.0)
    pooled.high = np.where(is_known, highs.max(axis=0, where=counts > 0, initial=-np.inf), 0.0)
    # Measured from `low`, so that a constant column has no variance from rounding.
    pooled.mean = pooled.low + np.sum(shares * (means - pooled.low), axis=0)
    pooled.variance = np.sum(shares * (variances + (means - pooled.mean) ** 2), axis=0)
    pooled.settled = settled.any(axis=0) | (pooled.count >= OPENING)
    for column in np.flatnonzero(pooled.settled == 0):
        values = np.concatenate([part.opening[column, : int(part.count[column])] for part in parts])
        pooled.opening[column, : len(values)] = values

"""Drives all the compiled code. `test_bounds.py` runs it with bounds checks."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import entry_point
from tests import raw, texts
from tests.forecasting.bounds import forecasters
from tests.learners.novelty.bounds import detectors
from tests.stream.bounds import questions
from tests.support import (
    CLASSES,
    ROUTES,
    SINGLE,
    damage,
    exercise,
    is_multi,
    learn,
    own_prefixes,
    surface,
    trained,
)

REFUSALS = ValueError, TypeError, ArithmeticError  # a stray index raises IndexError
READ_BY_LEARNERS = "features.", "targets.", "role", "salt", "rows", "mean_weight"


@entry_point
def sum_of_lanes(row):
    return lanes.total(lanes.load(row, 0))


def awkward_stream(model, n_features, route):
    """Holes, wild values, late names, an abrupt change and a stuck sensor."""
    random = np.random.default_rng(n_features)
    X = pd.DataFrame(random.normal(size=(900, n_features)))
    y = np.sin(2 * X.sum(axis=1).to_numpy()) + 5.0 * (X.index > 500)
    X = X.mask(random.random(X.shape) < 0.02).mask(random.random(X.shape) < 0.002, 1e30)
    learn(model, X[:300], y[:300], route=route)
    X = X.assign(late=random.normal(size=900), flag=np.where(y > 0.5, 1, np.nan))
    learn(model, X[300:], y[300:], random.uniform(0, 2, 600))
    learn(model, X.iloc[[0] * 50], np.zeros(50))
    if is_multi(model):
        model.learn_many(X[:40], pd.DataFrame({"late": y[:40]}))
    model = pickle.loads(pickle.dumps(model))
    assert np.isfinite(model.predict_interval_many(pd.concat([X] * 3))).all()
    model.gradient_one({"late": 1.0})
    model.debug_one({})


def raw_stream(kind):
    """Text, dates, whole numbers and ids, with late labels, new classes, a fit and a merge."""
    X, y = raw.visits(700)
    X = X.assign(floor=X.index % 4, id=[f"row {n}" for n in X.index]).sort_values("when")
    X, y = X.mask(np.random.default_rng(0).random(X.shape) < 0.02), raw.labels(kind, np.sort(y))
    streamed = kind(max_size=1)
    for start in range(0, 700, 50):
        streamed.predict_many(X[start + 50 : start + 100])
        streamed.learn_many(X[start : start + 50], y[start : start + 50])
    fitted = [kind(max_size=1).fit(rows, y) for rows in (X, X[::-1])]
    merged = pickle.loads(pickle.dumps(streamrbf.merge([streamed, *fitted])))
    assert len(merged.predict_many(pd.concat([X] * 3), level=False)) == 2100
    assert len(fitted[0].predict_many(pd.concat([X] * 3))) == 2100  # estimated in other threads
    assert sum(merged.importances.values()) == pytest.approx(1)
    return streamed, X[:20], y[:20]


def awkward_points(n_axes, n_targets):
    """One patch and many, with clusters, equal points, a grid, noise and a far point."""
    random = np.random.default_rng(n_axes)
    cloud = random.normal(size=(400, n_axes))
    X = np.r_[cloud, 1e-9 * cloud, cloud.round(), 1e6 * cloud[:1], cloud + 1e-12]
    y = random.normal(size=(len(X), n_targets))
    for options in ({}, {"transfer": "wendland"}, {"ridge": 0.1}):
        model = streamrbf.MultiInterpolator(**options)
        for rows in np.split(np.arange(len(X)), [*range(1, 20), 400, 500, 501, 900, 901, 1200]):
            model.learn_many(X[rows], y[rows])
            assert np.isfinite(model.predict_many(np.r_[X[::9], 1e300 * cloud[:3]])).all()
        assert np.isfinite(model.gradient_many(3 * cloud)[0]).all()
    return model, cloud, y[:400]


def interpolators():
    for n_axes, n_targets in [(1, 1), (3, 9), (7, 8), (2, 2)]:
        whole, X, y = awkward_points(n_axes, n_targets)
    for model in damaged_copies(whole):
        with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
            model.learn_many(X + 1, y)
            model.gradient_many(X)


def text_stream(kind):
    """Words, tags and sparse numbers, in a table that overflows, with a fit and a merge."""
    X, y = texts.reviews(500)
    X, y = X.assign(id=[f"row {n} of {n}x" for n in X.index]), raw.labels(kind, np.sort(y))
    streamed = kind(max_size=1, forgetting_factor=0.999)
    streamed.learn_many(X, y)
    fitted = kind(max_size=1).fit(X, y)
    wide = X[:20].join(pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2000))))
    streamed.learn_many(wide, y[:20])
    merged = streamrbf.merge([streamed, fitted])
    assert sum(merged.importances.values()) == pytest.approx(1)
    assert merged.explain_one(wide.to_dict("records")[0], words=True)
    return fitted, X[:20], y[:20]


def damaged_copies(model, prefixes=""):
    state = model.__getstate__()
    for name, array in state["arrays"].items():
        for changed in damage(array) if name.startswith(prefixes) else ():
            if changed.ndim != array.ndim or np.array_equal(changed, array):
                continue  # the first never loads, and the second is no damage
            copy = object.__new__(type(model))
            with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
                copy.__setstate__({**state, "arrays": {**state["arrays"], name: changed}})
                yield copy


def text_streams():
    for kind in raw.DEFAULT_CLASSES:
        whole, X, y = text_stream(kind)
        for model in damaged_copies(whole, ("hashed.", "bags.")):
            with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
                assert model.importances
                model.learn_many(X, y)


def main():
    with pytest.raises(IndexError):  # the checks are on
        sum_of_lanes(np.zeros(lanes.WIDTH - 1))
    interpolators()
    forecasters()
    detectors(damaged_copies)
    for kind in CLASSES:
        exercise(kind)
        for n_features, route in zip([0, 1, 7, 8, 9], ROUTES * 2, strict=False):
            awkward_stream(kind(), n_features, route)
    text_streams()
    whole, X, y = questions()
    for model in damaged_copies(whole, ("pending.", "matcher.", "clock.")):
        with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
            model.predict_many(X)
            model.learn_many(X, y)
    X, y = surface(20)
    for kind in SINGLE:
        # The rest is read by the same code in every class, and is damaged in the classifier below.
        whole = trained(kind)
        for model in damaged_copies(whole, (*own_prefixes(whole), *READ_BY_LEARNERS)):
            with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
                learn(model, X, y).predict_interval_one({"a": 0.1})
    for kind in raw.DEFAULT_CLASSES:
        whole, X, y = raw_stream(kind)
        for model in damaged_copies(whole) if kind is streamrbf.Classifier else ():
            with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
                model.predict_many(X)
                model.learn_many(X, y)

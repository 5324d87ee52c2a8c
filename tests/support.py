"""Lets one test drive any class by any route.

`Multi…` classes get a second target, and `Classifier` the band in which the number lies.
"""

import functools
import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from river import base

import streamrbf

CLASSES = [getattr(streamrbf, name) for name in streamrbf._REGRESSORS]
MULTI = [kind for kind in CLASSES if issubclass(kind, base.MultiTargetRegressor)]
SINGLE = [kind for kind in CLASSES if kind not in MULTI]
FAMILY_CLASSES = [kind for kind in CLASSES if "max_size" not in kind._rules]
EVERY_CLASS = [*CLASSES, streamrbf.Classifier]
ROUTES = ["learn_one", "learn_many", "fit"]
ROOT = Path(__file__).parent.parent


def surface(n_rows, seed=0, noise=0.05):
    """A frame of features a and b, and a curved target whose deviation is about 0.9."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 2)), columns=["a", "b"])
    return X, (np.sin(2 * X.a) + X.b**2 + 0.5 * X.b).to_numpy() + random.normal(0, noise, n_rows)


def is_multi(model):
    return isinstance(model, base.MultiTargetRegressor)


def classifies(model):
    return isinstance(model, base.Classifier)


def records(X):
    return X if isinstance(X, list) else X.to_dict("records")


def label(model, y):
    """What `learn_one` takes for the number `y`."""
    if classifies(model):
        return "low" if y < 0 else "middle" if y < 1 else "high"
    return {"y": y, "z": 1 - 2 * y if isinstance(y, float) else y} if is_multi(model) else y


def labels(model, y):
    """What `learn_many` and `fit` take for the numbers `y`."""
    if classifies(model):
        return [label(model, value) for value in y]
    return pd.DataFrame([label(model, value) for value in y]) if is_multi(model) else y


def first(answer):
    """The part of an answer, for a row or a batch, that concerns the problem's own target."""
    return answer["y"] if isinstance(answer, dict | pd.DataFrame) else answer


def learn(model, X, y, w=None, route="learn_many"):
    """Teach `model` a frame or a list of dicts, and return it."""
    if route != "learn_one":
        getattr(model, route)(pd.DataFrame(X), labels(model, y), w)
        return model
    for index, x in enumerate(records(X)):
        model.learn_one(x, label(model, y[index]), w=1.0 if w is None else w[index])
    return model


def trained(model_class, n_rows=120, route="learn_many", **parameters):
    return learn(model_class(**parameters), *surface(n_rows), route=route)


@functools.cache
def _pickled(model_class, n_rows, route):
    return snapshot(trained(model_class, n_rows, route))


def stock(model_class, n_rows=120, route="learn_many"):
    """A copy of a model that is trained only once, for tests that just need some trained model."""
    return pickle.loads(_pickled(model_class, n_rows, route))


def predict(model, X):
    """The learned function at each row."""
    if classifies(model):
        return np.asarray(model.predict_proba_many(pd.DataFrame(X), level=False))
    return np.asarray(first(model.predict_many(pd.DataFrame(X), level=False)))


def spread_one(model, x):
    """The probabilities of a classifier, or the bounds of a regressor's interval."""
    if classifies(model):
        return list(model.predict_proba_one(x).values())
    return [
        value
        for bound in model.predict_interval_one(x)
        for value in (bound.values() if is_multi(model) else [bound])
    ]


def spread_many(model, X):
    ask = model.predict_proba_many if classifies(model) else model.predict_interval_many
    return np.asarray(ask(X))


def rmse(model, X, y):
    return np.sqrt(np.mean((predict(model, X) - y) ** 2))


def assert_same_learning(model, other):
    """Every stored number is the same, bit for bit."""
    arrays, others = model.__getstate__()["arrays"], other.__getstate__()["arrays"]
    assert arrays.keys() == others.keys()
    for name in arrays:
        assert np.array_equal(arrays[name], others[name], equal_nan=True), name


def snapshot(model):
    return pickle.dumps(model)


def exercise(model_class, n_rows=60, **parameters):
    """Reach every compiled entry point of a class, and return the answers."""
    X, y = surface(n_rows)
    x, answers = {"a": 0.1, "b": -0.2}, []
    for route in ROUTES:
        model = learn(model_class(**parameters), X, y, route=route)
        answers += [first(model.predict_one(x)), first(model.predict_interval_one(x)[1])]
        answers += predict(model, X[:3]).tolist()
    return answers


def run_python(code, *arguments, folder=ROOT, **environment):
    """Run `code` in a new interpreter that imports from `folder`, and return what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder), **environment},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def own_prefixes(model):
    """Of the stored arrays that differ between classes: those of the smooth learners and the head.

    The families have one head, for which `NGnetRegressor` stands.
    """
    learners = tuple(f"{learner.name}." for learner in model._pipeline.smooth)
    shares_head = type(model) in (streamrbf.RBFRegressor, streamrbf.KernelRegressor)
    return learners if shares_head else ("head.", *learners)


def damage(array):
    """Versions of a stored array with another shape or with absurd contents."""
    shapes = [array[None], array[1:], array[..., :0]] if array.ndim else [array[None]]
    return [
        *shapes,
        *(np.full(array.shape, value).astype(array.dtype) for value in (0, -1, 10**15)),
    ]

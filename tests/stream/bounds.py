"""Drives the compiled code that matches labels to questions, for `tests/bounds.py`."""

import contextlib
import pickle
import warnings

import numpy as np
import pandas as pd

from streamrbf import Classifier, MultiRegressor, NGnetRegressor
from tests import raw
from tests.support import label, labels, records, surface


def with_ids(model, rows, y):
    """Asked about from before the first label, some twice, and answered out of order."""
    for number, x in enumerate(rows):
        model.predict_one(x, id=number)
        model.predict_one(rows[number // 2], id=number // 2)
        if number % 40 == 39:
            for done in range(number, number - 40, -3):
                with contextlib.suppress(KeyError):  # it was evicted
                    model.learn_label(done, label(model, y[done]))


def altered(model, rows, y):
    """Each row comes back a little changed, and some with a gap or a new column."""
    for number, x in enumerate(rows[9:]):
        model.predict_one(x)
        changed = {**rows[number], "a": rows[number]["a"] + 1e-3}
        odd = {"b": None} if number % 50 == 7 else {"late": 1.0} if number > 200 else {}
        model.learn_one(changed | odd, label(model, y[number]), w=float(number % 30 > 0))


def equal_and_unanswered(model, rows, y):
    """Few distinct rows, in disorder, and more questions than can wait."""
    for number, pick in enumerate(np.random.default_rng(0).integers(4, size=300)):
        model.predict_one(rows[number % 4])
        if number % 60 == 0:
            model.predict_many(pd.DataFrame(rows[:6] * 2))
        if number > 20:
            model.learn_one(rows[pick], label(model, y[number]))
    X, y = surface(3000, seed=1)
    model.predict_many(X)
    pickle.loads(pickle.dumps(model)).learn_many(X[::30], labels(model, y[::30]))


def rehearsed(model):
    """A fit on dated rows in order, and then a forecast that is refreshed before each label."""
    X, _ = raw.visits(900)
    X["when"] = pd.date_range("2024-01-01", periods=900, freq="h")
    y = np.sin(np.cumsum(np.random.default_rng(0).normal(0, 0.1, 900)))
    model.fit(X[:860], labels(model, y[:860]))
    for now in range(860, 880):
        model.predict_many(X[now - 3 : now + 20])
        model.learn_many(X[now : now + 1], labels(model, y[now : now + 1]))
    return model, X[880:], labels(model, y[880:])


def far_and_absent(model):
    """Far labels with and without a rule, a counter with a trend, telling gaps, many candidates
    for pairs, and a category that stops coming."""
    random, row = np.random.default_rng(0), np.arange(700)
    X = pd.DataFrame(random.choice(list("xyz"), (700, 10))).add_prefix("text ")
    X = X.assign(row=row, u=random.normal(size=700), shop=np.where(row < 200, "old", "new"))
    y = 0.01 * row + 5.0 * (X.u < -1) + np.where(X.u > 1.5, 900, -1e6 * (row % 97 == 50))
    X.loc[X.u < -1, "u"] = np.nan
    with warnings.catch_warnings(action="ignore"):
        for teach in model.learn_many, model.fit:
            teach(X, labels(model, y))
            model.predict_interval_many(X.assign(row=row + 700))


def small_series(model):
    """Of very different sizes, whose lines want more slots than the table has."""
    random = np.random.default_rng(0)
    X, site = pd.DataFrame(random.normal(size=(900, 30))).add_prefix("x"), np.arange(900) % 40
    X["site"], y = [f"site {n}" for n in site], 1.3**site * (5 + X.x0.to_numpy())
    with warnings.catch_warnings(action="ignore"):
        for teach in model.learn_many, model.fit:
            teach(X, labels(model, y))
            model.predict_interval_many(X[:80])


def questions():
    """Return a model with questions that wait, and their rows and labels."""
    X, y = surface(300)
    for blank in NGnetRegressor(), MultiRegressor(max_size=1), Classifier(max_size=1):
        for drive in with_ids, altered, equal_and_unanswered:
            drive(blank.clone(), records(X), y)
    far_and_absent(MultiRegressor(max_size=1))
    small_series(MultiRegressor(max_size=1))
    rehearsed(Classifier(max_size=1))
    return rehearsed(MultiRegressor(max_size=1))

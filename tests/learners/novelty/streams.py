"""Streams for the detector."""

import numpy as np
import pandas as pd

from streamrbf import AnomalyDetector


def noise(n_rows, n_columns=3, every=None, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    X = pd.DataFrame(values, columns=[chr(ord("a") + i) for i in range(n_columns)])
    return dated(X, every) if every else X


def dated(X, every):
    return X.assign(time=pd.date_range("2024-01-01", periods=len(X), freq=every))


def shops(n_rows, seed=0):
    """Numbers with gaps, a date, and a town that nearly always decides the currency."""
    random, X = np.random.default_rng(seed), noise(n_rows, 3, "h", seed)
    town = random.integers(4, size=n_rows)
    X["b"], X["c"] = 1000 * (X.a + 0.1 * X.b), X.c.mask(random.random(n_rows) < 0.2)
    X["town"] = np.array(["Oslo", "Bern", "Riga", "Lund"])[town]
    return X.assign(currency=np.array(["NOK", "CHF", "EUR", "SEK"])[town])


def follow(X, model=None):
    """Score each row, then learn it."""
    model, scores = model or AnomalyDetector(), []
    for x in X.to_dict("records"):
        scores.append(model.score_one(x))
        model.learn_one(x)
    return model, np.array(scores)


def learned(X, **parameters):
    model = AnomalyDetector(**parameters)
    model.learn_many(X)
    return model

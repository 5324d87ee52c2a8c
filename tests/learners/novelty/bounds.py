"""Drives the detector's compiled code, for `tests/bounds.py`."""

import contextlib

import numpy as np
import pandas as pd

from streamrbf import AnomalyDetector
from tests.learners.novelty.streams import shops


def detectors(damaged_copies):
    """From no column to more than the Gaussian has axes, with gaps, wild values and late names."""
    for n_numbers, max_size in (0, 1), (70, 2), (7, 1):
        random, X = np.random.default_rng(n_numbers), shops(700)
        X = X.join(pd.DataFrame(random.standard_cauchy((700, n_numbers))).add_prefix("x"))
        X = X.mask(random.random(X.shape) < 0.05)
        whole = AnomalyDetector(max_size=max_size, alarm_rate=0.5)
        whole.learn_one({})
        for n_columns in 1, 4, len(X.columns):
            whole.learn_many(X.iloc[:, :n_columns])
            assert whole.score_many(pd.concat([X] * 2)).between(0, 1).all()
        whole.explain_one({"a": 1e308})
    for model in damaged_copies(whole):
        with contextlib.suppress(ValueError, TypeError, ArithmeticError), np.errstate(all="ignore"):
            model.explain_one(X.iloc[0].to_dict())
            model.learn_many(X[:140])

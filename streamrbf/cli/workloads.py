"""Small jobs that between them call every compiled entry point, with every type of argument.

`streamrbf compile` runs them, and so does the build of a wheel. They use only the public API. A new
class needs a line in `WORKLOADS`, and a function if it is not used as these models are.
"""

import pickle
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from river import base

import streamrbf

N_ROWS = 300  # enough for every learner to leave its warm-up


def _rows(model: Any, raw: bool) -> tuple[pa.Table, Any]:
    a, b = np.random.default_rng(0).normal(size=(2, N_ROWS))
    columns: dict[str, Any] = {"a": a, "b": b}
    if raw:
        columns["at"] = [datetime(2024, 1, 1) + timedelta(hours=i) for i in range(N_ROWS)]
        columns["side"] = np.where(a > 0, "left", "right")
    return pa.table(columns), a * b > 0 if isinstance(model, base.Classifier) else np.sin(a * b)


def _stream(model: Any, raw: bool = False) -> None:
    X, y = _rows(model, raw)
    model.learn_many(X, y)
    _use(model, X, y)


def _fit(model: Any, raw: bool = False) -> None:
    X, y = _rows(model, raw)
    _use(model.fit(X, y), X, y)


def _merge(model: Any, raw: bool = False) -> None:
    X, y = _rows(model, raw)
    model.learn_many(X, y)
    _use(streamrbf.merge([model, model.clone().fit(X, y)]), X, y)


def _use(model: Any, X: pa.Table, y: Any) -> None:
    x = X[:1].to_pylist()[0]
    model.predict_many(X)
    model = pickle.loads(pickle.dumps(model))
    model.learn_one({**x, "late": 1.0}, y[0])
    model.predict_one(x)
    model.debug_one(x)
    if not isinstance(model, base.Classifier):
        model.predict_interval_many(X)
        model.gradient_one(x)


def _forecast(model: Any) -> None:
    X, y = _rows(model, raw=True)
    X = X.select(["at", "a"]).rename_columns(["time", "a"])
    model = pickle.loads(pickle.dumps(model.fit(X[:-3], y[:-3])))
    x, *ahead = X[-3:].to_pylist()
    model.learn_one(y[-3], x)
    model.forecast_interval(2, ahead)
    model.forecast_many(2, X[-2:], quantiles=[0.1])


def _read_text(model: Any) -> None:
    X = pa.table({"text": [f"word{row % 7} and word{row % 5}" for row in range(N_ROWS)]})
    y = np.arange(N_ROWS) % 7 > 2
    model.fit(X, y).learn_many(pa.concat_tables([X] * 2), ~np.r_[y, y])  # a change
    model.explain_one(X[:1].to_pylist()[0], words=True)


def _crowd(model: Any) -> None:
    """More classes than the trees have room for, then a batch large enough for threads."""
    X = np.random.default_rng(0).normal(size=(20 * N_ROWS, 2))
    model.learn_many(X[: 2 * N_ROWS], np.maximum(np.arange(2 * N_ROWS) - 2 * N_ROWS + 12, 0))
    before = streamrbf.get_threads()
    streamrbf.set_threads(2)
    try:
        model.predict_many(X)
    finally:
        streamrbf.set_threads(before)


def _interpolate(model: Any) -> None:
    X = np.random.default_rng(0).normal(size=(N_ROWS, 2))
    model.fit(X, X[:, 0]).learn_one({0: 0.0, 1: 0.0}, 0.0)
    model.predict_one({0: 0.0, 1: 0.0})


def _detect(model: Any) -> None:
    X = _rows(model, raw=True)[0]
    model.learn_many(X)
    model.score_many(X)
    x = X[:1].to_pylist()[0]
    model.explain_one(x)
    model.learn_one(x)


# They run side by side, so the first few begin with different code. A `Multi…` class runs the same
# code as its namesake.
WORKLOADS: list[Callable[[], None]] = [
    lambda: _stream(streamrbf.Regressor(), raw=True),
    lambda: _fit(streamrbf.NGnetRegressor()),
    lambda: _fit(streamrbf.RBFRegressor(centers="optimize", n_centers=8)),
    lambda: _forecast(streamrbf.Forecaster()),
    lambda: _fit(streamrbf.Regressor(), raw=True),
    lambda: _merge(streamrbf.Regressor(), raw=True),
    lambda: _merge(streamrbf.Classifier(), raw=True),
    lambda: _read_text(streamrbf.Classifier()),
    lambda: _crowd(streamrbf.Classifier(max_size=1)),
    lambda: _merge(streamrbf.NGnetRegressor()),
    lambda: _merge(streamrbf.RBFRegressor()),
    lambda: _merge(streamrbf.KernelRegressor()),
    lambda: _fit(streamrbf.KernelRegressor(budget=None)),
    lambda: _detect(streamrbf.AnomalyDetector()),
    lambda: _interpolate(streamrbf.Interpolator()),
]

"""Small jobs that between them call every compiled entry point, with every type of argument."""

import logging
import pickle
from collections.abc import Sequence
from datetime import datetime, timedelta
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np
import pyarrow as pa

import streamrbf
from streamrbf.cli.models import is_classifier, takes_raw_rows
from streamrbf.online import step

# Those that share the least code come first, as they are compiled side by side.
FAMILIES = ["RBFRegressor", "NGnetRegressor", "Regressor", "KernelRegressor", "Classifier"]
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "RBFRegressor": [{"centers": "optimize", "n_centers": 8}],
    "KernelRegressor": [{"budget": None}],
}
N_ROWS = 300  # enough for every learner to leave its warm-up


def cache_folder() -> str:
    return step.learn_row._cache.cache_path  # type: ignore[attr-defined]


def run(families: Sequence[str]) -> bool:
    """Use each family in every way, and return whether anything had to be compiled."""
    announcements = BufferingHandler(capacity=1000)
    logging.getLogger("streamrbf").addHandler(announcements)
    for name in families:
        for parameters in [{}, *SETTINGS.get(name, [])]:
            _use(getattr(streamrbf, name)(**parameters))
    return any("compiling" in record.getMessage() for record in announcements.buffer)


def _use(model: Any) -> None:
    a, b = np.random.default_rng(0).normal(size=(2, N_ROWS))
    columns: dict[str, Any] = {"a": a, "b": b}
    if takes_raw_rows(model):
        columns["at"] = [datetime(2024, 1, 1) + timedelta(hours=i) for i in range(N_ROWS)]
        columns["side"] = np.where(a > 0, "left", "right")
    X, y = pa.table(columns), a * b > 0 if is_classifier(model) else np.sin(a * b)
    model.learn_many(X, y)
    fitted = model.clone().fit(X, y)
    x = X[:1].to_pylist()[0]
    for trained in (model, fitted, streamrbf.merge([model, fitted])):
        trained.predict_many(X)
        trained = pickle.loads(pickle.dumps(trained))
        trained.learn_one({**x, "late": 1.0}, y[0])
        trained.predict_one(x)
        trained.debug_one(x)
        if not is_classifier(trained):
            trained.predict_interval_many(X)
            trained.gradient_one(x)

"""Small jobs that between them call every compiled entry point, with every type of argument.

`compile_step` and the learners' jobs share no code, so they can run side by side. They do most of
the work, and `use_every_model` finds whatever they leave.
"""

import pickle
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

import streamrbf
from streamrbf.cli.models import is_classifier, takes_raw_rows
from streamrbf.numerics.compile.cache import Cache
from streamrbf.numerics.compile.jit import prepare
from streamrbf.stream import learn_step, predict_step
from streamrbf.stream.parts import LEVEL

N_ROWS = 300  # enough for every learner to leave its warm-up


def _rows(model: Any) -> tuple[pa.Table, Any]:
    a, b = np.random.default_rng(0).normal(size=(2, N_ROWS))
    columns: dict[str, Any] = {"a": a, "b": b}
    if takes_raw_rows(model):
        columns["at"] = [datetime(2024, 1, 1) + timedelta(hours=i) for i in range(N_ROWS)]
        columns["side"] = np.where(a > 0, "left", "right")
    return pa.table(columns), a * b > 0 if is_classifier(model) else np.sin(a * b)


def compile_step() -> None:
    pipeline = streamrbf.Regressor()._pipeline
    prepare(predict_step.predict_row, pipeline.parts, LEVEL)
    prepare(learn_step.learn_row, pipeline.parts)
    prepare(predict_step.look_up_keys, pipeline.parts, pipeline.keys)
    prepare(learn_step.learn_keys, pipeline.parts, pipeline.keys)


def _compile_family(name: str) -> None:
    model = getattr(streamrbf, name)()
    model.fit(*_rows(model))._pipeline.learners[0].link()


def _compile_local_learners() -> None:
    pipeline = streamrbf.Regressor()._pipeline
    for learner in pipeline.learners[len(pipeline.recipe.smooth) :]:
        learner.link()


LEARNER_JOBS: tuple[Callable[[], None], ...] = (
    partial(_compile_family, "RBFRegressor"),
    partial(_compile_family, "NGnetRegressor"),
    _compile_local_learners,
)


def use_every_model() -> None:
    """Models of several targets run the same code as those of one."""
    for model in (
        streamrbf.Regressor(),
        streamrbf.Classifier(),
        streamrbf.NGnetRegressor(),
        streamrbf.RBFRegressor(),
        streamrbf.RBFRegressor(centers="optimize", n_centers=8),
        streamrbf.KernelRegressor(),
        streamrbf.KernelRegressor(budget=None),
    ):
        _use(model)


def _use(model: Any) -> None:
    X, y = _rows(model)
    model.learn_many(X, y)
    fitted, x = model.clone().fit(X, y), X[:1].to_pylist()[0]
    for trained in (model, fitted, streamrbf.merge([model, fitted])):
        trained.predict_many(X)
        trained = pickle.loads(pickle.dumps(trained))
        trained.learn_one({**x, "late": 1.0}, y[0])
        trained.predict_one(x)
        trained.debug_one(x)
        if not is_classifier(trained):
            trained.predict_interval_many(X)
            trained.gradient_one(x)


def entry_points() -> set[Any]:
    """Those of every module that has been imported."""
    modules = [module for name, module in sys.modules.items() if name.startswith("streamrbf.")]
    values = (value for module in modules for value in vars(module).values())
    return {value for value in values if isinstance(getattr(value, "_cache", None), Cache)}


def cache_folder() -> str:
    return learn_step.learn_row._cache.cache_path  # type: ignore[attr-defined]


def is_all_cached() -> bool:
    """Whether all the machine code of this process can be read back from the cache."""
    return all(
        function._cache.load_overload(signature, function.targetctx)
        for function in entry_points()
        for signature in function.signatures
    )

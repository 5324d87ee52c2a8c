"""What each part of `Regressor` gains in error and costs in time, found by leaving it out."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.streams import WARM_UP_ROWS, check_scorable, geometric_mean, score_all
from benchmarks.timing import predict_then_learn, using_threads
from benchmarks.workloads import Stream
from streamrbf import Regressor
from streamrbf.estimators.default import RECIPE
from streamrbf.stream.recipe import Recipe


def _without(learner: str) -> type[Regressor]:
    smooth, local = (
        {name: kind for name, kind in kinds.items() if name != learner}
        for kinds in (RECIPE.smooth, RECIPE.local)
    )

    class Reduced(Regressor):
        def _recipe(self) -> Recipe:
            return dataclasses.replace(RECIPE, smooth=smooth, local=local)

    return Reduced


LEFT_OUT: dict[str, Callable[[], Any]] = {
    **{name: _without(name) for name in RECIPE.learners},
    "level": partial(Regressor, track_level=False),
}


def run(streams: dict[str, Stream]) -> None:
    check_scorable(streams)
    builders = {"nothing": Regressor, **LEFT_OUT}
    with using_threads(1):
        predict_then_learn(Regressor(), next(iter(streams.values()))[:WARM_UP_ROWS])
        scores = np.array([score_all(builders, *named) for named in streams.items()])
    errors, times = np.moveaxis(scores[:, 1:] / scores[:, :1], 2, 0)
    columns = geometric_mean(errors), errors.max(axis=0), 1 - geometric_mean(times)
    report.table(
        f"Against the whole model, as geometric means over {len(streams)} streams.",
        ["left out", "error", "on the stream that needs it most", "share of the time saved"],
        zip(LEFT_OUT, *columns, strict=True),
    )

"""What each part of `Regressor` gains in error and costs in time, found by leaving it out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.streams import WARM_UP_ROWS, check_scorable, geometric_mean, score_all
from benchmarks.timing import predict_then_learn, using_threads
from benchmarks.workloads import Stream
from streamrbf import Regressor
from streamrbf.stream.pipeline import Pipeline


def _without(name: str) -> type[Regressor]:
    class Reduced(Regressor):
        def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
            whole = super()._assemble(parameters)
            kept = [type(each)(**each.settings) for each in whole.learners if each.name != name]
            return Pipeline(kept, whole.head, parameters)

    return Reduced


LEFT_OUT: dict[str, Callable[[], Any]] = {
    **{name: _without(name) for name in ("rbf", "ngnet", "trees", "neighbours")},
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

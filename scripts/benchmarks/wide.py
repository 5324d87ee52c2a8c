"""The time for each row when rows are wide, beside River's linear model."""

from functools import partial

import numpy as np
from river import compose, preprocessing

from benchmarks import report
from benchmarks.models import BASELINE, PEERS, REGRESSORS
from benchmarks.timing import predict_then_learn, using_threads
from benchmarks.workloads import Stream, surface_stream

N_FEATURES, N_LABELS = 500, 300
MODELS = "Regressor", "NGnet"


def _with_labels(n_rows: int) -> Stream:
    random = np.random.default_rng(0)
    effects, labels = random.normal(size=N_LABELS), random.integers(N_LABELS, size=n_rows)
    rows = zip(surface_stream(n_rows, 3), labels, strict=True)
    return [({**x, "shop": f"s{label}"}, y + effects[label]) for (x, y), label in rows]


def run(n_rows: int) -> None:
    linear = PEERS[BASELINE].build
    encoded = compose.Discard("shop") + (compose.Select("shop") | preprocessing.OneHotEncoder())
    cases = {
        f"{N_FEATURES} features": (surface_stream(n_rows, N_FEATURES), linear, None),
        f"{N_LABELS} labels": (_with_labels(n_rows), lambda: encoded.clone() | linear(), ["shop"]),
    }
    rows = []
    with using_threads(1):
        for name, (stream, peer, categorical) in cases.items():
            builders = [partial(REGRESSORS[model], categorical=categorical) for model in MODELS]
            for build in builders:
                predict_then_learn(build(), stream[:100])  # compiles
            theirs, *ours = (predict_then_learn(build(), stream)[0] for build in (peer, *builders))
            rows.append([name, theirs, *(own / theirs for own in ours)])
    report.table(
        f"CPU time for each of {n_rows:,} rows, over that of River's scaled linear model, "
        "which gets the labels one-hot.",
        ["rows", "linear, µs", *MODELS],
        rows,
    )

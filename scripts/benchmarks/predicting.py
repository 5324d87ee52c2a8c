"""`Regressor.predict_many` beside LightGBM's `predict`."""

from functools import partial

from lightgbm import LGBMRegressor

from benchmarks import report
from benchmarks.timing import fastest, using_threads
from benchmarks.workloads import points, surface
from streamrbf import Regressor

N_FEATURES, N_LEARNED = 8, 20_000


def run(n_rows: int, repeats: int) -> None:
    (x, y), queries = surface(N_LEARNED, N_FEATURES), points(n_rows, N_FEATURES, seed=2)
    with using_threads(1):
        model, peer = Regressor().fit(x, y), LGBMRegressor(n_jobs=1, verbose=-1).fit(x, y)
        works = {
            "LightGBM, 100 trees": partial(peer.predict, queries),
            "`Regressor`": partial(model.predict_many, queries),
            "`Regressor`, `level=False`": partial(model.predict_many, queries, level=False),
        }
        times = [fastest(work, repeats)[0] for work in works.values()]
    report.table(
        f"Predicting {n_rows:,} rows of {N_FEATURES} features on one thread, best of {repeats}.",
        ["model", "µs per row", "over LightGBM"],
        (
            [name, 1e6 * own / n_rows, own / times[0]]
            for name, own in zip(works, times, strict=True)
        ),
    )

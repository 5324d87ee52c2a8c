"""Error and time on made-up reviews, beside River's linear model on a bag of words."""

import numpy as np
from river import feature_extraction, linear_model, optim

from benchmarks import report
from benchmarks.timing import predict_then_learn, using_threads
from streamrbf import Regressor

N_WORDS, LENGTH = 20_000, 30


def _reviews(n_rows: int) -> list[tuple[str, float]]:
    """Words follow Zipf's law, and a fifth of them move the rating."""
    random = np.random.default_rng(0)
    effects = random.normal(size=N_WORDS) * (random.random(N_WORDS) < 0.2)
    shares = 1 / np.arange(1, N_WORDS + 1)
    rows = random.choice(N_WORDS, (n_rows, LENGTH), p=shares / shares.sum())
    ratings = [effects[np.unique(row)].sum() for row in rows] + random.normal(0, 0.5, n_rows)
    texts = (" ".join(f"word{word}" for word in row) for row in rows)
    return list(zip(texts, ratings.tolist(), strict=True))


def run(n_rows: int) -> None:
    stream, words = [({"text": x}, y) for x, y in _reviews(n_rows)], feature_extraction.BagOfWords
    builders = {
        "BagOfWords, River's linear model": lambda: (
            words(on="text") | linear_model.LinearRegression(optim.AdaGrad(0.1))
        ),
        "Regressor": Regressor,
        "BagOfWords, Regressor": lambda: words(on="text") | Regressor(),
    }
    ratings, found = np.array([y for _, y in stream]), {}
    with using_threads(1):
        for name, build in builders.items():
            predict_then_learn(build(), stream[:100])  # compiles
            micros, predictions = predict_then_learn(build(), stream)
            found[name] = np.sqrt(np.mean((predictions - ratings) ** 2)), micros
    peer = np.array(next(iter(found.values())))
    report.table(
        f"RMSE and CPU time on {n_rows:,} texts of {LENGTH} words, over those of the first line.",
        ["model", "error", "time"],
        [[name, *(own / peer)] for name, own in found.items()],
    )

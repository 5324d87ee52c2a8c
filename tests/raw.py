"""One problem of text, dates and numbers, for each of the three default classes."""

import numpy as np
import pandas as pd

from streamrbf import Classifier, MultiRegressor, Regressor

DEFAULT_CLASSES = [Regressor, MultiRegressor, Classifier]
NOISE = 0.3


def visits(n_rows, seed=0, n_shops=20):
    """Rows in no order. A shop has a level, and its own answer to the price."""
    random = np.random.default_rng(seed)
    shop, price = random.integers(n_shops, size=n_rows), random.uniform(-1, 1, n_rows)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(1440, size=n_rows), "h")
    X = pd.DataFrame({"when": when, "shop": [f"s{s}" for s in shop], "price": price})
    y = 2 * np.sin(shop) + np.cos(shop % 3) * price + price**2 + np.sin(when.hour * np.pi / 12)
    return X, np.asarray(y) + random.normal(0, NOISE, n_rows)


def labels(kind, y):
    if kind is Classifier:
        return pd.Series(
            np.array(["few", "some", "many", "most"])[np.digitize(y, [-1, 0, 2])], name="y"
        )
    return (
        pd.DataFrame({"y": y, "z": np.abs(y)}) if kind is MultiRegressor else pd.Series(y, name="y")
    )


def error(model, X, y):
    """The RMSE. For classes it is that of the probabilities, which varies less than a count."""
    truth = labels(type(model), y)
    if isinstance(model, Classifier):
        said, truth = model.predict_proba_many(X, level=False), pd.get_dummies(truth, dtype=float)
    else:
        said = model.predict_many(X, level=False)
    return np.sqrt(np.mean(np.asarray(said - truth.set_axis(X.index)) ** 2))


def coverage(model, X, y):
    lower, upper = model.predict_interval_many(X)
    truth = np.asarray(labels(type(model), y))
    return np.mean((np.asarray(lower) <= truth) & (truth <= np.asarray(upper)))

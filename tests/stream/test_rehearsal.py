"""What a fit's rehearsal teaches the level holds for the model that is kept."""

import numpy as np
import pandas as pd
import pytest

from streamrbf import Regressor


@pytest.mark.parametrize("seed", [0, 4, 11])
def test_after_a_few_drifting_weeks_the_level_does_not_spoil_the_next_days(seed):
    random, n_rows = np.random.default_rng(seed), 948
    start = pd.Timestamp("2024-01-01") + pd.Timedelta(days=37 * seed)
    X = pd.DataFrame({"time": pd.date_range(start, periods=n_rows, freq="h")})
    X["x"], X["shop"] = random.normal(size=n_rows), random.choice(list("abc"), n_rows)
    y = 50 + 10 * np.sin(X.time.dt.hour * np.pi / 12) + 5 * X.x + 10 * (X.shop == "c")
    y += 0.3 * random.normal(size=n_rows).cumsum() + random.normal(size=n_rows)
    model = Regressor().fit(X[:900], y[:900])
    levelled, plain = (
        np.mean((model.predict_many(X[900:], level=level) - y[900:]) ** 2) ** 0.5
        for level in (True, False)
    )
    assert levelled < 1.25 * plain

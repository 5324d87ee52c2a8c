"""Reviews whose words and tags add up to their rating."""

import numpy as np
import pandas as pd

EFFECTS = np.random.default_rng(0).normal(size=120) * (np.arange(120) % 3 == 0)


def reviews(n_rows, seed=0):
    """The rating's deviation is about 2, of which the text makes 1.6."""
    random = np.random.default_rng(seed)
    words = random.random((n_rows, len(EFFECTS))).argsort(axis=1)[:, :8]
    tags, price = random.random((n_rows, 3)) < 0.5, random.uniform(-1, 1, n_rows)
    X = pd.DataFrame(
        {
            "text": [" ".join(f"w{word}" for word in row) for row in words],
            "tags": [np.array(["new", "on sale", "red"])[row].tolist() for row in tags],
            "price": price,
        }
    )
    y = EFFECTS[words].sum(axis=1) + tags @ [1.0, -1.0, 0.0] + 2 * price**2
    return X, y + random.normal(0, 0.2, n_rows)

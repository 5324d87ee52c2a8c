"""Test error against the number of random centres: with no ridge it falls, then rises.

Usage: python examples/rbf_number_of_centers.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import RBFRegressor

COUNTS = [1, 2, 4, 7, 10, 15, 20, 30, 45, 60]
NOISE, DRAWS = 0.5, 30


def errors(n_centers, seed):
    """Mean squared errors on 300 rows learned, and on 1,200 others."""
    random = np.random.default_rng(seed)
    X = random.uniform(-4, 4, (1500, 2))
    y = np.exp(-np.sum(X**2, axis=1) / 4) + random.normal(0, NOISE, len(X))
    model = RBFRegressor(centers="random", n_centers=n_centers, width=2.0, ridge=0, seed=seed)
    squares = (model.fit(X[:300], y[:300]).predict_many(X) - y) ** 2
    return squares[:300].mean(), squares[300:].mean()


def draw():
    means = [np.mean([errors(count, seed) for seed in range(DRAWS)], axis=0) for count in COUNTS]
    for count, (training, test) in zip(COUNTS, means, strict=True):
        print(f"{count:3} centres: training MSE {training:.3f}, test MSE {test:.3f}")

    figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    ax.plot(COUNTS, means, marker="o", label=["training", "test"])
    ax.axhline(NOISE**2, color="grey", linestyle=":", label="noise")
    ax.set(title=f"exp(−(x² + y²)/4) plus noise, mean of {DRAWS} draws")
    ax.set(xlabel="centres", ylabel="mean squared error")
    ax.legend()
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

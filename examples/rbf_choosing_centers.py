"""Four ways to choose ten centres, each drawn over the function that it learns.

The error is the mean of five seeds, and the picture is the first.

Usage: python examples/rbf_choosing_centers.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import RBFRegressor


def hills(X):
    return np.sin(1.5 * X[:, 0]) * np.cos(X[:, 1])


def draw():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    x, y = np.meshgrid(*[np.linspace(-2, 2, 50)] * 2)
    grid, levels = np.c_[x.ravel(), y.ravel()], np.linspace(-1.1, 1.1, 12)
    figure, axes = plt.subplots(1, 5, figsize=(15, 3.4), layout="constrained", sharey=True)

    def paint(ax, values, title):
        ax.contourf(x, y, values.reshape(x.shape), levels, cmap="RdBu_r", extend="both")
        ax.set(title=title, aspect="equal", xlim=(-3, 3), ylim=(-3, 3))

    paint(axes[0], hills(grid), "truth")
    for ax, method in zip(axes[1:], ["random", "kmeans", "ols", "optimize"], strict=True):
        models = [RBFRegressor(centers=method, n_centers=10, seed=seed) for seed in range(5)]
        predicted = np.array([model.fit(X, hills(X)).predict_many(grid) for model in models])
        errors = np.sqrt(np.mean((predicted - hills(grid)) ** 2, axis=1))
        title = f"{method}: RMSE {errors.mean():.3f}"
        print(title)
        paint(ax, predicted[0], title)
        ax.scatter(*models[0].basis.centers.T, color="black", edgecolor="white")
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

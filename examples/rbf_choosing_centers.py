"""Four ways to choose ten centres, each drawn over the function that it learns.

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
        model = RBFRegressor(centers=method, n_centers=10).fit(X, hills(X))
        predicted = model.predict_many(grid)
        title = f"{method}: RMSE {np.sqrt(np.mean((predicted - hills(grid)) ** 2)):.3f}"
        print(title)
        paint(ax, predicted, title)
        ax.scatter(*model.basis.centers.T, color="black", edgecolor="white")
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

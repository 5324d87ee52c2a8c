"""Interpolate a surface from survey tracks and one cluster of soundings.

Usage: python examples/survey.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import Interpolator

MOUND = 0.7, 0.44


def depth(X):
    mound = np.exp(-600 * np.sum((X - MOUND) ** 2, axis=1))
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1]) + 1.5 * mound


def draw():
    random = np.random.default_rng(0)
    along, track = random.random(1600), random.integers(13, size=1600) / 12
    tracks = np.column_stack([along, track + 0.02 * np.sin(9 * along + 20 * track)])
    X = np.vstack([tracks, random.normal(MOUND, 0.04, (400, 2))])

    side = np.linspace(0, 1, 200)
    grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    surface = Interpolator().fit(X, depth(X)).predict_many(grid)
    print(f"RMSE {np.sqrt(np.mean((surface - depth(grid)) ** 2)):.4f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.4), layout="constrained")
    left.scatter(*X.T, c=depth(X), s=3)
    right.contourf(side, side, surface.reshape(200, 200), levels=np.linspace(-1.1, 2.1, 17))
    for ax, title in (left, f"{len(X):,} points"), (right, "Interpolator"):
        ax.set(title=title, xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

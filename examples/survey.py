"""Interpolate a surface from survey tracks and one cluster of soundings."""

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import Interpolator

random = np.random.default_rng(0)
along, track = random.random(1500), random.integers(9, size=1500) / 8
tracks = np.column_stack([along, track + 0.02 * np.sin(9 * along + 20 * track)])
X = np.vstack([tracks, random.normal([0.7, 0.44], 0.035, (400, 2))])
mound = np.exp(-600 * np.sum((X - [0.7, 0.44]) ** 2, axis=1))
depth = np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1]) + 1.5 * mound

side = np.linspace(0, 1, 200)
grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
surface = Interpolator().fit(X, depth).predict_many(grid).reshape(200, 200)

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.4), layout="constrained")
left.scatter(*X.T, c=depth, s=3)
right.contourf(side, side, surface, levels=14)
for ax, title in (left, f"{len(X):,} points"), (right, "Interpolator"):
    ax.set(title=title, xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
plt.show()

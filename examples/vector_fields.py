"""Learn three fields from 40 noisy arrows each, with three couplings.

A constrained kernel wins on a field that has its property, and loses on one that does not.

Usage: python examples/vector_fields.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import MultiKernelRegressor

FIELDS = {
    "no divergence": lambda x, y: np.c_[np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)],
    "no curl": lambda x, y: np.c_[np.cos(x) * np.sin(y), np.sin(x) * np.cos(y)],
    "some of both": lambda x, y: np.c_[x + y, x * np.cos(y)] / 3,
}
COUPLINGS = ["independent", "divergence_free", "curl_free"]


def draw():
    random = np.random.default_rng(0)
    grid = np.reshape(np.meshgrid(*[np.linspace(-2, 2, 13)] * 2), (2, -1)).T
    figure, rows = plt.subplots(3, 4, figsize=(12, 9.5), layout="constrained")

    def arrows(ax, values, title, color):
        ax.quiver(*grid.T, *values.T, color=color, scale=14, pivot="middle")
        ax.set(title=title, aspect="equal", xticks=[], yticks=[])

    for axes, (name, field) in zip(rows, FIELDS.items(), strict=True):
        X, truth = random.uniform(-2, 2, (40, 2)), field(*grid.T)
        y = field(*X.T) + random.normal(0, 0.1, X.shape)
        arrows(axes[0], truth, f"truth: {name}", "black")
        axes[0].scatter(*X.T, s=10, color="tab:orange")
        for ax, coupling in zip(axes[1:], COUPLINGS, strict=True):
            predicted = MultiKernelRegressor(coupling=coupling).fit(X, y).predict_many(grid)
            title = f"{coupling}: RMSE {np.sqrt(np.mean((predicted - truth) ** 2)):.3f}"
            print(f"{name:14} {title}")
            arrows(ax, predicted, title, "tab:blue")
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

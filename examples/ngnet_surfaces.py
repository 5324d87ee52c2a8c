"""Fit two surfaces by batch EM with 20 units, and draw each prediction over the truth.

Usage: python examples/ngnet_surfaces.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import NGnetRegressor


def ripple(x, y):
    return np.sinc(np.hypot(x, y) / np.pi)


def crater(x, y):
    return 3 * np.exp(-(x**2) - y**2) * (2 * x**2 + y**2)


SURFACES = {"sin(r)/r": (ripple, 10), "3·exp(−x²−y²)·(2x² + y²)": (crater, 2)}


def draw():
    random, figure = np.random.default_rng(0), plt.figure(figsize=(11, 5), layout="constrained")
    for place, (name, (surface, edge)) in enumerate(SURFACES.items(), 1):
        X = random.uniform(-edge, edge, (1000, 2))
        model = NGnetRegressor(n_units=20).fit(X, surface(*X.T))

        x, y = np.meshgrid(*[np.linspace(-edge, edge, 41)] * 2)
        predicted = model.predict_many(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)
        title = f"{name}: RMSE {np.sqrt(np.mean((predicted - surface(x, y)) ** 2)):.3f}"
        print(title)

        ax = figure.add_subplot(1, 2, place, projection="3d", title=title, xlabel="x", ylabel="y")
        ax.computed_zorder = False  # the prediction stays on top
        ax.plot_surface(x, y, surface(x, y), color="wheat", alpha=0.7, label="truth")
        ax.plot_wireframe(x, y, predicted, color="navy", linewidth=0.3, label="prediction")
    ax.legend()
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

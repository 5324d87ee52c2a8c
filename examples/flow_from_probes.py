"""Learn an incompressible flow from noisy probes, one reading at a time, keeping 60 points.

Usage: python examples/flow_from_probes.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import MultiKernelRegressor

NOISE, SNAPSHOTS = 0.3, [20, 100, 1500]


def flow(east, north):
    """Eddies in an eastward current."""
    return 0.4 + np.sin(east) * np.cos(north), -np.cos(east) * np.sin(north)


def readings(count):
    random = np.random.default_rng(0)
    for east, north in random.uniform(-3, 3, (count, 2)):
        u, v = random.normal(flow(east, north), NOISE)
        yield {"east": east, "north": north}, {"u": u, "v": v}


def draw():
    model = MultiKernelRegressor(
        coupling="divergence_free", axes={"east": "u", "north": "v"}, budget=60
    )
    east, north = np.meshgrid(*[np.linspace(-3, 3, 30)] * 2)
    places = [{"east": e, "north": n} for e, n in zip(east.flat, north.flat, strict=True)]
    figure, axes = plt.subplots(1, 4, figsize=(14, 3.8), layout="constrained", sharey=True)

    def streamlines(ax, u, v, title):
        ax.streamplot(east, north, u, v, density=0.7, linewidth=0.8)
        ax.set(title=title, aspect="equal", xlim=(-3, 3), ylim=(-3, 3))

    truth = np.array(flow(east, north))
    streamlines(axes[-1], *truth, "truth")
    for position, velocity in readings(SNAPSHOTS[-1]):
        model.learn_one(position, velocity)
        if model.n_rows in SNAPSHOTS:
            answers = [model.predict_one(place, level=False) for place in places]
            learned = np.reshape([[answer[c] for answer in answers] for c in "uv"], truth.shape)
            title = f"{model.n_rows} readings: RMSE {np.sqrt(np.mean((learned - truth) ** 2)):.3f}"
            print(title)
            ax = axes[SNAPSHOTS.index(model.n_rows)]
            streamlines(ax, *learned, title)
            ax.scatter(*model.basis.centers.T, s=10, color="tab:orange", zorder=3)

    slopes = model.gradient_one({"east": 1.0, "north": 0.5})
    print(f"divergence at (1, 0.5): {slopes['u']['east'] + slopes['v']['north']:.0e}")
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

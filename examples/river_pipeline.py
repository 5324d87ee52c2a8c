"""Stream River's poll data through pipelines that predict each day before they learn it.

Usage: python examples/river_pipeline.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
from river import compose, datasets, evaluate, linear_model, metrics, preprocessing

from streamrbf import KernelRegressor, NGnetRegressor, RBFRegressor

WARM_UP = 50  # days left out of the picture, where the linear model is far off the scale


def draw():
    polls = compose.Discard("ordinal_date")
    pipelines = {
        "NGnet": polls.clone() | NGnetRegressor(),
        "RBF": polls.clone() | RBFRegressor(),
        "Kernel": polls.clone() | KernelRegressor(),
        "River's linear regression": polls.clone()
        | preprocessing.StandardScaler()
        | linear_model.LinearRegression(intercept_lr=0.1),
    }
    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for name, pipeline in pipelines.items():
        steps = evaluate.iter_progressive_val_score(
            datasets.TrumpApproval(), pipeline, metrics.MAE(), step=1
        )
        errors = [step["MAE"].get() for step in steps]
        print(f"{name:26} MAE {errors[-1]:.3f}")
        ax.plot(range(WARM_UP, len(errors)), errors[WARM_UP:], label=name)
    ax.set(title="Approval rating from five polls", xlabel="day", yscale="log")
    ax.set_ylabel("mean absolute error so far")
    ax.legend()
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()

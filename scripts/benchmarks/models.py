"""The models under comparison."""

from collections.abc import Callable
from typing import Any, NamedTuple

from river import forest, linear_model, neighbors, preprocessing, tree

import streamrbf


class Family(NamedTuple):
    single: Any
    multi: Any
    size_parameter: str
    parts: str  # the attribute that lists its units or centres


FAMILIES = {
    "NGnet": Family(streamrbf.NGnetRegressor, streamrbf.MultiNGnetRegressor, "n_units", "units"),
    "RBF": Family(streamrbf.RBFRegressor, streamrbf.MultiRBFRegressor, "n_centers", "basis"),
    "Kernel": Family(streamrbf.KernelRegressor, streamrbf.MultiKernelRegressor, "budget", "basis"),
}
REGRESSORS = {"Regressor": streamrbf.Regressor} | {name: f.single for name, f in FAMILIES.items()}


class LastValue:
    """Repeats the last target."""

    last = 0.0

    def predict_one(self, x: object) -> float:
        return self.last

    def learn_one(self, x: object, y: float) -> None:
        self.last = y


class Peer(NamedTuple):
    name: str
    build: Callable[[], Any]


def _scaled(name: str, regressor: Callable[[], Any]) -> Peer:
    return Peer(name, lambda: preprocessing.StandardScaler() | regressor())


BASELINE = "linear"
PEERS = {
    "last": Peer("last value", LastValue),
    BASELINE: _scaled("linear", linear_model.LinearRegression),
    "bayesian": _scaled(
        "Bayesian linear",
        lambda: preprocessing.TargetStandardScaler(linear_model.BayesianLinearRegression()),
    ),
    "tree": _scaled("Hoeffding tree", tree.HoeffdingTreeRegressor),
    "mondrian": _scaled("Mondrian forest", lambda: forest.AMFRegressor(seed=0)),
    "adaptive": _scaled("adaptive forest", lambda: forest.ARFRegressor(seed=0)),
    "neighbours": _scaled(
        "neighbours", lambda: neighbors.KNNRegressor(engine=neighbors.LazySearch(window_size=1000))
    ),
}

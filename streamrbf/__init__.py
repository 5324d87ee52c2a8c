"""Fast nonlinear regression on data streams."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from streamrbf.storage import moved as _moved

if TYPE_CHECKING:
    from streamrbf.estimators.anomaly import AnomalyDetector
    from streamrbf.estimators.classifier import Classifier
    from streamrbf.estimators.default import MultiRegressor, Regressor
    from streamrbf.estimators.forecaster import Forecaster
    from streamrbf.estimators.interpolator import Interpolator, MultiInterpolator
    from streamrbf.estimators.kernel import KernelRegressor, MultiKernelRegressor
    from streamrbf.estimators.loading import load
    from streamrbf.estimators.merging import merge
    from streamrbf.estimators.ngnet import MultiNGnetRegressor, NGnetRegressor
    from streamrbf.estimators.rbf import MultiRBFRegressor, RBFRegressor
    from streamrbf.estimators.widths import area_share_width, half_height_width
    from streamrbf.numerics.threads import get_threads, set_threads

    __version__: str

__all__ = [
    "AnomalyDetector",
    "Classifier",
    "Forecaster",
    "Interpolator",
    "KernelRegressor",
    "MultiInterpolator",
    "MultiKernelRegressor",
    "MultiNGnetRegressor",
    "MultiRBFRegressor",
    "MultiRegressor",
    "NGnetRegressor",
    "RBFRegressor",
    "Regressor",
    "area_share_width",
    "get_threads",
    "half_height_width",
    "load",
    "merge",
    "set_threads",
]

# Names are imported on first use, so that `streamrbf --help` does not wait for Numba.
_REGRESSORS = {
    "Regressor": "estimators.default",
    "MultiRegressor": "estimators.default",
    "NGnetRegressor": "estimators.ngnet",
    "MultiNGnetRegressor": "estimators.ngnet",
    "RBFRegressor": "estimators.rbf",
    "MultiRBFRegressor": "estimators.rbf",
    "KernelRegressor": "estimators.kernel",
    "MultiKernelRegressor": "estimators.kernel",
}
_CLASSES = {
    **_REGRESSORS,
    "AnomalyDetector": "estimators.anomaly",
    "Classifier": "estimators.classifier",
    "Forecaster": "estimators.forecaster",
    "Interpolator": "estimators.interpolator",
    "MultiInterpolator": "estimators.interpolator",
}
_HOMES = {
    **_CLASSES,
    "load": "estimators.loading",
    "merge": "estimators.merging",
    "area_share_width": "estimators.widths",
    "half_height_width": "estimators.widths",
    "get_threads": "numerics.threads",
    "set_threads": "numerics.threads",
}

_moved.register()


def __getattr__(name: str) -> Any:
    if name in ("plot", "distributed", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__version__":
        from importlib import metadata

        return metadata.version(__name__)
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "distributed", "plot", "sklearn"]

"""Fast nonlinear regression on data streams."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamrbf.kernel.regressors import KernelRegressor, MultiKernelRegressor
    from streamrbf.merging import merge
    from streamrbf.ngnet.regressors import MultiNGnetRegressor, NGnetRegressor
    from streamrbf.numerics.threads import get_threads, set_threads
    from streamrbf.rbf.regressors import MultiRBFRegressor, RBFRegressor
    from streamrbf.rbf.widths import area_share_width, half_height_width
    from streamrbf.storage import load

    __version__: str

__all__ = [
    "KernelRegressor",
    "MultiKernelRegressor",
    "MultiNGnetRegressor",
    "MultiRBFRegressor",
    "NGnetRegressor",
    "RBFRegressor",
    "area_share_width",
    "get_threads",
    "half_height_width",
    "load",
    "merge",
    "set_threads",
]

# Names are imported on first use, so that `streamrbf --help` does not wait for Numba.
_CLASSES = {
    "NGnetRegressor": "ngnet.regressors",
    "MultiNGnetRegressor": "ngnet.regressors",
    "RBFRegressor": "rbf.regressors",
    "MultiRBFRegressor": "rbf.regressors",
    "KernelRegressor": "kernel.regressors",
    "MultiKernelRegressor": "kernel.regressors",
}
_HOMES = {
    **_CLASSES,
    "load": "storage",
    "merge": "merging",
    "area_share_width": "rbf.widths",
    "half_height_width": "rbf.widths",
    "get_threads": "numerics.threads",
    "set_threads": "numerics.threads",
}


def __getattr__(name: str) -> Any:
    if name in ("plot", "distributed"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__version__":
        from importlib import metadata

        return metadata.version(__name__)
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "distributed", "plot"]

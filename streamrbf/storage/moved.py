"""The names by which the pickles of earlier releases know our classes."""

import importlib
import sys
import types
from typing import Any

# A module that is gone, and the one that now holds its classes.
_MOVED = {
    "basis.regressor": "estimators.basis",
    "columns": "inputs.columns",
    "kernel.regressors": "estimators.kernel",
    "ngnet.regressors": "estimators.ngnet",
    "rbf.regressors": "estimators.rbf",
}


class _MovedModule(types.ModuleType):
    """Imports its successor only when a class is asked for."""

    def __getattr__(self, name: str) -> Any:
        if not name[:1].isupper():  # tools probe every module for names such as `__file__`
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        successor = _MOVED[self.__name__.removeprefix("streamrbf.")]
        return getattr(importlib.import_module(f"streamrbf.{successor}"), name)


def register() -> None:
    for name in _MOVED:
        sys.modules[f"streamrbf.{name}"] = _MovedModule(f"streamrbf.{name}")

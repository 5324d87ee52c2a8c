"""Importing the parts that need an optional dependency."""

import importlib
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(
            f"{purpose} needs the {extra} extra: pip install '.[{extra}]' in a clone of streamrbf. "
            f"Could not import {error.name or module}."
        ) from error

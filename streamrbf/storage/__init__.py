"""The model file, and what keeps the models of earlier releases opening."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "Points":  # pickles of format 1 look for it here
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streamrbf.storage.records import Points

    return Points

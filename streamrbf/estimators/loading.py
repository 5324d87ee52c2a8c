"""`load`: a model from its file."""

from __future__ import annotations

import os
from typing import Any

import streamrbf
from streamrbf.storage import file


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. A damaged, foreign or newer file raises `ValueError`."""
    return file.read(path, _build)


def _build(state: dict[str, Any]) -> Any:
    if state["class"] not in streamrbf._CLASSES:
        raise ValueError(f"it holds an unknown class, {state['class']!r}")
    return getattr(streamrbf, state["class"])._from_state(state)

"""What learners and heads have in common: a state, and compiled steps to be called by address."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from streamrbf.numerics.compile import jit
from streamrbf.numerics.state import State

Step = Callable[[Any, Any], None]
Owned = TypeVar("Owned", bound=State)


class Part(abc.ABC, Generic[Owned]):
    """Owns a state, and does the work on it that is rare or needs memory."""

    state_type: ClassVar[Any]
    settings: dict[str, Any]  # the arguments that it was made with
    handle: Any  # what compiled code holds: the state, and the steps' addresses

    @property
    def state(self) -> Owned:
        return self.handle.state

    @state.setter
    def state(self, state: Owned) -> None:
        self.handle.state = state

    def forget_order(self) -> None:
        """After rows in no order: keep nothing of which came last."""

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        """Put the columns in these orders, before a merge."""
        self.state.reorder({"features": features, "targets": targets})


def link(handle: State, steps: Any, state: State, argument: State) -> None:
    """Compile the steps, or find them in the cache, and give the handle their addresses."""
    for name, step in steps._asdict().items():
        setattr(handle, name, jit.address_of(step, state, argument) if step else 0)

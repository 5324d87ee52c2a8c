"""Every private name of River's that the package uses or overrides."""

from __future__ import annotations

import abc
from typing import Any, ClassVar

from river import base


class Estimator(base.Estimator):
    """Answers the hooks behind River's `clone`, `mutate`, `repr` and measure of memory."""

    _mutable: ClassVar[tuple[str, ...]] = ()  # the parameters that may change after learning

    @property
    @abc.abstractmethod
    def _parameters(self) -> dict[str, Any]:
        """The arguments of the public class, whatever a subclass's own constructor takes."""

    @property
    @abc.abstractmethod
    def _nbytes(self) -> int: ...

    def _get_params(self) -> dict[str, Any]:
        # A subclass's `**keywords` hold the values from before any `mutate`.
        present = self._parameters
        return {name: present.get(name, value) for name, value in super()._get_params().items()}

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._mutable)

    def _check_mutable(self, name: str) -> None:
        if name not in self._mutable_attributes:
            raise ValueError(
                f"{name!r} is not a mutable attribute of {type(self).__name__}: "
                f"only {sorted(self._mutable_attributes)} are"
            )

    @property
    def _raw_memory_usage(self) -> int:
        return self._nbytes


def gaussian(mean: float, deviation: float) -> Any:
    """A `river.proba.Gaussian`. River has no public way to make one from its moments."""
    from river.proba import Gaussian  # importing it takes over a second

    return Gaussian._from_state(1, mean, deviation**2, ddof=0)

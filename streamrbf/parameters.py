"""Checks on constructor arguments. Each failure lists the valid values."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Kind(NamedTuple):
    """A family of valid values."""

    description: str
    accepts: Callable[[Any], bool]


Rule = tuple[Kind | str | None, ...]


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and -1e75 < value < 1e75  # type: ignore[operator]


def number(description: str, accepts: Callable[[float], bool]) -> Kind:
    return Kind(description, lambda value: _is_real(value) and accepts(value))


def integer(lowest: int, highest: float = math.inf) -> Kind:
    span = f"≥ {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
    return number(
        f"an integer {span}", lambda n: isinstance(n, numbers.Integral) and lowest <= n <= highest
    )


def numeric_array(description: str, n_axes: int, accepts: Callable[[Any], Any]) -> Kind:
    def is_valid(value: Any) -> bool:
        try:
            values = np.asarray(value, float)
        except (TypeError, ValueError):
            return False
        shaped = values.ndim == n_axes and values.size > 0 and np.all(np.abs(values) < 1e75)
        return bool(shaped and accepts(values))

    return Kind(description, is_valid)


POSITIVE = number("a positive number", lambda value: value > 1e-75)
NOT_NEGATIVE = number("a number ≥ 0", lambda value: value >= 0)
BOOLEAN = Kind("True or False", lambda value: isinstance(value, bool | np.bool_))
NAMES = Kind(
    "a tuple of feature names",
    lambda names: isinstance(names, tuple | list) and all(isinstance(n, Hashable) for n in names),
)

COMMON: dict[str, Rule] = {
    "forgetting_factor": ("auto", number("a number in (0, 1]", lambda value: 0 < value <= 1)),
    "track_level": (BOOLEAN,),
    "absent": ("auto", "missing", "zero"),
    "categorical": (None, NAMES),
    "ignore": (None, NAMES),
    "seed": (None, integer(0, 2**62)),
}


def check(name: str, value: Any, rule: Rule) -> None:
    for option in rule:
        if isinstance(option, Kind):
            if option.accepts(value):
                return
        elif value is option or (isinstance(value, str) and value == option):
            return
    *others, last = (o.description if isinstance(o, Kind) else repr(o) for o in rule)
    valid = f"{', '.join(others)} or {last}" if others else last
    raise ValueError(f"{name} must be {valid}, not {value!r:.80}")


def check_all(values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, value in values.items():
        check(name, value, rules[name])

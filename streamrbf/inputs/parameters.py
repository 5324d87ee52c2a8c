"""Checks on constructor arguments. Each failure lists the valid values."""

from __future__ import annotations

import contextlib
import copy
import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrbf.inputs import frames


class Domain(NamedTuple):
    """A set of valid values.

    `convert` gives the plain copy that a model keeps, and `accepts` judges that copy. So the model
    computes with the very values that it saves, and none that the caller can still change.
    """

    description: str
    convert: Callable[[Any], Any]
    accepts: Callable[[Any], Any] = lambda value: True


Rule = tuple[Domain | str | None, ...]


def _to_number(value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool | np.timedelta64):
        raise TypeError
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _to_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _to_names(names: Any) -> tuple[Hashable, ...] | None:
    if not isinstance(names, tuple | list) or not all(isinstance(n, Hashable) for n in names):
        raise TypeError
    return tuple(names) or None  # River's `clone` cannot take an empty tuple


def to_array_or_frame(value: Any) -> Any:
    is_frame = frames.column_names(value) is not None
    return copy.deepcopy(value) if is_frame else np.asarray(value, float).copy()


def number(description: str, accepts: Callable[[float], bool]) -> Domain:
    return Domain(description, _to_number, lambda value: abs(value) < 1e75 and accepts(value))


def integer(lowest: int, highest: float = math.inf) -> Domain:
    span = f"≥ {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
    return number(f"an integer {span}", lambda n: isinstance(n, int) and lowest <= n <= highest)


def numeric_array(
    description: str,
    n_axes: int,
    accepts: Callable[[Any], Any],
    convert: Callable[[Any], Any] = to_array_or_frame,
) -> Domain:
    def is_valid(value: Any) -> Any:
        values = np.asarray(value, float)
        shaped = values.ndim == n_axes and values.size > 0 and np.all(np.abs(values) < 1e75)
        return shaped and accepts(values)

    return Domain(description, convert, is_valid)


POSITIVE = number("a positive number", lambda value: value > 1e-75)
NOT_NEGATIVE = number("a number ≥ 0", lambda value: value >= 0)
BOOLEAN = Domain("True or False", _to_bool)
NAMES = Domain("a tuple of feature names", _to_names)

COMMON: dict[str, Rule] = {
    "forgetting_factor": ("auto", number("a number in (0, 1]", lambda value: 0 < value <= 1)),
    "track_level": (BOOLEAN,),
    "late_labels": (BOOLEAN,),
    "absent": ("auto", "missing", "zero"),
    "categorical": (None, NAMES),
    "ignore": (None, NAMES),
    "seed": (None, integer(0, 2**62)),
}


def check(name: str, value: Any, rule: Rule) -> Any:
    """The plain form of a value that the rule allows."""
    for option in rule:
        if isinstance(option, Domain):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if option.accepts(plain := option.convert(value)):
                    return plain
        elif value is option or (isinstance(value, str) and value == option):
            return option
    *others, last = (o.description if isinstance(o, Domain) else repr(o) for o in rule)
    valid = f"{', '.join(others)} or {last}" if others else last
    raise ValueError(f"{name} must be {valid}, not {value!r:.80}")


def check_all(values: Mapping[str, Any], rules: Mapping[str, Rule]) -> dict[str, Any]:
    return {name: check(name, value, rules[name]) for name, value in values.items()}

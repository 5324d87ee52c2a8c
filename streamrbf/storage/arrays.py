"""What migrations do to a model's arrays, which are known by dotted names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Arrays = dict[str, Any]


def under(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    return {prefix + key: values for key, values in arrays.items()}


def renamed(arrays: Mapping[str, Any], names: Mapping[str, str]) -> Arrays:
    """`names` maps fields or whole parts. The first that fits a key counts."""

    def rename(key: str) -> str:
        old = next((old for old in names if f"{key}.".startswith(f"{old}.")), "")
        return names.get(old, "") + key.removeprefix(old)

    return {rename(key): values for key, values in arrays.items()}


def blank(prefix: str, fields: str) -> Arrays:
    """These fields, between spaces, start as they are declared."""
    return prefixed(prefix, dict.fromkeys(fields.split()))

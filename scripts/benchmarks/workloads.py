"""Seeded rows of a smooth function."""

from typing import Any

import numpy as np

from streamrbf.numerics.state import Array

Stream = list[tuple[dict[Any, float], Any]]
NOISE = 0.1


def points(n_rows: int, n_features: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, (n_rows, n_features))


def clean_surface(x: Array, phase: int = 0) -> Array:
    return np.sin(3 * x[:, 0] + phase) * np.cos(2 * x[:, 1]) + x[:, 2] ** 2


def surface(n_rows: int, n_features: int, phase: int = 0) -> tuple[Array, Array]:
    """Points, and a noisy target that curves along the first three features."""
    x = points(n_rows, n_features)
    return x, clean_surface(x, phase) + np.random.default_rng(1 + phase).normal(0, NOISE, n_rows)


def surface_stream(n_rows: int, n_features: int, n_targets: int | None = None) -> Stream:
    """The surface as dicts. With `n_targets`, each target is a dict too."""
    x, y = surface(n_rows, n_features)
    if n_targets is None:
        return list(zip(_records("x", x), y.tolist(), strict=True))
    targets = np.column_stack([surface(n_rows, n_features, i)[1] for i in range(n_targets)])
    return list(zip(_records("x", x), _records("y", targets), strict=True))


def _records(prefix: str, matrix: Array) -> list[dict[str, float]]:
    names = [f"{prefix}{i}" for i in range(matrix.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]

"""How a kernel ties its targets together."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamrbf.learners.basis.fields import FIELDS
from streamrbf.learners.basis.state import SCALAR
from streamrbf.numerics.state import Array


def field_of(coupling: Any) -> int:
    return FIELDS.get(coupling, SCALAR) if isinstance(coupling, str) else SCALAR


def is_positive_semidefinite(matrix: Array) -> bool:
    size = np.abs(matrix).max()
    is_square = matrix.shape == matrix.T.shape
    is_symmetric = is_square and np.abs(matrix - matrix.T).max() <= 1e-10 * size
    return bool(is_symmetric and size > 0 and np.linalg.eigvalsh(matrix)[0] >= -1e-10 * size)


def check(coupling: Any, omega: float | None, n_features: int, n_targets: int) -> None:
    """Raise `ValueError` where the mathematics does not allow so many features or targets."""
    if not isinstance(coupling, str):
        if len(coupling) != n_targets:
            raise ValueError(
                f"the coupling matrix is {len(coupling)} × {len(coupling)}, but there are "
                f"{n_targets} targets: it needs a row for each, and the first row learned "
                "must hold them all"
            )
    elif coupling in FIELDS and not 2 <= n_features == n_targets:
        raise ValueError(
            f"a {coupling} field has one target along each feature's axis, and two axes or more; "
            f"here there are {n_features} features and {n_targets} targets"
        )
    elif coupling == "mixed" and omega is not None and omega * n_targets > 1 + 1e-12:
        raise ValueError(
            f"omega={omega} is not a valid kernel for {n_targets} targets: "
            f"it must be from 0 to 1/{n_targets}"
        )


def matrix(coupling: Any, omega: float | None, n_targets: int) -> Array | None:
    """The constant A of K(x, x′) = k(x, x′)·A; `None` for the identity, and for fields."""
    if not isinstance(coupling, str):
        return np.array(coupling, float)
    if coupling == "shared":
        return np.ones((n_targets, n_targets))
    if coupling != "mixed" or omega == 0:
        return None
    omega = 0.5 / n_targets if omega is None else omega
    return omega + (1.0 - omega * n_targets) * np.eye(n_targets)

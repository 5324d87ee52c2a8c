"""A model's derivatives and terms, at the row last activated."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis import fields
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis
from streamrbf.numerics.state import Array


def jacobian(basis: Basis, weights: Array) -> Array:
    """(targets, inputs), for (weights, targets)."""
    offsets = basis.position - basis.centers[:, : basis.count].T
    rates, own = basis.rates[: basis.count, None], weights[basis.n_tail :]
    if basis.field:
        return fields.jacobian(basis, offsets, rates, own.reshape(offsets.shape)) @ basis.metric
    slopes = own.T @ basis.function.gradients(basis, offsets, rates) @ basis.metric
    if basis.tail == LINEAR_TAIL:
        slopes += weights[1 : basis.n_tail].T * basis.tail_scale
    return slopes


def terms(basis: Basis, weights: Array) -> tuple[list[str], Array, Array]:
    """The tail and each centre: its name, activation, and value for each target."""
    products = basis.activations[:, : basis.n_weights].T * weights
    centers = products[basis.n_tail :].reshape(basis.count, basis.n_components, products.shape[1])
    names = ["linear tail" if basis.tail == LINEAR_TAIL else "tail"]
    names += [f"centre {center}" for center in range(basis.count)]
    values = np.vstack([products[: basis.n_tail].sum(axis=0), centers.sum(axis=1)])
    return names, np.r_[1.0, basis.heights], values

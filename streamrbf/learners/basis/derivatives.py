"""Analytic derivatives of the basis functions."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis import state as kinds
from streamrbf.learners.basis.state import Basis
from streamrbf.numerics.state import Array


def radial_slopes(shape: int, squares: Array) -> Array:
    """dφ/d(s²). At a centre where φ has a cusp, it counts as 0."""
    s = np.sqrt(squares)
    inverse = np.divide(1.0, s, out=np.zeros_like(s), where=s > 1e-100)
    match shape:
        case kinds.GAUSSIAN:
            return -np.exp(-squares)
        case kinds.CUBIC:
            return 1.5 * s
        case kinds.THIN_PLATE:
            return np.log(np.maximum(s, 1e-100)) + 0.5
        case kinds.CAUCHY:
            return -0.5 * inverse / (1.0 + s) ** 2
        case kinds.MULTIQUADRIC:
            return 0.5 / np.sqrt(1.0 + squares)
        case kinds.INVERSE_MULTIQUADRIC:
            return -0.5 * (1.0 + squares) ** -1.5
    return 0.5 * inverse


def _center_gradients(basis: Basis, offsets: Array, rates: Array) -> Array:
    """(centres, coordinates): each scalar function's gradient at the row last activated."""
    values = basis.activations[0, basis.n_tail : basis.n_weights, None]
    if basis.shape == kinds.LAPLACE:
        return -values * np.sqrt(rates) * np.sign(offsets)
    if basis.shape == kinds.PERIODIC:
        frequency = 2 * np.pi / basis.period
        return -values * rates * frequency * np.sin(frequency * offsets)
    if basis.shape == kinds.POLYNOMIAL:
        centers = rates * basis.centers[:, : basis.count].T
        inner = centers @ basis.position[:, None] + basis.offset
        return basis.degree * inner ** (basis.degree - 1) * centers
    squares = rates * np.sum(offsets**2, axis=1, keepdims=True)
    return 2.0 * rates * radial_slopes(basis.shape, squares) * offsets


def _field_jacobian(basis: Basis, offsets: Array, rates: Array, weights: Array) -> Array:
    """Differentiates Σ r·k·(outer·δ(δ·a) + diagonal·a), for r = 2/width² and the Gaussian k."""
    size, r = offsets.shape[1], 2.0 * rates
    squares = np.sum(offsets**2, axis=1, keepdims=True)
    along = np.sum(offsets * weights, axis=1, keepdims=True)
    height = r * np.exp(-0.5 * r * squares)
    if basis.field == kinds.CURL_FREE:
        outer, diagonal, diagonal_slope = -r, np.ones_like(r), 0.0 * r
    else:
        outer, diagonal, diagonal_slope = r, size - 1.0 - r * squares, -2.0 * r
    terms = outer * along * offsets + diagonal * weights
    return (
        (height * (diagonal_slope * weights - r * terms)).T @ offsets
        + (height * outer * offsets).T @ weights
        + np.sum(height * outer * along) * np.eye(size)
    )


def jacobian(basis: Basis, weights: Array) -> Array:
    """(targets, inputs) at the row last activated, for (weights, targets)."""
    offsets = basis.position - basis.centers[:, : basis.count].T
    rates, own = basis.rates[: basis.count, None], weights[basis.n_tail :]
    if basis.field:
        return _field_jacobian(basis, offsets, rates, own.reshape(offsets.shape)) @ basis.metric
    slopes = own.T @ _center_gradients(basis, offsets, rates) @ basis.metric
    if basis.tail == kinds.LINEAR_TAIL:
        slopes += weights[1 : basis.n_tail].T * basis.tail_scale
    return slopes

"""Chooses which features of a wide stream the units take as inputs, and moves slopes to match."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example
from streamrbf.learners.ngnet.linear import Linear
from streamrbf.learners.ngnet.online import Network
from streamrbf.learners.ngnet.state import UNSOLVED
from streamrbf.numerics.state import Array

MOST_INPUTS = 32  # a row costs their square; with no more features than this, all are inputs
_SIGNIFICANT = 30.0  # a slope's square over its variance, which the best of hundreds seldom reaches
_MOST_JOINING = 4  # at once: the others may only repeat what these say


def review(network: Network, example: Example) -> list[int] | None:
    """The inputs with the features that the screening has found, if it has found any."""
    screening, columns = network.screening, network.columns
    # A feature with a large slope is likely to interact, too.
    targets = example.targets.inverse_deviations()[:, None]
    slopes = np.mean((targets * network.linear.trusted_slopes()) ** 2, axis=0)
    linear_shares = slopes * example.features.variance
    fair = (linear_shares.sum() + network.mean_noise) / MOST_INPUTS
    chance = _SIGNIFICANT * network.mean_noise / (network.linear.age + 1.0)
    shares = network.mean_noise * screening.shares()
    shares += linear_shares * (linear_shares > max(fair, chance))
    shares *= screening.varies() * example.features.live
    shares[columns] = 0.0
    joining = [j for j in np.argsort(-shares, kind="stable")[:_MOST_JOINING] if shares[j] > 0.0]
    staying = columns.tolist()
    if joining and len(columns) >= MOST_INPUTS:  # the best may replace the least relevant
        own = _shares(network, example)
        if len(columns) == MOST_INPUTS and shares[joining[0]] > own.min():
            del staying[own.argmin()]
    joining = joining[: max(MOST_INPUTS - len(staying), 0)]
    if not joining:
        screening.wait()
        return None
    screening.clear()
    return [*staying, *joining]


def _shares(network: Network, example: Example) -> Array:
    """Each input's mean squared slope, with the inputs and targets standardised."""
    count, targets = network.count, example.targets.inverse_deviations()[:, None]
    squares = np.mean((targets * network.slopes[:count]) ** 2, axis=1)
    return _unit_shares(network) @ squares * example.features.variance[network.columns]


def _unit_shares(network: Network) -> Array:
    received = network.received[: network.count]
    return received / received.sum() if network.count else received


def most_relevant(networks: Sequence[Network]) -> list[int]:
    """The inputs for one network that stands for all these."""
    votes = np.zeros(networks[0].n_features)
    for network in networks:
        votes[network.columns] += network.relevance * network.received.sum()
    return sorted(j for j in np.argsort(-votes, kind="stable")[:MOST_INPUTS] if votes[j] > 0.0)


def select(network: Network, example: Example, columns: Sequence[int]) -> Network:
    """The network on these inputs.

    One that joins takes its slope from the linear part, and is taken to be independent of the
    others. One that leaves hands its mean slope over, and is marginalised out of the gates.
    """
    known, old = example.features, network.columns.tolist()
    if old == list(columns):
        network.restore()
        return network
    joining = [column for column in columns if column not in old]
    union, new = old + joining, np.arange(len(old), len(old) + len(joining))
    network = network.resized(inputs=len(union))
    network.columns[:], moments, linear = union, network.moments, network.linear
    moments.mean_x[:, new] = network.center[:, new] = known.mean[joining]
    moments.cov_xx[:, new, new] = known.variance[joining]

    linear.rescale()
    mean_slopes = np.einsum("i,itj->tj", _unit_shares(network), network.slopes[: network.count])
    moved = np.where(np.isin(union, columns), linear.slopes[:, union], -mean_slopes)
    _tilt(network, moved, known.mean[union])
    linear.slopes[:, union] -= moved
    linear.offset += moved @ known.mean[union]

    order = [union.index(column) for column in columns]
    gates = covariances(network)[:, order][:, :, order]
    network.reorder({"inputs": [*order, *np.delete(range(len(union)), order)]})
    network.varying = min(network.varying, len(order))
    network = network.resized(inputs=len(order))
    _set_gates(network, gates)
    network.unsolved[:] = UNSOLVED
    network.restore()
    return network


def _tilt(network: Network, slopes: Array, origin: Array) -> None:
    """Make it as if slopes·(x − origin) had been added to every row's targets."""
    moments = network.moments
    cross = np.einsum("tj,ijk->itk", slopes, moments.cov_xx)
    moments.var_y += np.einsum("tj,itj->it", slopes, 2.0 * moments.cov_yx + cross)
    moments.cov_yx += cross
    moments.mean_y += (moments.mean_x - origin) @ slopes.T
    network.intercept += (network.center - origin) @ slopes.T
    network.slopes += slopes
    network.anchor += slopes


def covariances(network: Network) -> Array:
    """Each gate's Σ, with zeros for the inputs that the gates leave out."""
    whitener = network.whitener[: network.count]
    unused = np.eye(whitener.shape[1]) * (whitener == 0)
    root = np.linalg.inv(whitener + unused) - unused
    return root @ root.swapaxes(1, 2)


def _set_gates(network: Network, gates: Array) -> None:
    """The inverse of `covariances`."""
    unused = np.eye(gates.shape[1]) * (gates == 0)
    whitener = np.tril(np.linalg.inv(np.linalg.cholesky(gates + unused)))
    network.whitener[: network.count] = whitener - unused
    network.log_height[: network.count] = np.log(whitener.diagonal(0, 1, 2)).sum(axis=1)


def rows_of(columns: Any, linear: Linear, rows: Rows) -> Rows:
    """The rows as the units see them: their inputs, and what the linear part leaves."""
    return Rows(np.ascontiguousarray(rows.x[:, columns]), rows.y - linear.at(rows.x), rows.w)

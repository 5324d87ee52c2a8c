"""NGnet's equations in plain NumPy: slow, obvious, and independent of the package.

Statistics are raw weighted sums of z zᵀ, with z = (x, 1, y), which hold all of ⟨1⟩, ⟨x⟩, ⟨x̃ x̃ᵀ⟩,
⟨y x̃ᵀ⟩ and ⟨y²⟩. `x_scale` and `y_scale` are the deviations that standardise the columns.
"""

from typing import NamedTuple

import numpy as np


class Unit(NamedTuple):
    center: np.ndarray  # μ
    covariance: np.ndarray  # Σ
    linear_map: np.ndarray  # W, on x̃ = (x, 1)
    noise: float  # σ², over standardised targets


def gaussian(x, mean, covariance):
    offset = x - mean
    height = np.linalg.det(2 * np.pi * covariance) ** -0.5
    return height * np.exp(-0.5 * offset @ np.linalg.solve(covariance, offset))


def local(unit, x):
    return unit.linear_map @ np.append(x, 1)


def gates(units, x):
    heights = np.array([gaussian(x, unit.center, unit.covariance) for unit in units])
    return heights / heights.sum()


def predict(units, x):
    return gates(units, x) @ [local(unit, x) for unit in units]


def joint(units, x, y, y_scale):
    """p(x, y, i) for each unit i."""
    return np.array(
        [
            gaussian(x, unit.center, unit.covariance)
            * gaussian(y, local(unit, x), np.diag(unit.noise * y_scale**2))
            / len(units)
            for unit in units
        ]
    )


def e_step(units, x, y, y_scale):
    densities = joint(units, x, y, y_scale)
    return densities / densities.sum()


def statistics(x, y):
    z = np.concatenate([x, [1], y])
    return np.outer(z, z)


def covariance_of(sums, d):
    mean = sums[:d, d] / sums[d, d]
    return sums[:d, :d] / sums[d, d] - np.outer(mean, mean)


def regress(sums, d, ridge, anchor, x_scale, y_scale):
    """W that minimises ⟨|y − W x̃|²⟩ + ridge·|standardised slopes − anchor|², and that minimum.

    The minimum is a mean over standardised targets.
    """
    xx, yx, yy = sums[: d + 1, : d + 1], sums[d + 1 :, : d + 1], sums[d + 1 :, d + 1 :]
    penalty = np.diag(np.append(ridge * x_scale**2, 0))
    prior = np.column_stack([anchor, np.zeros(len(anchor))])
    W = (yx + prior @ penalty) @ np.linalg.inv(xx + penalty)
    squares = yy - 2 * W @ yx.T + W @ xx @ W.T + (W - prior) @ penalty @ (W - prior).T
    return W, np.mean(np.diag(squares) / y_scale**2)


def batch_m_step(sums, anchor, x_scale, y_scale, gate, slope, noise, noise_rows):
    """The unit that maximises the expected log-likelihood plus the logs of fixed priors."""
    d = len(x_scale)
    weight = sums[d, d]
    W, error = regress(sums, d, slope, anchor, x_scale, y_scale)
    covariance = covariance_of(sums, d) + np.diag(gate * x_scale**2) / weight
    variance = (error + noise_rows * noise) / (weight + noise_rows)
    return Unit(sums[:d, d] / weight, covariance, W, variance)


def batch_iteration(units, anchors, X, Y, w, x_scale, y_scale, priors):
    sums = sum(
        np.multiply.outer(weight * e_step(units, x, y, y_scale), statistics(x, y))
        for x, y, weight in zip(X, Y, w / w.mean(), strict=True)
    )
    pairs = zip(sums, anchors, strict=True)
    return [batch_m_step(own, anchor, x_scale, y_scale, *priors) for own, anchor in pairs]


def online_m_step(sums, anchor, x_scale, y_scale, relevance, mean_noise):
    """As the batch step, with priors in proportion to the unit's own mean variance."""
    d = len(x_scale)
    weight, covariance = sums[d, d], covariance_of(sums, d)
    size = np.mean(np.diag(covariance) / x_scale**2)
    floor = size * (0.025 + 0.1 * (d + 1) / weight) / relevance
    W, error = regress(sums, d, size * (1 + 1e-9 * weight), anchor, x_scale, y_scale)
    variance = (error + 3 * mean_noise) / (max(weight - d, weight / 2) + 3)
    return Unit(sums[:d, d] / weight, covariance + np.diag(floor * x_scale**2), W, variance)


def shares_of(units, x, y, y_scale, unexplained):
    """The posterior, moved towards the gates by the part of the targets' variance that is noise."""
    noise = min(unexplained, 1)
    return (1 - noise) * e_step(units, x, y, y_scale) + noise * gates(units, x)


def online_update(sums, shares, x, y, discounts):
    """⟨f⟩ᵢ ← λᵢ^sᵢ ⟨f⟩ᵢ + sᵢ f, for the units whose share sᵢ is at least a twentieth."""
    shares = np.where(shares >= 0.05, shares, 0)
    kept = (discounts**shares)[:, None, None] * sums
    return kept + np.multiply.outer(shares, statistics(x, y))


def rising_discounts(ages, d):
    return 1 - 2 / (ages + 5 * (d + 1) + 2)

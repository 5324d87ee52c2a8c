"""The compiled halves of a batch EM iteration: a sweep over rows, then every unit's M step."""

from __future__ import annotations

import math

from streamrbf.core.learner import Example
from streamrbf.learners.ngnet import gates
from streamrbf.learners.ngnet.maximise import LOWEST_NOISE, solve_gate, solve_map, update_priors
from streamrbf.learners.ngnet.state import Units
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, entry_point
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array


@compiled
def _add_row(
    units: Units, example: Example, x: Array, y: Array, weight: float, sums: Array
) -> None:
    """Add the row's statistics, eight units abreast, each taken about the unit's present centre.

    The entries are 1; for each feature j, δⱼ and δⱼδₖ for k ≤ j; for each target, e, e² and eδ.
    """
    offsets = units.offsets
    for start in range(0, units.count, WIDTH):
        share = weight * load(units.share, start)
        if lanes.largest(share) < 1e-15 * weight:
            continue
        packed, totals = units.packed[start // WIDTH], sums[start // WIDTH]
        store(totals, 0, load(totals, 0) + share)
        at = WIDTH
        for j in range(len(x)):
            offset = x[j] - load(packed, at)
            store(offsets, j * WIDTH, offset)
            weighted = share * offset
            store(totals, at, load(totals, at) + weighted)
            at += WIDTH
            for k in range(0, (j + 1) * WIDTH, WIDTH):
                store(totals, at + k, fma(weighted, load(offsets, k), load(totals, at + k)))
            at += (j + 1) * WIDTH
        for target in range(len(y)):
            intercept = load(packed, at - target * WIDTH)
            if math.isnan(y[target]):  # take the expectations under the unit's own model
                error = load(units.local[target], start) - intercept
                doubt = load(units.noise, start) * example.targets.variance[target]
            else:
                error, doubt = y[target] - intercept, lanes.broadcast(0.0)
            weighted = share * error
            store(totals, at, load(totals, at) + weighted)
            at += WIDTH
            store(totals, at, fma(share, fma(error, error, doubt), load(totals, at)))
            at += WIDTH
            for k in range(0, len(x) * WIDTH, WIDTH):
                store(totals, at + k, fma(weighted, load(offsets, k), load(totals, at + k)))
            at += len(x) * WIDTH


@batch_entry_point
def sweep(
    units: Units, example: Example, x: Array, y: Array, w: Array, noise: float, sums: Array
) -> float:
    """The E step: add the rows' statistics to `sums`, and return their summed `gates.expect`."""
    log_likelihood = 0.0
    for index in range(len(w)):
        weight = w[index] / example.mean_weight
        gates.evaluate_units(units, x[index])
        log_likelihood += weight * gates.expect(units, example, y[index])
        if noise:
            gates.normalise(units.log_gate, units.gate, units.count)
            gates.soften(units, noise)
        _add_row(units, example, x[index], y[index], weight, sums)
    return log_likelihood


@compiled
def _take_moments(units: Units, unit: int, sums: Array) -> None:
    """Turn a unit's sums about its old centre into moments about its new mean."""
    moments, totals, at = units.moments, sums[unit // WIDTH], unit % WIDTH
    weight = moments.weight[unit] = max(totals[at], 1e-12)
    shift = moments.step_x
    for j in range(len(units.matrix)):
        at += WIDTH
        shift[j] = totals[at] / weight
        moments.mean_x[unit, j] = units.center[unit, j] + shift[j]
        for k in range(j + 1):
            at += WIDTH
            covariance = totals[at] / weight - shift[j] * shift[k]
            moments.cov_xx[unit, j, k] = moments.cov_xx[unit, k, j] = covariance
    for target in range(len(units.local)):
        rise = totals[at + WIDTH] / weight
        moments.mean_y[unit, target] = units.intercept[unit, target] + rise
        at += 2 * WIDTH
        moments.var_y[unit, target] = totals[at] / weight - rise * rise
        for j in range(len(units.matrix)):
            at += WIDTH
            moments.cov_yx[unit, target, j] = totals[at] / weight - rise * shift[j]


@entry_point
def maximise_all(
    units: Units,
    example: Example,
    sums: Array,
    gate_prior: Array,
    slope_prior: float,
    noise_prior: float,
    noise_rows: float,
) -> None:
    """The M step under fixed priors, which `batch.Priors` describes."""
    scale, diagonal = units.vectors[0], units.vectors[1]
    for j in range(len(scale)):
        scale[j] = gates.input_scale(units, example, j) if j < len(units.x) else 0.0
    for unit in range(units.count):
        _take_moments(units, unit, sums)
        weight = units.moments.weight[unit]
        for j in range(len(gate_prior)):
            diagonal[j] = gate_prior[j] / weight
        solve_gate(units, unit, scale, diagonal)
        diagonal[:] = slope_prior / weight
        cost = solve_map(units, example, unit, scale, diagonal)
        noise = (weight * cost + noise_rows * noise_prior) / (weight + noise_rows)
        units.noise[unit] = max(noise, LOWEST_NOISE)
        units.support[unit] = units.received[unit] = units.age[unit] = weight
        gates.publish(units, unit)
    update_priors(units, example)

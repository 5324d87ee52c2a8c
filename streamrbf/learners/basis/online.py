"""One row's prediction, variance and update, for RBF networks and kernels."""

from __future__ import annotations

import math

from streamrbf.core.learner import NEGLIGIBLE_ERROR, Example, Handle
from streamrbf.learners.basis import rls
from streamrbf.learners.basis.functions import activate, weight_count
from streamrbf.learners.basis.reservoir import choose_slot, put, repeat
from streamrbf.learners.basis.state import Backlog, Basis, Expansion, Posterior
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.compile.lowering import call
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array

_MOMENTUM_RATE = 0.005
_NOISE_RATE = 0.003
_FAMILIAR_LEVERAGE = 0.3
_FEWEST_FAMILIAR = 200  # rows: until then the basis is too rough for its errors to show a change
_UNCOVERED_RATE, _MOST_UNCOVERED = 0.004, 0.2  # new ground stays unfamiliar while it is fitted
# Squared errors, in units of the noise. One spike should neither linger in the variance nor
# bring on a rebuild, and nor should an estimate of the noise that is somewhat low.
_LARGEST_SQUARE, _ALLOWED_SQUARE = 16.0, 2.0
NEW_SHARE = 0.68  # of the stream's rows bring on a rebuild: one each time that it triples
_SHORTEST_WAIT = 0.3  # of the reservoir's rows, after a change has faded the stream's age
_LEAST_MISFIT, _MISFIT_PER_ROW = 40.0, 0.25  # that pay for a rebuild, by the reservoir's rows
NUGGET = 1e-7  # of k(x, x)
LEAST_NUGGET = 5e-11  # with less, rounding errors grow with each centre added


@compiled
def _combine(basis: Basis, posterior: Posterior, weights: Array, result: Array) -> None:
    """Each target's weighted sum of the activations."""
    size, latent = weight_count(basis), posterior.latent
    for component in range(len(basis.activations)):
        for index in range(len(latent)):
            latent[index] = vector.dot(weights[index], basis.activations[component], size)
            result[component * len(latent) + index] = latent[index]
    for target in range(len(posterior.rotation)):
        result[target] = 0.0
        for index in range(len(latent)):
            result[target] += posterior.rotation[target, index] * latent[index]


@entry_point
def predict(model: Expansion, example: Example) -> None:
    activate(model.basis, example.x)
    _combine(model.basis, model.posterior, model.posterior.weights, model.estimate)


@compiled
def _project(basis: Basis, posterior: Posterior, component: int) -> None:
    for factor in range(len(posterior.upper)):
        posterior.leverage[factor] = rls.project(
            posterior.upper[factor],
            posterior.diagonal[factor],
            basis.activations[component],
            weight_count(basis),
            posterior.projected[factor],
        )


@compiled
def _unexplained(basis: Basis, posterior: Posterior, component: int, size: int) -> float:
    """k(x, x) − kᵀK⁻¹k: the prior variance that the first `size` weights cannot express."""
    upper, diagonal = posterior.prior_upper[0], posterior.prior_diagonal[0]
    row = basis.activations[component]
    explained = rls.project(upper, diagonal, row, size, posterior.prior_projected)
    return max(basis.self_similarity - explained, 0.0)


@entry_point
def find_variance(model: Expansion, example: Example) -> None:
    """The noise, raised by the uncertainty of the weights: for a kernel, the GP's posterior."""
    basis, posterior, inflation = model.basis, model.posterior, model.inflation
    # Last component first, so that `update` finds the first one projected.
    for component in range(len(basis.activations) - 1, -1, -1):
        _project(basis, posterior, component)
        beyond = 0.0
        if len(posterior.prior_upper):
            beyond = (
                _unexplained(basis, posterior, component, weight_count(basis)) / posterior.ridge
            )
        for target in range(len(inflation) - len(basis.activations) + component + 1):
            inflation[target] = posterior.leverage[0] + beyond
        for target in range(len(posterior.rotation)):
            inflation[target] = 0.0
            for index in range(len(posterior.rotation)):
                latent = posterior.leverage[index] + beyond * posterior.strengths[index]
                inflation[target] += posterior.rotation[target, index] ** 2 * latent
    # Radial functions that die away would otherwise be surest where there is no data.
    novelty = 0.0
    if not len(posterior.prior_upper) and basis.nearest > model.farthest:
        novelty = 1.0 - model.farthest / basis.nearest
    for target in range(len(inflation)):
        inflation[target] = 1.0 + example.mean_weight * inflation[target]
        variance, noise = example.targets.variance[target], model.noise[target]
        model.variance[target] = (
            noise * inflation[target] if noise else variance
        ) + novelty * variance


@compiled
def _add_center(basis: Basis, posterior: Posterior, x: Array, weight: float) -> float:
    """Make the row a centre, with weights that earlier rows say nothing of. Returns its nugget."""
    center, first, strongest = basis.count, weight_count(basis), 1.0
    for index in range(len(posterior.strengths)):
        strongest = max(strongest, posterior.strengths[index])
    for index in range(len(basis.columns)):
        basis.points[center, index] = x[int(basis.columns[index])]
    for axis in range(len(basis.position)):
        basis.centers[axis, center] = basis.position[axis]
    # The nugget is taken out of the row's noise again, so it should stay below that.
    own, noise = basis.self_similarity, posterior.ridge / (weight * strongest)
    nugget = vector.clip(0.5 * noise, LEAST_NUGGET * own, NUGGET * own) + 1e-100
    basis.rates[center], basis.nuggets[center] = basis.new_rate, nugget
    basis.count += 1
    activate(basis, x)
    prior_upper, prior_diagonal = posterior.prior_upper[0], posterior.prior_diagonal[0]
    for component in range(len(basis.activations)):
        new = first + component
        variance = _unexplained(basis, posterior, component, new) + nugget
        rls.expand(prior_upper, prior_diagonal, posterior.prior_projected, new, posterior.gain)
        vector.add_scaled(prior_upper[new], -1.0, posterior.gain, new)
        prior_diagonal[new] = 1.0 / variance
        for factor in range(len(posterior.upper)):
            strength = posterior.strengths[factor] if len(posterior.strengths) else 1.0
            vector.copy(posterior.upper[factor, new], prior_upper[new])
            posterior.diagonal[factor, new] = strength / (posterior.ridge * variance)
        basis.activations[component, new] += nugget
    return nugget


@inlined
def _move(posterior: Posterior, latent: int, step: float, size: int) -> None:
    weights, momentum = posterior.weights[latent], posterior.momentum[latent]
    for start in range(0, size, WIDTH):
        change = step * load(posterior.gain, start)
        store(weights, start, load(weights, start) + change)
        store(momentum, start, fma(1.0 - _MOMENTUM_RATE, load(momentum, start), change + 1e-200))


@compiled
def _learn(model: Expansion, x: Array, y: Array, weight: float, forgetting: float) -> None:
    """Update the posterior with a row that is activated and projected. NaN in `y` is missing."""
    basis, posterior, nugget = model.basis, model.posterior, 0.0
    if basis.count < min(model.budget, len(basis.points)):
        nugget = _add_center(basis, posterior, x, weight)
    size, errors = weight_count(basis), model.inflation
    n_factors, coupled = len(posterior.upper), len(posterior.strengths) > 0
    loss = 0.0 if forgetting == 1.0 else min(1.0 - forgetting**posterior.freedom, 0.5)
    for component in range(len(basis.activations)):
        if nugget or component:
            _project(basis, posterior, component)
        _combine(basis, posterior, posterior.weights, errors)
        for target in range(len(y)):
            errors[target] = 0.0 if math.isnan(y[target]) else y[target] - errors[target]
        if len(posterior.weights) == 1 and math.isnan(y[component]):
            continue
        for factor in range(n_factors):
            strength = posterior.strengths[factor] if coupled else 1.0
            exact = weight / max(1.0 - weight * nugget * strength / posterior.ridge, 0.5)
            kept = rls.forgetful_weight(exact, posterior.leverage[factor], loss)
            upper, diagonal = posterior.upper[factor], posterior.diagonal[factor]
            rls.absorb(upper, diagonal, posterior.projected[factor], size, kept, posterior.gain)
            if coupled:
                error = 0.0
                for target in range(n_factors):
                    error += posterior.rotation[target, factor] * errors[target]
                _move(posterior, factor, exact * error, size)
            else:
                for latent in range(len(posterior.weights)):
                    _move(posterior, latent, exact * errors[latent + component], size)


@entry_point
def replay(learner: Handle, example: Example, backlog: Backlog) -> None:
    """Teach a new basis the rows that arrived while it was being built."""
    for slot in range(backlog.count):
        vector.copy(example.x, backlog.x[slot])
        vector.copy(example.y, backlog.y[slot])
        example.weight = backlog.w[slot]
        call(learner.predict, learner.state, example)
        call(learner.find_variance, learner.state, example)
        call(learner.update, learner.state, example)


@compiled
def _follow_noise(model: Expansion, example: Example) -> None:
    """Update the noise and the misfit.

    A square over one plus the leverage is what the row adds to the least-squares error of all
    rows. So it also shows a basis that can follow new rows only by giving up the old. In a stack,
    an error that the level mends is no reason to rebuild.
    """
    influence, excess = min(example.weight / example.mean_weight, 1.0), 0.0
    share = 1.0 / (1.0 + example.mean_weight * model.posterior.leverage[0])
    for target in range(len(example.y)):
        error = example.y[target] - model.estimate[target]
        square = error**2
        if math.isnan(square):
            continue
        if model.least_noise[target]:
            floor = NEGLIGIBLE_ERROR * example.targets.variance[target]
            level = example.prediction[target] - example.value[target] if model.is_stacked else 0.0
            left = min(square, (error - level) ** 2)
            added = share * left / max(model.least_noise[target], floor)
            excess += min(added, _LARGEST_SQUARE) - _ALLOWED_SQUARE
        square /= model.inflation[target]
        model.noise_rows[target] += 1.0
        rate = influence * max(2.0 / (model.noise_rows[target] + 1.0), _NOISE_RATE)
        if model.noise_rows[target] > 20.0 and model.noise[target]:
            square = min(square, _LARGEST_SQUARE * model.noise[target])
        model.noise[target] += rate * (square - model.noise[target])
        model.least_noise[target] = min(model.least_noise[target], model.noise[target])
    model.misfit = max(model.misfit + influence * excess / len(example.y), 0.0)


@compiled
def _monitor(model: Expansion, example: Example) -> None:
    """Follow the errors, tell the change detector what it needs, and keep the row for later."""
    basis, posterior, reservoir = model.basis, model.posterior, model.reservoir
    is_repeat = reservoir.serial > 0
    for j in range(len(example.x)):
        is_repeat &= example.x[j] == model.last_x[j]
        model.last_x[j] = example.x[j]
    if example.rows > 1:
        _follow_noise(model, example)
    if example.detects_change:
        _combine(basis, posterior, posterior.momentum, model.trend)
    is_known = example.mean_weight * posterior.leverage[0] < _FAMILIAR_LEVERAGE
    is_known &= example.rows > _FEWEST_FAMILIAR
    # A basis that has a centre at every row of its reservoir has no reach to go by.
    reach = basis.reach if model.adaptive and basis.reach > 1e-9 else model.farthest
    is_covered = basis.nearest <= reach
    # Rows that the basis cannot express spoil the fit at those that it can, until it fits them.
    model.is_lost = model.uncovered >= _MOST_UNCOVERED and model.misfit > _LEAST_MISFIT
    if not (is_covered and model.is_lost):
        model.uncovered += _UNCOVERED_RATE * ((0.0 if is_covered else 1.0) - model.uncovered)
    model.is_familiar = (
        is_known and is_covered and model.uncovered < _MOST_UNCOVERED and not is_repeat
    )
    model.farthest = max(model.farthest, basis.nearest)
    model.mass += example.weight

    if is_repeat:
        repeat(reservoir, example.y, example.weight)
    else:
        is_novel = model.adaptive == 1 and (model.misfit > _LEAST_MISFIT or not is_covered)
        slot = choose_slot(reservoir, model.seed, example.x, example.features.variance, is_novel)
        if slot >= 0:
            put(reservoir, slot, example.x, example.y, example.weight)
        model.age += 1.0
        model.since += 1.0
    backlog = model.backlog
    if model.rebuilding and backlog.count < len(backlog.w):
        vector.copy(backlog.x[backlog.count], example.x)
        vector.copy(backlog.y[backlog.count], example.y)
        backlog.w[backlog.count] = example.weight
        backlog.count += 1


@inlined
def _rebuild_is_due(model: Expansion) -> bool:
    """A rebuild costs in proportion to the reservoir, and must wait for a reason as large."""
    since, kept = model.since, model.reservoir.count
    if model.early_rebuilds:
        return since >= kept >> (model.early_rebuilds + 1)
    if not model.adaptive or not since:
        return False
    if model.misfit > _LEAST_MISFIT + _MISFIT_PER_ROW * kept:
        return True
    # A stack's other learners can bridge a longer wait, and a kernel's rebuild costs more.
    share = NEW_SHARE if model.is_stacked else _SHORTEST_WAIT
    return since >= max(NEW_SHARE * model.age, kept // 2 if model.basis.is_kernel else share * kept)


@entry_point
def update(model: Expansion, example: Example) -> None:
    """Learn the row. Ask for service if a rebuild is due or under way, or more room is needed."""
    basis = model.basis
    if not model.is_replaying:
        _monitor(model, example)
    _learn(model, example.x, example.y, example.weight, example.forgetting)
    model.is_due = _rebuild_is_due(model)
    needs_room = len(basis.points) == basis.count < model.budget
    needs_room |= len(model.reservoir.w) == model.reservoir.count < model.reservoir.limit
    model.needs_upkeep = needs_room or model.is_due + model.rebuilding > 0

"""`fit` for RBF networks and kernels: select a basis on a sample, then learn from every row."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.learners.basis import blockwise, exact, solving, validation
from streamrbf.learners.basis.building import (
    Form,
    Scaling,
    evaluate,
    make_basis,
    totals,
)
from streamrbf.learners.basis.imputation import fill_missing, missing_targets
from streamrbf.learners.basis.points import distinct_rows
from streamrbf.learners.basis.rebuilding import Rebuilt
from streamrbf.learners.basis.selector import Plan, Selector, plain_metric
from streamrbf.learners.basis.shapes import Gaussian
from streamrbf.learners.basis.state import LINEAR_TAIL, Basis, Expansion, Posterior
from streamrbf.learners.basis.tuning_set import TuningSet
from streamrbf.numerics.state import Array, Indices

_TUNING_ROWS, _BRIEF_TUNING_ROWS = 12_000, 6000
_MANY_ROWS = 40_000  # beside the time that so many take, a full search costs little
_ROUGH_CENTERS = 100
_MOST_VALIDATION_ROWS, _FEWEST_VALIDATION_ROWS = 2000, 256  # their errors calibrate the intervals
_VALIDATION_WORK = 2e9  # multiplications that an exact solve may spend on more than the fewest


class _Fitted(NamedTuple):
    posterior: Posterior
    mass: float
    errors: Array  # see `validation`


def fit(model: Expansion, selector: Selector, data: Dataset) -> tuple[Rebuilt, Array]:
    """Fill in the model's reservoir and counts. Returns new parts and scaled held-out errors."""
    random, columns = np.random.default_rng(model.seed), np.flatnonzero(model.live)
    is_brief = selector.is_stacked and data.n_rows < _MANY_ROWS
    sample = data.at_hand.at_most(_BRIEF_TUNING_ROWS if is_brief else _TUNING_ROWS, random)
    tuning = TuningSet(
        _completed(sample, model.basis, columns, random),
        np.arange(1.0, sample.size + 1),
        columns,
        model.basis,
        model.pilot,
        random,
        new_rows=sample.size,
        round=0,
        thorough=True,
        is_brief=is_brief,
    )
    if plan := selector.exact_plan(tuning, data):
        posterior, model.mass, errors = _fit_exactly(plan, selector, tuning, sample, data.at_hand)
        familiar = (
            0.5 * (sample.x + sample.x[::-1])[:_FEWEST_VALIDATION_ROWS]
        )  # the rows are all centres
    else:
        plan = selector.plan(tuning)
        posterior, model.mass, errors = _fit_in_blocks(plan, selector, tuning, sample, data)
        familiar = sample.x[:_MOST_VALIDATION_ROWS]

    basis, posterior.freedom = plan.basis, max(plan.freedom, 1.0)
    nearest = evaluate(basis, familiar, basis.n_weights).nearest
    model.farthest = basis.reach = max(basis.reach, nearest.max())
    model.noise_rows = np.count_nonzero(~np.isnan(errors), axis=0)
    model.noise = np.nansum(errors**2, axis=0) / np.maximum(model.noise_rows, 1)
    _keep_reservoir(model, data, sample, random)
    model.age, model.rebuilds, model.early_rebuilds = data.n_rows, 1, 0
    model.adaptive |= basis.count >= model.budget > 0
    return Rebuilt(basis, posterior, plan.pilot, model.noise), errors / np.sqrt(
        np.maximum(model.noise, 1e-300)
    )


def _completed(rows: Rows, tuned: Basis, columns: Indices, random: np.random.Generator) -> Rows:
    """Rows with each missing target guessed by untuned Gaussians."""
    if not missing_targets(tuned, rows.y).any():
        return rows
    scaling = Scaling.of(rows.x, rows.w, columns).varying()
    points = rows.at_most(_ROUGH_CENTERS, random).x[:, scaling.columns]
    rough = make_basis(Form(Gaussian, LINEAR_TAIL), scaling, plain_metric(scaling), points, 1.0)
    return fill_missing(rough, rows)


def _method(selector: Selector) -> str | None:
    """The name of the way in which an RBF network chooses its centres."""
    centers = selector.parameters.get("centers")
    return centers if isinstance(centers, str) else None


def _validation_rows(
    plan: Plan, selector: Selector, tuning: TuningSet, sample: Rows, most: int
) -> Rows:
    """Rows whose targets had no say in the centres or the metric, with the weight to leave out."""
    saw_targets = len(plan.pilot.points) or _method(selector) in ("ols", "optimize")
    sample = sample._replace(w=tuning.left_out)
    held = sample.take(tuning.held_out) if saw_targets and tuning.held_out.any() else sample
    return held.at_most(most, tuning.random)


def _fit_in_blocks(
    plan: Plan, selector: Selector, tuning: TuningSet, sample: Rows, data: Dataset
) -> _Fitted:
    basis, n_targets = plan.basis, sample.y.shape[1]
    penalty, imputer = selector.penalty(plan.ridge, n_targets), None
    may_have_gaps = data.at_hand.size < data.n_rows or np.isnan(data.at_hand.y).any()
    if may_have_gaps and n_targets > basis.n_components:
        imputer = _solve_sample(plan, selector, fill_missing(basis, sample))
    summary = blockwise.summarise(basis, data, imputer)
    posterior = blockwise.solve(basis, penalty, summary)
    if not blockwise.is_trustworthy(basis, posterior, summary):
        solving.warn_ill_conditioned()

    validated = basis, posterior
    if _method(selector) == "ols":
        basis.selection_errors = blockwise.nested_errors(basis, penalty, summary)
        if tuning.held_out.any() and not tuning.held_out.all():
            # Every row helped to choose the centres, so validate a twin chosen without some.
            rows = tuning.rows.take(~tuning.held_out)
            twin = selector.plan(replace(tuning, rows=rows, serials=tuning.serials[: rows.size]))
            validated = twin.basis, _solve_sample(twin, selector, tuning.rows)
    held = _validation_rows(plan, selector, tuning, sample, _MOST_VALIDATION_ROWS)
    errors = validation.of_least_squares(*validated, held, sample.w.mean())
    return _Fitted(posterior, summary.mass, errors)


def _solve_sample(plan: Plan, selector: Selector, rows: Rows) -> Posterior:
    penalty = selector.penalty(plan.ridge, rows.y.shape[1])
    return blockwise.solve(plan.basis, penalty, blockwise.summarise(plan.basis, Dataset(rows)))


def _fit_exactly(
    plan: Plan, selector: Selector, tuning: TuningSet, sample: Rows, rows: Rows
) -> _Fitted:
    basis, penalty = plan.basis, selector.penalty(plan.ridge, rows.y.shape[1])
    merged = _at_centers(basis, _completed(rows, basis, tuning.columns, tuning.random))
    affordable = max(_FEWEST_VALIDATION_ROWS, int(_VALIDATION_WORK / basis.n_weights**2))
    most = max(min(affordable, _MOST_VALIDATION_ROWS) // basis.n_components, 1)
    held = _validation_rows(plan, selector, tuning, sample, most)
    centers = _center_numbers(basis, held.x)
    validated, places = np.unique(centers, return_inverse=True)
    posterior, left_out = exact.fit(basis, penalty, merged, validated)
    left_out = exact.LeftOut(left_out.errors[places], left_out.variances[places])
    errors = validation.of_exact_solve(held, merged.take(centers), left_out, rows.w.mean())
    return _Fitted(posterior, rows.w.sum(), errors)


def _center_numbers(basis: Basis, x: Array) -> Indices:
    """For rows that each lie at a centre, which one."""
    return distinct_rows(np.vstack([basis.points, x[:, basis.features]]))[1][basis.count :]


def _at_centers(basis: Basis, rows: Rows) -> Rows:
    """One row for each centre, in order: the weighted mean of the rows that lie there."""
    centers, present = _center_numbers(basis, rows.x), rows.w[:, None] * ~np.isnan(rows.y)
    sums, masses = totals(centers, present * np.nan_to_num(rows.y)), totals(centers, present)
    x = np.empty((basis.count, rows.x.shape[1]))
    x[centers] = rows.x
    y = np.divide(sums, masses, out=np.full_like(sums, np.nan), where=masses > 0)
    return Rows(x, y, totals(centers, rows.w))


def _keep_reservoir(
    model: Expansion, data: Dataset, rows: Rows, random: np.random.Generator
) -> None:
    """Keep rows for rebuilds, under the serial numbers that decided which were held out."""
    limit = model.reservoir.limit
    if rows.size < min(data.at_hand.size, limit):  # a kernel with a very large budget
        rows = data.at_hand.at_most(limit, random)
    kept = np.sort(random.permutation(rows.size)[:limit])
    count = len(kept)
    reservoir = model.reservoir.resized(slots=min(count + 1, limit))
    reservoir.count, reservoir.offered, reservoir.serial = count, data.n_rows, data.n_rows
    reservoir.x[:count], reservoir.y[:count], reservoir.w[:count] = rows.take(kept)
    reservoir.serials[:count] = kept + 1.0
    model.reservoir, model.last_x = reservoir, rows.x[-1]

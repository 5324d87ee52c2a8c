"""`fit` for RBF networks and kernels: design on a sample, then learn from every row."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamrbf.learners.basis import blockwise, exact, solving, validation
from streamrbf.learners.basis.brief import Brief
from streamrbf.learners.basis.building import (
    Form,
    Frame,
    Indices,
    design_and_nearest,
    make_basis,
    totals,
)
from streamrbf.learners.basis.designer import Designer, Plan, plain_metric
from streamrbf.learners.basis.points import distinct_rows
from streamrbf.learners.basis.rebuilding import Rebuilt, fill_missing
from streamrbf.learners.basis.state import GAUSSIAN, LINEAR_TAIL, Basis, Expansion, Posterior
from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.numerics.state import Array

_DESIGN_ROWS = 12_000
_ROUGH_CENTERS = 100
_MOST_JUDGES, _FEWEST_JUDGES = 2000, 256  # rows whose errors calibrate the intervals
_JUDGING_WORK = 2e9  # multiplications that an exact solve may spend on more than the fewest


class _Fitted(NamedTuple):
    posterior: Posterior
    mass: float
    errors: Array  # see `validation`


def fit(model: Expansion, designer: Designer, data: Dataset) -> tuple[Rebuilt, Array]:
    """Fill in the model's sample and counts. Returns its new parts, and scaled held-out errors."""
    random, columns = np.random.default_rng(model.seed), np.flatnonzero(model.live)
    sample = data.at_hand.at_most(_DESIGN_ROWS, random)
    brief = Brief(
        _completed(sample, designer, columns, random),
        np.arange(1.0, sample.size + 1),
        columns,
        model.basis,
        model.draft,
        random,
        new_rows=sample.size,
        round=0,
        thorough=True,
    )
    if plan := designer.exact_plan(brief, data):
        posterior, model.mass, errors = _fit_exactly(plan, designer, brief, sample, data.at_hand)
        familiar = 0.5 * (sample.x + sample.x[::-1])[:_FEWEST_JUDGES]  # the rows are all centres
    else:
        plan = designer.plan(brief)
        posterior, model.mass, errors = _fit_in_blocks(plan, designer, brief, sample, data)
        familiar = sample.x[:_MOST_JUDGES]

    basis, posterior.freedom = plan.basis, max(plan.freedom, 1.0)
    nearest = design_and_nearest(basis, familiar, basis.n_weights)[1]
    model.farthest = basis.reach = max(basis.reach, nearest.max())
    model.noise_rows = np.count_nonzero(~np.isnan(errors), axis=0)
    model.noise = np.nansum(errors**2, axis=0) / np.maximum(model.noise_rows, 1)
    _keep_sample(model, data, sample, random)
    model.age, model.rebuilds, model.hurry = data.n_rows, 1, 0
    model.adaptive |= basis.count >= model.budget > 0
    return Rebuilt(basis, posterior, plan.draft), errors / np.sqrt(np.maximum(model.noise, 1e-300))


def _completed(
    rows: Rows, designer: Designer, columns: Indices, random: np.random.Generator
) -> Rows:
    """Rows with each missing target guessed by untuned Gaussians. A field needs no guesses."""
    if designer.form.field or not np.isnan(rows.y).any():
        return rows
    frame = Frame.of(rows.x, rows.w, columns).varying()
    points = rows.at_most(_ROUGH_CENTERS, random).x[:, frame.columns]
    rough = make_basis(Form(GAUSSIAN, LINEAR_TAIL), frame, plain_metric(frame), points, 1.0)
    return fill_missing(rough, rows)


def _method(designer: Designer) -> str | None:
    """The name of the way in which an RBF network chooses its centres."""
    centers = designer.parameters.get("centers")
    return centers if isinstance(centers, str) else None


def _judges(plan: Plan, designer: Designer, brief: Brief, sample: Rows, most: int) -> Rows:
    """Rows whose targets had no say in the centres or the metric, with the weight to leave out."""
    had_say = len(plan.draft.points) or _method(designer) in ("ols", "optimize")
    sample = sample._replace(w=brief.left_out)
    judges = sample.take(brief.held_out) if had_say and brief.held_out.any() else sample
    return judges.at_most(most, brief.random)


def _fit_in_blocks(
    plan: Plan, designer: Designer, brief: Brief, sample: Rows, data: Dataset
) -> _Fitted:
    basis, n_targets = plan.basis, sample.y.shape[1]
    penalty, pilot = designer.penalty(plan.ridge, n_targets), None
    may_have_gaps = data.at_hand.size < data.n_rows or np.isnan(data.at_hand.y).any()
    if may_have_gaps and n_targets > 1 and not basis.field:
        pilot = _solve_sample(plan, designer, fill_missing(basis, sample))
    summary = blockwise.summarise(basis, data, pilot)
    posterior = blockwise.solve(basis, penalty, summary)
    if not blockwise.is_trustworthy(basis, posterior, summary):
        solving.warn_ill_conditioned()

    judged = basis, posterior
    if _method(designer) == "ols":
        basis.selection_errors = blockwise.nested_errors(basis, penalty, summary)
        if brief.held_out.any() and not brief.held_out.all():
            # Every row helped to choose the centres, so judge a twin that some had no say in.
            rows = brief.rows.take(~brief.held_out)
            twin = designer.plan(replace(brief, rows=rows, serials=brief.serials[: rows.size]))
            judged = twin.basis, _solve_sample(twin, designer, brief.rows)
    judges = _judges(plan, designer, brief, sample, _MOST_JUDGES)
    errors = validation.of_least_squares(*judged, judges, sample.w.mean())
    return _Fitted(posterior, summary.mass, errors)


def _solve_sample(plan: Plan, designer: Designer, rows: Rows) -> Posterior:
    penalty = designer.penalty(plan.ridge, rows.y.shape[1])
    return blockwise.solve(plan.basis, penalty, blockwise.summarise(plan.basis, Dataset(rows)))


def _fit_exactly(plan: Plan, designer: Designer, brief: Brief, sample: Rows, rows: Rows) -> _Fitted:
    basis, penalty = plan.basis, designer.penalty(plan.ridge, rows.y.shape[1])
    merged = _at_centers(basis, _completed(rows, designer, brief.columns, brief.random))
    affordable = max(_FEWEST_JUDGES, int(_JUDGING_WORK / basis.n_weights**2))
    most = max(min(affordable, _MOST_JUDGES) // basis.n_components, 1)
    judges = _judges(plan, designer, brief, sample, most)
    centers = _center_numbers(basis, judges.x)
    judged, places = np.unique(centers, return_inverse=True)
    posterior, left_out = exact.fit(basis, penalty, merged, judged)
    left_out = exact.LeftOut(left_out.errors[places], left_out.doubts[places])
    errors = validation.of_exact_solve(judges, merged.take(centers), left_out, rows.w.mean())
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


def _keep_sample(model: Expansion, data: Dataset, rows: Rows, random: np.random.Generator) -> None:
    """Keep rows for later rebuilds, under the serial numbers that held them out of this design."""
    limit = model.sample.limit
    if rows.size < min(data.at_hand.size, limit):  # a kernel with a very large budget
        rows = data.at_hand.at_most(limit, random)
    kept = np.sort(random.permutation(rows.size)[:limit])
    count = len(kept)
    sample = model.sample.resized(slots=min(count + 1, limit))
    sample.count, sample.offered, sample.serial = count, data.n_rows, data.n_rows
    sample.x[:count], sample.y[:count], sample.w[:count] = rows.take(kept)
    sample.born[:count] = kept + 1.0
    model.sample, model.last_x = sample, rows.x[-1]

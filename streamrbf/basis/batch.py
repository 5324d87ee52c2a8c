"""`fit` for RBF networks and kernels: design on a sample, then one pass over every row."""

from __future__ import annotations

import functools

import numpy as np

from streamrbf.basis import exact, solving
from streamrbf.basis.building import Form, Frame, design, make_basis
from streamrbf.basis.designer import Brief, Designer, distinct_rows, plain_metric
from streamrbf.basis.rebuilding import Rebuilt, estimates, fill_missing
from streamrbf.basis.solving import Penalty
from streamrbf.basis.state import CONSTANT_TAIL, GAUSSIAN, LINEAR_TAIL, Basis, Expansion, Posterior
from streamrbf.numerics.state import Array
from streamrbf.stream.dataset import Dataset, Rows

_DESIGN_ROWS = 12_000
_JUDGES = 2000


def fit(model: Expansion, designer: Designer, data: Dataset) -> tuple[Rebuilt, Array]:
    """Fill in the model's sample and counts. Returns its new parts, and scaled held-out errors."""
    random, columns = np.random.default_rng(model.seed), np.flatnonzero(model.live)
    sample = data.at_hand.at_most(_DESIGN_ROWS, random)
    has_gaps = not designer.form.field and bool(np.isnan(data.at_hand.y).any())
    filled = fill_missing(_rough_basis(sample, columns, random), sample) if has_gaps else sample
    serials = np.arange(1.0, sample.size + 1)
    brief = Brief(filled, serials, columns, model.basis, model.draft, random, sample.size, 0, True)
    n_targets = sample.y.shape[1]

    plan = designer.exact_plan(brief, data)
    is_exact = plan is not None
    basis, ridge, draft, freedom = plan or designer.plan(brief)
    penalty = designer.penalty(ridge, n_targets)
    if is_exact:
        rows = (
            fill_missing(_rough_basis(sample, columns, random), data.at_hand)
            if has_gaps
            else data.at_hand
        )
        rows = _at_centers(basis, rows)
        basis.row_weights = rows.w
        posterior, errors = exact.fit(basis, penalty, rows, random)
        model.mass = rows.w.sum()
    else:
        pilot = None
        if not designer.form.field and n_targets > 1:
            pilot = _solve_rows(basis, penalty, Dataset(fill_missing(basis, sample)), None)[0]
        posterior, model.mass = _solve_rows(basis, penalty, data, pilot)
        is_tuned = len(draft.points) > 0 or designer.parameters.get("centers") == "optimize"
        judges = sample.take(brief.held_out) if is_tuned and brief.held_out.any() else sample
        errors = _leave_one_out(basis, posterior, judges.at_most(_JUDGES, random), sample.w.mean())
    posterior.freedom = max(freedom, 1.0)

    counts = np.count_nonzero(~np.isnan(errors), axis=0)
    model.noise = np.nansum(errors**2, axis=0) / np.maximum(counts, 1)
    model.noise_rows = counts
    _keep_sample(model, data, sample, serials, random)
    model.farthest = basis.reach = max(basis.reach, _reach(basis, sample, is_exact))
    model.age, model.rebuilds, model.hurry = data.n_rows, 1, 0
    model.adaptive |= basis.count >= model.budget > 0
    return Rebuilt(basis, posterior, draft), errors / np.sqrt(np.maximum(model.noise, 1e-300))


def _reach(basis: Basis, sample: Rows, is_exact: bool) -> float:
    """How far a familiar row lies from its nearest centre. Midpoints stand in for unseen rows."""
    x = sample.x[:256] if is_exact else sample.x[:_JUDGES]
    x = np.vstack([x, 0.5 * (x + x[::-1])]) if is_exact else x
    return float(solving.design_and_nearest(basis, x, basis.n_weights)[1].max())


def _rough_basis(rows: Rows, columns: np.ndarray, random: np.random.Generator) -> Basis:
    """Untuned Gaussians, good enough to guess missing targets by."""
    frame = Frame.of(rows.x, rows.w, columns).varying()
    points = rows.at_most(100, random).x[:, frame.columns]
    return make_basis(Form(GAUSSIAN, LINEAR_TAIL), frame, plain_metric(frame), points, 1.0)


def _at_centers(basis: Basis, rows: Rows) -> Rows:
    """One row for each centre, in order: the weighted mean of the rows that lie there."""
    points = np.vstack([basis.points, rows.x[:, basis.features]])
    labels = distinct_rows(points)[1][basis.count :]
    present = rows.w[:, None] * ~np.isnan(rows.y)
    sums, totals = np.zeros((2, basis.count, rows.y.shape[1]))
    np.add.at(sums, labels, present * np.nan_to_num(rows.y))
    np.add.at(totals, labels, present)
    x = np.empty((basis.count, rows.x.shape[1]))
    x[labels] = rows.x
    y = np.divide(sums, totals, out=np.full_like(sums, np.nan), where=totals > 0)
    return Rows(x, y, np.bincount(labels, rows.w))


def _summarise(
    basis: Basis, offset: Array, pilot: Posterior | None, rows: Rows
) -> tuple[Array, float]:
    """The triangular factor of the rows' [design, targets], and their weight."""
    basis = basis.borrow()
    if pilot is not None and (missing := np.isnan(rows.y)).any():
        rows = rows._replace(y=np.where(missing, estimates(basis, pilot, rows.x), rows.y))
    matrix, y, _ = solving.weighted_system(basis, rows, offset)
    return solving.triangle(np.hstack([matrix, y])), rows.w.sum()


def _combine(a: tuple[Array, float], b: tuple[Array, float]) -> tuple[Array, float]:
    return solving.triangle(np.vstack([a[0], b[0]])), a[1] + b[1]


def _solve_rows(
    basis: Basis, penalty: Penalty, data: Dataset, pilot: Posterior | None
) -> tuple[Posterior, float]:
    """Least squares on every row, a block at a time. `pilot` stands in for missing targets."""
    offset = solving.target_offset(basis, data.at_hand)
    factor, mass = data.reduce(functools.partial(_summarise, basis, offset, pilot), _combine)
    posterior = solving.solve(basis, penalty, factor, offset)
    size = basis.n_weights
    if penalty.ridge == 0 and not basis.is_kernel:
        posterior.weights = _pseudoinverse(basis, factor, offset, data.n_rows).T
    rounding = (
        np.finfo(float).eps
        * np.abs(factor[:, :size])
        @ np.abs(_less_offset(basis, posterior, offset))
    )
    if (
        np.linalg.norm(rounding)
        > 1e-6 * np.linalg.norm(factor[:, size:]) + 1e-14 * mass**0.5 * np.abs(offset).max()
    ):
        exact.warn_ill_conditioned()
    return posterior, mass


def _less_offset(basis: Basis, posterior: Posterior, offset: Array) -> Array:
    return solving.add_offset(basis, solving.weights_of(basis, posterior), -offset)


def _pseudoinverse(basis: Basis, factor: Array, offset: Array, n_rows: int) -> Array:
    """The least-squares weights that are shortest when the tail is written in the data's units."""
    size = basis.n_weights
    left, singular, right = np.linalg.svd(factor[:, :size])
    rank = np.count_nonzero(
        singular > np.finfo(float).eps * max(n_rows, size) * singular.max(initial=0)
    )
    weights = right[:rank].T @ (left[:, :rank].T @ factor[:, size:] / singular[:rank, None])
    weights, free = solving.add_offset(basis, weights, offset), right[rank:].T
    to_raw = np.eye(size)
    if basis.tail > CONSTANT_TAIL:
        to_raw[0, 1 : basis.n_tail] = -basis.shift * basis.tail_scale
        to_raw[1 : basis.n_tail] *= basis.tail_scale[:, None]
    return weights - free @ np.linalg.lstsq(to_raw @ free, to_raw @ weights)[0]


def _leave_one_out(basis: Basis, posterior: Posterior, rows: Rows, mean_weight: float) -> Array:
    """Each row's error had it been left out, over the root of its variance in units of the noise."""
    matrix, shape = design(basis, rows.x), (rows.size, -1)
    root = solving.covariance_root(posterior, basis.n_weights, len(posterior.upper) - 1)
    leverage = np.sum((matrix @ root) ** 2, axis=1).reshape(shape)
    unexplained = np.maximum(1.0 - rows.w[:, None] * leverage, 1e-9)
    doubt = leverage / unexplained
    if basis.is_kernel:
        doubt += (
            solving.unexplained_prior(basis, posterior, rows.x, matrix).reshape(shape)
            / posterior.ridge
        )
    residuals = rows.y - (matrix @ solving.weights_of(basis, posterior)).reshape(shape)
    return residuals / unexplained / np.sqrt(1.0 + mean_weight * doubt)


def _keep_sample(
    model: Expansion, data: Dataset, rows: Rows, serials: Array, random: np.random.Generator
) -> None:
    if rows.size < min(data.at_hand.size, model.sample.limit):  # a kernel with a very large budget
        rows = data.at_hand.at_most(model.sample.limit, random)
        serials = np.arange(1.0, rows.size + 1)
    kept = np.sort(random.permutation(rows.size)[: model.sample.limit])
    sample = model.sample.resized(slots=min(len(kept) + 1, model.sample.limit))
    sample.count, sample.offered, sample.serial = len(kept), data.n_rows, data.n_rows
    sample.x[: len(kept)], sample.y[: len(kept)], sample.w[: len(kept)] = rows.take(kept)
    sample.born[: len(kept)] = serials[kept]
    model.sample, model.last_x = sample, rows.x[-1]

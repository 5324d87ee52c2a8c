"""Chooses the axes' scales and the ridge, by cross-validation on a sample of the rows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.learners.basis.patches.interpolant import Interpolant, PatchForm
from streamrbf.numerics.state import Array

_LIKE_UNITS = 4.0  # axes whose deviations are within this ratio are taken as they are
_CLEARLY_BETTER = 0.8  # the share of the error at which scales are changed
_WINDOWS, _WINDOW_ROWS, _FOLDS = 6, 300, 4
_RIDGES = 10.0 ** np.arange(-8, 3)  # for a patch of width 1


class _Trial:
    """Errors on held-out rows. The sample is a few windows, so it is as dense as the whole."""

    def __init__(self, rows: Rows, scale: Array) -> None:
        random = np.random.default_rng(0)
        chosen = np.arange(rows.size)
        if rows.size > _WINDOWS * _WINDOW_ROWS:
            centers = random.choice(rows.x, _WINDOWS, replace=False)
            squares = (np.square(rows.x - center) @ scale**2 for center in centers)
            chosen = np.unique(
                [np.argpartition(s, _WINDOW_ROWS)[:_WINDOW_ROWS].copy() for s in squares]
            )
        self.rows = rows.take(chosen)
        self.folds = random.permutation(len(chosen)) % _FOLDS
        self.error: Callable[..., float] = functools.cache(self._error)

    def _error(self, form: PatchForm) -> float:
        errors = np.empty_like(self.rows.y)
        for fold in range(_FOLDS):
            known, held = self.rows.take(self.folds != fold), self.rows.take(self.folds == fold)
            errors[self.folds == fold] = Interpolant(form, known, math.inf).values(held.x) - held.y
        deviations = np.maximum(self.rows.y.std(axis=0), 1e-300)
        # Errors at the level of rounding count as equal.
        return np.average(np.abs(errors / deviations).mean(axis=1), weights=self.rows.w) + 1e-9

    def with_best_ridge(self, form: PatchForm) -> PatchForm:
        form = form._replace(ridge=0.0)
        exact = Interpolant(form, self.rows, math.inf).solved()
        rate = np.median(exact.rates[: exact.n_patches])
        ridges = _RIDGES * np.mean(self.rows.w) / rate ** (form.shape.power / 2)
        best = min([form, *(form._replace(ridge=ridge) for ridge in ridges)], key=self.error)
        near = (best._replace(ridge=best.ridge * factor) for factor in (1.0, 0.3, 3.0))
        return min(near, key=self.error)


def choose(present: PatchForm, rows: Rows, tunes_ridge: bool) -> PatchForm:
    """The form for these rows. The data's own units, or standardised axes, must earn a change."""
    if rows.size < _FOLDS:
        return present
    deviations = (rows.x - rows.x[0]).std(axis=0)
    varies = deviations > 1e-75
    standard = 1.0 / np.where(varies, deviations, 1.0)
    scales = [(1.0,) * len(standard)]
    if deviations.max() > _LIKE_UNITS * deviations.min(where=varies, initial=np.inf):
        scales = [present.scale, *scales, tuple(standard.tolist())]
    forms = [present._replace(scale=scale) for scale in dict.fromkeys(scales)]
    if len(forms) == 1 and not tunes_ridge:
        return forms[0]
    trial = _Trial(rows, standard)
    if tunes_ridge:
        forms = [trial.with_best_ridge(form) for form in forms]
    best = min(forms, key=trial.error)
    return best if trial.error(best) < _CLEARLY_BETTER * trial.error(forms[0]) else forms[0]

"""Drives the forecaster's compiled code, for `tests/bounds.py`."""

import contextlib

import numpy as np

import streamrbf
from tests.forecasting.series import fitted, panel, streamed
from tests.support import damage


def awkward_rows(freq):
    """Gaps, missing and wild values, both signs, and regressors of both kinds that have holes."""
    rows, random = panel(120, freq=freq, start="1965-01-01"), np.random.default_rng(0)
    rows = rows.assign(price=random.normal(size=360), offer=random.choice(["a", "b", None], 360))
    rows["y"] = (rows.y - 150).mask(random.random(360) < 0.1).mask(rows.index % 101 == 0, 1e30)
    is_kept = (random.random(360) < 0.9) & ~rows.index.isin(range(150, 270))
    return rows[:351][is_kept[:351]], rows[351:]


def use(model, future):
    model.forecast_many(3, future, quantiles=(0.01, 0.5))
    model.learn_many(future.drop(columns="y"), future.y.fillna(0))
    assert model.health


def damaged_copies(model):
    state = model.__getstate__()
    own = {name: a for name, a in state["arrays"].items() if not name.startswith("correction.")}
    changes = [{"arrays": {**state["arrays"], n: bad}} for n in own for bad in damage(own[n])]
    changes += [{"series": names} for names in ([], ["a"] * 3, list("abcdefgh"))]
    for change in changes:
        copy = object.__new__(type(model))
        with contextlib.suppress(ValueError):
            copy.__setstate__({**state, **change})
            yield copy


def forecasters():
    for freq, horizon, season in ("h", 30, "auto"), ("B", 1, 1), ("YS", 2, (2, 3, 500)):
        past, future = awkward_rows(freq)
        use(streamed(past, horizon, season=season), future)
    past, future = awkward_rows("MS")
    use(fitted(past.drop(columns="time")), future.drop(columns="time"))
    use(streamrbf.merge([fitted(rows) for _, rows in past.groupby("series")]), future)
    with np.errstate(all="ignore"):
        for model in damaged_copies(fitted(past)):
            with contextlib.suppress(ValueError, TypeError, ArithmeticError):
                use(model, future)

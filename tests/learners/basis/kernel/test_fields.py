"""Divergence-free and curl-free fields, and what each coupling refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from streamrbf import MultiKernelRegressor
from tests.learners.basis.problems import (
    FIELDS,
    MATRIX,
    jacobian,
    noisy,
    pair,
    points,
    rmse,
    slope,
    stream,
    swirl,
)

pytestmark = pytest.mark.filterwarnings("error")

AXES = {"east": "u", "north": "a"}  # sorted order would pair them the other way
ROW, WIND = {"east": 0.5, "north": 1.0}, {"u": 1.0, "a": 2.0}


@pytest.mark.parametrize(("n_axes", "n_rows"), [(2, 50), (3, 150)])
@pytest.mark.parametrize("coupling", FIELDS)
def test_a_default_field_has_its_property_and_beats_independent(coupling, n_axes, n_rows, learn):
    field, new, errors = FIELDS[coupling], points(300, 1, n_axes), []
    for seed in range(8):  # on so few rows, one draw is mostly luck
        x = points(n_rows, 2 * seed, n_axes)
        y = noisy(field(x), 0.1, seed)
        model = learn(MultiKernelRegressor(coupling=coupling), x, y)
        independent = learn(MultiKernelRegressor(), x, y)
        errors.append([rmse(each.predict_many(new), field(new)) for each in (model, independent)])
        for point in 1.5 * new[:10]:
            assert_allclose(flaw(coupling, jacobian(model, point)), 0, atol=1e-11)
    ours, theirs = np.mean(errors, axis=0)
    assert ours < 0.9 * theirs


def flaw(coupling, slopes):
    return np.trace(slopes) if coupling == "divergence_free" else slopes - slopes.T


@pytest.mark.parametrize("coupling", FIELDS)
def test_predictions_keep_the_property_past_the_budget_and_with_the_level(coupling, learn):
    x = points(300) * [1, 3] + [100, 0]
    y = pair(points(300)) + np.linspace(0, 3, 300)[:, None]  # it has both, and it drifts
    blank = MultiKernelRegressor(coupling=coupling, budget=30)
    model, steps = learn(blank, x, y), 1e-4 * np.eye(2)
    for point in x[:10]:
        slopes = (model.predict_many(point + steps) - model.predict_many(point - steps)) / 2e-4
        assert_allclose(flaw(coupling, slopes), 0, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_a_field_is_learned_in_any_unit_of_length(unit, learn):
    x, new = points(120), points(100, 1)
    model = learn(MultiKernelRegressor(coupling="divergence_free"), unit * x, noisy(swirl(x), 0.05))
    assert rmse(model.predict_many(unit * new), swirl(new)) < 0.05


def test_axes_pair_features_with_targets():
    x, options = points(40), {"coupling": "divergence_free", "width": 1.5, "ridge": 0.01}
    frame = pd.DataFrame(x, columns=list(AXES))
    named = MultiKernelRegressor(axes=AXES, **options)
    named.fit(frame[["north", "east"]], pd.DataFrame(swirl(x), columns=["u", "a"]))
    expected = MultiKernelRegressor(**options).fit(x, swirl(x)).predict_many(x)
    assert_allclose(named.predict_many(frame)[["u", "a"]], expected)


def test_by_default_axes_pair_in_sorted_order():
    x, options = points(40), {"coupling": "curl_free", "width": 1.5, "ridge": 0.01}
    frame = pd.DataFrame(x, columns=["y", "x"])
    named = MultiKernelRegressor(**options).fit(frame, pd.DataFrame(slope(x), columns=["v", "u"]))
    expected = MultiKernelRegressor(**options).fit(x, slope(x)).predict_many(x)
    assert_allclose(named.predict_many(frame), expected)


def test_with_axes_the_first_row_may_lack_a_component():
    x, y = (
        pd.DataFrame(points(30), columns=list(AXES)),
        pd.DataFrame(points(30, 1), columns=["u", "a"]),
    )
    y.loc[0, "a"] = np.nan
    assert stream(MultiKernelRegressor(coupling="curl_free", axes=AXES), x, y).targets == ("u", "a")


@pytest.mark.parametrize(("axes", "n_rows"), [(AXES, 0), (AXES, 3), (None, 3)])
@pytest.mark.parametrize("stray", [({"up": 1.0}, {}), ({}, {"up": 1.0}), ({"up": 1.0}, {"w": 1.0})])
def test_a_field_refuses_stray_columns_on_any_row(stray, axes, n_rows):
    model = MultiKernelRegressor(coupling="curl_free", axes=axes)
    for _ in range(n_rows):
        model.learn_one(ROW, WIND)
    before, (x, y) = pickle.dumps(model), (ROW | stray[0], WIND | stray[1])
    with pytest.raises(ValueError, match=r"no place for \['up'"):
        model.learn_one(x, y)
    with pytest.raises(ValueError, match=r"no place for \['up'"):
        model.learn_many(pd.DataFrame([ROW, x]), pd.DataFrame([WIND, y]))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("options", "n_features", "n_targets", "reason"),
    [
        ({"coupling": "curl_free"}, 3, 2, "3 features and 2 targets"),
        ({"coupling": "divergence_free"}, 1, 1, "two axes or more"),
        ({"coupling": "mixed", "omega": 0.5}, 2, 3, "from 0 to 1/3"),
        ({"coupling": MATRIX}, 2, 3, "2 × 2, but there are 3 targets"),
    ],
)
def test_sizes_that_the_mathematics_forbids(options, n_features, n_targets, reason, learn):
    with pytest.raises(ValueError, match=reason):
        learn(MultiKernelRegressor(**options), points(9, 0, n_features), points(9, 1, n_targets))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"coupling": "curl_free", "kernel": "laplace"}, "needs kernel='gaussian'"),
        ({"coupling": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"coupling": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"coupling": [[1, 0, 0], [0, 1, 0]]}, "symmetric"),
        ({"axes": AXES}, "axes applies only"),
        ({"coupling": "curl_free", "axes": {"x": "u", "y": "u"}}, "its own target"),
    ],
)
def test_parameters_that_the_mathematics_forbids(options, reason):
    with pytest.raises(ValueError, match=reason):
        MultiKernelRegressor(**options)

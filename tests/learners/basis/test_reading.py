"""Gradients and `basis`, for every function that a model can learn."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from streamrbf import KernelRegressor, MultiKernelRegressor, MultiRBFRegressor, RBFRegressor
from tests.learners.basis.problems import (
    COUPLINGS,
    MATRIX,
    fit,
    jacobian,
    noisy,
    pair,
    points,
    stream,
)
from tests.naive import kernel, rbf

pytestmark = pytest.mark.filterwarnings("error")

UNITS = np.array([3.0, 0.5])
X, NEW = points(90) * UNITS + 1, points(6, 1) * UNITS + 1
Y = noisy(pair(points(90)), 0.1)
FORMS = {
    **{f"rbf {name}": {"transfer": name} for name in rbf.TRANSFERS},
    **{f"kernel {name}": {"kernel": name, "period": 9.0} for name in kernel.KERNELS},
    **COUPLINGS,
}


@pytest.fixture(
    scope="module",
    params=[
        (form, width, learn) for form in FORMS for width in ("auto", 2.0) for learn in (fit, stream)
    ],
    ids=lambda case: f"{case[0]}, {case[1]}, {case[2].__name__}",
)
def trained(request):
    name, width, learn = request.param
    model_class = MultiRBFRegressor if "transfer" in FORMS[name] else MultiKernelRegressor
    return FORMS[name], learn(model_class(width=width, track_level=False, **FORMS[name]), X, Y)


def test_the_jacobian_matches_finite_differences(trained):
    model, steps = trained[1], 1e-5 * np.eye(2)
    for point in NEW:
        expected = (model.predict_many(point + steps) - model.predict_many(point - steps)) / 2e-5
        assert_allclose(jacobian(model, point), expected.T, rtol=1e-4, atol=1e-4)


def test_the_gradient_is_finite_at_a_centre(trained):
    assert np.isfinite(jacobian(trained[1], trained[1].basis.centers[0])).all()


def test_the_basis_reproduces_the_predictions(trained):
    form, model = trained
    expected = (rbf if "transfer" in form else kernel).evaluate(model.basis, NEW, **form)
    # A tuned model restrains what lies beyond the targets' range.
    inside = (Y.min(axis=0) < expected) & (expected < Y.max(axis=0))
    assert inside.mean() > 0.7
    assert_allclose(model.predict_many(NEW)[inside], expected[inside], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "evaluate"),
    [
        (MultiRBFRegressor(width=2.0), functools.partial(rbf.evaluate, transfer="gaussian")),
        (MultiKernelRegressor(coupling=MATRIX, width=2.0), kernel.evaluate),
        (MultiKernelRegressor(coupling="curl_free", axes={"a": "v", "z": "u"}), None),
    ],
    ids=["rbf", "matrix", "field"],
)
def test_the_basis_is_in_the_order_of_the_columns_given(model, evaluate):
    evaluate = evaluate or functools.partial(kernel.evaluate, coupling="curl_free")
    x = pd.DataFrame(X, columns=["z", "a"])
    model.fit(x, pd.DataFrame(Y, columns=["v", "u"]))
    assert model.basis.features == ("z", "a")
    assert_allclose(model.predict_many(x), evaluate(model.basis, X), atol=1e-6)


@pytest.mark.parametrize("model_class", [RBFRegressor, MultiKernelRegressor])
def test_an_untrained_model_has_an_empty_basis(model_class):
    assert len(model_class().basis) == 0


@pytest.mark.parametrize("model_class", [RBFRegressor, KernelRegressor])
def test_the_basis_is_a_copy(model_class):
    model = model_class().fit(X, Y[:, 0])
    before, table = pickle.dumps(model), model.basis
    for values in vars(table).values():
        if isinstance(values, np.ndarray):
            values += 1
    assert pickle.dumps(model) == before

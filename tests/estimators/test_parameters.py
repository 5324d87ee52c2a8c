"""Parameters of any numeric type, `mutate`, and a user's subclasses and attributes."""

import copy
import pickle
import tomllib
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamrbf
from streamrbf import KernelRegressor, MultiKernelRegressor, NGnetRegressor, RBFRegressor
from tests.support import ROOT, assert_same_learning, learn, predict, snapshot, surface, trained

X, Y = surface(60)
COPIERS = [copy.copy, copy.deepcopy, lambda model: pickle.loads(snapshot(model))]


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model.srbf")
        return streamrbf.load(tmp_path / "model.srbf")

    return save_and_load


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.longdouble, Fraction])
def test_any_real_number_is_a_float(kind, route, reloaded):
    given = {"width": kind("0.7"), "ridge": kind("0.1"), "forgetting_factor": kind("0.99")}
    plain = {name: float(value) for name, value in given.items()}
    model = learn(KernelRegressor(budget=np.int8(30), **given), X, Y, route=route)
    assert {type(getattr(model, name)) for name in given} == {float}
    assert_same_learning(model, learn(KernelRegressor(budget=30, **plain), X, Y, route=route))
    loaded, later = reloaded(model), surface(100, seed=1)
    assert_same_learning(learn(loaded, *later), learn(model, *later))


def test_a_mutated_number_is_a_float_too(reloaded):
    model = NGnetRegressor()
    model.mutate({"forgetting_factor": Fraction(9, 10)})
    assert reloaded(model).forgetting_factor == model.forgetting_factor == 0.9


@pytest.mark.parametrize(
    "value", [Fraction(1, 10**400), Fraction(10**400), np.timedelta64(1, "ns")]
)
def test_a_number_is_judged_as_it_would_be_used(value):
    with pytest.raises(ValueError, match="forgetting_factor must be"):
        NGnetRegressor(forgetting_factor=value)


@pytest.mark.parametrize("kind", [pd.Series, pl.Series, np.float32, lambda w: [*map(Fraction, w)]])
def test_widths_in_any_sequence(kind, reloaded):
    widths = [0.5, 1.0, 2.0]
    model = RBFRegressor(centers=X[:3], width=kind(widths)).fit(X, Y)
    assert reloaded(model).width.tolist() == widths
    assert_same_learning(model, RBFRegressor(centers=X[:3], width=widths).fit(X, Y))


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame.copy])
def test_changing_the_given_centres_leaves_the_model_alone(kind):
    centers = kind(X[:5])
    model = RBFRegressor(centers=centers, width=1.0)
    centers += 100
    assert np.allclose(model.fit(X, Y).basis.centers, X[:5])


@pytest.mark.parametrize(
    ("kind", "unused"),
    [
        (RBFRegressor, {"error_goal": 0.5}),
        (KernelRegressor, {"degree": 2, "offset": 5, "period": 3}),
        (MultiKernelRegressor, {"omega": 0.2}),
    ],
)
def test_the_parameters_of_another_choice_have_no_effect(kind, unused, route):
    models = (learn(kind(**parameters), X, Y, route=route) for parameters in (unused, {}))
    assert np.array_equal(*(predict(model, X) for model in models))


@pytest.mark.parametrize("bad", [{"track_level": "x"}, {"absent": "zero"}, {"unheard_of": 1}])
def test_a_refused_mutation_changes_nothing(bad):
    model = trained(NGnetRegressor, 20)
    before = snapshot(model)
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.mutate({"forgetting_factor": 0.5, **bad})
    assert snapshot(model) == before


class Scaled(NGnetRegressor):
    """Takes an argument of its own, and not all of its parent's."""

    def __init__(self, scale=2.0, n_units=8):
        self.n_units = n_units
        super().__init__(n_units, absent="zero")
        self.scale = scale

    @property
    def _mutable_attributes(self):
        return {"scale", *super()._mutable_attributes}


class Forwarding(NGnetRegressor):
    def __init__(self, **keywords):
        super().__init__(**keywords)


SUBCLASSED = [Scaled(3.0, n_units=4), Forwarding(n_units=4, absent="zero")]


@pytest.mark.parametrize("blank", SUBCLASSED, ids=str)
class TestSubclass:
    def test_it_is_saved_as_the_class_that_it_extends(self, blank, reloaded):
        loaded = reloaded(learn(blank.clone(), X, Y))
        assert snapshot(loaded) == snapshot(learn(NGnetRegressor(4, absent="zero"), X, Y))

    @pytest.mark.parametrize("duplicate", COPIERS)
    def test_a_copy_keeps_its_class_and_arguments(self, blank, duplicate):
        model = learn(blank.clone(), X, Y)
        twin = duplicate(model)
        assert (type(twin), repr(twin)) == (type(blank), repr(blank))
        assert_same_learning(learn(twin, X, Y), learn(model, X, Y))

    def test_it_merges(self, blank):
        merged = streamrbf.merge([learn(blank.clone(), X, Y)] * 2)
        assert (type(merged), merged.n_units, merged.n_rows) == (type(blank), 4, 120)


def test_a_subclass_mutates():
    scaled, forwarding = Scaled(), Forwarding()
    scaled.mutate({"scale": 5.0})
    forwarding.mutate({"forgetting_factor": 0.9})
    assert (scaled.clone().scale, forwarding.clone().forgetting_factor) == (5.0, 0.9)


@pytest.mark.parametrize("duplicate", COPIERS)
def test_a_copy_keeps_the_attributes_that_were_added(any_class, duplicate):
    model = any_class()
    model.note, model._private = "sensor 4", [1]
    twin = duplicate(model)
    assert (twin.note, twin._private) == ("sensor 4", [1])
    assert twin.__getstate__()["attributes"].keys() == {"note", "_private"}


def test_the_version_is_that_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert streamrbf.__version__ == project["version"]

"""`streamrbf.merge`."""

import copy
import functools
import pickle

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf import (
    KernelRegressor,
    MultiKernelRegressor,
    MultiRBFRegressor,
    NGnetRegressor,
    RBFRegressor,
    merge,
)
from tests.support import FAMILY_CLASSES, first, learn, predict, rmse, snapshot, surface, trained

PLAIN = {"forgetting_factor": 1.0, "track_level": False}
CENTERS = surface(15, seed=5)[0]
X_TEST, Y_TEST = surface(1000, seed=9)
CLEAN_TEST = surface(1000, seed=9, noise=0.0)[1]
PAST_THE_SAMPLE = 4500  # rows; a basis model keeps 4,096


def small(model_class, **parameters):
    sizes = {"n_units": 16, "n_centers": 24, "budget": 32}
    size = {name: n for name, n in sizes.items() if name in model_class._rules}
    return model_class(**size, **parameters)


def shards(blank, X, y, labels, route="learn_many"):
    groups = [np.asarray(labels == label) for label in np.unique(labels)]
    return [learn(blank.clone(), X[rows], y[rows], route=route) for rows in groups]


@functools.cache
def _seasoned(model_class):
    return learn(small(model_class), *surface(600))


@functools.cache
def _error_of_one_model(model_class):
    model = learn(small(model_class), *surface(4 * PAST_THE_SAMPLE))
    return rmse(model, X_TEST, Y_TEST)


def two_targets(X, y):
    return pd.DataFrame({"y": y, "z": 10 + X.a * X.b})


@pytest.mark.parametrize("route", ["learn_many", "fit"])
@pytest.mark.parametrize(
    "parameters",
    [{"ridge": 5.0}, {"ridge": 0.0, "tail": "constant"}, {"ridge": 0.1, "tail": "none"}],
    ids=str,
)
def test_one_fixed_basis_equals_a_fit_on_all_rows(parameters, route):
    X, y = surface(2 * PAST_THE_SAMPLE)
    blank = RBFRegressor(centers=CENTERS, width=0.8, **parameters, **PLAIN)
    regions = np.digitize(X.a, [-0.99, 0.3])
    merged, whole = merge(shards(blank, X, y, regions, route)), blank.clone().fit(X, y)
    np.testing.assert_allclose(predict(merged, X_TEST), predict(whole, X_TEST), atol=1e-6)
    for model in merged, whole:
        model.learn_many(X_TEST, Y_TEST + 1)
    np.testing.assert_allclose(predict(merged, X_TEST), predict(whole, X_TEST), atol=1e-6)


def test_a_tuned_ridge_on_a_fixed_basis_is_solved_exactly():
    X, y = surface(2 * PAST_THE_SAMPLE)
    blank = RBFRegressor(centers=CENTERS, width=0.8, tail="constant", **PLAIN)
    merged = merge(shards(blank, X, y, X.a > 0.5, "fit"))
    whole = blank.clone({"ridge": merged.basis.ridge}).fit(X, y)
    np.testing.assert_allclose(predict(merged, X_TEST), predict(whole, X_TEST), atol=1e-6)


def test_weights_and_categories_are_exact_on_a_fixed_basis():
    X, y = surface(2 * PAST_THE_SAMPLE)
    X["colour"] = np.where(X.index < PAST_THE_SAMPLE, "red", np.where(X.b > 0, "blue", "green"))
    Y, w = two_targets(X, y + X.colour.eq("red")), 1.0 + X.index % 3
    blank = MultiRBFRegressor(centers=CENTERS, width=0.8, ridge=0.5, categorical=["colour"])
    halves = slice(PAST_THE_SAMPLE), slice(PAST_THE_SAMPLE, None)
    merged = merge(blank.clone().fit(X[rows], Y[rows], w[rows]) for rows in halves)
    whole = blank.clone().fit(X, Y, w)
    np.testing.assert_allclose(merged.predict_many(X), whole.predict_many(X), atol=1e-6)


@pytest.mark.parametrize("route", ["learn_many", "fit"])
@pytest.mark.parametrize("coupling", ["independent", "mixed", "curl_free"])
def test_kernels_within_their_budget_equal_a_fit_on_all_rows(coupling, route):
    X, y = surface(90)
    blank = MultiKernelRegressor(coupling=coupling, width=0.7, ridge=0.1, **PLAIN)
    merged, whole = merge(shards(blank, X, y, X.index % 3, route)), learn(blank, X, y, route="fit")
    np.testing.assert_allclose(merged.predict_many(X_TEST), whole.predict_many(X_TEST), atol=1e-6)


@pytest.mark.parametrize("by_region", [False, True])
def test_four_self_tuned_shards_are_as_good_as_one_model(single_class, by_region):
    X, y = surface(4 * PAST_THE_SAMPLE)
    blank = small(single_class)
    merged = merge(shards(blank, X, y, (2 * X.a) // 1 if by_region else X.index % 4))
    assert rmse(merged, X_TEST, Y_TEST) < 1.1 * _error_of_one_model(single_class)
    if single_class in FAMILY_CLASSES:
        assert len(merged.units if single_class is NGnetRegressor else merged.basis) <= 32
    lower, upper = merged.predict_interval_many(X_TEST)
    assert np.mean((lower < Y_TEST) & (upper > Y_TEST)) == pytest.approx(0.9, abs=0.05)


def test_a_model_that_takes_in_small_shards_one_by_one_stays_good(single_class):
    X, y = surface(7400)
    blank = small(single_class)
    model, *others = shards(blank, X, y, np.maximum(X.index - 4800, 0) // 200)
    for other in others:
        model = merge([model, other])
    assert model.n_rows == len(X)
    assert rmse(model, X_TEST, Y_TEST) < 1.1 * rmse(learn(blank, X, y), X_TEST, Y_TEST)
    lower, upper = model.predict_interval_many(X_TEST)
    assert np.mean((lower < Y_TEST) & (upper > Y_TEST)) == pytest.approx(0.9, abs=0.05)


def test_a_small_shard_from_another_region_is_learned(single_class):
    """By the luck of its start, EM puts three or four units there: so this is a mean."""
    far, errors = X_TEST.a > 0.6, []
    for seed in range(4):
        X, y = surface(6000, seed=seed)
        merged = merge(shards(small(single_class), X, y, X.a > 0.6))
        errors.append(rmse(merged, X_TEST[far], CLEAN_TEST[far]))
    assert np.mean(errors) < 0.04


def test_a_category_that_one_small_shard_saw_does_the_rest_no_harm(single_class):
    X, y = surface(5001)
    X["colour"] = np.where(X.index < 5000, np.where(X.index % 2, "red", "blue"), "green")
    blank = small(single_class, categorical=["colour"])
    big, stray = shards(blank, X, y + X.colour.eq("blue"), X.index == 5000)
    red = X_TEST.assign(colour="red")
    assert rmse(merge([big, stray]), red, Y_TEST) < 1.1 * rmse(big, red, Y_TEST)


def test_three_rows_leave_an_ngnet_unsure():
    X, y = surface(3)
    for model in merge(shards(NGnetRegressor(), X, y, X.index)), NGnetRegressor().fit(X, y):
        lower, upper = model.predict_interval_many(X_TEST)
        assert np.all(upper - lower > 2 * y.std())


def test_a_target_name_that_was_set_stays_set():
    models = [trained(NGnetRegressor, 20) for _ in range(2)]
    for model in models:
        model.target_name = "price"
    assert merge(models).fit(*surface(20)).target_name == "price"
    with pytest.raises(TypeError, match="one name"):
        models[0].target_name = ["price"]


def test_rows_beyond_the_samples_count():
    X, y = surface(60_000)
    grid = pd.DataFrame({"a": np.linspace(-1, 1, 50), "b": 0.0})
    many = learn(small(RBFRegressor), X, y, route="fit")
    few = learn(small(RBFRegressor), X[:3000], y[:3000] + 1, route="fit")
    shift = predict(merge([few, many]), grid) - predict(many, grid)
    assert shift.mean() == pytest.approx(3000 / 63_000, abs=0.01)


def test_what_a_model_has_forgotten_stays_forgotten(single_class):
    X, y = surface(3000)
    y[:1000] += 1
    blank = small(single_class, forgetting_factor=0.95)
    parts = shards(blank, X, y, X.index % 2)
    worst = max(rmse(part, X_TEST, Y_TEST) for part in parts)
    assert rmse(merge(parts), X_TEST, Y_TEST) < 1.2 * worst


def test_inputs_are_untouched_and_the_result_goes_on_learning(model_class, tmp_path):
    X, y = surface(400)
    parts = shards(small(model_class), X, y, X.index % 2)
    before = list(map(snapshot, parts))
    merged = merge(parts)
    assert snapshot(merged) == snapshot(merge(parts))
    assert (type(merged), merged.n_rows, merged.changes) == (model_class, 400, [])
    x = {"a": 0.2, "b": 0.1}
    assert merged.predict_one(x) == merged.predict_one(x, level=False)

    error = rmse(merged, X_TEST, CLEAN_TEST)
    merged.save(tmp_path / "merged")
    loaded = streamrbf.load(tmp_path / "merged")
    for model in merged, loaded:
        learn(model, *surface(1500, seed=3))
    assert np.array_equal(predict(merged, X_TEST), predict(loaded, X_TEST))
    assert list(map(snapshot, parts)) == before
    assert rmse(merged, X_TEST, CLEAN_TEST) < error


@pytest.mark.parametrize("n_rows", [1, 10])
@pytest.mark.parametrize("column", ["a", "y"])
def test_a_wild_value_in_a_shard_too_young_to_know_it(distinct_class, column, n_rows):
    X, y = surface(n_rows, seed=1)
    X.loc[0, "a"], y[0] = (1e30, y[0]) if column == "a" else (X.a[0], 1e30)
    good, young = copy.deepcopy(_seasoned(distinct_class)), learn(small(distinct_class), X, y)
    merged = merge([young, good])
    assert merged.n_rows == 600 + n_rows
    assert rmse(merged, X_TEST, Y_TEST) < 1.2 * rmse(good, X_TEST, Y_TEST)
    assert rmse(learn(merged, *surface(600, seed=2)), X_TEST, Y_TEST) < 0.08


def test_shards_that_all_hold_a_wild_value_leave_a_model_that_learns(model_class):
    X, y = surface(20)
    y[:2] = 1e30
    merged = merge(shards(small(model_class), X, y, X.index % 2))
    assert rmse(learn(merged, *surface(600, seed=2)), X_TEST, Y_TEST) < 0.1


def test_scales_pool_exactly(single_family_class):
    X, y = surface(300)
    X["a"], X["flat"] = 1e12 + 1e6 * X.a, 0.1
    X.loc[3::7, "b"] = np.nan
    merged = merge(shards(small(single_family_class), X, y, np.digitize(X.index, [5, 100])))
    scales = merged._learner.example.features
    for name, expected in {"count": X.count(), "mean": X.mean(), "low": X.min()}.items():
        np.testing.assert_allclose(getattr(scales, name), expected, rtol=1e-9)
    np.testing.assert_allclose(scales.variance, [*X.var(ddof=0)[:2], 0.0], rtol=1e-8)
    assert rmse(merged, X.dropna(), y[X.b.notna()]) < 0.3


@pytest.mark.parametrize("n_rows", [700, PAST_THE_SAMPLE])
def test_columns_may_have_joined_in_any_order(multi_class, n_rows):
    X, y = surface(2 * n_rows)
    Y = two_targets(X, y)
    usual, reversed_ = small(multi_class), small(multi_class)
    usual.learn_many(X[:n_rows], Y[:n_rows])
    reversed_.learn_one({"b": 0.0}, {"z": 10.0})
    reversed_.learn_many(X[n_rows:], Y[n_rows:])
    assert reversed_._encoder.features.names == ("b", "a") and reversed_._encoder.targets.names == (
        "z",
        "y",
    )
    for parts in [usual, reversed_], [reversed_, usual]:
        errors = merge(parts).predict_many(X_TEST) - two_targets(X_TEST, Y_TEST)
        assert np.sqrt((errors**2).mean()).max() < 0.12


@pytest.mark.parametrize("encoded", [False, True])
def test_categories_are_unioned(single_class, encoded):
    X, y = surface(3000)
    colour = np.array(["red", "green", "green", "blue"])[X.index % 4]
    y += (colour == "red") * 2.0 - (colour == "blue")
    if encoded:
        X = X.join(pd.get_dummies(colour).astype(float).replace(0.0, np.nan))
    else:
        X["colour"] = colour
    blank = single_class(categorical=None if encoded else ["colour"])
    assert rmse(merge(shards(blank, X, y, X.index % 4 < 2)), X, y) < 0.12


def test_a_column_that_has_only_just_joined(multi_class):
    X, y = surface(600)
    parts = [small(multi_class), small(multi_class)]
    parts[0].learn_many(X[:300], pd.DataFrame({"y": y[:300]}))
    parts[0].learn_one({"a": 0.0, "b": 0.0, "c": 5.0}, {"y": 0.0, "z": 10.0})
    parts[1].learn_many(X[300:].assign(c=5.0), two_targets(X, y)[300:])
    merged = merge(parts)
    assert rmse(merged, X_TEST, Y_TEST) < 0.2
    assert merged.predict_many(X_TEST).z.mean() == pytest.approx(10, abs=0.1)


def test_untrained_models_contribute_nothing(model_class):
    model = trained(model_class)
    merged = merge([model_class(), model, model_class()])
    assert merged is not model and merged.n_rows == model.n_rows
    np.testing.assert_allclose(predict(merged, X_TEST), predict(model, X_TEST), atol=1e-12)
    assert merge([model_class(), model_class()]).n_rows == 0


@pytest.mark.parametrize("x", [{}, {"a": 1.5}])
def test_models_of_one_row(model_class, x):
    merged = merge([learn(model_class(), [x], [y], route="learn_one") for y in (1.0, 3.0)])
    assert first(merged.predict_one(x)) == pytest.approx(2.0, abs=0.01)
    assert rmse(learn(merged, *surface(1000)), X_TEST, Y_TEST) < 0.3


def test_seed_and_mutable_parameters_come_from_the_first(single_class):
    merged = merge([trained(single_class, seed=4, **PLAIN), trained(single_class, seed=None)])
    assert (merged.seed, merged.forgetting_factor, merged.track_level) == (4, 1.0, False)


def test_a_target_keeps_its_name():
    X, y = surface(50)
    named = NGnetRegressor().fit(X, pd.Series(y, name="price"))
    assert merge([NGnetRegressor().fit(X, y), named]).target_name == "price"
    with pytest.raises(ValueError, match="model 2 has the target 'cost', but model 1 has not"):
        merge([named, NGnetRegressor().fit(X, pd.Series(y, name="cost"))])


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([], "at least one model"),
        ([RBFRegressor(), KernelRegressor()], "RBFRegressor, but model 2 .* KernelRegressor"),
        ([NGnetRegressor(8), NGnetRegressor(8), NGnetRegressor(9)], "n_units=8, but model 3 has 9"),
        ([RBFRegressor(centers=CENTERS), RBFRegressor(centers=CENTERS + 1)], "centers="),
        ([RBFRegressor(centers=CENTERS), RBFRegressor()], "centers="),
        ([RBFRegressor(ignore=["a"]), RBFRegressor()], "ignore="),
    ],
)
def test_a_difference_in_kind_is_named(models, message):
    with pytest.raises(ValueError, match=message):
        merge(models)


def test_equal_parameters_agree_however_they_were_stored():
    model = RBFRegressor(centers=CENTERS, ignore=["p", "q"])
    assert merge([model.clone({"ignore": ["q", "p"]}), pickle.loads(snapshot(model))]).n_rows == 0


def test_a_difference_in_columns_is_named(multi_class):
    model = trained(multi_class, 30)
    wider, taller = copy.deepcopy(model), copy.deepcopy(model)
    wider.learn_one({"c": 2.0}, {"y": 1.0})
    taller.learn_one({"a": 0.0}, {"w": 1.0})
    with pytest.raises(ValueError, match="model 2 has the feature 'c', but model 1 has not"):
        merge([model, wider])
    with pytest.raises(ValueError, match="model 1 has the target 'w', but model 2 has not"):
        merge([taller, model])


def test_only_a_list_of_models_is_taken():
    with pytest.raises(TypeError, match="a list of models"):
        merge(RBFRegressor())
    with pytest.raises(TypeError, match="model 2 is a str"):
        merge([RBFRegressor(), "other.model"])

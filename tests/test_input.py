"""The rules of docs/input.md, through every method that learns."""

import collections
import datetime
import decimal
import fractions
import math
import types

import numpy as np
import pandas as pd
import pytest

from tests.support import (
    CLASSES,
    FAMILY_CLASSES,
    assert_same_learning,
    first,
    is_multi,
    label,
    learn,
    predict,
    records,
    rmse,
    snapshot,
    stock,
    surface,
    trained,
)

X, Y = surface(300)
X_TEST, Y_TEST = surface(200, seed=1, noise=0)
GOOD = 0.16  # half the error of the best plane


class TestMissing:
    def test_absent_none_and_nan_are_alike(self, model_class, route):
        def with_holes(hole):
            rows = [x if i % 7 else {"a": x["a"], **hole} for i, x in enumerate(records(X[:60]))]
            frame = rows if route == "learn_one" else pd.DataFrame(rows, dtype=object)
            return learn(model_class(), frame, Y[:60], route=route)

        absent = with_holes({})
        assert absent.n_rows == 60
        for value in (None, math.nan, pd.NA):
            assert_same_learning(with_holes({"b": value}), absent)
        for value in (None, math.nan, pd.NA):
            assert absent.predict_one({"a": 0.3, "b": value}) == absent.predict_one({"a": 0.3})

    def test_null_and_masked_values_in_a_row(self, multi_class):
        expected = stock(multi_class)
        expected.learn_one({"a": 0.3}, {"y": 1.0})
        for null in (pd.NA, np.ma.masked):
            model = stock(multi_class)
            model.learn_one({"a": 0.3, "b": null, "new": null}, {"y": 1.0, "z": null})
            assert_same_learning(model, expected)

    def test_holes_leave_the_rest_learnable(self, single_class, route):
        holed = X.mask(np.random.default_rng(0).random(X.shape) < 0.03)
        assert rmse(learn(single_class(), holed, Y, route=route), X_TEST, Y_TEST) < 1.5 * GOOD

    def test_rows_without_features_teach_the_mean(self, model_class, route):
        model = learn(model_class(), [{}] * 40, 5 + 0.1 * Y[:40], route=route)
        assert first(model.predict_one({}, level=False)) == pytest.approx(5.03, abs=0.1)

    def test_a_missing_feature_stands_at_its_mean(self, model_class, route):
        model = learn(model_class(), X[:60], Y[:60], route=route)
        at_mean = model.predict_one({"a": 0.3, "b": X.b[:60].mean()})
        assert model.predict_one({"a": 0.3}) == pytest.approx(at_mean)

    def test_absent_can_mean_zero(self, model_class, route):
        model = learn(model_class(absent="zero"), X[:60] + 1, Y[:60], route=route)
        at_zero = model.predict_one({"a": 0.3, "b": 0.0}, level=False)
        assert model.predict_one({"a": 0.3}, level=False) == at_zero
        assert predict(model, [{"a": 0.3}]) == first(at_zero)
        assert model.predict_one({"a": 0.3, "b": None}, level=False) != at_zero

    def test_one_target_of_several(self, multi_class, route):
        targets = pd.DataFrame({"y": Y, "z": np.where(np.arange(300) % 3, -Y, np.nan)})
        model = multi_class()
        if route == "learn_one":
            for x, y in zip(records(X), records(targets), strict=True):
                model.learn_one(x, {name: None if v != v else v for name, v in y.items()})
        else:
            getattr(model, route)(X, targets)
        assert rmse(model, X_TEST, Y_TEST) < GOOD
        assert np.std(model.predict_many(X_TEST).z + Y_TEST) < 1.5 * GOOD

    def test_a_row_without_any_target_is_not_learned(self, multi_class):
        model = stock(multi_class)
        before = snapshot(model)
        model.learn_one({"a": 0.0, "new": 1.0}, {})
        model.learn_one({"a": 0.0, "b": 1.0}, {"y": None, "z": None})
        assert snapshot(model) == before


class TestNewNames:
    @pytest.mark.parametrize("route", ["learn_one", "learn_many"])
    def test_a_feature_joins_and_what_was_learned_stays(self, single_class, route):
        model = stock(single_class, 300)
        later, y = surface(900, seed=2)
        later["c"] = 100 + np.random.default_rng(3).uniform(-1, 1, 900)
        y = y + (later.c.to_numpy() - 100)
        learn(model, later[:1], y[:1], route=route)
        assert model.features == ("a", "b", "c")
        assert rmse(model, X_TEST, Y_TEST) < GOOD
        learn(model, later[1:], y[1:], route=route)
        assert rmse(model, X_TEST.assign(c=100.8), Y_TEST + 0.8) < 2 * GOOD

    def test_a_target_joins_and_what_was_learned_stays(self, multi_class):
        model = stock(multi_class, 300)
        later, y = surface(600, seed=2)
        targets = pd.DataFrame({"y": y, "late": 1000 + 10 * y})
        model.learn_many(later[:20], targets[:20])
        assert model.targets == ("y", "z", "late")
        assert rmse(model, X_TEST, Y_TEST) < 1.5 * GOOD
        model.learn_many(later[20:], targets[20:])
        predictions = model.predict_many(X_TEST)
        assert np.sqrt(np.mean((predictions.late - 1000 - 10 * Y_TEST) ** 2)) < 20 * GOOD
        assert np.sqrt(np.mean((predictions.z - 1 + 2 * Y_TEST) ** 2)) < 4 * GOOD

    def test_predicting_passes_over_unknown_features(self, model_class):
        model, x = stock(model_class), {"a": 0.1, "b": 0.2}
        assert model.predict_one({**x, "note": "text"}) == model.predict_one(x)
        assert np.array_equal(predict(model, X.assign(note="text")), predict(model, X))
        assert model.features == ("a", "b")

    def test_a_batch_of_unknown_columns_is_refused(self, model_class):
        with pytest.raises(ValueError, match=r"expects \['a', 'b'\]"):
            stock(model_class).predict_many(X.to_numpy())


class TestTypes:
    def test_keys_of_mixed_types_in_any_order(self, model_class, route):
        frame = pd.DataFrame({1: X.a[:60], "1": X.b[:60], 2.5: X.a[:60] * X.b[:60]})
        model = learn(model_class(), frame, Y[:60], route=route)
        assert model.features == (1, "1", 2.5)
        assert_same_learning(model, learn(model_class(), frame.iloc[:, ::-1], Y[:60], route=route))

    @pytest.mark.parametrize(
        "kind", [int, np.int8, np.float32, np.uint64, decimal.Decimal, fractions.Fraction]
    )
    def test_any_number_is_a_float(self, model_class, route, kind):
        def rows(number, flag):
            return [{"a": number(i % 7), "b": flag(i % 2)} for i in range(20)]

        typed = learn(model_class(), rows(kind, np.bool_), Y[:20], route=route)
        assert_same_learning(typed, learn(model_class(), rows(float, float), Y[:20], route=route))
        assert typed.predict_one({"a": kind(3), "b": True}) == typed.predict_one({"a": 3.0, "b": 1})

    def test_any_mapping_is_a_row(self, model_class):
        model = stock(model_class)
        for row in (types.MappingProxyType({"a": 0.3}), pd.Series({"a": 0.3})):
            assert model.predict_one(row) == model.predict_one({"a": 0.3})
        inventive = collections.defaultdict(float, a=0.3, c=1.0)
        assert model.predict_one(inventive) == model.predict_one({"a": 0.3})
        model.learn_one(inventive, label(model, 1.0))
        assert inventive == {"a": 0.3, "c": 1.0}

    @pytest.mark.parametrize("parameters", [{}, {"ignore": ["id"]}])
    def test_a_row_must_be_a_mapping(self, model_class, parameters):
        model = trained(model_class, 20, **parameters)
        with pytest.raises(TypeError, match="dict, not as list"):
            model.learn_one([0.1, 0.2], label(model, 1.0))
        with pytest.raises(TypeError, match="dict, not as ndarray"):
            model.predict_one(np.zeros(2))

    def test_sparse_indicators_are_as_good_as_dense(self, single_class, route):
        def problem(frame, y):
            colours = np.random.default_rng(4).integers(4, size=len(y))
            sparse = [{**x, f"is_{c}": 1} for x, c in zip(records(frame), colours, strict=True)]
            return sparse, pd.DataFrame(sparse).fillna(0), y + colours

        sparse, dense, y = problem(X, Y)
        sparse_test, dense_test, y_test = problem(X_TEST, Y_TEST)
        dense_error = rmse(learn(single_class(), dense, y, route=route), dense_test, y_test)
        error = rmse(learn(single_class(), sparse, y, route=route), sparse_test, y_test)
        assert error < min(1.25 * dense_error, 0.5)


class TestDegenerate:
    def test_constant_duplicated_and_collinear_features(self, model_class, route):
        def padded(frame):
            return frame.assign(constant=7.0, twin=frame.a, mix=2 * frame.a - frame.b)

        model = learn(model_class(), padded(X), Y, route=route)
        assert rmse(model, padded(X_TEST), Y_TEST) < 1.5 * GOOD

    def test_repeated_rows(self, model_class, route):
        rows = np.tile(np.arange(3), 60)
        model = learn(model_class(), X.iloc[rows], Y[rows], route=route)
        assert predict(model, X[:3]) == pytest.approx(Y[:3], abs=0.05)

    @pytest.mark.parametrize("constant", [0.0, 1e9 + 0.1])
    def test_a_constant_target(self, model_class, route, constant):
        model = learn(model_class(), X[:100], np.full(100, constant), route=route)
        assert predict(model, X_TEST) == pytest.approx(constant, rel=1e-12, abs=1e-12)
        lower, upper = map(first, model.predict_interval_one({"a": 0.0, "b": 0.0}))
        assert lower <= constant <= upper < lower + 0.01

    def test_tiny_huge_and_distant_features(self, single_class, route):
        plain = rmse(learn(single_class(), X, Y, route=route), X_TEST, Y_TEST)
        for scale, offset in [([1e-9, 1e12], 0), ([3600, 1e-3], [1.7e9, 1e3])]:
            model = learn(single_class(), X * scale + offset, Y, route=route)
            assert rmse(model, X_TEST * scale + offset, Y_TEST) == pytest.approx(plain, rel=0.05)

    def test_a_large_irrelevant_feature_does_no_harm(self, model_class, route):
        random = np.random.default_rng(0)
        frame = pd.DataFrame({"a": random.random(300), "b": 1e6 * random.random(300)})
        model = learn(model_class(), frame[:50], 9 + 3 * frame.a.to_numpy()[:50], route=route)
        assert predict(model, frame) == pytest.approx(9 + 3 * frame.a.to_numpy(), abs=0.5)

    @pytest.mark.parametrize("n_rows", [1, 2, 5])
    def test_fit_on_a_few_rows_is_usable(self, single_class, n_rows):
        model = learn(single_class(), X[:n_rows], Y[:n_rows], route="fit")
        assert rmse(model, X[:n_rows], Y[:n_rows]) <= np.std(Y[:n_rows]) + 1e-9
        assert np.isfinite(model.predict_interval_many(X_TEST)).all()
        assert rmse(learn(model, X, Y), X_TEST, Y_TEST) < GOOD

    def test_fit_needs_a_row(self, model_class):
        model = stock(model_class)
        before = snapshot(model)
        targets = np.empty((0, 2) if is_multi(model) else 0)
        model.learn_many(X[:0], targets)
        with pytest.raises(ValueError, match="at least one row"):
            model.fit(X[:0], targets)
        with pytest.raises(ValueError, match="positive weight"):
            learn(model, X, Y, np.zeros(300), route="fit")
        assert snapshot(model) == before


class TestWild:
    @pytest.mark.parametrize(
        ("column", "row"), [("a", 0), ("y", 0), ("a", 15), ("y", 16), ("a", 150), ("y", 151)]
    )
    def test_one_wild_value_is_survived(self, single_class, route, column, row):
        data = X.assign(y=Y)
        data.loc[row, column] = -1e30 if row % 2 else 1e30
        model = learn(single_class(), data[["a", "b"]], data.y.to_numpy(), route=route)
        assert rmse(model, X_TEST, Y_TEST) < GOOD
        lower, upper = map(first, model.predict_interval_one({"a": 0.0, "b": 0.0}))
        assert -0.5 < lower < upper < 0.5

    def test_at_every_early_position(self, single_class):
        for row in range(18):
            wild = [1e8, 1e30, 1e307][row // 3 % 3]
            data = X[:100].assign(y=Y[:100])
            data.iloc[row, row % 3] = wild
            model = learn(single_class(), data[["a", "b"]], data.y.to_numpy())
            assert rmse(model, X_TEST, Y_TEST) < 2 * GOOD, row

    @pytest.mark.parametrize(("absent", "joins_at"), [("auto", 3), ("zero", 3), ("auto", 100)])
    def test_as_the_first_value_of_a_late_feature(self, single_class, absent, joins_at):
        model = learn(single_class(absent=absent), X[["a"]][:joins_at], np.sin(2 * X.a[:joins_at]))
        later, y = surface(400, seed=2)
        later.loc[0, "b"] = 1e30
        assert rmse(learn(model, later, y), X_TEST, Y_TEST) < 1.5 * GOOD

    def test_as_the_first_value_of_a_late_target(self, multi_class):
        model = stock(multi_class, 300)
        later, y = surface(600, seed=2)
        model.learn_many(later, pd.DataFrame({"y": y, "late": [1e30, *y[1:]]}))
        assert np.std(model.predict_many(X_TEST).late - Y_TEST) < 2 * GOOD
        lower, upper = model.predict_interval_one({"a": 0.0, "b": 0.0})
        assert -1 < lower["late"] < upper["late"] < 1

    def test_large_values_among_zeros_are_not_wild(self, single_class, route):
        amount = np.maximum(X.a - 0.6, 0).to_numpy()
        frame = pd.DataFrame({"amount": 1e12 * amount})
        assert rmse(learn(single_class(), frame, amount, route=route), frame, amount) < 0.02

    @pytest.mark.parametrize("n_rows", [3, 8])
    def test_in_a_tiny_fit(self, single_class, n_rows):
        frame = X[:n_rows].copy()
        frame.loc[1, "a"] = 1e30
        model = learn(single_class(), frame, Y[:n_rows], route="fit")
        assert rmse(learn(model, X, Y), X_TEST, Y_TEST) < GOOD

    @pytest.mark.parametrize("column", ["a", "y"])
    @pytest.mark.parametrize("track_level", [True, False])
    def test_a_real_shift_is_followed(self, single_class, column, track_level):
        model = learn(single_class(track_level=track_level), X, Y)
        later, y = surface(1000, seed=2)
        later = later.assign(y=y)
        later[column] += 1000
        learn(model, later[["a", "b"]][:900], later.y.to_numpy()[:900])
        errors = []
        for x in records(later[900:]):
            y = x.pop("y")
            errors.append(first(model.predict_one(x)) - y)
            model.learn_one(x, label(model, y))
        assert np.abs(errors).mean() < np.std(Y)

    @pytest.mark.parametrize("n_rows", [0, 1, 2, 15, 120])
    def test_predictions_are_finite_anywhere(self, model_class, n_rows):
        model = learn(model_class(), X[:n_rows], Y[:n_rows], route="learn_one")
        far = pd.DataFrame({"a": [1.7e308, -1e200, 1e30, 5e-324], "b": [-1.7e308, 0, 1e30, None]})
        assert np.isfinite(np.asarray(model.predict_interval_many(far))).all()
        for x in records(far):
            answers = [model.predict_one(x), model.gradient_one(x)]
            if is_multi(model):
                answers = [*answers[0].values(), *answers[1].values()]
            numbers = [n for a in answers for n in (a.values() if isinstance(a, dict) else [a])]
            assert np.isfinite(numbers).all()


FAULTS = {
    "text": ({"b": "high"}, 1.0, 1.0, TypeError, r"feature 'b'.*'high'.*categorical"),
    "digits": ({"b": "1.5"}, 1.0, 1.0, TypeError, r"feature 'b'"),
    "date": ({"day": datetime.datetime(2020, 1, 1)}, 1.0, 1.0, TypeError, r"'day'.*timestamp"),
    "list": ({"b": [1.0]}, 1.0, 1.0, TypeError, r"feature 'b'"),
    "complex": ({"b": 1j}, 1.0, 1.0, TypeError, r"feature 'b'"),
    "infinite feature": ({"b": -math.inf}, 1.0, 1.0, ValueError, r"feature 'b' is infinite"),
    "infinite target": ({}, math.inf, 1.0, ValueError, r"target 'y' is infinite"),
    "NaN target": ({}, math.nan, 1.0, ValueError, r"target 'y'.* is (nan|NaN)"),
    "text target": ({}, "high", 1.0, TypeError, r"target 'y'"),
    "negative weight": ({}, 1.0, -1.0, ValueError, r"weight w .*not -1"),
    "NaN weight": ({}, 1.0, math.nan, ValueError, r"weight w .*not nan"),
    "infinite weight": ({}, 1.0, math.inf, ValueError, r"weight 'w' is infinite"),
}


# The default models take text and dates, and refuse only a column that changes its kind.
FAULTY = [
    pytest.param(kind, fault, id=f"{kind.__name__}-{fault}")
    for kind in CLASSES
    for fault in FAULTS
    if kind in FAMILY_CLASSES or fault not in ("text", "digits", "date")
]


class TestRefused:
    @pytest.mark.parametrize(("model_class", "fault"), FAULTY)
    def test_a_bad_last_row_changes_nothing(self, model_class, route, fault):
        cells, y, w, error, message = FAULTS[fault]
        good = 0 if route == "learn_one" else 2
        for model in (model_class(), stock(model_class, 20)):
            before = snapshot(model)
            for beside in ({}, {"new": 2.0}):
                rows = [*records(X[:good]), {"a": 0.1, "b": 0.2, **beside, **cells}]
                with pytest.raises(error, match=message):
                    learn(model, rows, [*Y[:good], y], [1.0] * good + [w], route)
                assert snapshot(model) == before

    def test_a_refused_row_leaves_no_trace_in_later_answers(self, model_class):
        model, clean, x = stock(model_class), stock(model_class), {"a": 0.1, "b": 0.2}
        model.predict_one(x)
        with pytest.raises(ValueError, match="infinite"):
            model.learn_one({"a": 0.9, "b": math.inf}, label(model, 1.0))
        assert model.predict_one(x) == clean.predict_one(x)
        assert_same_learning(learn(model, X[:9], Y[:9]), learn(clean, X[:9], Y[:9]))

    @pytest.mark.parametrize(
        ("value", "error"), [("high", TypeError), (math.inf, ValueError), (10**400, ValueError)]
    )
    def test_predicting_names_a_bad_feature(self, model_class, value, error):
        model = stock(model_class, 20)
        with pytest.raises(error, match="feature 'b'"):
            model.predict_one({"a": 0.1, "b": value})
        with pytest.raises(error, match="feature 'b'"):
            model.predict_many(pd.DataFrame({"a": [0.1], "b": pd.Series([value], dtype=object)}))

    def test_fit_needs_a_believable_target(self, model_class):
        with pytest.raises(ValueError, match="rescale"):
            learn(model_class(), X, np.full(300, 1e200), route="fit")

    def test_lengths_must_agree(self, model_class):
        with pytest.raises(ValueError, match="X has 300 rows, but y has 5"):
            learn(model_class(), X, Y[:5])
        with pytest.raises(ValueError, match="X has 300 rows, but w has 2"):
            learn(model_class(), X, Y, [1, 1])

    def test_one_target_is_a_column(self, single_class):
        with pytest.raises(ValueError, match="Multi"):
            single_class().fit(X, np.column_stack([Y, Y]))
        with pytest.raises(ValueError, match="one value for each row"):
            single_class().fit(X, np.empty((300, 0)))

    def test_several_targets_are_a_dict(self, multi_class):
        with pytest.raises(TypeError, match="dict of targets"):
            multi_class().learn_one({"a": 1.0}, 1.0)

    @pytest.mark.parametrize(
        ("name", "value", "valid"),
        [
            ("forgetting_factor", 0, r"'auto' or a number in \(0, 1\]"),
            ("forgetting_factor", math.nan, "'auto'"),
            ("track_level", "yes", "True or False"),
            ("absent", "skip", "'auto', 'missing' or 'zero'"),
            ("categorical", "colour", "names"),
            ("ignore", [["id"]], "names"),
            ("seed", -1, "an integer"),
        ],
    )
    def test_a_bad_parameter_lists_the_valid_values(self, model_class, name, value, valid):
        with pytest.raises(ValueError, match=f"{name} must be .*{valid}"):
            model_class(**{name: value})

    def test_every_parameter_is_checked(self, model_class):
        for name in model_class()._get_params():
            with pytest.raises(ValueError, match=f"{name} must be"):
                model_class(**{name: "nonsense"})


class TestWeights:
    def test_zero_weight_is_a_no_op(self, model_class, route):
        frame, w = X[:60].assign(unseen=np.nan), np.ones(60)
        frame.loc[[0, 30], ["a", "unseen"]], w[[0, 30]] = 50.0, 0.0
        weighted = learn(model_class(), frame, Y[:60], w, route)
        assert weighted.features == ("a", "b")
        assert_same_learning(
            weighted, learn(model_class(), X[:60][w > 0], Y[:60][w > 0], None, route)
        )

    def test_heavier_rows_count_for_more(self, single_class, route):
        is_heavy = np.random.default_rng(0).random(300) < 0.5
        y, w = is_heavy + np.random.default_rng(5).normal(size=300), np.where(is_heavy, 9.0, 1.0)
        mean = predict(learn(single_class(), X, y, w, route), X_TEST).mean()
        assert abs(mean - np.average(y, weights=w)) < 0.5 * abs(mean - y.mean())

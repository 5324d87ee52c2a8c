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

from streamrbf import MultiNGnetRegressor, Regressor
from tests.support import (
    FAMILY_CLASSES,
    assert_same_learning,
    first,
    label,
    learn,
    predict,
    records,
    snapshot,
    stock,
    surface,
    trained,
)

X, Y = surface(300)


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

    def test_absent_can_mean_zero(self, model_class, route):
        model = learn(model_class(absent="zero"), X[:60] + 1, Y[:60], route=route)
        at_zero = model.predict_one({"a": 0.3, "b": 0.0}, level=False)
        assert model.predict_one({"a": 0.3}, level=False) == at_zero
        assert predict(model, [{"a": 0.3}]) == first(at_zero)
        assert model.predict_one({"a": 0.3, "b": None}, level=False) != at_zero

    def test_a_row_without_any_target_is_not_learned(self, multi_class):
        model = stock(multi_class)
        before = snapshot(model)
        model.learn_one({"a": 0.0, "new": 1.0}, {})
        model.learn_one({"a": 0.0, "b": 1.0}, {"y": None, "z": None})
        assert snapshot(model) == before


class TestNewNames:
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

    def test_any_number_is_a_float(self, model_class, route):
        def rows(number, flag):
            return [{"a": number(i % 7), "b": flag(i % 2)} for i in range(20)]

        plain = learn(model_class(), rows(float, float), Y[:20], route=route)
        for kind in int, np.int8, np.float32, np.uint64, decimal.Decimal, fractions.Fraction:
            typed = learn(model_class(), rows(kind, np.bool_), Y[:20], route=route)
            assert_same_learning(typed, plain)
            expected = typed.predict_one({"a": 3.0, "b": 1})
            assert typed.predict_one({"a": kind(3), "b": True}) == expected, kind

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
    for kind in (Regressor, MultiNGnetRegressor)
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


class TestWeights:
    def test_zero_weight_is_a_no_op(self, model_class, route):
        frame, w = X[:60].assign(unseen=np.nan), np.ones(60)
        frame.loc[[0, 30], ["a", "unseen"]], w[[0, 30]] = 50.0, 0.0
        weighted = learn(model_class(), frame, Y[:60], w, route)
        assert weighted.features == ("a", "b")
        assert_same_learning(
            weighted, learn(model_class(), X[:60][w > 0], Y[:60][w > 0], None, route)
        )

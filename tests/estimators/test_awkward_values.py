"""What every class learns from gaps, late columns, degenerate columns and outliers."""

import numpy as np
import pandas as pd
import pytest

from tests.support import (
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
)

X, Y = surface(300)
X_TEST, Y_TEST = surface(200, seed=1, noise=0)
GOOD = 0.16  # half the error of the best plane


class TestMissing:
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

    def test_a_rarely_labelled_target_stays_near_its_range(self, multi_class):
        model, largest = multi_class(), 0.0
        for row, (a, b) in enumerate(np.random.default_rng(0).normal(size=(1500, 2)).tolist()):
            x = {"a": a, "b": b}
            largest = max(largest, abs(model.predict_one(x).get("rare", 0.0)))
            model.learn_one(x, {"usual": a} | ({"rare": b} if row % 50 == 0 else {}))
        assert largest < 30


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

    def test_fit_needs_a_row(self, any_class):
        model = stock(any_class)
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


class TestWeights:
    def test_heavier_rows_count_for_more(self, single_class, route):
        is_heavy = np.random.default_rng(0).random(300) < 0.5
        y, w = is_heavy + np.random.default_rng(5).normal(size=300), np.where(is_heavy, 9.0, 1.0)
        mean = predict(learn(single_class(), X, y, w, route), X_TEST).mean()
        assert abs(mean - np.average(y, weights=w)) < 0.5 * abs(mean - y.mean())


class TestRefused:
    def test_every_parameter_is_checked(self, any_class):
        for name in any_class()._get_params():
            with pytest.raises(ValueError, match=f"{name} must be"):
                any_class(**{name: "nonsense"})

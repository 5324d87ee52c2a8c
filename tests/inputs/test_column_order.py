"""Columns keep their places, and parameters that name columns are matched by name."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import streamrbf
from streamrbf import MultiKernelRegressor, MultiNGnetRegressor, NGnetRegressor, RBFRegressor
from tests.support import assert_same_learning, learn, records, snapshot, surface

FRAME, VALUES = surface(60)
X = FRAME.to_numpy()
MEANS = np.array([100, 200, 300])
Y = VALUES[:, None] + MEANS
BATCH_ROUTES = pytest.mark.parametrize("method", ["learn_many", "fit"])


def with_gaps(array, *cells):
    array = array.copy()
    for cell in cells:
        array[cell] = np.nan
    return array


def taught(model, method, x, y):
    if method != "learn_one":
        getattr(model, method)(x, y)
        return model
    for row, targets in zip(records(pd.DataFrame(x)), records(pd.DataFrame(y)), strict=True):
        model.learn_one(row, {name: value for name, value in targets.items() if value == value})
    return model


class TestPositions:
    @pytest.mark.parametrize("batch_size", [1, 60])
    def test_a_gap_in_the_first_row_moves_no_column(self, multi_class, batch_size):
        x, y, model = with_gaps(X, (0, 0)), with_gaps(Y, (0, 0)), multi_class()
        for start in range(0, 60, batch_size):
            model.learn_many(x[start : start + batch_size], y[start : start + batch_size])
        assert (model.features, model.targets) == ((0, 1), (0, 1, 2))
        for table in filter(None, (getattr(model, name, None) for name in ("units", "basis"))):
            assert table.features == (0, 1)
        assert_same_learning(model, taught(multi_class(), "learn_one", x, y))
        assert_allclose(model.predict_many(X), Y, atol=5)

    def test_nor_in_a_frame(self, multi_class):
        x = pd.DataFrame(with_gaps(X, (0, 0)), columns=["b", "a"])
        y = pd.DataFrame(with_gaps(Y, (0, 0)), columns=["w", "v", "u"])
        model = taught(multi_class(), "learn_many", x, y)
        assert (model.features, model.targets) == (("b", "a"), ("w", "v", "u"))
        model.learn_many(x[["a", "b"]], y[["u", "v", "w"]])
        assert (model.features, model.targets) == (("b", "a"), ("w", "v", "u"))

    def test_nor_beside_labels_and_ignored_columns(self):
        model = NGnetRegressor(ignore=[0], categorical=[2])
        model.learn_many([["id", None, "red", 1.0], ["id", 2.0, "blue", 3.0]], [1.0, 2.0])
        assert model.units.features == (1, "2=red", "2=blue", 3)

    def test_a_frame_keeps_its_own_order_of_numbers(self):
        model = MultiNGnetRegressor().fit(X, pd.DataFrame(Y, columns=[2030, 1, 0]))
        assert_allclose(model.predict_many(X), Y, atol=5)

    @BATCH_ROUTES
    @pytest.mark.parametrize("empty", [0, 2])
    def test_an_empty_target_holds_its_place(self, multi_class, method, empty, tmp_path):
        model = taught(multi_class(), method, X, with_gaps(Y, np.s_[:, empty]))
        model.save(tmp_path / "model")
        expected = np.where(np.arange(3) == empty, 0, Y)
        for each in (model, streamrbf.load(tmp_path / "model"), streamrbf.merge([model, model])):
            assert_allclose(each.predict_many(X), expected, atol=5)
        lower, upper = model.predict_interval_many(X)
        assert (lower[0, empty], upper[0, empty]) == pytest.approx((-1.645, 1.645), abs=1e-3)
        taught(model, "learn_one", X, Y)
        assert model.targets == (0, 1, 2)
        assert_allclose(model.predict_many(X), Y, atol=5)

    def test_fit_forgets_the_width_of_earlier_arrays(self):
        assert MultiNGnetRegressor().fit(X, Y).fit(X, Y[:, :2]).predict_many(X).shape == (60, 2)


class TestFields:
    AXES = ({"a": "v", "b": "u"}, {"b": "u", "a": "v"})

    def shard(self, axes, seed, n_rows):
        x = surface(n_rows, seed)[0]
        model = MultiKernelRegressor(coupling="curl_free", axes=axes, budget=20)
        return model.fit(x, pd.DataFrame({"v": x.a, "u": -2 * x.b}))

    def test_the_order_of_axes_is_irrelevant(self):
        assert_same_learning(*(self.shard(axes, 0, 40) for axes in self.AXES))

    def test_so_shards_too_large_to_keep_their_rows_merge(self):
        merged = streamrbf.merge(self.shard(axes, n, 5000) for n, axes in enumerate(self.AXES))
        expected = {"v": 0.5, "u": -0.4}
        assert merged.predict_one({"a": 0.5, "b": 0.2}) == pytest.approx(expected, abs=0.02)

    def test_an_axis_that_starts_late_is_refused_before_any_row_is_learned(self):
        model, late = MultiKernelRegressor(coupling="curl_free"), with_gaps(Y, np.s_[:5, 2])
        before = snapshot(model)
        with pytest.raises(ValueError, match=r"no place for \[2, 2\]"):
            model.learn_many(late, late)
        assert snapshot(model) == before

    @BATCH_ROUTES
    def test_an_axis_that_the_batch_lacks_is_refused(self, method):
        model = MultiKernelRegressor(coupling="curl_free", axes={0: 0, 1: 1, "up": 2})
        with pytest.raises(ValueError, match=r"axes has .* no \['up'\]"):
            taught(model, method, X, Y)


class TestCenters:
    @BATCH_ROUTES
    def test_one_misspelt_column_is_refused(self, method):
        model = RBFRegressor(centers=FRAME[:9].rename(columns={"b": "B"}), width=1.0)
        before = snapshot(model)
        with pytest.raises(ValueError, match=r"centers has .* no \['B'\] among \['a', 'b'\]"):
            taught(model, method, FRAME, VALUES)
        assert snapshot(model) == before

    def test_a_later_batch_may_lack_a_column_but_a_later_fit_may_not(self):
        model = RBFRegressor(centers=FRAME[:9], width=1.0).fit(FRAME, VALUES)
        assert learn(model, FRAME[["a"]], VALUES).n_rows == 120
        with pytest.raises(ValueError, match=r"no \['b'\]"):
            model.fit(FRAME[["a"]], VALUES)

    def test_a_column_that_starts_late_is_learned_as_in_the_loop(self):
        x, blank = FRAME.assign(b=FRAME.b[20:]), RBFRegressor(centers=FRAME[:9], width=1.0)
        looped = learn(blank.clone(), x, VALUES, route="learn_one")
        assert_same_learning(learn(blank.clone(), x, VALUES), looped)


MATRIX = np.array([[1.0, 0.9, 0.0], [0.9, 2.0, 0.1], [0.0, 0.1, 0.5]])
LABELLED = pd.DataFrame(MATRIX, index=list("cab"), columns=list("cab"))
TARGETS = pd.DataFrame(np.c_[VALUES, X], columns=list("abc"))


def coupled(coupling):
    return MultiKernelRegressor(coupling=coupling, width=1.0, ridge=1.0, track_level=False)


class TestCoupling:
    @pytest.mark.parametrize(
        "coupling",
        [
            LABELLED,
            LABELLED.sort_index(),
            LABELLED.reset_index(drop=True),
            pl.DataFrame(LABELLED.to_dict("list")),
        ],
        ids=["labelled", "rows in another order", "rows without labels", "polars"],
    )
    def test_a_frame_is_matched_by_name(self, coupling, route, tmp_path):
        coupled(coupling).save(tmp_path / "model")
        expected = taught(coupled(MATRIX), route, X, TARGETS[list("cab")])
        answer = copy.copy(expected).predict_one({0: 0.5, 1: 0.1})  # the question then waits
        for model in (coupled(coupling), streamrbf.load(tmp_path / "model")):
            assert_same_learning(taught(model, route, X, TARGETS), expected)
            assert model.targets == ("a", "b", "c")
            assert model.predict_one({0: 0.5, 1: 0.1}) == answer

    def test_with_a_frame_the_first_row_may_lack_a_target(self):
        y = TARGETS.assign(a=TARGETS.a[1:])
        model = taught(coupled(LABELLED), "learn_many", X, y)
        assert_same_learning(model, taught(coupled(LABELLED), "learn_one", X, y))
        whole = coupled(LABELLED).fit(X, TARGETS)
        assert_allclose(model.predict_many(X), whole.predict_many(X), atol=0.2)

    def test_a_misspelt_target_is_refused(self, route):
        with pytest.raises(ValueError, match=r"coupling has the columns \['c', 'a', 'b'\]"):
            taught(coupled(LABELLED), route, X, TARGETS.rename(columns={"a": "A"}))

    def test_rows_and_columns_need_the_same_labels(self):
        with pytest.raises(ValueError, match="targets on both axes"):
            coupled(LABELLED.rename(index={"a": "A"}))

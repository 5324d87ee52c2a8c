"""`merge` on the default models."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest

from streamrbf import Classifier, Regressor, merge
from streamrbf.inputs.frames import Batch
from streamrbf.learners.effects.slots import COUNT, MEAN
from streamrbf.stream import stack_merging
from tests import raw

X, Y = raw.visits(1600)
X_TEST, Y_TEST = raw.visits(1500, seed=9)


def streamed(kind, X, y, **parameters):
    model = kind(**parameters)
    model.learn_many(X, raw.labels(kind, y))
    return model


@functools.cache
def error_of_one_fit(kind):
    return raw.error(kind().fit(X, raw.labels(kind, Y)), X_TEST, Y_TEST)


@pytest.mark.parametrize("split", ["by shop", "by label"])
@pytest.mark.parametrize("kind", raw.DEFAULT_CLASSES)
def test_four_shards_with_their_own_categories_or_classes_are_as_good_as_one_fit(kind, split):
    groups = pd.factorize(X.shop)[0] % 4 if split == "by shop" else np.digitize(Y, [-1.5, 0.5, 2])
    merged = merge(streamed(kind, X[groups == n], Y[groups == n]) for n in range(4))
    assert merged.n_rows == len(X)
    assert raw.error(merged, X_TEST, Y_TEST) < 1.1 * error_of_one_fit(kind)
    if kind is Classifier:
        assert sorted(merged.classes) == ["few", "many", "most", "some"]
    else:
        assert raw.coverage(merged, X_TEST, Y_TEST) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("route", ["learn_many", "fit", "history"])
def test_a_shard_gives_back_its_last_rows_as_they_were_given(route):
    rows = (X.sort_values("when") if route == "history" else X)[:600]
    model = Regressor(max_size=1)
    getattr(model, "learn_many" if route == "learn_many" else "fit")(rows, Y[rows.index])
    model.learn_many(X[600:900], Y[600:900])
    model = pickle.loads(pickle.dumps(model))
    model.learn_many(X_TEST[:20], Y_TEST[:20])
    kept = stack_merging.kept_rows(model._pipeline)
    given = pd.concat([rows, X[600:900], X_TEST[:20]])
    checked = model._encoder.matrix(model._encoder.table(Batch(given)), slice(0, len(given)))
    assert kept.size > 320
    assert set(map(tuple, kept.x)) <= set(map(tuple, checked))
    np.testing.assert_array_equal(kept.x[-20:], checked[-20:])
    np.testing.assert_array_equal(kept.y[-20:, 0], Y_TEST[:20])


def test_rows_that_a_shard_has_let_go_count_once_for_their_categories():
    X, y = raw.visits(6000, n_shops=30)
    X, y = X[["shop"]], y + 3 * (X.index < 20)
    X.loc[:19, "shop"] = "early"
    shards = [
        streamed(Regressor, X[n::2], y[n::2], max_size=1, forgetting_factor=1.0) for n in (0, 1)
    ]
    assert stack_merging.kept_rows(shards[0]._pipeline).size < 2900
    statistics = merge(shards)._pipeline.transformer.state.table.statistics[:, 0]
    known = statistics[statistics[:, COUNT] > 0]
    expected = pd.Series(y).groupby(X.shop).agg(["mean", "size"]).sort_values("mean")
    np.testing.assert_allclose(
        known[np.argsort(known[:, MEAN])][:, [MEAN, COUNT]], expected, rtol=0.02, atol=0.02
    )


def test_together_the_shards_may_not_have_too_many_classes():
    shards = [Classifier(), Classifier()]
    for label in range(202):
        shards[label % 2].learn_one({}, label)
    with pytest.raises(ValueError, match="200"):
        merge(shards)

"""What holds for both learners that read the window of rows."""

import numpy as np
import pytest

from streamrbf import Regressor
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.window import MOST_ROWS
from streamrbf.learners.neighbours import Neighbours
from streamrbf.learners.trees.learner import Trees
from tests.learners.problems import error_on, make, rows_of, taught

both = pytest.mark.parametrize("kind", [Trees, Neighbours])
CLEAN = rows_of(300, 2, noise=0, seed=9)


def test_young_learners_are_small():
    assert sum(taught(kind, rows_of(50, 5)).nbytes for kind in (Trees, Neighbours)) < 60_000


@both
@pytest.mark.parametrize(("n_features", "n_targets"), [(2, 1), (100, 1), (3, 30)])
def test_the_newest_rows_are_kept_within_the_budget(kind, n_features, n_targets):
    rows = rows_of(3000, n_features, n_targets)
    learner = taught(kind, rows, max_size=1)
    assert 0.9 * learner.budget < learner.nbytes <= learner.budget
    kept = learner.window.rows()
    np.testing.assert_array_equal(kept.x, rows.x[-kept.size :])


@both
@pytest.mark.parametrize("cut", [0, 64, 700])
def test_resumes_bit_for_bit(kind, cut):
    rows = rows_of(900, 20, 2, holes=0.1)
    resumed = make(kind, 20, 2, max_size=1)
    stopped = taught(kind, rows.take(slice(cut)), max_size=1)
    resumed.example.window = stopped.window.copy()
    resumed.load_arrays(stopped.to_arrays())
    resumed.learn_rows(rows.take(slice(cut, None)))
    np.testing.assert_equal(resumed.to_arrays(), taught(kind, rows, max_size=1).to_arrays())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"window.next_slot": np.array(64)}, "no slot"),
        ({"window": None}, "no slot"),
        ({"trees.residual": np.zeros((32, 0))}, "wrong shape"),
    ],
)
def test_a_window_that_does_not_suit_its_readers_is_refused(damage, message):
    pipeline = Regressor()._pipeline
    with pytest.raises(ValueError, match=message):
        pipeline.load_arrays(pipeline.to_arrays() | damage, 0, 0)


def test_a_fit_may_keep_more_rows_until_a_stream_has_replaced_them():
    rows, learner = rows_of(MOST_ROWS + 100, 2), make(Neighbours, 2)
    learner.settings["most_fitted_rows"] = 2 * MOST_ROWS
    learner.fit(Dataset(rows))
    learner.learn_rows(rows.take(slice(1, None)))
    assert learner.window.count == rows.size
    learner.learn_rows(rows.take(slice(1)))
    np.testing.assert_array_equal(learner.window.rows().x, np.roll(rows.x, -1, 0)[-MOST_ROWS:])
    np.testing.assert_array_equal(learner.state.residual, learner.window.y)


@both
@pytest.mark.parametrize("way", ["change", "steadily", "weights"])
def test_rows_without_weight_give_way(kind, way):
    old, new, learner = rows_of(1500, 2, seed=1), rows_of(600, 2), make(kind, 2)
    learner.example.forgetting = 0.99 if way == "steadily" else 1.0
    learner.learn_rows(Rows(old.x, -old.y, old.w * (1e-4 if way == "weights" else 1)))
    learner.learn_rows(new.take(slice(20)))
    if way == "change":
        learner.window.forget(1e-4, fresh_rows=20)
        learner.forget(1e-4, fresh_rows=20)
        assert np.count_nonzero(learner.window.weight) == 20
    learner.learn_rows(new.take(slice(20, None)))
    assert error_on(learner, CLEAN) < 0.45  # remembering the old rows gives about 1.5


@both
def test_columns_join_late(kind):
    early = rows_of(300, 2, seed=1)
    learner = taught(kind, early._replace(x=early.x[:, :1]))
    before = learner.predict_rows(CLEAN.x[:, :1])[0]
    learner.widen(2, 2)
    learner.place_feature(1, 0.0)
    learner.place_target(1, 0.0)
    np.testing.assert_allclose(learner.predict_rows(CLEAN.x)[0], before * [1, 0], atol=1e-12)
    learner.learn_rows(rows_of(2000, 2, 2))
    assert error_on(learner, rows_of(300, 2, 2, noise=0, seed=9)) < 0.45


@both
def test_without_features_the_estimate_is_about_the_mean(kind):
    learner = taught(kind, Rows(np.zeros((100, 0)), np.full((100, 1), 5.0), np.ones(100)))
    assert learner.predict_rows(np.zeros((1, 0)))[0] == pytest.approx(5, rel=0.1)


@both
@pytest.mark.parametrize("n_rows", [1, 2, 64])
def test_fits_very_few_rows_and_streams_on(kind, n_rows):
    learner = make(kind, 2)
    assert np.isfinite(learner.fit(Dataset(rows_of(n_rows, 2)))).all()
    learner.learn_rows(rows_of(600, 2, seed=1))
    assert learner.window.count == 600 + n_rows
    assert error_on(learner, CLEAN) < 0.35


@both
def test_reordering_columns_keeps_the_answers(kind):
    rows = rows_of(200, 3, 2)
    learner = taught(kind, rows)
    before = learner.predict_rows(rows.x)[0]
    learner.window.reorder({"features": [2, 0, 1], "targets": [1, 0]})
    learner.reorder([2, 0, 1], [1, 0])
    np.testing.assert_array_equal(learner.predict_rows(rows.x[:, [2, 0, 1]])[0], before[:, ::-1])

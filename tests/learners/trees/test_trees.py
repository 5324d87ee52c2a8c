import numpy as np
import pytest

from streamrbf.core.dataset import Dataset
from streamrbf.learners.trees import boosting, online, splitting
from streamrbf.learners.trees.learner import Trees
from streamrbf.learners.trees.state import TREES
from tests.learners.problems import error_on, make, rows_of, taught
from tests.naive import local as naive

CLEAN = rows_of(500, noise=0, seed=9)


def total(trees, table, x):
    leaves = naive.leaves_of(trees.feature, trees.threshold, x)
    return trees.offset + table[np.arange(TREES), leaves].sum(axis=0)


def assert_consistent(learner):
    """Estimates and stored residuals are what the trees give when walked one by one."""
    trees, window = learner.state, learner.window
    x, y = window.x.T[: window.count : 9], window.y[: window.count : 9]
    estimates = [total(trees, trees.value, row) for row in x]
    np.testing.assert_allclose(learner.predict_rows(x)[0], estimates, atol=1e-9)
    residuals = y - [total(trees, trees.fitted, row) for row in x]
    np.testing.assert_allclose(trees.residual[: window.count : 9], residuals, atol=1e-9)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_residuals_stay_true_as_the_window_grows_and_wraps(n_targets):
    learner = taught(Trees, rows_of(1500, 4, n_targets, holes=0.2), max_size=0.5)
    assert 64 < learner.window.count < 1500
    assert_consistent(learner)


def test_the_newest_tree_holds_shrunken_means_of_what_the_others_leave():
    rows = rows_of(40, 4, 2, holes=0.2)  # so few that each row brings a tree
    trees = taught(Trees, rows).state
    tree = trees.oldest - 1
    leaf = trees.leaf[tree, :40]
    for target in range(2):
        residual = trees.residual[:40, target] + trees.fitted[tree, leaf, target]
        half_trusted = boosting.HALF_TRUSTED_GAIN * trees.noise[target]
        values = naive.shrunk_means(
            leaf, residual, rows.w, range(trees.n_leaves), 0.0, splitting.PRIOR_WEIGHT, half_trusted
        )
        assert np.ptp(values) > 0
        expected = online.LEARNING_RATE * np.array(values)
        np.testing.assert_allclose(trees.fitted[tree, :, target], expected, atol=1e-12)


@pytest.mark.parametrize("n_features", [4, 60])
def test_finds_a_rule_and_its_features(n_features):
    learner = taught(Trees, rows_of(2000, n_features))
    assert error_on(learner, rows_of(500, n_features, noise=0, seed=9)) < 0.2
    assert set(np.argsort(learner.state.relevance)[-2:]) == {0, 1}


def test_makes_little_of_noise():
    rows = rows_of(2000)
    learner = taught(Trees, rows._replace(y=np.random.default_rng(1).normal(size=(2000, 1))))
    assert error_on(learner, CLEAN._replace(y=0.0)) < 0.4
    assert learner.state.noise == pytest.approx(1.1, abs=0.2)


def test_units_do_not_matter():
    rows, unit = rows_of(400), 2.0**100
    scaled = taught(Trees, rows._replace(x=rows.x / unit, y=rows.y * unit))
    expected = taught(Trees, rows).predict_rows(CLEAN.x)[0]
    np.testing.assert_allclose(scaled.predict_rows(CLEAN.x / unit)[0] / unit, expected)


def test_fit_reports_honest_errors_and_streams_on():
    learner = make(Trees, max_size=1)
    scaled_errors = learner.fit(Dataset(rows_of(4000, holes=0.1)))
    assert error_on(learner, CLEAN) < 0.12
    assert np.nanstd(scaled_errors) == pytest.approx(1, abs=0.2)
    assert 0.1 < np.sqrt(learner.state.noise[0]) < 0.25
    learner.learn_rows(rows_of(300, seed=1))
    assert_consistent(learner)
    assert error_on(learner, CLEAN) < 0.15


def test_trees_get_shallower_to_make_room_for_targets():
    learner = taught(Trees, rows_of(1000), max_size=2)
    learner.widen(4, 12)
    assert learner.state.n_leaves < 128
    assert learner.nbytes <= learner.budget
    assert_consistent(learner)
    estimates = learner.predict_rows(CLEAN.x)[0][:, :1]
    assert np.std(estimates - CLEAN.y) < 0.3


@pytest.mark.parametrize("name", ["feature", "leaf"])
def test_a_stray_index_is_refused(name):
    arrays = taught(Trees, rows_of(20)).to_arrays()
    arrays[name][3, 5] = 16
    with pytest.raises(ValueError, match="does not exist"):
        make(Trees).load_arrays(arrays)

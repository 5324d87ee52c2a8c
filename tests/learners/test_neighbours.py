import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf.core.dataset import Dataset
from streamrbf.learners import neighbours
from streamrbf.learners.neighbours import Neighbours
from tests.learners.problems import error_on, make, rows_of
from tests.naive import local as naive


@pytest.mark.parametrize("n_features", [3, 50])
def test_answers_are_weighted_means_over_the_nearest_rows(n_features):
    random, rows = np.random.default_rng(1), rows_of(301, n_features, 2, holes=0.2)
    base, relevance = random.normal(size=(301, 2)), random.exponential(size=n_features)
    learner = make(Neighbours, n_features, 2)
    learner.example.relevance = relevance
    learner.fit(Dataset(rows), base=lambda x: base)
    memory, weight = learner.state, rows.w / rows.w.mean()
    learner.example.base = 0.0
    for x in random.normal(size=(20, n_features)):
        estimate = learner.predict_rows(x[None])[0][0]
        distance = memory.distance[:301].astype(float)
        exact = naive.distances(rows.x, x, 0.0, 1.0, relevance, neighbours.MOST_FEATURES)
        np.testing.assert_allclose(distance, neighbours.CODE_UNIT * exact, atol=n_features)
        for answer, values in (estimate, rows.y - base), (memory.second_estimate, rows.y):
            expected = [naive.neighbours_mean(distance, weight, column) for column in values.T]
            np.testing.assert_allclose(answer, expected)


def test_relevance_is_taken_up_on_a_stream():
    errors = []
    for relevance in 0.0, np.arange(20) < 2:
        learner = make(Neighbours, 20)
        learner.learn_rows(rows_of(500, 20))
        learner.example.relevance = relevance
        learner.learn_rows(rows_of(500, 20, seed=1))
        errors.append(error_on(learner, rows_of(300, 20, noise=0, seed=9)))
    assert errors[1] < 0.6 * errors[0]


def test_the_default_model_searches_by_the_features_that_its_trees_split_on():
    x, y, _ = rows_of(600, 10)
    model = streamrbf.Regressor()
    model.learn_many(pd.DataFrame(x), y[:, 0])
    emphasis = model.__getstate__()["arrays"]["neighbours.emphasis"]
    assert emphasis[:2].min() > 2 * emphasis[2:].max()


def test_with_no_rows_the_base_stands():
    learner = make(Neighbours)
    learner.example.base = 3.0
    neighbours.predict(learner.state, learner.example)
    assert learner.state.estimate == learner.state.second_estimate == 3.0

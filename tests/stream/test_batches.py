"""Rows that must be answered in turn still share the learners' work among threads."""

import numpy as np

from streamrbf import Regressor, set_threads
from tests import raw
from tests.support import assert_same_learning


def test_threads_change_neither_the_answers_nor_what_is_remembered():
    X, y = raw.visits(500)
    questions, models, answers = raw.visits(7000, seed=1)[0], [], []
    for count in 1, 2:
        models.append(model := Regressor())
        model.learn_many(X, y)
        set_threads(count)
        try:
            answers.append(model.predict_many(questions))
        finally:
            set_threads(None)
    assert np.array_equal(*answers)
    assert models[0].health["waiting"] > 4096
    assert_same_learning(*models)

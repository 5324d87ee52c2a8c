"""The fast path for usual dicts, against the checked path, which takes any other mapping."""

import datetime as dt
import gc
import weakref
from collections import UserDict

import numpy as np
import pandas as pd
import pytest

from streamrbf import Regressor
from tests.support import assert_same_learning


def visit(random):
    when = dt.datetime(2024, 1, 1) + dt.timedelta(hours=int(random.integers(500)))
    return {"size": random.normal(), "shop": f"shop {random.integers(3)}", "when": when}


def refit(model):
    random = np.random.default_rng(1)
    model.fit(pd.DataFrame([visit(random) for _ in range(40)]), random.normal(size=40))


@pytest.mark.parametrize(
    "interrupt",
    [
        refit,
        lambda model: model.mutate({"track_level": False}),
        lambda model: model.learn_one({"size": 1.0, "new": 2.0}, 1.0),
        lambda model: model.learn_one({"size": 1.0, "shop": "one with many more words"}, 1.0),
    ],
)
def test_it_follows_a_model_that_has_changed(interrupt):
    random, quick, checked = np.random.default_rng(0), Regressor(), Regressor()
    for index in range(60):
        x = visit(random)
        assert quick.predict_one(x) == checked.predict_one(UserDict(x))
        if index == 30:
            interrupt(quick), interrupt(checked)
        quick.learn_one(x, x["size"])
        checked.learn_one(UserDict(x), x["size"])
    assert_same_learning(quick, checked)


@pytest.mark.parametrize("has_tags", [False, True])
def test_a_dict_that_changes_after_the_question_is_read_again(has_tags):
    random, quick, checked = np.random.default_rng(0), Regressor(), Regressor()
    x = visit(random) | ({"tags": ["a"]} if has_tags else {})
    for index in range(60):
        assert quick.predict_one(x) == checked.predict_one(UserDict(x))
        name = list(x)[index % len(x)]
        if name == "tags":
            x[name].append(f"t{index}")
        else:
            x[name] = visit(random)[name]
        quick.learn_one(x, x["size"])
        checked.learn_one(UserDict(x), x["size"])
    assert_same_learning(quick, checked)


def test_it_keeps_no_replaced_pipeline_alive():
    random, model = np.random.default_rng(0), Regressor()
    for _ in range(10):
        model.predict_one(x := visit(random))
        model.learn_one(x, 1.0)
    replaced = weakref.ref(model._pipeline)
    refit(model)
    gc.collect()
    assert replaced() is None

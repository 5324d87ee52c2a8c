"""Words, tags and sparse numbers in the default models."""

import functools
import pickle

import dask.dataframe
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from river import feature_extraction, preprocessing

import streamrbf
import streamrbf.sklearn
from streamrbf import Classifier, NGnetRegressor, Regressor, distributed, plot
from tests import raw
from tests.support import assert_same_learning, records, snapshot
from tests.texts import EFFECTS, reviews

TEST = reviews(300, seed=9)


def rmse(model, X=TEST[0], y=TEST[1]):
    return np.sqrt(np.mean((np.asarray(model.predict_many(X, level=False)) - y) ** 2))


def taught(model, X, y, w=None):
    model.learn_many(X, y, w)
    return model


def looped(model, X, y, w=None):
    for row, (x, label) in enumerate(zip(records(X), y, strict=True)):
        model.predict_one(x, level=False)
        model.learn_one(x, label, 1.0 if w is None else w[row])
    return model


@pytest.fixture(scope="module")
def trained():
    return taught(Regressor(), *reviews(1500))


@pytest.mark.parametrize("route", ["learn_many", "fit"])
@pytest.mark.parametrize("kind", raw.DEFAULT_CLASSES)
def test_words_and_tags_are_learned(kind, route):
    (X, y), model = reviews(1200), kind()
    getattr(model, route)(X, raw.labels(kind, y))
    blind = taught(kind(), X[["price"]], raw.labels(kind, y))
    assert raw.error(model, *TEST) < (0.9 if kind is Classifier else 0.7) * raw.error(blind, *TEST)
    assert next(iter(model.importances)) == "text"


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_batches_equal_the_loop_and_survive_a_file(kind, tmp_path):
    X, y = reviews(400)
    X.loc[:40, "text"] = X.loc[:40, "text"].str[:3]  # words come late
    X.loc[::7, "text"], y = None, raw.labels(kind, y)
    w = np.random.default_rng(0).choice([0, 0.5, 1, 3], 400)
    taught(kind(max_size=1), X[:150], y[:150], w[:150]).save(tmp_path / "model")
    model = streamrbf.load(tmp_path / "model")
    model.learn_many(pl.from_pandas(X[150:]), y[150:], w[150:])
    assert_same_learning(model, looped(kind(max_size=1), X, y, w))
    assert list(model.predict_many(X, level=False)) == [
        model.predict_one(x, level=False) for x in records(X)
    ]


def test_one_word_is_read_as_in_a_sentence(trained):
    best, worst = (trained.predict_one({"text": f"W{w}"}) for w in EFFECTS.argsort()[[-1, 0]])
    assert best > worst + 2


def test_a_list_that_changes_is_read_again(trained):
    x = {"text": "w1 w2", "tags": ["on sale"], "price": 0.0}
    before = trained.predict_one(x, level=False)
    x["tags"][0] = "new"
    assert trained.predict_one(x, level=False) > before + 1


def test_text_without_spaces():
    random, model = np.random.default_rng(0), Classifier()
    for row in range(200):
        filler = "".join(random.choice(list("的一是不了人我在有他这中大来上"), 8))
        model.learn_one({"text": filler[:4] + ["会议", "免费"][row % 2] + filler[4:]}, row % 2)
    assert model.predict_proba_one({"text": "我们免费送"}, level=False)[1] > 0.9


def test_explanations_name_words_and_add_up(trained):
    best = EFFECTS.argmax()
    x = {"text": f"w1 w2 w4 w5 w{best} w7 w8 w10", "tags": ["on sale"], "price": 0.5}
    plain, named = trained.explain_one(x), trained.explain_one(x, words=True)
    assert list(plain) == ["text", "tags", "price", "(level)"]
    assert named[f"text: w{best}"] == pytest.approx(EFFECTS[best], rel=0.35)
    assert named["tags: on sale"] < -0.3
    assert sum(named.values()) + trained.baseline == pytest.approx(trained.predict_one(x))


def test_a_classifier_explains_its_log_odds():
    X, y = reviews(600)
    model, x = taught(Classifier(), X, y > 1), records(X)[int(y.argmax())]
    own, blank = (model.predict_proba_one(row, level=False)[True] for row in (x, {}))
    expected = np.log(own / (1 - own)) - np.log(blank / (1 - blank))
    assert sum(model.explain_one(x).values()) == pytest.approx(expected)
    assert Classifier().explain_one(x) == {}


def test_log_loss_is_that_of_what_was_said():
    (X, y), model, losses = reviews(500), Classifier(), []
    w = np.where(y > 1, 3.0, 1.0)
    for x, label, weight in zip(records(X), y > 1, w, strict=True):
        losses.append(-np.log(model.predict_proba_one(x).get(label, 0.5)))
        model.learn_one(x, label, weight)
    recent = w * 0.999 ** np.arange(500)[::-1]
    assert model.health["log_loss"] == pytest.approx(np.average(losses, weights=recent), rel=0.03)
    assert model.health["log_loss"] < 0.8 * model.health["naive_log_loss"]


def test_late_labels_by_id_bring_their_words():
    (X, y), model = reviews(900), Regressor()
    for start in range(0, 900, 100):
        model.predict_many(X[start : start + 100], ids=range(start, start + 100))
        model = pickle.loads(pickle.dumps(model))
        for row in range(start, start + 100):
            model.learn_label(row, y[row])
    assert rmse(model) < 0.9


def test_words_that_change_their_meaning(trained):
    X, y = reviews(2000, seed=1)
    assert rmse(taught(pickle.loads(snapshot(trained)), X, -y), y=-TEST[1]) < 0.9


def test_a_new_class_is_found_by_its_words():
    X, y = reviews(400)
    model = taught(Classifier(), X[["text"]], np.where(y > 0, "good", "bad"))
    for text, label in zip(X.text[:40], y, strict=False):
        model.learn_one({"text": text}, "good" if label > 0 else "bad")
        model.learn_one({"text": f"refund my money {text[:6]}"}, "complaint")
    assert model.predict_one({"text": "I want a refund, my money!"}, level=False) == "complaint"


@functools.cache
def error_without_an_id(seed):
    return rmse(taught(Regressor(), *reviews(1500, seed)))


@pytest.mark.parametrize("pattern", ["o{0}", "order {0}-{0}7", "a{0}-b{0}-c{0}-d{0}-e{0}"])
def test_an_id_is_harmless(pattern):
    ratios, test = [], TEST[0].assign(id=pattern.format(20_000))
    for seed in range(3):
        X, y = reviews(1500, seed)
        model = taught(Regressor(), X.assign(id=X.index.map(pattern.format)), y)
        ratios.append(rmse(model, test) / error_without_an_id(seed))
    assert np.mean(ratios) < 1.1


@pytest.mark.parametrize("max_size", [1, 32])
def test_merged_shards_know_all_their_words(max_size):
    shards = [taught(Regressor(max_size=max_size), *reviews(400, seed)) for seed in range(3)]
    assert rmse(streamrbf.merge(shards)) < 0.9 * min(map(rmse, shards))


def test_dask_learns_from_rows_that_are_not_at_hand(monkeypatch):
    monkeypatch.setattr(distributed, "_SAMPLE_ROWS", 150)
    X, y = reviews(1500)
    model = distributed.fit(Regressor(), dask.dataframe.from_pandas(X.assign(y=y), 3), "y")
    assert rmse(model) < 0.75 * rmse(Regressor().fit(X[:150], y[:150]))


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_vocabulary_without_end_stays_within_max_size(kind):
    model, random = kind(max_size=1), np.random.default_rng(0)
    for start in range(0, 4000, 400):
        text = [" ".join(f"{r % 2} {r}x{n}" for n in range(9)) for r in range(start, start + 400)]
        X = pd.DataFrame(random.normal(size=(400, 10))).assign(text=text)
        model.learn_many(X, np.arange(400) % 2)
        assert model._nbytes <= 2**20
    assert model.predict_one({"text": "1 new"}, level=False) > 0.8


@pytest.mark.parametrize(
    "front",
    [
        feature_extraction.BagOfWords(),
        feature_extraction.TFIDF(),
        feature_extraction.BagOfWords() | preprocessing.FeatureHasher(seed=0),
    ],
    ids=str,
)
def test_rivers_vectorisers_work_in_front(front):
    model, (X, _) = front.clone() | Regressor(), reviews(900)
    y = [EFFECTS[[int(word[1:]) for word in text.split()]].sum() for text in X.text]
    for row in range(800):
        model.learn_one(f"{X.text[row]} once{row}", y[row])
    assert np.std([model.predict_one(X.text[row]) - y[row] for row in range(800, 900)]) < 0.6
    assert len(model[-1].features) <= 65


def test_a_long_first_text_takes_no_columns():
    model = feature_extraction.TFIDF() | Regressor()
    model.learn_one(" ".join(f"w{n} the" for n in range(300)), 1.0)
    assert model[-1].features == ("(sparse)",)


def test_one_hot_columns_without_end():
    model, random = preprocessing.OneHotEncoder() | Regressor(), np.random.default_rng(0)
    for shop in random.integers(120, size=900).tolist():
        model.learn_one({"shop": shop}, EFFECTS[shop])
    assert np.std([model.predict_one({"shop": s}) - EFFECTS[s] for s in range(120)]) < 0.2


def counts(n_rows, seed, width=2**20):
    columns = np.random.default_rng(seed).integers(120, size=(n_rows, 8))
    places = np.repeat(np.arange(n_rows), 8), columns.ravel() * (width // 120)
    X = scipy.sparse.coo_array((np.ones(8 * n_rows), places), (n_rows, width))
    return X, EFFECTS[columns].sum(axis=1)


@pytest.mark.parametrize("route", ["learn_many", "fit"])
def test_a_sparse_matrix(route):
    model, (X, y) = Regressor(), counts(100, seed=1)
    getattr(model, route)(*counts(1000, seed=0))
    assert rmse(model, X, y) < 0.5
    row = X.tocsr()[[0]]
    x = dict(zip(row.indices.tolist(), row.data, strict=True))
    assert model.predict_one(x, level=False) == model.predict_many(row, level=False)[0]
    assert model.explain_one(x).keys() == {*x, "(sparse)", "(level)"}


def test_sparse_matrices_in_scikit_learn():
    (X, y), (test, truth) = counts(1000, seed=0), counts(200, seed=1)
    assert streamrbf.sklearn.Regressor().fit(X, y).score(test, truth) > 0.9
    assert streamrbf.sklearn.Classifier().partial_fit(X, y > 0).score(test, truth > 0) > 0.8


def test_sparse_columns_of_pandas_equal_the_matrix():
    X, y = counts(100, seed=0, width=240)
    frame = pd.DataFrame(X.toarray()).astype(pd.SparseDtype(float, 0))
    assert_same_learning(taught(Regressor(), frame, y), taught(Regressor(), X, y))


def test_a_frame_that_turns_sparse_equals_the_loop():
    X, y = counts(120, seed=0, width=120)
    frame = pd.DataFrame(X.toarray()).replace(0, np.nan)
    model = taught(taught(Regressor(), frame[:5], y[:5]), frame[5:], y[5:])
    assert "(sparse)" in model.features
    assert_same_learning(model, looped(Regressor(), frame, y))


def test_an_embedding_in_any_units():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(700, 10))
    X = hidden @ random.normal(size=(10, 600)) + random.normal(size=(700, 600))
    X = X * 10.0 ** random.integers(-3, 3, 600) + 50
    model = taught(Regressor(), X[:600], hidden[:600, 0])
    assert rmse(model, X[600:], hidden[600:, 0]) < 0.2
    rows, y = [dict(enumerate(row)) for row in X[:20].tolist()], hidden[:20, 0]
    assert_same_learning(taught(Regressor(), X[:20], y), looped(Regressor(), rows, y))


def test_a_linear_rule_over_hundreds_of_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 150))
    y = (X @ random.normal(size=(150, 3))).argmax(axis=1)
    model = taught(Classifier(), X[:1000], y[:1000])
    assert np.mean(model.predict_many(X[1000:], level=False) == y[1000:]) > 0.78


def test_plots_take_tags_and_hashed_numbers(trained):
    plt.switch_backend("agg")
    assert len(plot.effect(trained, TEST[0][:20], "tags").get_xticks()) > 4
    X = np.random.default_rng(0).normal(size=(60, 510))
    X[:, :3] += 5 * X[:, [3]]
    line = plot.effect(Regressor().fit(X, X[:, 0]), X[:5], "0").lines[-1].get_ydata()
    assert line[-1] > line[0]
    plt.close("all")


def test_the_widest_array_is_accepted():
    X = np.random.default_rng(0).normal(size=(40, 4096)) + np.arange(40)[:, None] % 2
    assert Classifier().fit(X, np.arange(40) % 2).predict_many(X[:4]).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"text": "a " * 500_001}, "limit of 1,000,000"),
        ({"tags": ["a"] * 100_001}, "limit of 100,000"),
        (dict.fromkeys(range(100_001), 2.0), "limit of 100,000"),
        ({"tags": [1.5]}, "not a number, text, a list of text"),
        (dict.fromkeys(range(600), np.inf), "infinite"),
    ],
    ids=["text", "tags", "numbers", "list of numbers", "infinity"],
)
def test_a_refused_row_changes_nothing(trained, x, message):
    before = snapshot(trained)
    with pytest.raises((ValueError, TypeError), match=message):
        trained.learn_one(x, 1.0)
    assert snapshot(trained) == before


def test_a_family_refuses_a_wide_sparse_matrix():
    with pytest.raises(ValueError, match="past the limit of 500"):
        NGnetRegressor().fit(*counts(10, seed=0))


def test_a_model_of_numbers_has_no_table():
    X, y = reviews(100)
    assert taught(Regressor(), X[["price"]], y)._pipeline.sparse.nbytes < 1000

"""Asking is harmless, and each answer is trusted as far as its horizon allows."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from river import ensemble, model_selection, multiclass, preprocessing

from streamrbf import Classifier, NGnetRegressor, RBFRegressor, Regressor

N_ROWS, SETTLED = 2400, 900


@functools.cache
def wandering(kind="unique", memory=0.9, n_rows=N_ROWS, seed=0):
    """Rows, and labels with a level of deviation 1 that no feature explains."""
    random = np.random.default_rng(seed)
    level = random.normal(size=n_rows)
    for row in range(1, n_rows):
        level[row] = memory * level[row - 1] + np.sqrt(1 - memory**2) * level[row]
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 2)), columns=["a", "b"])
    if kind in ("equal", "cycle"):
        X = pd.DataFrame({"a": random.integers(3, size=n_rows) if kind == "equal" else X.index % 3})
    if kind == "dated":
        X["at"] = pd.date_range("2024", periods=n_rows, freq="h")
    return X, X.a.to_numpy() + level


def serve(model, X, y, delay=0, before=lambda model, row: model, returned=dict, due=None):
    """The RMSE and the 90% interval's coverage, once the model has settled."""
    rows, answers = X.to_dict("records"), []
    due = np.arange(len(y)) + delay if due is None else due
    labels = sorted(range(len(y)), key=due.__getitem__, reverse=True)
    for row, x in enumerate(rows):
        model = before(model, row)
        answers.append([model.predict_one(x), *model.predict_interval_one(x)])
        while labels and due[labels[-1]] <= row:
            model.learn_one(returned(rows[labels[-1]]), y[labels.pop()])
    (mean, lower, upper), y = np.transpose(answers[SETTLED:]), y[SETTLED:]
    return np.sqrt(np.mean((mean - y) ** 2)), np.mean((lower <= y) & (y <= upper))


@functools.cache
def plain(model_class, kind, delay):
    return serve(model_class(), *wandering(kind), delay)


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize(
    ("model_class", "kind"),
    [
        *((Regressor, kind) for kind in ("unique", "dated", "equal", "cycle")),
        (NGnetRegressor, "unique"),
    ],
)
def test_any_mix_of_questions_and_labels_is_as_good_as_the_plain_loop(model_class, kind, delay):
    (X, y), random = wandering(kind), np.random.default_rng(delay)
    rows = X.to_dict("records")

    def meddle(model, row):
        choice, later = random.random(), np.minimum(row + random.integers(1, 50, 4), len(y) - 1)
        if choice < 0.05:
            model.predict_one(rows[later[0]])
        elif choice < 0.1:
            model.predict_interval_one(rows[row], 0.5)
        elif choice < 0.12:
            model.predict_many(X.iloc[later])
        return pickle.loads(pickle.dumps(model)) if choice > 0.998 else model

    due = np.arange(len(y)) + delay + random.integers(-delay // 6, delay // 6 + 1, len(y))
    due[random.random(len(y)) < 0.03] = len(y)  # these are lost
    error, coverage = serve(model_class(), X, y, before=meddle, due=due)
    plain_error, plain_coverage = plain(model_class, kind, delay)
    assert error < 1.1 * plain_error
    assert coverage == pytest.approx(plain_coverage, abs=0.06)
    assert plain_coverage > 0.8


def test_questions_change_nothing_that_is_learned_from_prompt_labels():
    (X, y), models = wandering(n_rows=400), [Regressor(), Regressor()]
    for row, x in enumerate(X.to_dict("records")):
        models[0].predict_interval_many(X[row:][:20])
        for model in models:
            model.predict_one(x)
            model.learn_one(x, y[row])
    asked, unasked = (model.predict_many(X, level=False) for model in models)
    np.testing.assert_array_equal(asked, unasked)


@pytest.mark.parametrize(
    "returned",
    [lambda x: {name: round(value, 2) for name, value in x.items()}, lambda x: {**x, "is": "done"}],
    ids=["rounded", "with another field"],
)
def test_rows_that_come_back_altered_find_their_questions(returned):
    model = Regressor()
    coverage = serve(model, *wandering(), 30, returned=returned)[1]
    assert coverage == pytest.approx(plain(Regressor, "unique", 30)[1], abs=0.04)
    assert model.health["label_delay"] == pytest.approx(30, abs=2)


def test_labels_that_find_no_question_are_counted_and_not_taken_as_prompt():
    model, random = Regressor(), np.random.default_rng(0)
    _, coverage = serve(
        model, *wandering(), 30, returned=lambda x: x | {"b": random.uniform(-1, 1)}
    )
    assert coverage > 0.87
    assert model.health["unmatched"] > 0.9 * model.health["labels"]
    assert model.health["error"] > 0.6  # one row ahead it is 0.35


def test_one_model_serves_an_hour_and_a_week_ahead():
    (X, y), model, hits = wandering("dated", n_rows=5000), Regressor(), {168: [], 0: []}
    rows = X.to_dict("records")
    for row in range(len(rows) - 168):
        for ahead, own in hits.items():
            lower, upper = model.predict_interval_one(rows[row + ahead])
            own.append(lower <= y[row + ahead] <= upper)
        model.learn_one(rows[row], y[row])
    assert [np.mean(own[1000:]) for own in hits.values()] == pytest.approx([0.9, 0.9], abs=0.03)
    assert model.health["waiting"] == pytest.approx(168, abs=10)


@pytest.mark.parametrize("kind", ["unique", "dated"])
def test_the_level_fades_once_learning_stops_and_a_repeated_question_keeps_its_answer(kind):
    (X, y), model = wandering(kind), Regressor()
    model.learn_many(X[:1500], y[:1500] + 2 * (np.arange(1500) > 1495))
    later = model.predict_many(X[1500:]).to_numpy()
    levels = later - model.predict_many(X[1500:], level=False).to_numpy()
    assert abs(levels[0]) > 0.5
    assert not levels[1:].any()
    np.testing.assert_array_equal(model.predict_many(X[:1499:-1]), later[::-1])
    widths = np.subtract(*model.predict_interval_many(X[1500:])[::-1]).to_numpy()
    assert np.median(widths) > 1.5 * widths[0]


def test_a_row_from_the_past_gets_no_level():
    (X, y), model = wandering("dated"), Regressor()
    model.learn_many(X, y)
    x = X.iloc[-10].to_dict()
    assert model.predict_one(x) == model.predict_one(x, level=False)


@pytest.mark.parametrize(
    ("model_class", "kind"), [(Regressor, "unique"), (Regressor, "dated"), (RBFRegressor, "unique")]
)
def test_a_fit_is_ready_for_every_horizon(model_class, kind):
    hits, gains = [], []
    for seed in range(4):
        X, y = wandering(kind, seed=seed)
        model = model_class().fit(X[:2000], y[:2000])
        lower, upper = model.predict_interval_many(X[2000:])
        hits.append(np.mean((lower <= y[2000:]) & (y[2000:] <= upper)))
        gains.append((upper - lower).iloc[0] / np.median(upper - lower))
    assert np.mean(hits) == pytest.approx(0.9, abs=0.06)
    assert np.mean(gains) < 0.65


@pytest.mark.parametrize("order", ["by time", "by series", "newest first"])
def test_the_order_of_a_history_costs_nothing_inside_its_period(order):
    X, y = wandering("dated", memory=0.99)
    X, is_test = X.assign(shop=np.where(X.index % 2, "p", "q")), X.index % 5 == 0
    known = X[~is_test]
    orders = {"by time": known, "by series": known.sort_values("shop", kind="stable")}
    errors = [
        np.std(Regressor().fit(rows, y[rows.index]).predict_many(X[is_test]) - y[is_test])
        for rows in (orders.get(order, known[::-1]), known.sample(frac=1, random_state=0))
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("model_class", [Regressor, Classifier])
def test_undated_rows_held_out_at_random_get_no_level_but_for_the_first_few(model_class):
    X, y = wandering(memory=0.999)
    y, is_test = y > np.median(y) if model_class is Classifier else y, X.index % 5 == 0
    model = model_class().fit(X[~is_test], y[~is_test])
    ask = getattr(model, "predict_proba_many", model.predict_many)
    levelled, plain = (np.asarray(ask(X[is_test], level=level)) for level in (True, False))
    assert np.any(levelled[0] != plain[0])
    np.testing.assert_array_equal(levelled[15:], plain[15:])


def test_rows_sorted_by_a_feature_are_no_history():
    x = np.linspace(0, 10, 3000)[:, None]
    noise = np.random.default_rng(0).normal(0, 0.001, 3000)
    model = Regressor().fit(x, np.sin(2 * x[:, 0]) + (x[:, 0] > 5) + noise)
    lower, upper = model.predict_interval_many(x[::15])
    assert np.median(upper - lower) < 0.02


@pytest.mark.parametrize("route", ["fit", "learn_many"])
def test_a_row_behind_a_sorted_feature_gets_no_level(route):
    X, model = pd.DataFrame({"area": range(20, 220), "town": ["Oslo", "Bergen"] * 100}), Regressor()
    getattr(model, route)(X, 6 * X.area + 100 * (X.town == "Oslo"))
    x = {"area": 50, "town": "Oslo"}
    assert model.predict_one(x) == model.predict_one(x, level=False)


def error_of(model, rows, y):
    errors = []
    for x, label in zip(rows, y.tolist(), strict=True):
        is_class = isinstance(label, bool)
        answer = model.predict_proba_one(x).get(True, 0.5) if is_class else model.predict_one(x)
        errors.append((answer or 0.0) - label)
        model.learn_one(x, label)
    return np.sqrt(np.mean(np.square(errors[500:])))


WRAPPERS = {
    "scaler": lambda new: preprocessing.StandardScaler() | new(),
    "target scaler": lambda new: preprocessing.TargetStandardScaler(new()),
    "clipper": lambda new: preprocessing.PredClipper(new(), -9, 9),
    "bagging": lambda new: ensemble.BaggingRegressor(new(), 2, seed=0),
    "hedge": lambda new: ensemble.EWARegressor([new(), new()], learning_rate=0.01),
    "greedy": lambda new: model_selection.GreedyRegressor([new(), new()]),
    "classes: ADWIN bagging": lambda new: ensemble.ADWINBaggingClassifier(new(), 2, seed=0),
    "classes: leveraging": lambda new: ensemble.LeveragingBaggingClassifier(new(), 2, 1, seed=0),
    "classes: AdaBoost": lambda new: ensemble.AdaBoostClassifier(new(), 2, seed=0),
    "classes: stacking": lambda new: ensemble.StackingClassifier([new(), new()], new()),
    "classes: one against the rest": lambda new: multiclass.OneVsRestClassifier(new()),
}


@pytest.mark.parametrize("kind", ["unique", "equal"])
@pytest.mark.parametrize("name", WRAPPERS)
def test_river_s_wrappers_may_ask_as_they_like(name, kind):
    X, y = wandering(kind, memory=0.98, n_rows=1200)
    model_class, y = (Classifier, y > X.a.to_numpy()) if "classes" in name else (Regressor, y)
    errors = [
        error_of(
            WRAPPERS[name](functools.partial(model_class, late_labels=late)),
            X.to_dict("records"),
            y,
        )
        for late in (True, False)
    ]
    assert errors[0] < 1.15 * errors[1]

import doctest
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, stream
from scipy.interpolate import RBFInterpolator
from sklearn.datasets import load_linnerud

import streamrbf
from streamrbf import Interpolator, MultiInterpolator
from streamrbf.estimators import interpolator
from tests.naive import patches, rbf
from tests.support import damage


def uniform(n, n_axes=2, seed=0):
    return np.random.default_rng(seed).random((n, n_axes))


def noise(n):
    return np.random.default_rng(9).normal(size=n)


def wave(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, -1]) + X.sum(axis=1)


def plane(X):
    return 1 + X @ np.arange(2, 2 + X.shape[1])


def error(model, X, truth=wave):
    return np.sqrt(np.mean((model.predict_many(X) - truth(X)) ** 2))


def one_by_one(model, X, y, asks=False):
    for point, value in zip(X.tolist(), y, strict=True):
        model.learn_one(dict(enumerate(point)), value)
        if asks:
            model.predict_one(dict(enumerate(point)))
    return model


X, NEW = uniform(3000), uniform(300, seed=1)
LINES = np.arange(3000) % 15 / 14
SIDE = np.linspace(0, 1, 50)
# Each with the error that it may have at new points all over the square.
LAYOUTS = {
    "uniform": (X, 3e-4),
    "clusters": (uniform(100)[np.arange(3000) % 100] + 0.004 * noise((3000, 2)), 0.03),
    "speck": (np.r_[X[:1500], 0.5 + 1e-8 * X[1500:]], 1e-3),
    "tracks": (np.c_[X[:, 0], LINES], 2e-3),
    "curved tracks": (np.c_[X[:, 0], LINES + 0.01 * np.sin(20 * X[:, 0] + 40 * LINES)], 2e-3),
    "grid": (np.stack(np.meshgrid(SIDE, SIDE), axis=-1).reshape(-1, 2), 2e-4),
    "hole": (X[np.hypot(*(X - 0.5).T) > 0.2], 0.015),
    "outlier": (np.r_[X, [[1e5, -1e5]]], 3e-4),
}


@pytest.mark.parametrize("layout", LAYOUTS)
class TestLayouts:
    def test_it_is_accurate_between_the_points(self, layout):
        points, most = LAYOUTS[layout]
        assert error(Interpolator().fit(points, wave(points)), NEW) < most

    def test_it_passes_through_any_values(self, layout):
        points, y = LAYOUTS[layout][0], noise(len(LAYOUTS[layout][0]))
        assert Interpolator().fit(points, y).predict_many(points) == pytest.approx(y, abs=1e-9)

    def test_a_plane_is_reproduced_inside_and_out(self, layout):
        points, new = LAYOUTS[layout][0], np.r_[NEW, 8 * NEW - 4]
        model = Interpolator().fit(points, plane(points))
        assert model.predict_many(new) == pytest.approx(plane(new), abs=1e-6)

    def test_adding_points_gives_the_function_of_a_fit(self, layout):
        points = LAYOUTS[layout][0][-900:]
        model = Interpolator().fit(points[:700], wave(points[:700]))
        one_by_one(model, points[700:], wave(points[700:]), asks=True)
        fitted = Interpolator().fit(points, wave(points))
        assert np.array_equal(model.predict_many(3 * NEW - 1), fitted.predict_many(3 * NEW - 1))


@pytest.mark.parametrize("transfer", ["cubic", "thin_plate"])
def test_it_matches_the_equations(transfer):
    points = np.r_[[[0, 0], [1, 1]], X[:600], 0.5 + 0.05 * X[600:900]]
    expected = patches.interpolate(points, wave(points), NEW, transfer)
    model = Interpolator(transfer).fit(points, wave(points))
    assert model.predict_many(NEW) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("ridge", [0, 0.01])
@pytest.mark.parametrize(
    ("transfer", "kernel"),
    [("cubic", "cubic"), ("thin_plate", "thin_plate_spline"), ("identity", "linear")],
)
def test_a_few_hundred_points_agree_with_scipy(transfer, kernel, ridge):
    points, y, new, w = 50 * X[:500], noise(500), 50 * NEW, 0.5 + X[500:1000, 0]
    expected = RBFInterpolator(points, y, kernel=kernel, degree=1, smoothing=ridge / w)(new)
    model = Interpolator(transfer, ridge).fit(points, y, w)
    assert model.predict_many(new) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n", [200, 1000])
@pytest.mark.parametrize("transfer", rbf.TRANSFERS)
def test_every_transfer_interpolates_and_has_its_gradient(transfer, n):
    model = Interpolator(transfer).fit(X[:n], wave(X[:n]))
    assert model.predict_many(X[:n]) == pytest.approx(wave(X[:n]), abs=1e-8)
    assert error(model, NEW) < 0.1
    new = np.r_[NEW, 4 * NEW - 1.5]
    rises = [model.predict_many(new + h) - model.predict_many(new - h) for h in 1e-6 * np.eye(2)]
    assert model.gradient_many(new) == pytest.approx(np.transpose(rises) / 2e-6, abs=2e-3)


def test_the_gradient_is_continuous_across_patches_and_out_of_the_data():
    model = Interpolator().fit(X[:1000], noise(1000))

    def largest_jump(n):
        path = np.linspace([-1.5, -1.2], [2.5, 2.1], n)
        return np.abs(np.diff(model.gradient_many(path), axis=0)).max()

    assert largest_jump(160_000) < 0.3 * largest_jump(40_000)


@pytest.mark.parametrize(("n_axes", "most"), [(1, 1e-6), (3, 0.005), (6, 0.15)])
def test_other_dimensions(n_axes, most):
    points = uniform(2000, n_axes)
    model = Interpolator().fit(points, wave(points))
    assert error(model, points) < 1e-12
    assert error(model, uniform(300, n_axes, seed=1)) < most


@pytest.mark.parametrize("jitter", [0, 1e-5, 1e-3])
def test_noise_on_tracks_does_not_swing_the_surface_between_them(jitter):
    points = np.c_[X[:, 0], LINES + jitter * noise(3000)[::-1]]
    assert error(Interpolator().fit(points, wave(points) + 0.1 * noise(3000)), NEW) < 0.3


@pytest.mark.parametrize("n", [300, 2000])
def test_points_that_span_many_decades(n):
    x, new = np.logspace(-6, 6, n)[:, None], 10 ** (11 * NEW[:, :1] - 5.5)
    model = Interpolator().fit(x, np.log(x[:, 0]))
    assert model.predict_many(x) == pytest.approx(np.log(x[:, 0]), abs=1e-8)
    assert model.predict_many(new) == pytest.approx(np.log(new[:, 0]), abs=1e-4)


@pytest.mark.parametrize("n", [50, 2000])
@pytest.mark.parametrize("direction", [(1, 0), (1, 2), (1, 2, -1)])
def test_points_on_a_line(direction, n):
    t, new = np.linspace(0, 1, n), NEW[:, 0]
    model = Interpolator().fit(7 + np.outer(t, direction), np.sin(5 * t))
    on_line = model.predict_many(7 + np.outer(new, direction))
    assert on_line == pytest.approx(np.sin(5 * new), abs=1e-3)
    assert np.abs(model.predict_many(7 + uniform(300, len(direction)))).max() < 5


@pytest.mark.parametrize("layout", ["uniform", "grid"])
@pytest.mark.parametrize(
    ("scale", "shift"),
    [((1e6, 1e-3), 0), ((1, 30), 0), ((1e14, 1), (1.7e18, 0)), (1, 5e8), (1e-40, 0), (1e60, 0)],
)
def test_units_and_origins_do_not_matter(layout, scale, shift):
    points, most = LAYOUTS[layout]
    for model in (Interpolator().fit(points * scale + shift, wave(points)), Interpolator()):
        if not model.n_rows:
            one_by_one(model, points * scale + shift, wave(points))
        assert np.std(model.predict_many(NEW * scale + shift) - wave(NEW)) < most
        slopes = model.gradient_one(dict(enumerate(np.full(2, 0.5) * scale + shift)))
        assert slopes[0] * np.ravel(scale)[0] == pytest.approx(5.759, abs=0.02)


def test_a_long_strip_keeps_its_own_units():
    def ripples(X):
        return np.sin(4 * X[:, 0]) * np.cos(4 * X[:, 1])

    strip = np.array([30, 1])
    assert error(Interpolator().fit(X * strip, ripples(X * strip)), NEW * strip, ripples) < 0.01


@pytest.mark.parametrize("n", [1, 100, 1000])
def test_equal_points_are_averaged_by_weight(n):
    model = Interpolator().fit(np.r_[X[:n], X[:n]], np.repeat([1.0, 4.0], n), np.repeat([2, 1], n))
    assert (model.n_points, model.n_rows) == (n, 2 * n)
    model.learn_one(dict(enumerate(np.nextafter(X[0], 2))), 6.0)
    assert model.predict_many(X[:n]) == pytest.approx([3.0] + [2.0] * (n - 1))


@pytest.mark.parametrize("n", [20, 3000])
def test_far_from_the_points_it_levels_off(n):
    y = wave(X[:n]) + 0.2 * noise(n)
    model = Interpolator().fit(X[:n], y)
    far = np.concatenate([(NEW - 0.5) * size for size in (4, 10, 1e3, 1e20, 1e308)])
    assert np.abs(model.predict_many(far) - y.mean()).max() < 3 * np.ptp(y)
    assert np.isfinite(model.gradient_many(far)).all()


@pytest.mark.parametrize("n", [300, 3000])
def test_auto_smooths_noise_and_leaves_clean_values(n):
    noisy, exact = wave(X[:n]) + 0.2 * noise(n), Interpolator().fit(X[:n], wave(X[:n]))
    assert error(Interpolator(ridge="auto").fit(X[:n], noisy), NEW) < 0.09
    assert error(Interpolator(ridge="auto").fit(X[:n], wave(X[:n])), NEW) < 1.2 * error(exact, NEW)


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_a_new_point_touches_few_patches_however_many_there_are(order):
    points = uniform(30_100)
    points = points if order == "random" else points[np.argsort(points[:, 0])]
    for n in (2000, 30_000):
        model, touched = Interpolator().fit(points[:n], wave(points[:n])), []
        for point in points[n : n + 100, None]:
            model.learn_many(point, wave(point))
            touched.append(model._interpolant.patches.n_stale)
            assert model.predict_many(point) == pytest.approx(wave(point))
            model._interpolant.solved()
        assert np.mean(touched) < 15


def test_threads_give_the_same_bits():
    points, answers = uniform(10_000), []
    for count in (1, 3):
        streamrbf.set_threads(count)
        answers.append(Interpolator().fit(points, wave(points)).predict_many(points[::-1] + 0.01))
    streamrbf.set_threads(None)
    assert np.array_equal(*answers)


def test_past_max_size_it_refuses_and_forgets_nothing():
    points, model = uniform(20_000), Interpolator(max_size=1).fit(X, wave(X))
    before = model.predict_many(NEW)
    for learn in (model.learn_many, model.fit):
        with pytest.raises(ValueError, match="max_size=1 MiB"):
            learn(points, noise(20_000))
        assert np.array_equal(model.predict_many(NEW), before)
    with pytest.raises(ValueError, match="max_size"):
        one_by_one(model, points[3000:], wave(points[3000:]))
    assert 0.9 * 2**20 < model._raw_memory_usage <= 2**20
    assert error(pickle.loads(pickle.dumps(model)), points[: model.n_points]) < 1e-12
    model.max_size = 4
    model.learn_many(points, wave(points))
    assert model.n_points == 20_000


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"a": 0.5}, 1, "'b' is missing"),
        ({"a": 0.5, "b": None}, 1, "'b' is missing"),
        ({"a": np.nan, "b": 0.5}, 1, "'a' is missing"),
        ({"a": 0.5, "b": np.inf}, 1, "'b' is infinite"),
        ({"a": 0.5, "b": 1e80}, 1, "'b' is beyond"),
        ({"a": 0.5, "b": "high"}, 1, "'b' must be numeric"),
        ({"a": 0.5, "b": 0.5, "c": 1}, 1, "'c' is new"),
        ({"a": 0.5, "b": 0.5}, np.nan, "'y' is missing"),
    ],
)
def test_bad_rows_are_refused_by_name(x, y, message):
    model = Interpolator().fit(pd.DataFrame(X[:9], columns=["a", "b"]), noise(9))
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_one(x, y)
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_many(pd.DataFrame([x]), [y])
    assert pickle.dumps(model) == before


def test_questions_need_every_coordinate():
    model = Interpolator().fit(X[:9], noise(9))
    with pytest.raises(ValueError, match="coordinate 1 is missing"):
        model.predict_one({0: 0.5})
    with pytest.raises(ValueError, match="coordinate 0 is missing in row 1"):
        model.predict_many([[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="3 columns"):
        model.gradient_many(np.zeros((2, 3)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_go_by_name(frame):
    targets = frame({"v": plane(X), "u": wave(X)})
    model = MultiInterpolator().fit(frame({"north": X[:, 0], "east": X[:, 1]}), targets)
    new = frame({"note": ["text"] * 300, "east": NEW[:, 1], "north": NEW[:, 0]})
    answers, slopes = model.predict_many(new), model.gradient_many(new)["v"]
    assert list(answers.columns) == ["v", "u"] and list(slopes.columns) == ["north", "east"]
    alone = Interpolator().fit(X, wave(X)).predict_many(NEW)
    assert answers["u"].to_numpy() == pytest.approx(alone, abs=1e-3)
    assert slopes.to_numpy() == pytest.approx(np.tile([2, 3], (300, 1)))
    assert model.gradient_one({"east": 0, "north": 1})["v"] == pytest.approx(
        {"north": 2, "east": 3}
    )


@pytest.mark.parametrize("n", [0, 100, 700])
def test_a_stored_model_carries_on_with_the_same_bits(n, tmp_path):
    points, y = X[:1500] * [1, 100], wave(X[:1500]) + 0.1 * noise(1500)
    model = Interpolator()
    model.learn_many(points[:n], pd.Series(y[:n], name="depth"))
    model.save(tmp_path / "model")
    copies = [model, streamrbf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    answers = [one_by_one(c, points[n:], y[n:]).predict_many(NEW * 200).tolist() for c in copies]
    assert answers[0] == answers[1] == answers[2]
    assert copies[1].target_name == ("depth" if n else None)


def test_a_damaged_model_is_refused_or_usable():
    state, refused = Interpolator().fit(X[:600], noise(600)).__getstate__(), set()
    for name, array in state["arrays"].items():
        for changed in damage(array):
            copy = object.__new__(Interpolator)
            try:
                copy.__setstate__({**state, "arrays": {**state["arrays"], name: changed}})
            except ValueError:
                refused.add(name)
            else:
                assert np.isfinite(copy.predict_many(NEW)).all()
    assert refused == set(state["arrays"])


@pytest.mark.parametrize("kind", [Interpolator, MultiInterpolator])
def test_rivers_checks(kind):
    model = kind()
    checks.check_estimator(model)
    for check in checks.yield_checks(model) if kind is MultiInterpolator else ():
        if "dataset" in getattr(check, "keywords", ()) and not re.search(
            "ing_features|memory", check.__name__
        ):
            check.func(model.clone(), list(stream.iter_sklearn_dataset(load_linnerud())))


def test_the_examples_in_docstrings():
    assert doctest.testmod(interpolator) == (0, 9)

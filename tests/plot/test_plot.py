"""Plots are checked by reading back what they put on the axes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import streamrbf
from streamrbf import plot


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def surface():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"weak": rng.uniform(-2, 2, 300), "strong": rng.uniform(-2, 2, 300)})
    y = (np.sin(2 * X.strong) + 0.1 * X.weak + rng.normal(0, 0.05, 300)).rename("z")
    return streamrbf.NGnetRegressor(n_units=6).fit(X, y), X, y


def test_fit_slices_along_the_strongest_feature(surface, ax):
    model, X, y = surface
    plot.fit(model, X, y, coverage=0.8, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("strong", "z")
    along, curve = ax.lines[0].get_data()
    at_slice = pd.DataFrame({"strong": along, "weak": X.weak.median()})
    assert curve == pytest.approx(model.predict_many(at_slice).to_numpy())

    dots, band = ax.collections
    lower, upper = model.predict_interval_many(at_slice, 0.8)
    heights = band.get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((lower.min(), upper.max()))
    above_curve = dots.get_offsets()[:, 1] - model.predict_many(X.assign(weak=X.weak.median()))
    assert np.asarray(above_curve) == pytest.approx((y - model.predict_many(X)).to_numpy())


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_residuals_pass_over_rows_without_a_target(surface, ax, kind):
    model, X, y = surface
    plot.residuals(model, kind(X.to_dict("list")), y.where(y.index >= 10), ax=ax)
    predicted = model.predict_many(X)
    expected = np.column_stack([predicted, y - predicted])[10:]
    assert np.asarray(ax.collections[0].get_offsets()) == pytest.approx(expected)


def test_a_unit_is_outlined_at_one_deviation(surface, ax):
    model, X, _ = surface
    units = model.units
    plot.units(model, X, features=units.features, ax=ax)
    centers, *outlines = (line.get_xydata() for line in ax.lines)
    assert centers == pytest.approx(units.centers)
    for outline, center, covariance in zip(outlines, centers, units.covariances, strict=True):
        offsets = outline - center
        assert (offsets @ np.linalg.inv(covariance) * offsets).sum(1) == pytest.approx(1)


@pytest.mark.parametrize("n_centers", [5, 30])
def test_a_centre_is_outlined_at_one_width(surface, ax, n_centers):
    _, X, y = surface
    model = streamrbf.RBFRegressor(centers="random", n_centers=n_centers, width=0.7).fit(X, y)
    plot.units(model, X, ax=ax)
    centers, outline = (line.get_xydata() for line in ax.lines[:2])
    distances = np.linalg.norm(outline[:, None] - centers, axis=2)
    assert len(centers) == n_centers
    assert np.isclose(distances, 0.7).all(axis=0).sum() == 1


def test_the_learning_curve_is_the_error_of_an_untrained_copy(surface, ax):
    model, X, y = surface
    plot.learning_curve(model, X, y, ax=ax)
    copy, errors = model.clone(), []
    for x, target in zip(X.to_dict("records"), y, strict=True):
        errors.append(abs(target - copy.predict_one(x, level=False)))
        copy.learn_one(x, target)
    assert ax.lines[-1].get_xydata()[-1] == pytest.approx([299, np.mean(errors[-29:])])


@pytest.mark.parametrize(
    "build",
    [
        lambda: streamrbf.MultiNGnetRegressor(),
        lambda: streamrbf.MultiKernelRegressor(
            coupling="divergence_free", axes={"x": "v", "y": "u"}
        ),
    ],
    ids=["by name", "by axes"],
)
def test_a_field_pairs_targets_with_features(surface, ax, build):
    model, X = build(), surface[1].set_axis(["y", "x"], axis=1)
    across, up = ("v", "u") if hasattr(model, "axes") else ("u", "v")
    Y = pd.DataFrame({up: X.x, across: -X.y})
    plot.field(model.fit(X, Y), X, Y, ax=ax)
    for arrows in ax.collections:
        assert np.median(np.hypot(arrows.U + arrows.Y, arrows.V - arrows.X)) < 0.1
    assert len(ax.collections) == 2


def test_an_overview_of_arrays_leaves_the_model_alone(surface):
    X, y = surface[1].to_numpy()[:, 1:], surface[2].to_numpy()
    model = streamrbf.NGnetRegressor().fit(X, y)
    before = pickle.dumps(model)
    assert len(plot.overview(model, X, y, figure=Figure()).axes) == 4
    assert pickle.dumps(model) == before


def test_names_are_not_taken_as_mathematics(surface, ax):
    X, y = surface[1].set_axis(["a", r"$\oops$"], axis=1), surface[2]
    plot.fit(streamrbf.NGnetRegressor().fit(X, y), X, y, ax=ax).figure.draw_without_rendering()
    assert ax.get_xlabel() == r"\$\oops\$"


def test_mistakes_are_named(surface, ax):
    model, X, y = surface
    with pytest.raises(ValueError, match="nothing to draw"):
        plot.fit(model.clone(), X, y, ax=ax)
    with pytest.raises(ValueError, match=r"X lacks \['weak'\]"):
        plot.fit(model, X[["strong"]], y, ax=ax)
    with pytest.raises(ValueError, match="X has 300 rows, but y has 5"):
        plot.fit(model, X, y[:5], ax=ax)
    with pytest.raises(ValueError, match="no numeric feature 'other'"):
        plot.fit(model, X, y, feature="other", ax=ax)
    with pytest.raises(TypeError, match="feature 'weak' must be numeric, but holds 'big'"):
        plot.fit(model, X.assign(weak="big"), y, ax=ax)
    with pytest.raises(ValueError, match="target 'z' is infinite"):
        plot.fit(model, X, y * np.inf, ax=ax)


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=700, freq="h")})
    X["shop"], X["price"] = rng.choice(["x", "$y$", None], 700), rng.uniform(0, 1, 700)
    y = (5 * (X.shop == "x") + 2 * X.price + rng.normal(0, 0.1, 700)).astype(float)
    model = streamrbf.Regressor()
    model.learn_many(X, y)
    return model, X, y


def test_importances_are_bars(shops, ax):
    plot.importances(shops[0], ax=ax).figure.draw_without_rendering()
    bars = zip(ax.get_yticklabels(), ax.patches, strict=True)
    assert {name.get_text(): bar.get_width() for name, bar in bars} == shops[0].importances


@pytest.mark.parametrize(("feature", "rise"), [(None, 5), ("price", 2), ("time", 0)])
def test_an_effect_is_drawn_along_any_kind_of_feature(shops, ax, feature, rise):
    model, X, _ = shops
    plot.effect(model, X, feature, ax=ax).figure.draw_without_rendering()
    assert ax.get_xlabel() == (feature or "shop")
    assert np.ptp(ax.lines[-1].get_ydata()) == pytest.approx(rise, abs=0.4)


def test_a_default_model_has_an_overview_of_raw_rows(shops, ax):
    titles = [panel.get_title("left") for panel in plot.overview(*shops, figure=Figure()).axes]
    assert titles[1] == "Importances"
    with pytest.raises(ValueError, match="no one set of units"):
        plot.units(*shops[:2], ax=ax)


def test_a_stream_shows_its_surprises_and_changes(ax):
    rng, model = np.random.default_rng(0), streamrbf.Regressor()
    X = pd.DataFrame(rng.uniform(-1, 1, (2300, 2)), columns=["a", "b"])
    y = (X.a + X.b + 3).where(X.index < 2000, -X.a - X.b) + rng.normal(0, 0.1, 2300)
    y[300] = 9.0
    model.learn_many(X[:50], y[:50])
    plot.stream(model, X, y, ax=ax)
    copy, (predictions, surprises, *changes) = model.clone(), ax.lines
    copy.learn_many(X[:-1], y[:-1])
    assert predictions.get_ydata()[-1] == copy.predict_many(X[-1:]).item()
    assert {300, 2000} <= set(surprises.get_xdata())
    assert [line.get_xdata()[0] + 1 for line in changes] == copy.changes != []


def test_an_interpolator_is_drawn_through_its_points(surface, ax):
    _, X, y = surface
    model = streamrbf.Interpolator().fit(X, y)
    plot.fit(model, X, y, feature="strong", ax=ax)
    along, curve = ax.lines[0].get_data()
    at_slice = pd.DataFrame({"strong": along, "weak": X.weak.median()})
    assert curve == pytest.approx(model.predict_many(at_slice).to_numpy())
    [dots] = ax.collections
    on_curve = model.predict_many(X.assign(weak=X.weak.median())).to_numpy()
    assert np.asarray(dots.get_offsets()[:, 1]) == pytest.approx(on_curve)
    assert len(plot.overview(model, X[:30], y[:30], figure=Figure()).axes) == 4
    with pytest.raises(ValueError, match="no intervals"):
        plot.stream(model, X, y)

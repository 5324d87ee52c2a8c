import pytest
from matplotlib.figure import Figure

from streamrbf import AnomalyDetector, Forecaster, Regressor, plot
from tests.learners.novelty.streams import noise, shops


def draw(X, model=None, **options):
    return plot.anomalies(model or AnomalyDetector(), X, ax=Figure().add_subplot(), **options)


def test_the_number_behind_the_alarms_is_drawn_with_them():
    X = noise(400)
    X.loc[300, "b"] = 20
    ax = draw(X)
    values, unusual, alarm = ax.lines
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("row", "b")
    assert values.get_ydata().tolist() == X.b.tolist()
    assert 300 in unusual.get_xdata() and alarm.get_xdata()[0] == 300


def test_dates_go_along_and_the_score_stands_in_for_numbers():
    ax = draw(shops(50)[["time", "town"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time", "anomaly score")
    assert (ax.lines[0].get_xdata() == shops(50).time).all()


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="town"):
        draw(shops(20), feature="town")
    with pytest.raises(ValueError, match="no rows"):
        draw(shops(20)[:0])
    with pytest.raises(TypeError, match="not a Regressor"):
        draw(shops(20), Regressor())


@pytest.mark.parametrize(
    ("kind", "own"), [(AnomalyDetector, "anomalies"), (Forecaster, "forecast")]
)
def test_the_plots_of_a_regressor_point_to_the_model_s_own(kind, own):
    X = noise(20)
    for name, data in (
        ("importances", ()),
        ("effect", (X,)),
        ("fit", (X, X.a)),
        ("stream", (X, X.a)),
    ):
        with pytest.raises(TypeError, match=f"use plot.{own}"):
            getattr(plot, name)(kind(), *data)

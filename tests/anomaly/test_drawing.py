import pytest
from matplotlib.figure import Figure

from streamrbf import AnomalyDetector, Regressor, plot
from tests.anomaly.streams import noise, shops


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

"""A stream with an `AnomalyDetector`'s alarms."""

from collections import deque
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamrbf.estimators.anomaly import Verdict
from streamrbf.inputs import frames
from streamrbf.inputs.columns import feature_of
from streamrbf.inputs.kinds import is_date
from streamrbf.plot._data import check_among
from streamrbf.plot._style import ACCENT, DATA, finish, label, mark, start

MOST_ROWS = 50_000
UNUSUAL = 0.999


def anomalies(
    model: Any, X: Any, *, feature: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Stream the rows through an untrained copy of a detector, and draw the last 50,000.

    A line marks each alarm, and rows that score over 0.999 are ringed. `feature` is the number to
    draw: by default, the one that has most to do with the alarms.
    """
    if not hasattr(model, "alarms"):
        raise TypeError(f"plot.anomalies draws an AnomalyDetector, not a {type(model).__name__}")
    detector, verdicts = model.clone(), deque[Verdict](maxlen=MOST_ROWS)
    for x in frames.Batch(X).rows():
        verdicts.append(detector._judge(x))
        detector.learn_one(x)
    return draw(detector, verdicts, feature, ax)


def draw(
    model: Any, verdicts: Collection[Verdict], feature: Hashable | None, ax: Axes | None
) -> Axes:
    """Where there is no number, the score is drawn."""
    if not verdicts:
        raise ValueError("There are no rows to draw.")
    positions, rows, scores, blames = zip(*verdicts, strict=True)
    alarms = [index for index, blame in enumerate(blames) if blame is not None]
    numbers = [name for name in model.features if name in model._encoder.features.position]
    if feature is not None:
        check_among(feature, numbers, "numeric feature")
    elif numbers:
        feature = max(numbers, key=lambda name: sum(blames[i].get(name, 0) for i in alarms))

    cells, names = np.array([model._encoder.row(x) for x in rows]), model._encoder.features.names
    values = np.array(scores) if feature is None else cells[:, names.index(feature)]
    time, along = _times(names, cells) or ("row", np.array(positions))
    title = f"{len(alarms):,} alarm{'s' * (len(alarms) != 1)} in {len(rows):,} rows"
    ax = start(ax, title, label(time), "anomaly score" if feature is None else label(feature))
    ax.plot(along, values, ".-", color=DATA, linewidth=0.6, markersize=1)
    unusual, text = np.greater(scores, UNUSUAL), f"score over {UNUSUAL}"
    ax.plot(along[unusual], values[unusual], "o", color=ACCENT, mfc="none", ms=4, label=text)
    mark(ax, along[alarms], "alarm")
    return finish(ax)


def _times(names: Iterable[Hashable], cells: np.ndarray) -> tuple[Hashable, np.ndarray] | None:
    """The name and values of the first date that is in order, if any."""
    for name, seconds in zip(names, cells.T, strict=True):
        if is_date(name) and np.all(np.diff(seconds) >= 0):
            return feature_of(name), (1e6 * seconds).astype("datetime64[us]")
    return None

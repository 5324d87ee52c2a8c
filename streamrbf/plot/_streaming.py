"""Plots of an untrained copy of a model, as it streams the rows."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from streamrbf.plot._data import Data, Floats, Point, check_streams
from streamrbf.plot._style import ACCENT, DATA, MODEL, band, finish, label, mark, scatter, start

MOST_ROWS_STREAMED = 20_000
MOST_ROWS_STREAMED_EXACTLY = 1000
SURPRISE = 0.999  # one ordinary row in a thousand scores more


def _rows_to_stream(data: Data, target: Hashable) -> NDArray[np.intp]:
    keeps_every_row = getattr(data.model, "budget", 0) is None
    limit = MOST_ROWS_STREAMED_EXACTLY if keeps_every_row else MOST_ROWS_STREAMED
    return np.flatnonzero(~np.isnan(data.y[target]))[:limit]


def _teach(learner: Any, data: Data, rows: NDArray[np.intp]) -> Iterator[Point]:
    """Yield each row's features just before it is learned."""
    for row, x in zip(rows, data.points(rows), strict=True):
        yield x
        known = {name: values[row] for name, values in data.y.items() if not np.isnan(values[row])}
        learner.learn_one(x, known if data.has_several_targets else known.popitem()[1])


def stream(
    model: Any,
    X: Any,
    y: Any,
    *,
    target: Hashable | None = None,
    coverage: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Stream the first rows through an untrained copy, and draw its answer before each label.

    Labels that score over 0.999 are ringed, and a line marks each change that it detected.
    """
    check_streams(model)
    data = Data(model, X, y)
    target = data.target(target)
    rows = _rows_to_stream(data, target)
    truth, learner, drawn, scores, counts = data.y[target][rows], model.clone(), [], [], []
    for x, value in zip(_teach(learner, data, rows), truth, strict=True):
        answers = learner.predict_one(x), *learner.predict_interval_one(x, coverage)
        drawn.append(data.pick(answers, target) if learner.n_rows else np.full(3, np.nan))
        scores.append(learner.score_one(x, {target: value} if data.has_several_targets else value))
        counts.append(learner.n_rows)
    (predictions, lower, upper), surprising = np.transpose(drawn), np.greater(scores, SURPRISE)

    covered = np.mean((lower <= truth) & (truth <= upper))
    ax = start(ax, f"Stream: {covered:.0%} of labels in the interval", "row", label(target))
    scatter(ax, rows, truth, "labels")
    ax.plot(rows, predictions, color=MODEL, linewidth=1, label="prediction")
    ax.set_ylim(ax.get_ylim())  # A young model's wide interval must not shrink the data.
    band(ax, rows, lower, upper, coverage)
    ax.plot(rows[surprising], truth[surprising], "o", color=ACCENT, mfc="none", label="surprises")
    # `changes` counts the rows learned, which leaves out rejected labels.
    mark(ax, rows[np.searchsorted(counts, learner.changes) - 1], "changes")
    return finish(ax)


def learning_curve(
    model: Any, X: Any, y: Any, *, target: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Stream the first rows through an untrained copy, and draw its error before each is learned.

    The error is a mean over the latest tenth of the rows so far, and at least 20.
    """
    data = Data(model, X, y)
    target = data.target(target)
    rows, learner = _rows_to_stream(data, target), model.clone()
    predictions = [learner.predict_one(x, level=False) for x in _teach(learner, data, rows)]

    truth, n_learned = data.y[target][rows], np.arange(1, len(rows))
    curves = [
        (np.cumsum(truth)[:-1] / n_learned, DATA, "the mean so far"),
        (truth[:-1], ACCENT, "the last value"),
        (data.pick(predictions, target)[1:], MODEL, type(model).__name__),
    ]
    ax = start(
        ax, "Learning curve", "rows learned", f"recent mean absolute error of {label(target)}"
    )
    for predicted, color, name in curves:
        errors = _recent_mean(np.abs(truth[1:] - predicted))
        ax.plot(n_learned, errors, color=color, linewidth=2 if color == MODEL else 1, label=name)
    ax.set_ylim(bottom=0)
    if len(rows) > 100:  # Most learning comes early.
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    return finish(ax)


def _recent_mean(values: Floats) -> Floats:
    sums = np.concatenate([[0], np.cumsum(values)])
    ends = np.arange(1, len(sums))
    starts = np.maximum(0, ends - np.maximum(20, ends // 10))
    return (sums[ends] - sums[starts]) / (ends - starts)

"""The one place where commands score: the errors of a model beside those of baselines."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamrbf.cli.terminal import show_table

MOST_ROWS_UNSCORED = 1024


class Scores:
    """Adds up the errors of several predictors over batches of rows, in constant memory."""

    def __init__(self, *, classes: bool) -> None:
        self.are_classes = classes
        self._sums: dict[tuple[Hashable, str], Any] = defaultdict(float)
        self._origins: dict[Hashable, float] = {}  # keep the sums of squares from cancelling

    def add(self, target: Hashable, truth: Any, predictions: Mapping[str, Any]) -> None:
        """Judge each predictor's values, or its one value, in the rows that have a label."""
        truth = np.asarray(truth, object if self.are_classes else float)
        has_label = np.not_equal(truth, None) if self.are_classes else ~np.isnan(truth)  # type: ignore[call-overload]
        for name, guesses in predictions.items() if has_label.any() else ():
            if self.are_classes:
                terms = [(truth != np.asarray(guesses, object))[has_label]]
            else:
                errors = (truth - np.asarray(guesses, float))[has_label]
                y = truth[has_label] - self._origins.setdefault(target, truth[has_label][0])
                terms = [errors**2, np.abs(errors), y, y**2]
            self._sums[target, name] += np.array([has_label.sum(), *map(np.sum, terms)], float)

    def baselines(self, scope: str, usual: Any, last: Any) -> dict[str, Any]:
        """Name the guesses that need no model. `scope` says of which labels one is the usual."""
        words = ("commonest", "class") if self.are_classes else ("mean", "value")
        return {f"baseline: the {words[0]} {scope}": usual, f"baseline: the last {words[1]}": last}

    def drop_unless_worse(self, target: Hashable, name: str, *, than: str) -> None:
        sums = self._sums
        if (target, name) in sums and sums[target, name][1] <= sums[target, than][1]:
            del sums[target, name]

    def show(self, *, stderr: bool = False) -> None:
        header = ["share wrong"] if self.are_classes else ["RMSE", "MAE", "R²"]
        lines = [(*key, *self._figures(sums[1:] / sums[0])) for key, sums in self._sums.items()]
        if lines:
            show_table(["target", "model", *header], lines, stderr=stderr)

    def _figures(self, means: Any) -> list[object]:
        if self.are_classes:
            return list(means)
        squared, absolute, mean, mean_square = means
        variance = mean_square - mean**2
        return [squared**0.5, absolute, f"{1 - squared / variance: .4f}" if variance > 0 else ""]


def mean_error(truth: Any, guesses: Any, *, classes: bool = False) -> float:
    """The share of classes that are wrong, or the mean absolute error."""
    return float(
        np.mean(np.not_equal(truth, guesses) if classes else np.abs(np.subtract(truth, guesses)))
    )


def show_coverage(aim: float, bounded: Mapping[str, Any]) -> None:
    """Each target has its labels, its lower bounds and its upper bounds."""
    lines = []
    for target, columns in bounded.items():
        values = np.array(columns, float)
        truth, lower, upper = values[:, ~np.isnan(values[0])]
        if len(truth):
            covered = np.mean((lower <= truth) & (truth <= upper))
            lines.append((target, f"{100 * aim:g}%", f"{covered:.1%}", np.mean(upper - lower)))
    show_table(["target", "interval", "coverage", "mean width"], lines, stderr=False)


class Baselines:
    """Scores a target of a stream, beside the usual and the last of the labels learned so far."""

    def __init__(self, scores: Scores, target: Hashable, model_name: str) -> None:
        self._scores, self._target, self._model_name = scores, target, model_name
        self._counts = Counter[Hashable]() if scores.are_classes else None
        self._n_learned = 0
        self._usual: Any = 0.0
        self._last: Any = None
        self._judged: list[tuple[Any, ...]] = []

    def learn(self, label: Any) -> None:
        self._n_learned, self._last = self._n_learned + 1, label
        if self._counts is None:
            self._usual += (label - self._usual) / self._n_learned
        else:
            self._counts[label] += 1
            self._usual = max(label, self._usual, key=self._counts.__getitem__)

    def judge(self, label: Any, prediction: Any) -> None:
        if self._n_learned:
            self._judged.append((label, prediction, self._usual, self._last))
        if len(self._judged) == MOST_ROWS_UNSCORED:
            self.score()

    def score(self) -> None:
        if self._judged:
            truth, predictions, *simple = zip(*self._judged, strict=True)
            guesses = {self._model_name: predictions, **self._scores.baselines("so far", *simple)}
            self._scores.add(self._target, truth, guesses)
            self._judged.clear()

"""The one place where commands score: the errors of a model beside those of baselines."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamrbf.cli.terminal import show_table


class Scores:
    """Adds up the errors of several predictors over batches of rows, in constant memory."""

    def __init__(self, *, classes: bool) -> None:
        self._classes = classes
        self._sums: dict[tuple[Hashable, str], Any] = defaultdict(float)
        self._origins: dict[Hashable, float] = {}  # keep the sums of squares from cancelling

    def add(self, target: Hashable, truth: Any, predictions: Mapping[str, Any]) -> None:
        """Judge each predictor's values, or its one value, in the rows that have a label."""
        truth = np.asarray(truth, object if self._classes else float)
        has_label = np.not_equal(truth, None) if self._classes else ~np.isnan(truth)  # type: ignore[call-overload]
        for name, guesses in predictions.items() if has_label.any() else ():
            if self._classes:
                terms = [(truth != np.asarray(guesses, object))[has_label]]
            else:
                errors = (truth - np.asarray(guesses, float))[has_label]
                y = truth[has_label] - self._origins.setdefault(target, truth[has_label][0])
                terms = [errors**2, np.abs(errors), y, y**2]
            self._sums[target, name] += np.array([has_label.sum(), *map(np.sum, terms)], float)

    def drop_unless_worse(self, target: Hashable, name: str, *, than: str) -> None:
        if (target, name) in self._sums and self._sums[target, name][1] <= self._sums[target, than][
            1
        ]:
            del self._sums[target, name]

    def show(self, *, stderr: bool = False) -> None:
        header = ["share wrong"] if self._classes else ["RMSE", "MAE", "R²"]
        lines = [(*key, *self._figures(sums[1:] / sums[0])) for key, sums in self._sums.items()]
        if lines:
            show_table(["target", "model", *header], lines, stderr=stderr)

    def _figures(self, means: Any) -> list[object]:
        if self._classes:
            return list(means)
        squared, absolute, mean, mean_square = means
        variance = mean_square - mean**2
        return [squared**0.5, absolute, f"{1 - squared / variance: .4f}" if variance > 0 else ""]

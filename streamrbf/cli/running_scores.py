"""The error of a model on a stream so far, beside those of simple baselines."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamrbf.cli.terminal import show_table


@dataclass
class _Tally:
    n: int = 0
    mean: float = 0.0
    last: float = 0.0
    model_error: float = 0.0
    mean_error: float = 0.0
    last_error: float = 0.0


class RunningScores:
    """Absolute errors of predictions made before learning, from each target's second row on."""

    def __init__(self, targets: Sequence[Hashable]) -> None:
        self._tallies = {target: _Tally() for target in targets}

    def update(self, y: Mapping[Hashable, float], predictions: Sequence[Any]) -> None:
        for (target, tally), prediction in zip(self._tallies.items(), predictions, strict=True):
            if (truth := y.get(target)) is None:
                continue
            if tally.n:
                tally.model_error += abs(truth - prediction)
                tally.mean_error += abs(truth - tally.mean)
                tally.last_error += abs(truth - tally.last)
            tally.n += 1
            tally.mean += (truth - tally.mean) / tally.n
            tally.last = truth

    def show(self) -> None:
        lines = [
            (target, *(error / (t.n - 1) for error in (t.model_error, t.mean_error, t.last_error)))
            for target, t in self._tallies.items()
            if t.n > 1
        ]
        if lines:
            header = ["target", "MAE of the model", "of the mean so far", "of the last value"]
            show_table(header, lines, stderr=True)

"""The error of a model on a stream so far, beside those of simple baselines."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamrbf.cli.terminal import show_table


class _Numbers:
    """One target's absolute errors: of the model, of the usual label and of the last one."""

    header = "MAE of the model", "of the mean so far", "of the last value"

    def __init__(self) -> None:
        self.n_learned = self.n_judged = 0
        self.usual: Any = 0.0
        self.last: Any = None
        self.errors = [0.0, 0.0, 0.0]

    def judge(self, truth: Any, prediction: Any) -> None:
        if self.n_learned:
            self.n_judged += 1
            for i, guess in enumerate((prediction, self.usual, self.last)):
                self.errors[i] += self.error(truth, guess)

    def learn(self, truth: Any) -> None:
        self.n_learned += 1
        self.usual, self.last = self.usual_after(truth), truth

    def error(self, truth: Any, guess: Any) -> float:
        return abs(truth - guess)

    def usual_after(self, truth: Any) -> Any:
        return self.usual + (truth - self.usual) / self.n_learned


class _Classes(_Numbers):
    header = "share wrong of the model", "of the commonest so far", "of the last class"

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[Hashable] = Counter()

    def error(self, truth: Any, guess: Any) -> float:
        return truth != guess

    def usual_after(self, truth: Any) -> Any:
        self.counts[truth] += 1
        return truth if self.counts[truth] >= self.counts[self.usual] else self.usual


class RunningScores:
    """Judges each prediction beside baselines that know the same labels as the model did."""

    def __init__(self, targets: Sequence[Hashable], *, classes: bool) -> None:
        self._kind = _Classes if classes else _Numbers
        self._tallies = {target: self._kind() for target in targets}

    def judge(self, y: Mapping[Hashable, Any], predictions: Sequence[Any]) -> None:
        for (target, tally), prediction in zip(self._tallies.items(), predictions, strict=True):
            if target in y:
                tally.judge(y[target], prediction)

    def learn(self, y: Mapping[Hashable, Any]) -> None:
        for target, truth in y.items():
            self._tallies[target].learn(truth)

    def show(self) -> None:
        lines = [
            (target, *(error / tally.n_judged for error in tally.errors))
            for target, tally in self._tallies.items()
            if tally.n_judged
        ]
        if lines:
            show_table(["target", *self._kind.header], lines, stderr=True)

"""The cells that a model adds to a row."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamrbf.cli.models import has_several_targets, is_classifier


@dataclass(frozen=True)
class Spread:
    """What the user asked for beside each prediction."""

    coverage: float | None = None
    quantiles: Sequence[float] = ()


class Predictor:
    """Gives, for each target in turn, its prediction and then the cells that go with it."""

    def __init__(
        self, model: Any, targets: Sequence[Hashable], spread: Spread, *, level: bool
    ) -> None:
        self._model = model
        self._targets = targets if has_several_targets(model) else None
        self._classifies = is_classifier(model)
        self._spread = spread
        self._level = level
        endings = ["pred"] if spread.coverage is None else ["pred", "lower", "upper"]
        endings += [f"q{share}" for share in spread.quantiles]
        if self._classifies:
            if len(endings) > 1:
                raise ValueError("A Classifier has no --interval or --quantile: see COL_proba.")
            endings.append("proba")
        self.names = [f"{target}_{ending}" for target in targets for ending in endings]
        self.per_target = len(endings)

    def __call__(self, x: Mapping[Hashable, Any]) -> list[Any]:
        model, level, spread = self._model, self._level, self._spread
        if self._classifies:
            shares = model.predict_proba_one(x, level=level)
            return list(max(shares.items(), key=lambda pair: pair[1], default=(None, None)))
        results = [model.predict_one(x, level=level)]
        if spread.coverage is not None:
            results += model.predict_interval_one(x, spread.coverage, level=level)
        for share in spread.quantiles:
            results.append(model.predict_quantile_one(x, share, level=level))
        if self._targets is None:
            return results
        # A target that has not been learned yet gets 0, as in a model of one target, and no bounds.
        return [
            result.get(target, None if i else 0.0)
            for target in self._targets
            for i, result in enumerate(results)
        ]

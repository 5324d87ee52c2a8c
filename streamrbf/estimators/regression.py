"""`Regression`: the answers that only a model of numbers can give."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from streamrbf.core.head import LEVEL
from streamrbf.estimators import attribution
from streamrbf.estimators.model import Model
from streamrbf.inputs.columns import Category, Reading, Record, feature_of

_LEVEL_ENTRY = "(level)"


class Regression(Model):
    @abc.abstractmethod
    def _per_target(self, values: Sequence[Any]) -> Any:
        """One value for each of the pipeline's targets, shaped like a prediction."""

    @property
    def baseline(self) -> Any:
        """The prediction, without the level, for a row of which nothing is known."""
        with self._lock:
            return self._per_target(attribution.baseline(self._pipeline).tolist() or [0.0])

    def explain_one(self, x: Record) -> Any:
        """`{feature: contribution}`; for several targets, one such dict for each.

        With `baseline` and the entry `"(level)"`, the contributions add up to the prediction.
        """
        with self._lock:
            self._predict(x, LEVEL)
            pipeline, levels = self._pipeline, attribution.levels(self._pipeline)
            cells, owners = (
                pipeline.answer.example.cells.copy(),
                attribution.owners_of(self._encoder),
            )
            found = attribution.contributions(pipeline, cells, owners)
            explanations = [dict(zip(self.features, own, strict=True)) for own in found.T.tolist()]
            for explanation, level in zip(explanations, levels.tolist(), strict=True):
                explanation[_LEVEL_ENTRY] = explanation.get(_LEVEL_ENTRY, 0.0) + level
            return self._per_target(explanations or [{_LEVEL_ENTRY: 0.0}])

    def gradient_one(self, x: Record) -> Any:
        """`{feature: ∂y/∂feature}` of the learned function, without the level, in the data's units.

        For several targets, one such dict for each.
        """
        with self._lock:
            self._predict(x, 0)
            slopes = attribution.gradient(self._pipeline)[:, self._encoder.features.shown].tolist()
            # Of the default models' readings, only these are numbers to the user.
            places = {
                str(name) if isinstance(name, Category) else feature_of(name): place
                for place, name in enumerate(self._encoder.features.as_given)
                if not isinstance(name, Reading) or name.cell in ("seconds", "spelled number")
            }
            gradients = [{name: row[place] for name, place in places.items()} for row in slopes]
            return self._per_target(gradients or [{}])

"""`RegressionModel`: the answers that only a model of numbers can give."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.core.head import LEVEL
from streamrbf.estimators import attribution
from streamrbf.estimators.model import Model
from streamrbf.inputs.columns import Category, Name, Reading, Record, feature_of
from streamrbf.inputs.frames import Batch

_LEVEL_ENTRY = "(level)"


class RegressionModel(Model):
    @abc.abstractmethod
    def _per_target(self, values: Sequence[Any]) -> Any:
        """One value for each of the pipeline's targets, shaped like a prediction."""

    @property
    def baseline(self) -> Any:
        """The prediction, without the level, for a row of which nothing is known."""
        with self._lock:
            return self._per_target(attribution.baseline(self._pipeline).tolist() or [0.0])

    def explain_one(self, x: Record, *, words: bool = False) -> Any:
        """`{feature: contribution}`; for several targets, one such dict for each.

        With `baseline` and the entry `"(level)"`, the contributions add up to the prediction. With
        `words`, each word and tag has an entry such as `"review: corked"`, and its column keeps
        what is left. See `Regressor` for an example.
        """
        with self._lock:
            self._predict(x, LEVEL)
            pipeline, levels = self._pipeline, attribution.levels(self._pipeline)
            explanations = attribution.explain_numbers(pipeline, self._encoder, x, words)
            for explanation, level in zip(explanations, levels.tolist(), strict=True):
                explanation[_LEVEL_ENTRY] = explanation.get(_LEVEL_ENTRY, 0.0) + level
            return self._per_target(explanations or [{_LEVEL_ENTRY: 0.0}])

    def gradient_one(self, x: Record) -> Any:
        """`{feature: ∂y/∂feature}` of the learned function, without the level, in the data's units.

        For several targets, one such dict for each. See `Regressor` for an example.
        """
        with self._lock:
            self._predict(x, 0)
            slopes, places = attribution.gradient(self._pipeline).tolist(), self._sloped()
            gradients = [{name: row[place] for name, place in places.items()} for row in slopes]
            return self._per_target(gradients or [{}])

    def gradient_many(self, X: Any) -> Any:
        """What `gradient_one` gives for each row, as a table like `X`; or one for each target.

        An array keeps its columns' places, with 0 where there is no slope. Categories follow them.

        See `Regressor` for an example.
        """
        batch = Batch(X)
        with self._lock:
            pipeline, encoder, places = self._pipeline, self._encoder, self._sloped()
            self._warn_if_narrow(batch)
            rows = encoder.matrix(encoder.known_table(batch), slice(0, batch.n_rows))
            slopes = np.zeros((len(encoder.targets), batch.n_rows, len(encoder.features) + 1))
            for index, row in enumerate(rows.tolist() if len(slopes) else ()):
                encoder.features.write(pipeline.row, 0, *row)
                pipeline.predict_row(0)
                slopes[:, index, :-1] = attribution.gradient(pipeline)
            if batch.frame is None:
                places = dict.fromkeys(batch.names, -1) | places
            tables = slopes[:, :, list(places.values())]
            if not len(tables):
                tables = np.zeros((1, batch.n_rows, len(places)))
            return self._per_target([batch.table_like(each, list(places)) for each in tables])

    def _sloped(self) -> dict[Name, int]:
        """The place of each input that is a number to the user."""
        features = self._encoder.features
        return {
            str(name) if isinstance(name, Category) else feature_of(name): features.position[name]
            for name in features.as_given
            if not isinstance(name, Reading) or name.cell in ("seconds", "spelled number")
        }

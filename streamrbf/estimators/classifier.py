"""`Classifier`: the default pipeline, on a target for each class and under a softmax."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from streamrbf.core.head import LEVEL
from streamrbf.core.learner import Learner
from streamrbf.core.window import MOST_ROWS
from streamrbf.estimators import attribution, default, explain
from streamrbf.estimators.named_rows import Id
from streamrbf.estimators.protocols import NamedTarget
from streamrbf.estimators.wiring import asking
from streamrbf.heads.classes import Softmax
from streamrbf.inputs import labels
from streamrbf.inputs.columns import Columns, Layout, Name, Record
from streamrbf.inputs.frames import Batch, Table
from streamrbf.inputs.limits import MAX_TARGETS
from streamrbf.learners.basis.rbf.selector import RBFNetwork
from streamrbf.learners.effects.learner import Effects
from streamrbf.learners.hashed.learner import Hashed
from streamrbf.learners.neighbours import Neighbours
from streamrbf.learners.trees.learner import Trees
from streamrbf.numerics.state import Array
from streamrbf.stream.pipeline import Pipeline

# Every one-hot vector is a slice of this.
_ONE_HOT = (0.0,) * MAX_TARGETS + (1.0,) + (0.0,) * MAX_TARGETS


class Classifier(default.DefaultModel, NamedTarget, base.MiniBatchClassifier):
    """The default model for up to 200 classes, which may be any hashable values.

    An RBF network, boosted trees and nearest neighbours estimate each class's share of the rows
    like this one, as do logistic regression and naive Bayes on its words and categories. A softmax
    weighs them and the recent labels into calibrated probabilities.

    It takes the parameters of `Regressor`, and the same raw rows and late labels.

    Examples
    --------
    >>> import pandas as pd
    >>> from streamrbf import Classifier
    >>> X = pd.DataFrame({"amount": range(200), "channel": ["shop", "web"] * 100})
    >>> model = Classifier().fit(X, ["accept"] * 100 + ["review"] * 100)
    >>> x = {"amount": 180, "channel": "web"}
    >>> model.predict_one(x), model.predict_proba_one(x)["review"] > 0.9
    ('review', True)
    >>> model.learn_one(x, "review")
    >>> list(model.predict_proba_many(X).columns)
    ['accept', 'review']
    >>> table = model.debug_one(x)
    """

    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        # Each row that is kept has a label for every class, so the window needs larger shares.
        # Labels of 0 and 1 are too coarse to tell a finer basis from this one, which costs less.
        learners: list[Learner[Any]] = [
            RBFNetwork(**default.RBF_SETTINGS, n_centers=64, share=0.1),
            Trees(share=0.25, prior=0.4),
            Neighbours(share=0.25, most_fitted_rows=2 * MOST_ROWS),
            Effects(prior=0.5, n_codes=64),
            Hashed(classifies=True),
        ]
        return Pipeline(learners, Softmax(), parameters)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes learned so far, in the order of `predict_proba_many`'s columns."""
        return self._encoder.targets.names

    @property
    def health(self) -> dict[str, float]:
        """As for `Regressor`, without `coverage`.

        `error` is the share of wrong classes, and `naive_error` that of the better of the commonest
        class and the last one. `log_loss` is weighted, and rests on the last 1,000 labels or so, or
        on enough to hold 50 of the rarest class. `naive_log_loss` is that of the classes' shares.
        """
        with self._lock:
            found = super().health | self._pipeline.head.state.softmax.log_losses()
            return {name: value for name, value in found.items() if name != "coverage"}

    def _read_labels(self, y: Any) -> Record:
        return {labels.to_class(y): 1.0}

    @staticmethod
    def _usual_labels(targets: Columns, y: Any) -> Sequence[float]:
        known = targets.position
        start = MAX_TARGETS - known[y]
        return _ONE_HOT[start : start + len(known)]

    def predict_one(self, x: Record, *, level: bool = True, id: Id | None = None) -> Any:  # type: ignore[override]
        """The most probable class; `None` before any learning. See `Classifier` for an example."""
        with self._lock:
            self._predict(x, asking(level), id)
            classes = self._encoder.targets.names
            return classes[self._pipeline.answer.prediction.argmax()] if classes else None

    def predict_proba_one(  # type: ignore[override]
        self, x: Record, *, level: bool = True, id: Id | None = None
    ) -> dict[Any, float]:
        """`{class: probability}`; `{}` before any learning. `level=False` leaves the level out.

        See `Classifier` for an example.
        """
        with self._lock:
            self._predict(x, asking(level), id)
            return dict(zip(self.classes, self._pipeline.answer.prediction.tolist(), strict=True))

    def predict_proba_many(self, X: Any, *, level: bool = True, ids: Any = None) -> Any:
        """A column of probabilities for each of `classes`, in the same kind of container as `X`.

        See `Classifier` for an example.
        """
        batch = self._batch(X)
        with self._lock:
            values = self._predict_batch(batch, asking(level), ids)[0]
            return values if batch.frame is None else batch.table_like(values, self.classes)

    def explain_one(self, x: Record, *, words: bool = False) -> dict[Any, float]:
        """`{feature: contribution}` to the log-odds of the likeliest class, without the level.

        They add up to the difference from a row of which nothing is known. With `words`, each word
        and tag has an entry such as `"subject: prize"`, and its column keeps what is left.

        Examples
        --------
        >>> model = Classifier()
        >>> for number in range(40):
        ...     model.learn_one({"subject": f"prize {number} for you"}, "spam")
        ...     model.learn_one({"subject": f"lunch {number} for you"}, "mail")
        >>> explanation = model.explain_one({"subject": "your prize"}, words=True)
        >>> max(explanation, key=explanation.get)
        'subject: prize'
        """
        with self._lock:
            self._predict(x, LEVEL)
            if len(self.classes) < 2:
                return dict.fromkeys(self.features, 0.0)
            return attribution.explain_class(self._pipeline, self._encoder, x, words)

    def debug_one(self, x: Record) -> str:
        """A table of what makes up each class's probability for `x`.

        See `Classifier` for an example.
        """
        with self._lock:
            self._predict(x, LEVEL)
            return explain.describe(self._pipeline, self.classes, list(range(len(self.classes))))

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        return labels.table(y, n_rows)

    def _extend(self, known: Layout, features: Sequence[Name], targets: Sequence[Name]) -> Layout:
        labels.check_count({*known[1].names, *targets})
        return super()._extend(known, features, targets)

    def _per_row(self, values: Array, batch: Batch, unlearned: float = 0.0) -> Any:
        chosen = values.argmax(axis=1) if self.classes else np.zeros(len(values), int)
        if batch.frame is not None and not batch.frame.implementation.is_pandas_like():
            labels.check_one_type(self.classes)
        return batch.series_like(labels.to_array(self.classes or [None])[chosen], self.targets[0])

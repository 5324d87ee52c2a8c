"""River's two protocols, for one target and for several."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from streamrbf.core.head import LEVEL, REMEMBER
from streamrbf.estimators.model import Model
from streamrbf.estimators.named_rows import Id
from streamrbf.estimators.uncertainty import Uncertainty
from streamrbf.estimators.wiring import asking
from streamrbf.inputs import columns, frames, limits, spelling
from streamrbf.inputs.columns import Columns, Name, Record
from streamrbf.inputs.frames import Batch, Table
from streamrbf.numerics.state import Array

_ONLY_TARGET = "y"


class NamedTarget(Model):
    """A model with one column of labels."""

    @property
    def target_name(self) -> Name | None:
        """What to call the target in output. `fit` and `learn_many` take it from a named series.

        `fit` forgets a name that came that way. It keeps one that was set, unless `y` has its own.
        """
        return self._target_name

    @target_name.setter
    def target_name(self, name: Name | None) -> None:
        if not isinstance(name, Name):
            raise TypeError(f"target_name must be one name, such as a string, not {name!r}")
        self._target_name, self._target_name_was_set = name, name is not None

    @property
    def targets(self) -> tuple[Name, ...]:
        """The name of the one target: `target_name`, or else "y"."""
        return (_ONLY_TARGET if self._target_name is None else self._target_name,)


class SingleTarget(NamedTarget, Uncertainty, base.MiniBatchRegressor):
    @staticmethod
    def _usual_labels(targets: Columns, y: Any) -> Sequence[float]:
        if y != y:
            raise TypeError
        return (y - 0.0,)  # NumPy's dates and durations convert to floats, but cannot subtract one

    def _read_labels(self, y: Any) -> Record:
        return {_ONLY_TARGET: columns.to_target(self.targets[0], y)}

    def predict_one(self, x: Record, *, level: bool = True, id: Id | None = None) -> float:
        """The prediction; 0.0 before any learning. `level=False` leaves the level out.

        See `Regressor` for an example.
        """
        with self._lock:
            return self._predict(x, LEVEL | REMEMBER if level else 0, id)

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        if self._encoder.targets.names not in ((), (_ONLY_TARGET,)):
            raise ValueError(f"a model of one target cannot hold {self._encoder.targets.names}")

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        name, values = frames.vector("target", "y", y, n_rows)
        _require_a_target(np.isnan(values), [_ONLY_TARGET if name is None else name])
        return {_ONLY_TARGET: values}, name

    def _per_target(self, values: Sequence[Any]) -> Any:
        return values[0]

    def _per_row(self, values: Array, batch: Batch, unlearned: float = 0.0) -> Any:
        column = values[:, 0] if values.shape[1] else np.full(len(values), unlearned)
        return batch.series_like(column, self.targets[0])


class MultiTarget(Uncertainty, base.MultiTargetRegressor):
    def learn_one(self, x: Record, y: Record, w: float = 1.0, **_: Any) -> None:  # type: ignore[override]
        """Learn one row with weight `w`. A target that is absent or `None` is missing.

        Other keywords, which River's protocol allows, are passed over.

        See `MultiRegressor` for an example.
        """
        super().learn_one(x, y, w)

    @staticmethod
    def _usual_labels(targets: Columns, y: Any) -> Sequence[float]:
        if type(y) is not dict or len(y) != len(targets):
            raise TypeError
        values = [value - 0.0 for value in targets.values_of(y)]  # no NumPy date can
        if any([value != value for value in values]):  # noqa: C419
            raise TypeError
        return values

    def _read_labels(self, y: Any) -> Record:
        if not hasattr(y, "items"):
            raise TypeError(f"y must be a dict of targets, not {type(y).__name__}")
        given = {n: v for n, v in y.items() if not (columns.is_null(v) or spelling.is_gap(v))}
        return {name: columns.to_target(name, value) for name, value in given.items()}

    def predict_one(
        self, x: Record, *, level: bool = True, id: Id | None = None
    ) -> dict[Any, float]:
        """`{target: prediction}`; `{}` before any learning. `level=False` leaves the level out.

        See `MultiRegressor` for an example.
        """
        with self._lock:
            self._predict(x, asking(level), id)
            return self._encoder.targets.label(self._pipeline.answer.prediction.tolist())

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows in order, with the same result as calling `learn_one` on each.

        See `MultiRegressor` for an example.
        """
        frames.check_spelling(Batch(y, "y"), self.targets, ())
        super().learn_many(X, y, w)

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        batch = Batch(y, "y")
        frames.check_length("y", batch.n_rows, n_rows)
        limits.check_columns(0, len(batch.names))
        table = {name: frames.to_floats("target", name, batch.column(name)) for name in batch.names}
        empty = np.ones(n_rows, bool)
        for values in table.values():
            empty &= np.isnan(values)
        _require_a_target(empty, batch.names)
        return table, None

    def _per_target(self, values: Sequence[Any]) -> Any:
        return self._encoder.targets.label(values)

    def _per_row(self, values: Array, batch: Batch, unlearned: float = 0.0) -> Any:
        targets = self._encoder.targets
        if batch.frame is not None:
            return batch.table_like(values[:, targets.shown], self.targets)
        # An array has no names, so a column that has had no value yet must hold its place.
        places = list(dict.fromkeys([*range(targets.array_width), *self.targets]))
        array = np.full((len(values), len(places)), unlearned)
        array[:, [places.index(name) for name in targets.names]] = values
        return array


def _require_a_target(is_empty: np.ndarray, names: Sequence[Name]) -> None:
    if is_empty.any():
        raise ValueError(
            f"target {', '.join(map(repr, names))} is NaN or missing in row {is_empty.argmax()} "
            "of the batch: drop the rows that have no target"
        )

"""`BatchMethods`: learning, fitting and predicting frames and arrays."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.dataset import Dataset
from streamrbf.core.head import DEVIATION, REMEMBER
from streamrbf.core.row import HEAVIEST
from streamrbf.estimators.named_rows import NamedRows
from streamrbf.estimators.wiring import Wiring, asking
from streamrbf.inputs import frames, kinds
from streamrbf.inputs.columns import NO_COLUMNS, Layout, Name
from streamrbf.inputs.encoder import Encoder, Features
from streamrbf.inputs.frames import Batch, Table
from streamrbf.numerics.state import Array
from streamrbf.stream import fitting


class BatchMethods(Wiring):
    def _batch(self, X: Any) -> Batch:
        return Batch(X, takes_sparse=self._encoder.takes_bags)

    def _read_batch(
        self, batch: Batch, y: Any, w: Any, is_first: bool = True, is_set: bool = False
    ) -> tuple[Features, Table, Array, Name | None]:
        """The checked columns of the rows that have weight."""
        targets, target_name = self._read_targets(y, batch.n_rows)
        weights = frames.weights(w, batch.n_rows)
        encoder = self._encoder.over(NO_COLUMNS) if is_first else self._encoder
        features = encoder.table(batch, useful := weights >= 1 / HEAVIEST, is_set)
        if not useful.all():
            targets = {name: column[useful] for name, column in targets.items()}
        if is_first and useful.any():
            self._check_first_batch(features, targets)
        return features, targets, weights[useful], target_name

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows in order, with the same result as calling `learn_one` on each.

        See `Regressor` for an example.
        """
        batch = self._batch(X)
        features, targets, weights, target_name = self._read_batch(
            batch, y, w, not self._encoder.targets
        )
        is_weightless = frames.weights(w, batch.n_rows) < 1 / HEAVIEST
        with self._lock:
            if not len(weights):
                return self._pass_over(batch, is_weightless)
            self._warn_if_narrow(batch)
            known, ignored = self._encoder.layout, self._encoder.ignored_in(batch)[~is_weightless]
            one_hot = self._one_hot_indicators(batch)
            # Planned in full, so that a late column is refused before any row is learned.
            for rows, planned in list(self._plan_stages(features, targets, len(weights))):
                first_values = {name: values[rows.start] for name, values in features.items()}
                self._take_columns(batch.arrange(planned, known, features, targets), first_values)
                stage = self._encoder.rows(features, targets, weights, rows)
                with self._pipeline.holding(self._encoder.bags(features, rows)):
                    self._pipeline.learn_rows(stage, ignored[rows])
            self._mark_indicators(one_hot)
            if self._target_name is None:
                self._target_name = target_name
            self._warn_of_outliers()
            return self._pass_over(batch, is_weightless)

    def _pass_over(self, batch: Batch, chosen: np.ndarray) -> None:
        """These rows teach nothing, but they wait no more."""
        if not self._pipeline.stream.pending.count:
            self._forgo_unseen(int(chosen.sum()))
        elif chosen.any():
            features, weights = self._encoder.table(batch), np.zeros(batch.n_rows)
            rows = self._encoder.rows(features, {}, weights, slice(0, batch.n_rows))
            self._pipeline.learn_rows(rows.take(chosen), self._encoder.ignored_in(batch)[chosen])

    def _one_hot_indicators(self, batch: Batch) -> list[Name]:
        """Columns whose zeros a dict would leave out, and so do not count against an indicator."""
        place, flags = self._encoder.features.position, self._pipeline.stream.features.indicator
        return [name for name in batch.one_hot_names() if name not in place or flags[place[name]]]

    def _mark_indicators(self, names: Sequence[Name]) -> None:
        place, flags = self._encoder.features.position, self._pipeline.stream.features.indicator
        for name in place.keys() & names:
            flags[place[name]] = self._encoder.is_indicator(name, True)

    def _warn_if_narrow(self, batch: Batch) -> None:
        given, width = batch.width, self._encoder.features.array_width
        if batch.frame is None and given < width and not self._has_warned_of_width:
            warnings.warn(
                f"X has {given} columns, but the model learned from arrays of {width}: "
                f"those from column {given} on are taken as absent",
                stacklevel=2,
            )
            self._has_warned_of_width = True

    def _plan_stages(
        self, features: Table, targets: Table, n_rows: int
    ) -> Iterator[tuple[slice, Layout]]:
        """Runs of rows, and the columns of each. One joins at its first value, as in the loop."""
        planned = self._encoder.layout
        new_features = frames.first_rows(features, self._encoder.features.position)
        new_targets = frames.first_rows(targets, self._encoder.targets.position)
        whole = self._extend(planned, list(new_features), list(new_targets))
        self._pipeline.check_room(len(whole[0]), len(whole[1]), n_rows)
        starts = sorted({0, *new_features.values(), *new_targets.values(), n_rows})
        for start, stop in itertools.pairwise(starts):
            joining = [name for name, row in new_features.items() if row == start]
            joining_targets = [name for name, row in new_targets.items() if row == start]
            if joining or joining_targets:
                planned = self._extend(planned, joining, joining_targets)
                self._pipeline.check_room(len(planned[0]), len(planned[1]), stop)
            yield slice(start, stop), planned

    def fit(self, X: Any, y: Any, w: Any = None) -> Self:
        """Forget everything and run the batch algorithm. `learn_one` carries on from the result.

        See `Regressor` for an example.
        """
        return self._fit_batch(X, y, w)

    def _fit_batch(self, X: Any, y: Any, w: Any, **options: Any) -> Self:
        batch = self._batch(X)
        features, targets, weights, target_name = self._read_batch(batch, y, w, is_set=True)
        if not len(weights):
            raise ValueError("fit needs at least one row with a positive weight, and has none")
        present = [list(frames.first_rows(table)) for table in (features, targets)]
        planned = self._plan_columns(present[0], present[1], afresh=True)
        encoder = self._encoder.over(batch.arrange(planned, NO_COLUMNS, features, targets))
        rows = encoder.rows(features, targets, weights, slice(0, len(weights)))
        data = Dataset(rows, bags=encoder.bags(features))
        self._fit_dataset(data, encoder, target_name, **options)
        with self._lock:
            self._mark_indicators(batch.one_hot_names())
        return self

    def _fit_dataset(
        self, data: Dataset, encoder: Encoder, target_name: Name | None, **options: Any
    ) -> Self:
        features, targets = encoder.layout
        pipeline = self._new_pipeline()
        pipeline.check_room(len(features), len(targets), data.n_rows)
        only_ones = np.all((data.at_hand.x == 1) | np.isnan(data.at_hand.x), axis=0)
        indicators = [
            self._encoder.is_indicator(name, is_only_one)
            for name, is_only_one in zip(features.names, only_ones.tolist(), strict=True)
        ]
        fitting.fit(pipeline, data, indicators, kinds.cells_of(features.names), **options)
        with self._lock:
            self._pipeline, self._encoder, self._named_rows = pipeline, encoder, NamedRows()
            if target_name is not None or not self._target_name_was_set:
                self._target_name, self._target_name_was_set = target_name, False
            self._warn_of_outliers()
        return self

    def _predict_batch(self, batch: Batch, wanted: int, ids: Any = None) -> tuple[Array, Array]:
        table, marks = self._encoder.known_table(batch), np.zeros((batch.n_rows, 2))
        self._warn_if_narrow(batch)
        if wanted & DEVIATION:
            self._pipeline.make_ready(n_new_rows=0)
        if wanted & REMEMBER and self.late_labels:
            marks[:, 0] = self._encoder.ignored_in(batch)
        if ids is not None:
            if isinstance(ids, str):
                raise TypeError(f"ids must have an id for each row, and is the text {ids!r:.60}")
            rows = batch.rows()
            marks[:, 1] = self._name_rows(
                rows, ids.to_pylist() if hasattr(ids, "to_pylist") else ids
            )
        read = functools.partial(self._encoder.matrix, table)
        with self._pipeline.holding(self._encoder.bags(table)):
            return self._pipeline.predict_rows(read, batch.n_rows, wanted, marks)

    def predict_many(self, X: Any, *, level: bool = True, ids: Any = None) -> Any:
        """What `predict_one` gives for each row, in the same kind of container as `X`.

        See `Regressor` for an example.
        """
        batch = self._batch(X)
        with self._lock:
            return self._per_row(self._predict_batch(batch, asking(level), ids)[0], batch)

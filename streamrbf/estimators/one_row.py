"""`RowMethods`: learning and predicting one dict at a time."""

from __future__ import annotations

import math
from typing import Any

from streamrbf.core.head import LEVEL
from streamrbf.core.row import HEAVIEST
from streamrbf.estimators import explain, named_rows, shortcuts
from streamrbf.estimators.named_rows import Id
from streamrbf.estimators.wiring import Wiring
from streamrbf.inputs import columns, kinds
from streamrbf.inputs.columns import Name, Record
from streamrbf.stream.state import REFUSED


class RowMethods(Wiring):
    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Learn one row with weight `w`. A call that raises changes nothing.

        See `Regressor` for an example.
        """
        with self._lock:
            events = self._teach(self._encoder, self._pipeline, x, y, w)
            if events == 0:
                return
            if events is None:
                self._teach = shortcuts.for_teaching(
                    self._encoder, self._pipeline, self._usual_labels
                )
            if events is None or events == REFUSED:
                self._learn_checked(x, self._read_labels(y), w)
            else:
                self._pipeline.attend(events)
                self._warn_of_outliers()

    def learn_label(self, id: Id, y: Any, w: float = 1.0) -> None:
        """Learn the row that was asked about with this `id`, which is then forgotten.

        An id that is unknown, or was evicted to keep within `max_size`, is a `KeyError`.

        Examples
        --------
        >>> from streamrbf import Regressor
        >>> model = Regressor()
        >>> model.predict_one({"weight": 2.5, "to": "Oslo"}, id="parcel 17")
        0.0
        >>> model.learn_label("parcel 17", 3.0)
        >>> model.features
        ('weight', 'to')
        """
        with self._lock:
            text = self._named_rows[id := named_rows.to_id(id)]
            x, key = named_rows.to_row(text), named_rows.key_of(id, text)
            self._learn_checked(x, self._read_labels(y), w, key)
            self._named_rows.remove(id)

    def _learn_checked(self, x: Record, y: Record, w: float, key: float = 0.0) -> None:
        """Learn a row of any shape. `learn_one` comes here when its shortcut does not apply."""
        new_features: dict[Name, float] = {}
        new_targets: dict[Name, float] = {}
        row, bags = self._encoder.row_and_bags(x, new_features)
        targets = self._encoder.targets.read("target", y, math.nan, new_targets)
        weight = columns.to_weight(w)
        if weight < 1 / HEAVIEST or (not new_targets and all(map(math.isnan, targets))):
            if not self._pipeline.stream.pending.count:
                self._forgo_unseen(1)
                return
            # The step passes it over, and it waits no more.
            new_features, new_targets, bags = {}, {}, {}
        if new_features or new_targets:
            planned = self._plan_columns(list(new_features), list(new_targets), afresh=False)
            self._pipeline.check_room(len(planned[0]), len(planned[1]), 1)
            self._take_columns(planned, new_features)
            row, bags = self._encoder.row_and_bags(x)
            targets = self._encoder.targets.read("target", y, math.nan)
        pipeline = self._pipeline
        pipeline.make_ready(n_new_rows=1)
        pipeline.write(pipeline.row, 0, *row, *targets, weight)
        if bags:
            pipeline.hold(bags)
            pipeline.bags.keep(bags)
        pipeline.stream.ignored, pipeline.stream.key = self._encoder.ignored(x), key
        events, pipeline.stream.key = pipeline.learn_row(), 0.0
        pipeline.attend(events)
        self._warn_of_outliers()

    def _predict(self, x: Record, wanted: int, id: Id | None = None) -> float:
        """Leave the prediction in the pipeline's stream, and return that of the first target."""
        pipeline = self._pipeline
        if id is None:
            value = self._ask(self._encoder, pipeline, x, wanted)
            if value is None:
                self._ask = shortcuts.for_asking(self._encoder, pipeline)
            elif value == value:
                return value
        row, bags = self._encoder.row_and_bags(x)
        self._encoder.features.write(pipeline.row, 0, *row)
        if bags:
            pipeline.hold(bags)
        pipeline.expect_questions(1, wanted)
        stream = pipeline.stream
        # Until there are columns, only this tells a new row from the last one again.
        stream.ignored = self._encoder.ignored(x) if stream.rows else kinds.code_of(repr(x))
        stream.key = 0.0 if id is None else self._name_rows([x], [id])[0]
        value, stream.key = pipeline.predict_row(wanted), 0.0
        return value

    def debug_one(self, x: Record) -> str:
        """A table of what makes up the prediction for `x`. See `Regressor` for an example."""
        with self._lock:
            self._predict(x, LEVEL)
            targets = self._encoder.targets
            return explain.describe(self._pipeline, targets.as_given, targets.shown)

"""`Wiring`: an encoder and a pipeline, kept to the same columns."""

from __future__ import annotations

import abc
import copy
import itertools
import secrets
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from streamrbf.core.head import LEVEL, REMEMBER
from streamrbf.estimators import named_rows, shortcuts
from streamrbf.estimators.base import Base
from streamrbf.estimators.named_rows import NamedRows
from streamrbf.inputs import columns, frames, kinds, limits, sparse
from streamrbf.inputs.columns import NO_COLUMNS, Columns, Layout, Name, Record
from streamrbf.inputs.encoder import Encoder
from streamrbf.inputs.frames import Batch, Table
from streamrbf.numerics.state import Array
from streamrbf.stream.pipeline import Pipeline


def asking(level: bool) -> int:
    """What a prediction wants of the step. A row is remembered only with its level."""
    return LEVEL | REMEMBER if level else 0


class Wiring(Base):
    _mutable = "forgetting_factor", "track_level"
    _own_attributes = (
        "_ask",
        "_encoder",
        "_has_warned_of_width",
        "_named_rows",
        "_pipeline",
        "_target_name",
        "_target_name_was_set",
        "_teach",
    )

    forgetting_factor: float | str
    track_level: bool
    late_labels: bool
    absent: str
    categorical: Sequence[Name] | None
    ignore: Sequence[Name] | None
    seed: int | None

    # What a subclass provides.

    @abc.abstractmethod
    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        """The learners and the head, which know nothing."""

    @abc.abstractmethod
    def _read_labels(self, y: Any) -> Record:
        """One row's checked targets, by name."""

    @staticmethod
    @abc.abstractmethod
    def _usual_labels(targets: Columns, y: Any) -> Sequence[float]:
        """A quick way to a value for each known target. It may raise as `usual_row` does."""

    @abc.abstractmethod
    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        """A batch's checked targets, and the name that a single target came with."""

    @abc.abstractmethod
    def _per_row(self, values: Array, batch: Batch, unlearned: float = 0.0) -> Any:
        """A rows × targets matrix, shaped like a batch of predictions."""

    def _check_first_batch(self, features: Table, targets: Table) -> None:
        """Raise `ValueError` if a parameter names a column that the batch lacks."""

    def _first_order(self, features: list[Name], targets: list[Name]) -> tuple[list[Name], ...]:
        """The order of the first columns. Sorting makes the order of keys irrelevant."""
        return columns.in_sorted_order(features), columns.in_sorted_order(targets)

    # Parameters.

    def _configure(self, **given: Any) -> None:
        super()._configure(**given)
        self._target_name: Name | None = None
        self._target_name_was_set = self._has_warned_of_width = False
        self._pipeline, self._named_rows = self._new_pipeline(), NamedRows()
        self._encoder = Encoder(
            self._parameters, bool(self._pipeline.transformer), bool(self._pipeline.sparse)
        )
        self._ask: shortcuts.Ask = shortcuts.outdated
        self._teach: shortcuts.Teach = shortcuts.outdated

    def _new_pipeline(self) -> Pipeline:
        seed = secrets.randbits(62) if self.seed is None else self.seed
        return self._assemble({**copy.deepcopy(self._parameters), "seed": seed})

    def _obey(self, name: str, value: Any) -> None:
        self._pipeline.reconfigure(name, value)

    # What single rows and batches both need.

    def _warn_of_outliers(self) -> None:
        aside = self._pipeline.stream.set_aside
        if aside.count and not aside.is_said:
            aside.is_said = 1
            warnings.warn(
                f"outliers set aside: {aside.count:,} so far, such as the label "
                f"{aside.value:.10g}. It lies far beyond the others, and no feature predicts it",
                stacklevel=3,
            )

    def _plan_columns(
        self, features: Sequence[Name], targets: Sequence[Name], afresh: bool
    ) -> Layout:
        """The columns once these names have joined."""
        known = NO_COLUMNS if afresh else self._encoder.layout
        return self._extend(known, features, targets)

    def _extend(self, known: Layout, features: Sequence[Name], targets: Sequence[Name]) -> Layout:
        # Names that a parameter lists join with the first row, so their first value adds none.
        features = [name for name in features if name not in known[0].position]
        targets = [name for name in targets if name not in known[1].position]
        if known[1]:
            ordered = [columns.in_sorted_order(features), columns.in_sorted_order(targets)]
        else:
            ordered = list(self._first_order(features, targets))
        cells = {*known[0].names, *itertools.filterfalse(columns.is_mark, ordered[0])}
        limits.check_columns(len(cells - {sparse.CELL}), len(known[1]) + len(ordered[1]))
        return known[0].extended(ordered[0], features), known[1].extended(ordered[1], targets)

    def _take_columns(self, planned: Layout, first_values: Mapping[Name, float]) -> None:
        features, targets = planned
        added, n_targets = (
            features.names[len(self._encoder.features) :],
            len(targets) - len(self._encoder.targets),
        )
        if added or n_targets:
            indicators = [
                self._encoder.is_indicator(name, first_values.get(name) == 1) for name in added
            ]
            self._pipeline.widen(indicators, n_targets, kinds.cells_of(added))
        # A column that has just got words changes the estimates, though not the cells.
        self._encoder, self._pipeline.stream.estimated = self._encoder.over(planned), 0

    def _forgo_unseen(self, n_rows: int) -> None:
        """Of the questions before the first label only a count is kept. So many have had theirs."""
        if n_rows and (matcher := self._pipeline.stream.matcher).n_unseen:
            matcher.n_unseen, matcher.last_identity = max(matcher.n_unseen - n_rows, 0), 0

    def _name_rows(self, rows: Sequence[Record], given: Sequence[Any]) -> list[float]:
        """Keep rows under their ids. Return the keys by which the step is to know them."""
        ids = list(map(named_rows.to_id, given))
        frames.check_length("ids", len(ids), len(rows))
        if len(set(ids)) < len(ids):
            raise ValueError(f"ids holds {Counter(ids).most_common(1)[0][0]!r} more than once")
        texts = [named_rows.to_text(x, self._encoder.ignore) for x in rows]
        room = self._pipeline.share_with_ids()
        for id, text in zip(ids, texts, strict=True):
            self._named_rows.add(id, text, room)
        return list(map(named_rows.key_of, ids, texts))

"""`Model`: what all classes share, written once over a `Pipeline`."""

from __future__ import annotations

import abc
import copy
import functools
import itertools
import math
import secrets
import struct
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.dataset import Dataset
from streamrbf.core.head import DEVIATION, LEVEL, REMEMBER
from streamrbf.core.row import HEAVIEST
from streamrbf.estimators import attribution, explain, named_rows
from streamrbf.estimators.base import Base
from streamrbf.estimators.named_rows import Id, NamedRows
from streamrbf.inputs import columns, frames, kinds, limits, parameters, sparse
from streamrbf.inputs.columns import NO_COLUMNS, Category, Columns, Layout, Name, Reading, Record
from streamrbf.inputs.encoder import Encoder, Features
from streamrbf.inputs.frames import Batch, Table
from streamrbf.numerics.state import Array
from streamrbf.storage import migration
from streamrbf.stream import fitting
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.state import REFUSED


def asking(level: bool) -> int:
    """What a prediction wants of the step. A row is remembered only with its level."""
    return LEVEL | REMEMBER if level else 0


def is_model(thing: Any) -> bool:
    """River's `isinstance` takes a pipeline for its last step."""
    return issubclass(type(thing), Model)


class Model(Base):
    """Hands the encoder's checked rows to the pipeline, and names its answers."""

    _mutable = "forgetting_factor", "track_level"
    _own_attributes = (
        "_encoder",
        "_has_warned_of_width",
        "_named_rows",
        "_pipeline",
        "_target_name",
        "_target_name_was_set",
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

    @abc.abstractmethod
    def _usual_labels(self, y: Any) -> Sequence[float]:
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

    def _new_pipeline(self) -> Pipeline:
        seed = secrets.randbits(62) if self.seed is None else self.seed
        return self._assemble({**copy.deepcopy(self._parameters), "seed": seed})

    def _obey(self, name: str, value: Any) -> None:
        self._pipeline.reconfigure(name, value)

    # What was learned.

    @property
    def features(self) -> tuple[Name, ...]:
        """The names of the features learned so far, in the order in which they were given."""
        return self._encoder.names

    @property
    def targets(self) -> tuple[Name, ...]:
        """The names of the targets."""
        return self._encoder.targets.as_given

    @property
    def n_rows(self) -> int:
        """The number of rows learned."""
        return self._pipeline.stream.rows

    @property
    def changes(self) -> list[int]:
        """The values of `n_rows` at which change was detected; the last 1,000 are kept."""
        return list(self._pipeline.changes)

    @property
    def importances(self) -> dict[Any, float]:
        """`{feature: share}`, largest first: how far shuffling each moves the predictions.

        The shares sum to 1. They are measured afresh, on a sample of the rows learned.
        """
        with self._lock:
            shares = attribution.importances(self._pipeline, attribution.owners_of(self._encoder))
            pairs = zip(self.features, shares.tolist(), strict=True)
            return dict(sorted(pairs, key=lambda pair: -pair[1]))

    @property
    def health(self) -> dict[str, float]:
        """Plain numbers over the last 400 to 500 labels, each judged by what was said before it.

        `error` is the mean absolute error, and `naive_error` that of the better of the mean and the
        last label. `coverage` is that of the 90% interval, and `label_delay` is in rows. `outliers`
        is a share of rows, and `missing` of values. `waiting` counts the rows that lack a label
        yet, and `labels` those that the other numbers rest on. Of these, `unmatched` found no
        question though some waited, and so are judged without the level. `set_aside` counts all the
        labels so far that were not learned, because they are outliers.
        """
        with self._lock:
            stream = self._pipeline.stream
            missing = attribution.missing_share(self._pipeline, self._encoder)
            totals = {"waiting": stream.pending.count, "set_aside": stream.set_aside.count}
            return {**stream.health.report(), "missing": missing, **totals}

    @property
    def _input_names(self) -> tuple[Name, ...]:
        """As `features`, with an entry `"colour=red"` for each value of a categorical one."""
        return tuple(
            str(n) if isinstance(n, Category | Reading) else n
            for n in self._encoder.features.as_given
        )

    @property
    def _nbytes(self) -> int:
        return self._pipeline.nbytes + self._named_rows.nbytes

    # One row.

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Learn one row with weight `w`. A call that raises changes nothing.

        See `Regressor` for an example.
        """
        with self._lock:
            pipeline, encoder = self._pipeline, self._encoder
            is_quick = pipeline.is_ready and encoder.is_quick and type(x) is dict
            if is_quick and (len(x) == encoder.n_names or encoder.hashes_numbers):
                try:
                    row, bags = encoder.usual_row(x)
                    pipeline.write(pipeline.row, 0, *row, *self._usual_labels(y), w)
                except (KeyError, TypeError, OverflowError, struct.error):
                    pass
                else:
                    if bags:
                        pipeline.hold(bags)
                    if (events := pipeline.learn_row()) != REFUSED:
                        if bags and w >= 1 / HEAVIEST:
                            pipeline.bags.keep(bags)
                        if events:
                            pipeline.attend(events)
                            self._warn_of_outliers()
                        return
            self._learn_checked(x, self._read_labels(y), w)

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
        """Learn a row of any shape. `learn_one` comes here when its fast path does not apply."""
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

    def _predict(self, x: Record, wanted: int, id: Id | None = None) -> float:
        """Leave the prediction in the pipeline's stream, and return that of the first target."""
        pipeline, encoder, features = self._pipeline, self._encoder, self._encoder.features
        # Other mappings may invent a value for an absent key.
        if type(x) is dict and id is None and encoder.is_quick and encoder.n_names:
            try:
                row, bags = encoder.usual_row(x)
                features.write(pipeline.row, 0, *row)
            except (KeyError, TypeError, OverflowError, struct.error):
                pass
            else:
                if bags:
                    pipeline.hold(bags)
                value = pipeline.predict_row(wanted)
                if value == value:
                    return value
        row, bags = self._encoder.row_and_bags(x)
        features.write(pipeline.row, 0, *row)
        if bags:
            pipeline.hold(bags)
        pipeline.expect_questions(1, wanted)
        stream = pipeline.stream
        # Until there are columns, only this tells a new row from the last one again.
        stream.ignored = self._encoder.ignored(x) if stream.rows else kinds.code_of(repr(x))
        stream.key = 0.0 if id is None else self._name_rows([x], [id])[0]
        value, stream.key = pipeline.predict_row(wanted), 0.0
        return value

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

    def debug_one(self, x: Record) -> str:
        """A table of what makes up the prediction for `x`. See `Regressor` for an example."""
        with self._lock:
            self._predict(x, LEVEL)
            return explain.describe(self._pipeline, self.targets, self._encoder.targets.shown)

    # Batches.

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

    def _forgo_unseen(self, n_rows: int) -> None:
        """Of the questions before the first label only a count is kept. So many have had theirs."""
        if n_rows and (matcher := self._pipeline.stream.matcher).n_unseen:
            matcher.n_unseen, matcher.last_identity = max(matcher.n_unseen - n_rows, 0), 0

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

    # Storing.

    def _contents(self) -> dict[str, Any]:
        return {
            "seed": self._pipeline.parameters["seed"],
            "features": self._encoder.features.state,
            "targets": self._encoder.targets.state,
            "target_name": self._target_name,
            "target_name_was_set": self._target_name_was_set,
            "named_rows": self._named_rows.state,
            "arrays": self._pipeline.to_arrays(),
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        parameters.check("seed", state["seed"], self._rules["seed"][1:])
        self._pipeline.parameters["seed"] = state["seed"]
        layout = Columns(*migration.features(state)), Columns(*state["targets"])
        self._encoder = self._encoder.over(layout)
        self._target_name = state["target_name"]
        self._target_name_was_set = bool(state["target_name_was_set"])
        if not isinstance(self._target_name, Name):
            raise ValueError(f"{self._target_name!r} cannot be the name of a target")
        sizes = len(self._encoder.features), len(self._encoder.targets)
        limits.check_columns(sizes[0] - self._encoder.hashes_numbers, sizes[1])
        limits.check_columns(0, self._encoder.targets.array_width)
        self._pipeline.load_arrays(migration.arrays(state), *sizes)
        self._named_rows = NamedRows(*state.get("named_rows", ()))
        if self._named_rows:
            self._pipeline.share_with_ids()

"""Category effects as a learner, which also makes the features of categories and dates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.calendar import NUMBER
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example, Handle, Steps
from streamrbf.core.row import Cell
from streamrbf.core.transformer import Transformer
from streamrbf.learners.effects import anchors, batch, encoding, recent, terms
from streamrbf.learners.effects.encoding import HAS_EFFECTS, Encoding
from streamrbf.learners.effects.slots import COUNT, LABEL, MEAN, NO_SLOT
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy

_SHARE = 0.18  # of `max_size`
_PROBE_ROWS = 1000  # enough to show which numbers have effects


@entry_point
def transform(own: Encoding, example: Example) -> None:
    encoding.look_up(own, example.cells, example.targets)
    copy(example.made, own.features)


@entry_point
def predict(own: Encoding, example: Example) -> None:
    """The base with the categories' effects, and the additive model of the label."""
    absent = anchors.absent_slot(own, example.targets)
    for target, base in enumerate(example.base):
        own.estimate[target] = base + encoding.effect(own, target)
        (anchor, weight), leeway = anchors.of_small_group(own, example.targets, target), 0.0
        alone = example.targets.mean[target] + own.additive.sums[target, LABEL]
        if absent != NO_SLOT:  # and so its effect is still measured from an earlier mean label
            alone, leeway = anchors.of_absent_group(own, absent, target, base)
            anchor = anchor if weight > 0.0 else alone
        own.second_estimate[target] = alone if len(own.main) else base
        example.anchor[target], example.anchor_weight[target] = anchor, weight
        example.leeway[target] = leeway


@entry_point
def find_lags(own: Encoding, example: Example) -> None:
    for target, value in enumerate(example.value):
        lags = example.lags[target, example.n_lags :]
        encoding.fill_inputs(own, example.targets, target, value, lags)
    example.n_lags += encoding.count_inputs(own)


@entry_point
def update(own: Encoding, example: Example) -> None:
    others, last = own.others, own.last_as_asked
    for target, value in enumerate(example.value):
        # The effects are to explain what the other learners leave.
        others[target] = value - own.stack_weight[target] * encoding.effect(own, target)
        own.error[target] = example.y[target] - example.prediction[target]
        last[target] = example.last_label[target]
        if math.isnan(last[target]):
            last[target] = own.last_label[target]
        if not example.tracks_level:
            last[target] = math.nan
    cells, weight = example.cells, example.weight / example.mean_weight
    anchors.learn_line(own, example.targets, example.y, weight)
    own.needs_upkeep = encoding.learn(own, cells, example.targets, example.y, others, last, weight)
    own.needs_upkeep |= recent.append(own.recent, own.role, cells)


class Effects(Transformer[Encoding]):
    """The first `n_codes` categories of each column are features by code, and others by mean."""

    name, state_type, n_estimates = "effects", Encoding, 2
    steps = Steps(predict, None, update, transform, find_lags)

    @property
    def _budget(self) -> int:
        return int(_SHARE * self.parameters["max_size"] * 2**20)

    @property
    def most_bytes(self) -> int:
        own = self.state
        return self._budget + own.nbytes - own.table.nbytes - own.recent.nbytes - own.trial.nbytes

    @property
    def n_lags(self) -> int:
        return self.state.n_inputs

    def link(self) -> Handle:
        self.state.scale = self.example.features
        return super().link()

    def start(self) -> None:
        if isinstance(self.state, Encoding):
            self.state = terms.emptied(self.state)
        else:
            self.state = terms.new_encoding(n_codes=self.parameters.get("n_codes", 0))
        if (len(self.state.role), len(self.state.last_label)) != tuple(self.sizes.values()):
            self.widen()

    def widen(self) -> None:
        known, example = len(self.state.role), self.example
        cells = list(map(Cell, example.role[known:].tolist(), example.salt[known:].tolist()))
        self.state = terms.widened(self.state, cells, len(example.y), self._budget)

    def bounded_features(self) -> NDArray[np.bool_]:
        # Two categories may lie close, and a third far from both.
        return self.state.role == encoding.CATEGORY

    def place_feature(self, feature: int, value: float) -> None:
        """Earlier rows had none of its keys."""

    def place_target(self, target: int, value: float) -> None:
        """Its effects start from zero."""

    def forget(self, factor: float, fresh_rows: int) -> None:
        terms.forget(self.state, factor)

    def forget_order(self) -> None:
        self.state.last_label[:] = np.nan

    def maintain(self) -> Callable[[], None] | None:
        self.state = terms.maintain(self.state)
        self.state.needs_upkeep, self.state.scale = 0, self.example.features
        return None

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        terms.reorder(self.state, {"features": features, "targets": targets})

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().load_arrays(arrays)
        if not np.array_equal(self.state.role, self.example.role):
            raise ValueError("the effects do not match the columns")

    # In a fit or a merge.

    def learn_features(self, rows: Rows) -> Array:
        self.state, features = batch.learn_means(self.state, self.example.targets, rows)
        return features

    def features_of(self, cells: Array) -> Array:
        return batch.read_rows(self.state, self.example.targets, cells)[0]

    def finds_groups(self, rows: Rows) -> bool:
        first = rows.take(slice(_PROBE_ROWS))
        return len(batch.find_mains(self.state, self.example.targets, first)) > 0

    def learn_residuals(self, rows: Rows, base: Array, last: Array | None = None) -> None:
        self.state.scale = self.example.features
        self.state = batch.learn_rows(self.state, self.example.targets, rows, base, last)[0]

    @staticmethod
    def pooled(states: Sequence[Encoding]) -> Encoding:
        return terms.pooled(states)

    def without(self, part: Encoding) -> Encoding:
        rest = self.state.copy()
        if self.parameters.get("n_codes"):  # the rows before a class first came were not of it
            statistics = rest.table.statistics
            counts = statistics[..., COUNT].max(axis=1, keepdims=True)
            statistics[..., MEAN] *= statistics[..., COUNT] / np.where(counts, counts, 1.0)
            statistics[..., COUNT] = counts
        rest.table.take_out(part.table)
        return rest

    def keep_cells(self, cells: Array) -> None:
        self.state.recent = self.state.recent.holding(cells[:, self.state.role != NUMBER])

    def with_cells(self, rows: Rows) -> Rows:
        own, cells = self.state, self.state.recent.rows
        size = min(rows.size, len(cells))
        x, y, w = rows.take(slice(rows.size - size, None))
        x[:, own.role != NUMBER] = cells[len(cells) - size :]
        x[(own.whole_run == HAS_EFFECTS) & (x != np.floor(x))] = np.nan  # it was a stand-in
        return Rows(x, y, w)

"""`Model`: what the classes over a `Pipeline` share. This part reports and stores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamrbf.estimators import attribution
from streamrbf.estimators.batches import BatchMethods
from streamrbf.estimators.named_rows import NamedRows
from streamrbf.estimators.one_row import RowMethods
from streamrbf.inputs import limits, parameters
from streamrbf.inputs.columns import Category, Columns, Name, Reading
from streamrbf.storage import migration


def is_model(thing: Any) -> bool:
    """River's `isinstance` takes a pipeline for its last step."""
    return issubclass(type(thing), Model)


class Model(RowMethods, BatchMethods):
    """Hands the encoder's checked rows to the pipeline, and names its answers."""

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

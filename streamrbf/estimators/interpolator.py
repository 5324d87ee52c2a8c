"""The public interpolators."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from streamrbf.core.dataset import Rows
from streamrbf.core.row import HEAVIEST
from streamrbf.estimators import complete_rows
from streamrbf.estimators.base import Base
from streamrbf.estimators.complete_rows import read_points, read_row
from streamrbf.inputs import columns, frames, parameters
from streamrbf.inputs.columns import Columns, Layout, Name, Record
from streamrbf.inputs.frames import Batch, Table
from streamrbf.learners.basis.patches import tuning
from streamrbf.learners.basis.patches.interpolant import Interpolant, PatchForm, check_room
from streamrbf.learners.basis.patches.trend import Trend
from streamrbf.learners.basis.shapes import BY_NAME, TRANSFERS
from streamrbf.numerics.state import Array, State, array, real, whole

DEFAULT_MAX_SIZE = 1024  # MiB
_LARGEST = 1e75  # of a coordinate or a target that is learned
_ONLY_TARGET = "y"


class _Stored(State):
    """What a file holds, beside the trend. The patches are made again from it."""

    x: Array = array("points", "axes")
    y: Array = array("points", "targets")
    w: Array = array("points")
    scale: Array = array("axes")
    ridge: float = real()
    next_review: int = whole()

    def check(self) -> None:
        if not len(self.w) or self.w.min() <= 0 or self.ridge < 0:
            raise ValueError("it needs points, positive weights and a ridge that is not negative")
        if self.scale.min() < 0.1 / _LARGEST:
            raise ValueError("a scale is too small")
        if max(np.abs(values).max() for values in (self.x, self.y, self.scale)) > _LARGEST:
            raise ValueError("a point, a value or a scale is too large")


class _Interpolator(Base):
    _rules: ClassVar = {
        "transfer": TRANSFERS,
        "ridge": ("auto", parameters.NOT_NEGATIVE),
        "max_size": (parameters.number("a number of MiB ≥ 1", lambda size: size >= 1),),
    }
    _mutable = ("max_size",)
    _own_attributes = "_features", "_interpolant", "_next_review", "_target_name", "_targets"

    transfer: str
    ridge: float | str
    max_size: float

    def __init__(
        self, transfer: str = "cubic", ridge: float | str = 0, max_size: float = DEFAULT_MAX_SIZE
    ) -> None:
        self._take_arguments(locals())

    def _configure(self, **given: Any) -> None:
        super()._configure(**given)
        self._features, self._targets = columns.NO_COLUMNS
        self._interpolant: Interpolant | None = None
        self._target_name: Name | None = None
        self._next_review = 0

    def _obey(self, name: str, value: Any) -> None:
        if self._interpolant:
            if value * 2**20 < self._nbytes:
                raise ValueError(f"the points take {self._nbytes / 2**20:.1f} MiB, past {value}")
            self._interpolant.most_bytes = value * 2**20

    @abc.abstractmethod
    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        """A batch's targets, and the name that a single target came with."""

    @abc.abstractmethod
    def _per_target(self, values: Sequence[Any], unlearned: Any) -> Any:
        """One value for each target, shaped like a prediction."""

    @abc.abstractmethod
    def _per_row(self, values: Array, batch: Batch) -> Any:
        """A rows × targets matrix, shaped like a batch of predictions."""

    @property
    def features(self) -> tuple[Name, ...]:
        """The names of the coordinates, in the order in which they were given."""
        return self._features.as_given

    @property
    def n_rows(self) -> int:
        """The number of rows learned."""
        return self._interpolant.trend.n_rows if self._interpolant else 0

    @property
    def n_points(self) -> int:
        """The number of distinct points among them."""
        return self._interpolant.patches.n_points if self._interpolant else 0

    @property
    def _nbytes(self) -> int:
        return self._interpolant.nbytes if self._interpolant else 0

    # Learning.

    def _layout(self, features: Iterable[Name], targets: Iterable[Name], afresh: bool) -> Layout:
        known = (self._features, self._targets) if self._interpolant and not afresh else None
        return complete_rows.layout_of(features, targets, known)

    def _learn(self, layout: Layout, rows: Rows, afresh: bool) -> None:
        """The scales and the ridge are reviewed whenever the number of points has doubled."""
        old, most_bytes = None if afresh else self._interpolant, self.max_size * 2**20
        if old and old.patches.n_points + rows.size < self._next_review:
            return old.add(rows)
        is_auto = self.ridge == "auto"
        ridge, scale = 0.0 if is_auto else float(self.ridge), (1.0,) * len(layout[0])
        form = old.form if old else PatchForm(BY_NAME[self.transfer], ridge, scale)
        every = Rows.join([old.rows, rows]) if old else rows
        check_room(every, most_bytes)
        form = tuning.choose(form, every, is_auto)
        if old and form == old.form:
            old.add(rows)
        elif old:
            new = Interpolant(form, old.rows, most_bytes, old.trend)
            new.add(rows)
            self._interpolant = new
        else:
            self._interpolant = Interpolant(form, rows, most_bytes)
        self._features, self._targets = layout
        self._next_review = 2 * self.n_points
        return None

    def _learn_row(self, x: Record, y: Record, w: float) -> None:
        columns.check_mapping("coordinate", x)
        columns.check_mapping("target", y)
        with self._lock:
            layout = self._layout(x, y, afresh=False)
            point = read_row("coordinate", x, layout[0], _LARGEST)
            values = read_row("target", y, layout[1], _LARGEST)
            if (weight := columns.to_weight(w)) >= 1 / HEAVIEST:
                self._learn(layout, Rows(point, values, np.array([weight])), afresh=False)

    def _learn_batch(self, X: Any, y: Any, w: Any, afresh: bool) -> None:
        batch = Batch(X)
        n_rows, (targets, name) = batch.n_rows, self._read_targets(y, batch.n_rows)
        layout = self._layout(batch.names, targets, afresh)
        values = complete_rows.stack("target", targets, layout[1], n_rows, _LARGEST)
        rows = Rows(read_points(batch, layout[0], _LARGEST), values, frames.weights(w, n_rows))
        rows = rows.take(np.flatnonzero(rows.w >= 1 / HEAVIEST))
        if rows.size:
            self._learn(layout, rows, afresh)
            if name is not None and (afresh or self._target_name is None):
                self._target_name = name
        elif afresh:
            raise ValueError("fit needs at least one row with a positive weight, and has none")

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Add points. A call that raises changes nothing. See `Interpolator` for an example."""
        with self._lock:
            self._learn_batch(X, y, w, afresh=False)

    def fit(self, X: Any, y: Any, w: Any = None) -> Self:
        """Forget everything, and interpolate these points. See `Interpolator` for an example."""
        with self._lock:
            self._learn_batch(X, y, w, afresh=True)
            assert self._interpolant
            self._interpolant.solved()
        return self

    # Answers.

    def predict_one(self, x: Record, *, level: bool = True) -> Any:
        """The value at `x`, or a dict of them. It has no level, so `level` changes nothing.

        See `Interpolator` for an example.
        """
        with self._lock:
            point, model = read_row("coordinate", x, self._features), self._interpolant
            return self._per_target(model.values(point)[0].tolist() if model else [], 0.0)

    def gradient_one(self, x: Record) -> Any:
        """`{coordinate: ∂y/∂coordinate}`, or a dict of them. See `Interpolator` for an example."""
        with self._lock:
            point, model = read_row("coordinate", x, self._features), self._interpolant
            slopes = model.gradients(point)[0].tolist() if model else []
            return self._per_target([self._features.label(each) for each in slopes], {})

    def predict_many(self, X: Any, *, level: bool = True) -> Any:
        """What `predict_one` gives for each row, in the same kind of container as `X`.

        See `Interpolator` for an example.
        """
        batch = Batch(X)
        with self._lock:
            if not self._interpolant:
                return self._per_row(np.zeros((batch.n_rows, 0)), batch)
            values = self._interpolant.values(read_points(batch, self._features))
            return self._per_row(values[:, self._targets.shown], batch)

    def gradient_many(self, X: Any) -> Any:
        """What `gradient_one` gives for each row: a table like `X`, or a dict of them.

        See `Interpolator` for an example.
        """
        batch = Batch(X)
        with self._lock:
            slopes = np.zeros((batch.n_rows, 0, 0))
            if self._interpolant:
                slopes = self._interpolant.gradients(read_points(batch, self._features))
            tables = [
                batch.table_like(each, self.features)
                for each in slopes[:, :, self._features.shown].transpose(1, 0, 2)
            ]
            return self._per_target(tables, np.zeros((batch.n_rows, len(batch.names))))

    # Storing.

    def _contents(self) -> dict[str, Any]:
        arrays = {}
        if model := self._interpolant:
            (x, y, w), (_, ridge, scale) = model.rows, model.form
            own = {"x": x, "y": y, "w": w, "scale": scale, "ridge": ridge}
            arrays = {name: np.array(values) for name, values in own.items()}
            arrays |= {"next_review": np.array(self._next_review, np.int64)}
            arrays |= model.trend.to_arrays("trend.")
        return {
            "features": self._features.state,
            "targets": self._targets.state,
            "target_name": self._target_name,
            "arrays": arrays,
        }

    def _restore(self, contents: Mapping[str, Any]) -> None:
        layout = Columns(*contents["features"]), Columns(*contents["targets"])
        self._target_name = contents["target_name"]
        if not isinstance(self._target_name, Name):
            raise ValueError(f"{self._target_name!r} cannot be the name of a target")
        if not (contents["arrays"] or any(layout)):
            return
        complete_rows.check_layout(layout)
        sizes = {"axes": len(layout[0]), "targets": len(layout[1])}
        stored = _Stored.from_arrays(contents["arrays"], sizes)
        trend = Trend.from_arrays(contents["arrays"], sizes, "trend.")
        form = PatchForm(BY_NAME[self.transfer], stored.ridge, tuple(stored.scale.tolist()))
        rows = Rows(stored.x, stored.y, stored.w)
        self._interpolant = Interpolant(form, rows, self.max_size * 2**20, trend)
        (self._features, self._targets), self._next_review = layout, stored.next_review

    def _unit_test_skips(self) -> set[str]:
        """River's checks that leave coordinates out, or that expect memory to level off."""
        return {
            "check_bounded_memory_growth",
            "check_emerging_features",
            "check_disappearing_features",
            "check_radically_disappearing_features",
            "check_learn_many_matches_learn_one",
        }


class Interpolator(_Interpolator, base.MiniBatchRegressor):
    """A smooth function through scattered points in 1 to about 6 dimensions, even millions.

    Up to 500 points it is one RBF interpolant with a linear tail. Beyond, it is a partition of
    unity: many small ones, blended. Adding a point, or asking for a value, concerns only the few
    that lie near it. Equal points are averaged.

    Parameters
    ----------
    transfer
        One of `RBFRegressor`'s. Where it has a width, each patch finds its own.
    ridge
        0 passes through the points, and λ > 0 near them, as SciPy's `smoothing` does. `"auto"`
        chooses λ by cross-validation.
    max_size
        The MiB that the model may grow to. Past that it refuses more points.

    Examples
    --------
    >>> model = Interpolator().fit([[0, 0], [1, 0], [0, 1]], [1, 3, 4])
    >>> model.learn_one({0: 1, 1: 1}, 6)
    >>> model.learn_many([[2, 0], [0, 2]], [5, 7])
    >>> round(model.predict_one({0: 0.5, 1: 0.5}), 9), model.predict_many([[1, 0.5]]).round(9)
    (3.5, array([4.5]))
    >>> round(model.gradient_one({0: 0.5, 1: 0.5})[0], 9), model.gradient_many([[1, 0.5]]).round(9)
    (2.0, array([[2., 3.]]))
    """

    @property
    def target_name(self) -> Name | None:
        """What to call the target in output. `fit` and `learn_many` take it from a named series."""
        return self._target_name

    @target_name.setter
    def target_name(self, name: Name | None) -> None:
        if not isinstance(name, Name):
            raise TypeError(f"target_name must be one name, such as a string, not {name!r}")
        self._target_name = name

    @property
    def targets(self) -> tuple[Name, ...]:
        """The name of the one target: `target_name`, or else "y"."""
        return (_ONLY_TARGET if self._target_name is None else self._target_name,)

    def learn_one(self, x: Record, y: float, w: float = 1.0) -> None:
        """Add a point with weight `w`. A call that raises changes nothing.

        See `Interpolator` for an example.
        """
        self._learn_row(x, {_ONLY_TARGET: y}, w)

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        name, values = frames.vector("target", "y", y, n_rows)
        return {_ONLY_TARGET: values}, name

    def _per_target(self, values: Sequence[Any], unlearned: Any) -> Any:
        return values[0] if values else unlearned

    def _per_row(self, values: Array, batch: Batch) -> Any:
        column = values[:, 0] if values.shape[1] else np.zeros(len(values))
        return batch.series_like(column, self.targets[0])


class MultiInterpolator(_Interpolator, base.MultiTargetRegressor):
    """An `Interpolator` of several targets, which share its patches. Each row needs them all.

    Examples
    --------
    >>> model = MultiInterpolator()
    >>> model.learn_one({"t": 0}, {"u": 1, "v": 0})
    >>> model.learn_one({"t": 2}, {"u": 3, "v": 4})
    >>> model.predict_one({"t": 1})
    {'u': 2.0, 'v': 2.0}
    """

    @property
    def targets(self) -> tuple[Name, ...]:
        """The names of the targets."""
        return self._targets.as_given

    def learn_one(self, x: Record, y: Record, w: float = 1.0) -> None:  # type: ignore[override]
        """Add a point with weight `w`. A call that raises changes nothing.

        See `MultiInterpolator` for an example.
        """
        self._learn_row(x, y, w)

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Table, Name | None]:
        batch = Batch(y, "y")
        frames.check_length("y", batch.n_rows, n_rows)
        return {n: frames.to_floats("target", n, batch.column(n)) for n in batch.names}, None

    def _per_target(self, values: Sequence[Any], unlearned: Any) -> Any:
        return self._targets.label(values)

    def _per_row(self, values: Array, batch: Batch) -> Any:
        return batch.table_like(values, self.targets)

    def _unit_test_skips(self) -> set[str]:
        """Also those on River's one-hot rows, in which new coordinates keep appearing."""
        names = ["learn_one", "pickling", "shuffle_features_no_impact", "predict_one_pure"]
        names += ["no_state_aliasing_with_input", "clone_is_independent"]
        return super()._unit_test_skips() | {f"check_{name}" for name in names}

"""A model and its rows, in the one form that every plot reads."""

from collections.abc import Hashable, Sequence
from statistics import mode
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from river import base

from streamrbf.estimators.anomaly import AnomalyDetector
from streamrbf.estimators.forecaster import Forecaster
from streamrbf.estimators.interpolator import Interpolator, MultiInterpolator
from streamrbf.inputs.frames import to_floats
from streamrbf.inputs.kinds import is_missing
from streamrbf.inputs.series import holds_numbers
from streamrbf.inputs.sparse import CELL

Floats = NDArray[np.float64]
Point = dict[Hashable, Any]

MOST_ROWS_DRAWN = 2000
ROWS_TO_RANK_FEATURES = 50


class Data:
    """Columns under the model's names. Numbers are floats, with NaN for a missing one."""

    def __init__(self, model: Any, X: Any, y: Any = None) -> None:
        check_learned(model)
        if isinstance(model, base.Classifier):
            raise ValueError("This plot needs a regressor: a classifier has only its importances.")
        self.model = model
        self.has_several_targets = isinstance(model, base.MultiTargetRegressor)
        numbers = model.features if is_interpolator(model) else model._encoder.features.position
        self.numeric = [name for name in model.features if name in numbers]
        columns, names = _columns(X), [name for name in model.features if name != CELL.feature]
        if len(names) < len(model.features):  # it hashes numbers, and keeps no list of their names
            others = columns.keys() - set(map(str, names))
            hashed = [name for name in columns if name in others and holds_numbers(columns[name])]
            names, self.numeric = names + hashed, self.numeric + hashed
        self.x = _select(columns, names, "X")
        self.x.update({name: to_floats("feature", name, self.x[name]) for name in self.numeric})
        self.n_rows = len(next(iter(self.x.values()), ()))
        if not self.n_rows:
            raise ValueError("There are no rows to draw.")
        self.y = {} if y is None else self._targets(_columns(y))

    def _targets(self, columns: dict[str, Any]) -> dict[Hashable, Floats]:
        if len(columns) == len(self.model.targets) == 1:
            columns = {str(self.model.targets[0]): columns.popitem()[1]}
        targets = _select(columns, self.model.targets, "y")
        if lengths := {len(values) for values in targets.values()} - {self.n_rows}:
            raise ValueError(f"X has {self.n_rows} rows, but y has {lengths.pop()}.")
        return {name: to_floats("target", name, values) for name, values in targets.items()}

    def target(self, name: Hashable | None) -> Hashable:
        """Check the name of a target, or choose the first."""
        name = self.model.targets[0] if name is None else name
        check_among(name, self.model.targets, "target")
        if self.y and np.isnan(self.y[name]).all():
            raise ValueError(f"No row has a value of {name!r}.")
        return name

    def features(self, names: Sequence[Hashable] | None, n: int) -> list[Hashable]:
        """Check the names of numeric features, or choose the `n` that move predictions most."""
        for name in names or ():
            check_among(name, self.numeric, "numeric feature")
        if names:
            return list(dict.fromkeys(names))
        present = [name for name in self.numeric if not np.isnan(self.x[name]).all()]
        if not present:
            raise ValueError("This plot needs a numeric feature with values.")
        return present if len(present) == 1 else sorted(present, key=self._influence)[::-1][:n]

    def _influence(self, name: Hashable) -> float:
        points = self.points(self.sample(ROWS_TO_RANK_FEATURES))
        target = self.model.targets[0]
        moved = [
            self.predict([{**point, name: value} for point in points], target)
            for value in np.nanquantile(self.x[name], [0.05, 0.35, 0.65, 0.95])
        ]
        return float(np.std(moved, axis=0).mean())

    def sample(self, n: int = MOST_ROWS_DRAWN, having: Sequence[Floats] = ()) -> NDArray[np.intp]:
        """Return, in order, up to `n` random rows at which no column in `having` is missing."""
        rows = np.arange(self.n_rows)
        for column in having:
            rows = rows[~np.isnan(column[rows])]
        if not len(rows):
            raise ValueError("No row has all the values that this plot needs.")
        return np.sort(np.random.default_rng(0).permutation(rows)[:n])

    def points(self, rows: Any) -> list[Point]:
        columns = (values[rows].tolist() for values in self.x.values())
        return [dict(zip(self.x, cells, strict=True)) for cells in zip(*columns, strict=True)]

    def present(self, name: Hashable) -> list[Any]:
        return [
            tuple(value) if isinstance(value, list | set | np.ndarray) else value  # tags
            for value in self.x[name].tolist()
            if not is_missing(value)
        ]

    def typical_point(self) -> Point:
        """Return the median of each number and the commonest value of anything else."""
        point = {}
        for name in self.x:
            if values := self.present(name):
                is_number = name in self.numeric
                point[name] = np.median(values) if is_number else mode(values)
        return point

    def predict(self, points: Sequence[Point], target: Hashable) -> Floats:
        return self.pick([self.model.predict_one(x, level=False) for x in points], target)

    def pick(self, predictions: Sequence[Any], target: Hashable) -> Floats:
        if self.has_several_targets:
            predictions = [prediction.get(target, 0.0) for prediction in predictions]
        return np.array(predictions, dtype=np.float64)


def _columns(values: Any) -> dict[str, Any]:
    frame = nw.from_native(values, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return {str(column.name): _array(column) for column in frame.iter_columns()}
    array = np.asarray(values)
    return {str(i): column for i, column in enumerate(np.column_stack([array]).T)}


def _array(column: Any) -> Any:
    if column.dtype.is_float():
        return column.to_numpy()
    # Objects keep integer categories whole, and None turns into NaN when a column is numeric.
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return np.fromiter((None if is_null else cell for cell, is_null in cells), object, len(column))


def _select(columns: dict[str, Any], names: Sequence[Hashable], what: str) -> dict[Hashable, Any]:
    if absent := [name for name in names if str(name) not in columns]:
        raise ValueError(f"{what} lacks {absent}; its columns are {list(columns)}.")
    return {name: columns[str(name)] for name in names}


def is_interpolator(model: Any) -> bool:
    return isinstance(model, Interpolator | MultiInterpolator)


def check_streams(model: Any) -> None:
    if is_interpolator(model):
        raise ValueError("An interpolator has no intervals or importances: plot its fit.")


def check_learned(model: Any) -> None:
    for kind, plot in (AnomalyDetector, "anomalies"), (Forecaster, "forecast"):
        if isinstance(model, kind):
            raise TypeError(f"This plot cannot draw {type(model).__name__}: use plot.{plot}.")
    if not model.n_rows or not model.features:
        raise ValueError("The model has learned no features yet, so there is nothing to draw.")


def check_among(name: Hashable, known: Sequence[Hashable], noun: str) -> None:
    if name not in known:
        raise ValueError(f"The model has no {noun} {name!r}; it has {list(known)}.")

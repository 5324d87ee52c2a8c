"""scikit-learn estimators. Each takes its namesake's parameters, and keeps it at `model_`."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from streamrbf.estimators import classifier, default, interpolator, kernel, ngnet, rbf
from streamrbf.inputs import frames, matrices
from streamrbf.inputs.columns import Name

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "streamrbf.sklearn needs the sklearn extra: pip install '.[sklearn]' in a clone",
        name=error.name,
    ) from error

__all__ = [
    "Classifier",
    "Interpolator",
    "KernelRegressor",
    "NGnetRegressor",
    "RBFRegressor",
    "Regressor",
    "expected_failed_checks",
]


def expected_failed_checks(estimator: BaseEstimator) -> dict[str, str]:
    """The checks that cannot apply, with their reasons, in the form that scikit-learn asks for."""
    if isinstance(estimator, NGnetRegressor | Interpolator):
        return {}
    reason = "a fit holds out rows at random, so a repeated row is not the same as a heavier one"
    kinds = ["dense", "sparse"] if isinstance(estimator, _Default) else ["dense"]
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@dataclass_transform(kw_only_default=True)
def _with_parameters(kind: type) -> Any:
    """Write the constructor that scikit-learn wants, which only keeps its arguments."""
    return dataclasses.dataclass(kind, kw_only=True, repr=False, eq=False)


class _Estimator(BaseEstimator):
    _takes_raw_rows: ClassVar[bool] = False

    @property
    def _names_columns(self) -> bool:
        return any(getattr(self, name, None) for name in ("categorical", "ignore"))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and run the batch algorithm.

        See `sklearn.Regressor` for an example.
        """
        return self._learn("fit", X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, in order. See `sklearn.Regressor` for an example."""
        return self._learn("learn_many", X, y, sample_weight)

    def _learn(self, method: str, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        # scikit-learn notes the columns as it checks them: a refused batch must leave no trace.
        draft, is_first = copy.copy(self), method == "fit" or not hasattr(self, "model_")
        X, y = draft._read_features(X, is_first), draft._read_targets(y, is_first, **options)
        if sample_weight is not None:
            sample_weight = _read_weights(sample_weight, is_first)
        if is_first:
            draft.model_ = draft._model_class(y)(**self.get_params())
        getattr(draft.model_, method)(X, y, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    def _read_features(self, X: Any, is_first: bool) -> Any:
        """Columns go by name if the first batch had names of text, and else by position."""
        if self._takes_raw_rows and matrices.is_scipy(X):
            if is_first or not hasattr(self, "feature_names_in_"):
                X = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self)
                return validate_data(self, X, reset=is_first, skip_check_array=True)
            X = X.toarray()
        given = frames.column_names(X := frames.with_named_columns(X))
        if given is None:
            holds_labels = self._takes_raw_rows or self._names_columns
            dtype = None if holds_labels else float
            is_whole = not self.__sklearn_tags__().input_tags.allow_nan
            X = check_array(_as_read(X), dtype=dtype, ensure_all_finite=is_whole, estimator=self)
        validate_data(self, X, reset=is_first, skip_check_array=True)
        if not hasattr(self, "feature_names_in_"):
            if self._names_columns and given and given != list(range(len(given))):
                raise ValueError(
                    f"scikit-learn takes the columns {given[:20]} by position, so categorical and "
                    "ignore are ambiguous: name the columns with text"
                )
            return np.asarray(X)
        if given == (names := self.feature_names_in_.tolist()):
            return X
        return frames.NamedArray(names, np.asarray(X))

    def _answer(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.array(getattr(self.model_, method)(self._read_features(X, False), level=False))


@_with_parameters
class _Streaming(_Estimator):
    forgetting_factor: float | str = "auto"
    track_level: bool = True
    late_labels: bool = True
    absent: str = "auto"
    categorical: Sequence[Name] | None = None
    ignore: Sequence[Name] | None = None
    seed: int | None = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.string = True, self._takes_raw_rows
        tags.input_tags.categorical = self._takes_raw_rows or bool(self.categorical)
        tags.input_tags.sparse = self._takes_raw_rows
        tags.non_deterministic = self.seed is None
        return tags


def _as_read(data: Any) -> Any:
    """scikit-learn would drop a mask, and turn the numbers in rows that hold text into text."""
    return frames.to_array(data) if isinstance(data, list | tuple | np.ma.MaskedArray) else data


def _read_weights(sample_weight: Any, is_first: bool) -> np.ndarray | float:
    weights = np.asarray(_as_read(sample_weight), float)
    if weights.ndim > 1:
        raise ValueError(f"sample_weight must have one axis, not the shape {weights.shape}")
    if is_first and not weights.any():
        raise ValueError("every sample weight is zero, so there is nothing to learn")
    return weights if weights.ndim else float(weights)


class _Regressor(MultiOutputMixin, RegressorMixin, _Estimator):
    _model_classes: ClassVar[tuple[type, type]]  # for one target, and for several

    def _model_class(self, y: np.ndarray) -> type:
        return self._model_classes[y.ndim - 1]

    def _read_targets(self, y: Any, is_first: bool) -> np.ndarray:
        y = check_array(_as_read(y), dtype=float, ensure_2d=False, input_name="y", estimator=self)
        if is_first:
            self._target_shape = y.shape[1:]
        if y.shape[1:] != self._target_shape:
            raise ValueError(
                f"y has the shape {y.shape}, but earlier batches make it "
                f"{(len(y), *self._target_shape)}: call fit to start again"
            )
        return y

    def predict(self, X: Any) -> np.ndarray:
        """The predictions without the level, shaped as `y` was.

        See `sklearn.Regressor` for an example.
        """
        return self._answer("predict_many", X)


@_with_parameters
class _Default(_Streaming):
    max_size: float = default.DEFAULT_MAX_SIZE

    _takes_raw_rows = True


class Regressor(_Default, _Regressor):
    """`streamrbf.Regressor` or, for a 2-D `y`, `streamrbf.MultiRegressor`.

    Examples
    --------
    >>> from streamrbf.sklearn import Regressor
    >>> X, y = [[area] for area in range(100)], range(0, 200, 2)
    >>> estimator = Regressor().fit(X[:80], y[:80]).partial_fit(X[80:], y[80:])
    >>> estimator.predict([[25]]).round(-1)
    array([50.])
    """

    _model_classes = default.Regressor, default.MultiRegressor


@_with_parameters
class NGnetRegressor(_Streaming, _Regressor):
    """`streamrbf.NGnetRegressor` or, for a 2-D `y`, `streamrbf.MultiNGnetRegressor`.

    See `sklearn.Regressor` for an example.
    """

    n_units: int = dataclasses.field(default=128, kw_only=False)

    _model_classes = ngnet.NGnetRegressor, ngnet.MultiNGnetRegressor


@_with_parameters
class RBFRegressor(_Streaming, _Regressor):
    """`streamrbf.RBFRegressor` or, for a 2-D `y`, `streamrbf.MultiRBFRegressor`.

    See `sklearn.Regressor` for an example.
    """

    transfer: str = "gaussian"
    centers: Any = "auto"
    n_centers: int = rbf.DEFAULT_CENTERS
    error_goal: float = 0.0
    width: Any = "auto"
    ridge: float | str = "auto"
    tail: str = "linear"

    _model_classes = rbf.RBFRegressor, rbf.MultiRBFRegressor


@_with_parameters
class KernelRegressor(_Streaming, _Regressor):
    """`streamrbf.KernelRegressor` or, for a 2-D `y`, `streamrbf.MultiKernelRegressor`.

    See `sklearn.Regressor` for an example.
    """

    _model_classes = kernel.KernelRegressor, kernel.MultiKernelRegressor

    budget: int | None = kernel.DEFAULT_BUDGET
    kernel: str = "gaussian"
    width: float | str = "auto"
    ridge: float | str = "auto"
    tail: str = "constant"
    degree: int = 3
    offset: float = 1.0
    period: float = 1.0


@dataclasses.dataclass(repr=False, eq=False)
class Interpolator(_Regressor):
    """`streamrbf.Interpolator` or, for a 2-D `y`, `streamrbf.MultiInterpolator`.

    See `sklearn.Regressor` for an example.
    """

    transfer: str = "cubic"
    ridge: float | str = 0
    max_size: float = interpolator.DEFAULT_MAX_SIZE

    _model_classes = interpolator.Interpolator, interpolator.MultiInterpolator


class Classifier(ClassifierMixin, _Default):
    """`streamrbf.Classifier`. `classes_` is sorted, and grows when a batch brings a new class.

    Examples
    --------
    >>> from streamrbf.sklearn import Classifier
    >>> X, y = [[amount] for amount in range(100)], ["low"] * 50 + ["high"] * 50
    >>> estimator = Classifier().fit(X, y).partial_fit([[90]], ["high"])
    >>> estimator.predict([[10]]).tolist(), estimator.predict_proba([[10]]).shape
    (['low'], (1, 2))
    """

    classes_: np.ndarray

    def _model_class(self, y: np.ndarray) -> type:
        return classifier.Classifier

    def _read_targets(self, y: Any, is_first: bool, classes: Any = None) -> np.ndarray:
        y = check_array(y, dtype=None, ensure_2d=False, input_name="y", estimator=self)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        groups = y, classes, None if is_first else self.classes_
        self.classes_ = unique_labels(*(group for group in groups if group is not None))
        return y

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn more rows, in order. `classes` get their columns before they have any rows.

        See `sklearn.Classifier` for an example.
        """
        return self._learn("learn_many", X, y, sample_weight, classes=classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`, without the level; 0 for one that has had no row.

        See `sklearn.Classifier` for an example.
        """
        learned = self._answer("predict_proba_many", X)
        probabilities = np.zeros((len(learned), len(self.classes_)))
        probabilities[:, self.classes_.searchsorted(self.model_.classes)] = learned
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """The most probable classes, without the level. See `sklearn.Classifier` for an example."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

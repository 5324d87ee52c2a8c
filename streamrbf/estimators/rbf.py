"""The public RBF classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from streamrbf.estimators import family
from streamrbf.estimators.basis import NEIGHBOURS, BasisModel
from streamrbf.estimators.protocols import MultiTarget, SingleTarget
from streamrbf.inputs import frames, parameters
from streamrbf.inputs.columns import Name
from streamrbf.inputs.frames import Table
from streamrbf.learners.basis.rbf.selector import TAILS, RBFNetwork, RBFSelector
from streamrbf.learners.basis.selector import DEFAULT_CENTERS
from streamrbf.learners.basis.shapes import TRANSFERS
from streamrbf.stream.pipeline import Pipeline

_POINTS = parameters.numeric_array("an array or frame of points", 2, lambda points: True)
_WIDTHS = parameters.numeric_array("one positive number per centre", 1, lambda w: np.all(w > 1e-75))


class _RBF(BasisModel):
    _rules: ClassVar = {
        **parameters.COMMON,
        "transfer": TRANSFERS,
        "centers": ("auto", "random", "kmeans", "ols", "optimize", _POINTS),
        "n_centers": (parameters.integer(1),),
        "error_goal": (parameters.NOT_NEGATIVE,),
        "width": ("auto", "max_distance", "neighbors", parameters.POSITIVE, _WIDTHS),
        "ridge": ("auto", parameters.NOT_NEGATIVE),
        "tail": TAILS,
    }

    centers: Any
    n_centers: int
    width: Any

    def __init__(
        self,
        *,
        transfer: str = "gaussian",
        centers: Any = "auto",
        n_centers: int = DEFAULT_CENTERS,
        error_goal: float = 0.0,
        width: Any = "auto",
        ridge: float | str = "auto",
        tail: str = "linear",
        forgetting_factor: float | str = "auto",
        track_level: bool = True,
        late_labels: bool = True,
        absent: str = "auto",
        categorical: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
        seed: int | None = 0,
    ) -> None:
        self._take_arguments(locals())

    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        is_textbook = RBFSelector(parameters).is_textbook
        return family.pipeline(RBFNetwork(), parameters, NEIGHBOURS, is_textbook)

    def _check_together(self) -> None:
        is_given = not isinstance(self.centers, str)
        count = len(self.centers) if is_given else self.n_centers
        if np.ndim(self.width) and len(self.width) != count:
            raise ValueError(
                f"width holds {len(self.width)} numbers, but needs one per centre, and "
                + (f"centers holds {count} points" if is_given else f"n_centers is {count}")
            )

    def _check_first_batch(self, features: Table, targets: Table) -> None:
        frames.require_columns("centers", frames.column_names(self.centers) or (), features)

    def _first_order(self, features: list[Name], targets: list[Name]) -> tuple[list[Name], ...]:
        """Given centres come first: a frame's by name, an array's in the order of the first row."""
        ordered, targets = super()._first_order(features, targets)
        if isinstance(self.centers, str):
            return ordered, targets
        if (names := frames.column_names(self.centers)) is not None:
            if features and not set(names) & set(features):
                raise ValueError(
                    f"centers has the columns {names}, but the features are {features}"
                )
            return [*names, *(name for name in ordered if name not in names)], targets
        if (size := np.shape(self.centers)[1]) != len(features):
            raise ValueError(
                f"centers has {size} columns, but the first rows have {len(features)} features, "
                f"{features}: give centers as a frame to match them by name"
            )
        return features, targets

    @property
    def selection_errors(self) -> list[float]:
        """With `centers="ols"`, the training MSE with the first centre, the first two, and so on.

        The widths and the ridge are those of `basis`, so the last entry is this model's own error.
        On a stream, the rows are the sample that the centres were last chosen from.
        """
        with self._lock:
            basis = self._learner.state.basis
            is_ols = isinstance(self.centers, str) and self.centers == "ols"
            return basis.selection_errors[: basis.count * is_ols].tolist()


class RBFRegressor(_RBF, SingleTarget):
    """A radial basis function network with least-squares weights.

    By default it finds its own centres, metric, widths and ridge from the stream.
    A row costs O(centres² + centres·features).

    Parameters
    ----------
    transfer
        φ(s), for s = distance / width: `"gaussian"`, `"cubic"`, `"thin_plate"`, `"cauchy"`
        (1/(1+s)), `"multiquadric"`, `"inverse_multiquadric"`, `"identity"`, `"matern32"`,
        `"matern52"` or `"wendland"`.
    centers
        `"auto"`, `"random"`, `"kmeans"`, `"ols"`, `"optimize"`, or an array or frame of points in
        the data's units. With the rows as centres and `ridge=0`, `fit` interpolates.
    n_centers
        The most centres, unless they are given.
    error_goal
        The training MSE at which `"ols"` stops.
    width
        `"auto"`; or in the data's units `"max_distance"`, `"neighbors"`, a number, or one number
        per centre, in the order of `basis`. `"optimize"` starts from a rule, and keeps a number.
    ridge
        `"auto"`, or λ ≥ 0, the penalty on the centres' squared weights.
    tail
        `"none"`, `"constant"` or `"linear"`.
    forgetting_factor, track_level, late_labels, absent, categorical, ignore, seed
        As for `NGnetRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrbf import RBFRegressor
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = RBFRegressor(centers="kmeans", n_centers=12).fit(X, np.sin(X[:, 0]))
    >>> round(model.predict_one({0: 1.0}), 2), model.basis.centers.shape
    (0.84, (12, 1))
    """


class MultiRBFRegressor(_RBF, MultiTarget):
    """An RBF network for several targets, which share its basis and its least-squares factor.

    It takes the parameters of `RBFRegressor`. Targets and predictions are dicts.

    See `MultiRegressor` for an example.
    """

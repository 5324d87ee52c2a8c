"""The public kernel classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import narwhals.stable.v2 as nw

from streamrbf.estimators import family
from streamrbf.estimators.basis import NEIGHBOURS, BasisModel
from streamrbf.estimators.protocols import MultiTarget, SingleTarget
from streamrbf.inputs import columns, frames, parameters
from streamrbf.inputs.columns import Layout, Name
from streamrbf.inputs.frames import Table
from streamrbf.learners.basis.fields import FIELDS
from streamrbf.learners.basis.kernel import couplings
from streamrbf.learners.basis.kernel.selector import KernelMachine, KernelSelector
from streamrbf.learners.basis.selector import DEFAULT_BUDGET
from streamrbf.learners.basis.shapes import KERNELS
from streamrbf.stream.pipeline import Pipeline


def _aligned(given: Any) -> Any:
    """A copy of a matrix or frame. Rows that have labels are put in the order of the columns."""
    coupling = parameters.to_array_or_frame(given)
    if not nw.dependencies.is_pandas_like_dataframe(coupling):
        return coupling
    names, labels = list(coupling.columns), list(coupling.index)
    if len(labels) == len(names) and set(labels) == set(names):
        return coupling.iloc[[labels.index(name) for name in names]]
    if labels != list(range(len(labels))):
        raise ValueError("the rows and the columns have different labels")
    return coupling


_MATRIX = parameters.numeric_array(
    "a symmetric positive semi-definite matrix, or such a frame with the targets on both axes",
    2,
    couplings.is_positive_semidefinite,
    _aligned,
)
_AXES = parameters.Domain(
    "a dict that pairs each feature with its own target",
    lambda axes: dict(axes) if isinstance(axes, Mapping) else {},
    lambda axes: 2 <= len(axes) == len(set(axes.values())),
)


class _Kernel(BasisModel):
    _rules: ClassVar = {
        **parameters.COMMON,
        "kernel": (*KERNELS, "linear"),
        "width": ("auto", parameters.POSITIVE),
        "ridge": ("auto", parameters.NOT_NEGATIVE),
        "tail": ("none", "constant"),
        "budget": (None, parameters.integer(1, 2**40)),
        "degree": (parameters.integer(1, 100),),
        "offset": (parameters.NOT_NEGATIVE,),
        "period": (parameters.POSITIVE,),
        "coupling": ("independent", "shared", "mixed", *FIELDS, _MATRIX),
        "omega": (None, parameters.number("a number from 0 to 1", lambda omega: 0 <= omega <= 1)),
        "axes": (None, _AXES),
    }

    kernel: str

    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        is_textbook = KernelSelector(parameters).is_textbook
        is_field = bool(couplings.field_of(parameters.get("coupling")))
        return family.pipeline(KernelMachine(), parameters, NEIGHBOURS, is_textbook, is_field)


class KernelRegressor(_Kernel, SingleTarget):
    """Kernel ridge regression: exact up to `budget` rows, and on that many points beyond.

    Its variance is the Gaussian process's posterior. A row costs O(budget² + budget·features).

    Parameters
    ----------
    kernel
        `"gaussian"`, `"laplace"`, `"polynomial"`, `"linear"`, `"periodic"`, `"matern32"`,
        `"matern52"` or `"wendland"`.
    width
        `"auto"`, which also learns a metric; or a number in the data's units.
    ridge
        `"auto"`, or the λ ≥ 0 of (K + λI)·a = y.
    tail
        `"constant"` adds an intercept that is not penalised; `"none"` does not.
    budget
        The most points kept. `None` keeps all, and is exact.
    degree, offset
        Of the polynomial kernel.
    period
        Of the periodic kernel, in the data's units.
    forgetting_factor, track_level, late_labels, absent, categorical, ignore, seed
        As for `NGnetRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrbf import KernelRegressor
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = KernelRegressor(width=1.0, ridge=1e-3).fit(X, np.sin(X[:, 0]))
    >>> round(model.predict_one({0: 1.0}), 2)
    0.84
    """

    def __init__(
        self,
        *,
        kernel: str = "gaussian",
        width: float | str = "auto",
        ridge: float | str = "auto",
        tail: str = "constant",
        budget: int | None = DEFAULT_BUDGET,
        degree: int = 3,
        offset: float = 1.0,
        period: float = 1.0,
        forgetting_factor: float | str = "auto",
        track_level: bool = True,
        late_labels: bool = True,
        absent: str = "auto",
        categorical: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
        seed: int | None = 0,
    ) -> None:
        self._take_arguments(locals())


class MultiKernelRegressor(_Kernel, MultiTarget):
    """Kernel ridge regression for several coupled targets, vector fields included.

    It takes the parameters of `KernelRegressor` and these. Targets and predictions are dicts.

    Parameters
    ----------
    coupling
        `"independent"`, `"shared"`, `"mixed"`, `"divergence_free"`, `"curl_free"`, or a positive
        semi-definite matrix over the targets: a frame matched by name, or an array in the order
        of the first row's targets.
    omega
        For `"mixed"`, from 0 (independent) to 1/D for D targets. `None` is halfway.
    axes
        For the two fields, `{feature: target}`. By default both are paired in sorted order.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrbf import MultiKernelRegressor
    >>> X = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    >>> whirl = np.column_stack([-X[:, 1], X[:, 0]])
    >>> model = MultiKernelRegressor(coupling="divergence_free").fit(X, whirl)
    >>> model.predict_many([[0.5, 0.2]]).round(1)
    array([[-0.2,  0.5]])
    """

    coupling: Any
    omega: float | None
    axes: Mapping[Name, Name] | None

    def __init__(
        self,
        *,
        coupling: Any = "independent",
        omega: float | None = None,
        axes: Mapping[Name, Name] | None = None,
        kernel: str = "gaussian",
        width: float | str = "auto",
        ridge: float | str = "auto",
        tail: str = "constant",
        budget: int | None = DEFAULT_BUDGET,
        degree: int = 3,
        offset: float = 1.0,
        period: float = 1.0,
        forgetting_factor: float | str = "auto",
        track_level: bool = True,
        late_labels: bool = True,
        absent: str = "auto",
        categorical: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
        seed: int | None = 0,
    ) -> None:
        self._take_arguments(locals())

    def _check_together(self) -> None:
        if couplings.field_of(self.coupling):
            if self.kernel != "gaussian":
                raise ValueError(
                    f"a {self.coupling} field needs kernel='gaussian', not {self.kernel!r}"
                )
        elif self.axes is not None:
            raise ValueError("axes applies only to the couplings 'divergence_free' and 'curl_free'")

    def _check_first_batch(self, features: Table, targets: Table) -> None:
        if self.axes is not None:
            frames.require_columns("axes", self.axes.keys(), features)
            frames.require_columns("axes", self.axes.values(), targets)
        frames.require_columns("coupling", frames.column_names(self.coupling) or (), targets)

    def _first_order(self, features: list[Name], targets: list[Name]) -> tuple[list[Name], ...]:
        if self.axes is not None:  # sorted, since models with equal `axes` must line up to merge
            features = columns.in_sorted_order(self.axes)
            return features, [self.axes[name] for name in features]
        ordered = super()._first_order(features, targets)
        if isinstance(self.coupling, str):
            return ordered
        return ordered[0], frames.column_names(self.coupling) or targets

    def _extend(self, known: Layout, features: Sequence[Name], targets: Sequence[Name]) -> Layout:
        """A field's axes are fixed by `axes`, or else by its first row; a frame fixes targets."""
        axes = self.axes
        if couplings.field_of(self.coupling) and known[1]:
            axes = dict(zip(known[0].names, known[1].names, strict=True))
        if axes is not None:
            stray = [name for name in features if name not in axes]
            stray += [name for name in targets if name not in axes.values()]
            if stray:
                raise ValueError(
                    f"this {self.coupling} field has the axes {dict(axes)}, which leave no place "
                    f"for {stray}: drop those columns, or list the features in `ignore`"
                )
        coupled = frames.column_names(self.coupling)
        if coupled and (stray := [name for name in targets if name not in coupled]):
            raise ValueError(
                f"coupling has the columns {coupled}, which leave no place for the targets {stray}"
            )
        return super()._extend(known, features, targets)

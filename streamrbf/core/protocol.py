"""What a learner is given, and what it must do. It knows no other learner, and no name."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.numerics.compile import jit, lowering
from streamrbf.numerics.compile.jit import batch_entry_point, inlined
from streamrbf.numerics.state import Array, State, array, part, real, scratch, whole
from streamrbf.numerics.vector import copy

NO_VARIANCE = 1e-290  # a column with less counts as constant


class Scale(State):
    """The scaler's summary of each column, features or targets, without its outliers."""

    count: Array = array("columns")
    mean: Array = array("columns")
    variance: Array = array("columns")
    low: Array = array("columns")
    high: Array = array("columns")
    streak: Array = array("columns")  # successive values above the mean; negative for below it
    live: Array = array("columns")  # 1 if learners see it; a late column must warm up first

    def inverse_deviations(self) -> Array:
        """`inverse_deviation` of every column."""
        return inverse_roots(self.variance)


def inverse_roots(variances: Array) -> Array:
    """The factors that standardise columns; 0 for one that does not vary."""
    return (variances > NO_VARIANCE) / np.sqrt(np.maximum(variances, NO_VARIANCE))


@inlined
def inverse_deviation(scale: Scale, column: int) -> float:
    """One over the standard deviation; 0 for a column that has never varied."""
    variance = scale.variance[column]
    return 1.0 / math.sqrt(variance) if variance > NO_VARIANCE else 0.0


class Example(State):
    """The row in hand and the stream so far, in the data's units. Learners only read it."""

    x: Array = scratch("features")  # never missing, and never an outlier
    y: Array = scratch("targets")  # NaN where missing
    weight: float = real(kept=False)
    base: Array = scratch("targets")  # the estimate that a learner of residuals corrects
    # The one field that a learner may write: in `update`, for the learners after it.
    relevance: Array = scratch("features")  # only the ratios matter; all 0 if none has said

    rows: int = whole()
    mean_weight: float = real()
    features: Scale = part(Scale, columns="features")
    targets: Scale = part(Scale, columns="targets")
    forgetting: float = real(1.0)
    detects_change: int = whole(at_most=1)


class LearnerState(State):
    """What a learner has learned goes in a subclass. These are its answers for the row in hand."""

    estimate: Array = scratch("targets")
    second_estimate: Array = scratch("targets")  # if a local learner has two to be weighed
    variance: Array = scratch("targets")
    trend: Array = scratch("targets")  # how recent rows have moved the estimate here
    is_familiar: int = whole(kept=False)  # whether it knew this place: else an error is no change
    needs_service: int = whole(kept=False)


class Handle(State):
    """A learner as compiled code holds it: its state, and the addresses of its three functions.

    Calling by address lets the step and each learner be compiled once, whatever the mix.
    """

    state: LearnerState = part(LearnerState)
    predict: int = whole()
    find_variance: int = whole()
    update: int = whole()
    n_estimates: int = whole(1)


handle_at = lowering.state_reader(Handle)


@inlined
def predict(learner: Handle, example: Example) -> None:
    """Fill the state's `estimate` for `example.x`."""
    lowering.call(learner.predict, learner.state, example)


@inlined
def find_variance(learner: Handle, example: Example) -> None:
    """After `predict`: fill `variance`, that of the next target about the estimate."""
    lowering.call(learner.find_variance, learner.state, example)


@inlined
def update(learner: Handle, example: Example) -> None:
    """After `find_variance`: learn `example.y`, and set the state's other three answers."""
    lowering.call(learner.update, learner.state, example)


@batch_entry_point
def _predict_rows(learner: Handle, example: Example, x: Array, answers: Array) -> None:
    for index in range(len(x)):
        copy(example.x, x[index])
        predict(learner, example)
        find_variance(learner, example)
        copy(answers[0, index], learner.state.estimate)
        copy(answers[1, index], learner.state.variance)


@batch_entry_point
def _learn_rows(learner: Handle, example: Example, x: Array, y: Array, w: Array) -> int:
    """Learn rows until the learner needs service. Return how many."""
    for index in range(len(w)):
        copy(example.x, x[index])
        copy(example.y, y[index])
        example.weight = w[index]
        predict(learner, example)
        find_variance(learner, example)
        example.rows += 1
        update(learner, example)
        if learner.state.needs_service:
            return index + 1
    return len(w)


def link(steps: Sequence[Callable[..., None]], state: LearnerState, example: Example) -> Handle:
    """Compile a learner's three functions, or find them in the cache."""
    handle = Handle(targets=0)
    handle.state = state
    handle.predict, handle.find_variance, handle.update = (
        jit.address_of(step, state, example) for step in steps
    )
    return handle


def predict_rows(learner: Handle, example: Example, x: Array) -> tuple[Array, Array]:
    """A learner's own estimates and variances for clean rows, each (rows, targets)."""
    answers = np.empty((2, len(x), len(example.y)))
    _predict_rows(learner, example.borrow(), np.ascontiguousarray(x), answers)
    return answers[0], answers[1]


Learned = TypeVar("Learned", bound=LearnerState)


class Learner(abc.ABC, Generic[Learned]):
    """Owns a state, and does the work on it that is rare or needs memory."""

    state_type: ClassVar[Any]
    # Entry points of a state and an example: see `predict`, `find_variance` and `update`.
    steps: ClassVar[tuple[Callable[..., None], ...]]
    n_estimates: ClassVar[int] = 1
    # If so, it is fitted after the others, and its option `base` gives that for clean features.
    reads_base: ClassVar[bool] = False

    def __init__(self, parameters: Mapping[str, Any], example: Example) -> None:
        self.parameters, self.example, self.handle = parameters, example, Handle(targets=0)
        self.start()

    @property
    def state(self) -> Learned:
        return self.handle.state  # type: ignore[return-value]

    @state.setter
    def state(self, state: Learned) -> None:
        self.handle.state = state

    @property
    def sizes(self) -> dict[str, int]:
        return {"features": len(self.example.x), "targets": len(self.example.y)}

    # What every learner provides.

    @abc.abstractmethod
    def start(self) -> None:
        """Take a state that knows nothing."""

    @abc.abstractmethod
    def place_feature(self, feature: int, value: float) -> None:
        """Start to use a feature that joined late, as if all earlier rows had held `value`."""

    @abc.abstractmethod
    def place_target(self, target: int, value: float) -> None:
        """Start to learn a target that joined late, from `value` everywhere."""

    @abc.abstractmethod
    def forget(self, factor: float, fresh_rows: int) -> None:
        """Multiply the weight of all but the last `fresh_rows` rows by `factor`.

        There are fresh rows only after an abrupt change.
        """

    @abc.abstractmethod
    def serve(self) -> Callable[[], None] | None:
        """Do what `update` asked for. A step that makes the function jump is returned undone."""

    @abc.abstractmethod
    def fit(self, data: Dataset, **options: Any) -> Array:
        """Fit clean rows. Return errors over own deviations, as on rows that were not learned."""

    @abc.abstractmethod
    def merge(self, shards: Sequence[Self]) -> Array | None:
        """Take what others know, over the same columns. Return as `fit` does, if it refitted."""

    # What a learner may change.

    @property
    def is_textbook(self) -> bool:
        """Whether the user has fixed the formula, so that nothing may be scaled or clipped."""
        return False

    def check_room(self, n_features: int, n_targets: int, n_rows: int) -> None:
        """Raise `ValueError` if it could not take on so much."""

    def make_ready(self, n_new_rows: int) -> bool:
        """Do or refuse what must precede learning so many rows or, for none, finding a variance.

        Returns whether later rows may be learned without this call.
        """
        return True

    def fit_more(self, data: Dataset, n_new: int, **options: Any) -> None:
        """After `fit` on all but the last `n_new` rows at hand: take those in too."""
        self.learn_rows(data.at_hand.take(slice(-n_new, None)))

    def widen(self) -> None:
        """Make room for the columns that the example has gained."""
        self.state = self.state.resized(**self.sizes)

    def place_class(self, target: int) -> None:
        """Start to learn a target that is known to have been 0 in all earlier rows.

        A learner that keeps rows should fill that in, or it would take their labels as missing.
        """
        self.place_target(target, 0.0)

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        """Put the columns in these orders, before a merge."""
        self.state.reorder({"features": features, "targets": targets})

    def jacobian(self) -> Array:
        """(targets, features): the derivatives of the estimate last made. Steps have none."""
        return np.zeros((len(self.example.y), len(self.example.x)))

    def terms(self) -> tuple[list[str], Array, Array]:
        """Each term of the estimate last made: its name, activation, and value for each target."""
        return [type(self).__name__], np.ones(1), self.state.estimate[None]

    @property
    def nbytes(self) -> int:
        return self.state.nbytes

    @property
    def most_bytes(self) -> int:
        """What it may grow to with the present columns, if `max_size` bounds it."""
        return 0

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return self.state.to_arrays()

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.state = self.state_type.from_arrays(arrays, self.sizes)

    # A learner by itself, on clean rows and under fixed scales.

    def link(self) -> Handle:
        """The handle, ready to be called. It always holds the present state."""
        if not self.handle.update:
            self.handle = link(self.steps, self.state, self.example)
            self.handle.n_estimates = self.n_estimates
        return self.handle

    def predict_rows(self, x: Array) -> tuple[Array, Array]:
        return predict_rows(self.link(), self.example, x)

    def learn_rows(self, rows: Rows) -> None:
        while rows.size:
            self.make_ready(rows.size)
            rows = rows.take(slice(_learn_rows(self.link(), self.example, *rows), None))
            if self.state.needs_service and (jump := self.serve()):
                jump()

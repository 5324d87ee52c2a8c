"""What a learner is given, and what it must do. It knows no other learner, and no name."""

from __future__ import annotations

import abc
import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.bags import PackedBags
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.part import Part, Step, link
from streamrbf.core.window import Window
from streamrbf.numerics.compile import lowering
from streamrbf.numerics.compile.jit import batch_entry_point, inlined
from streamrbf.numerics.state import Array, State, array, part, real, scratch, whole
from streamrbf.numerics.vector import copy

NO_VARIANCE = 1e-290  # a column with less counts as constant
NEGLIGIBLE_ERROR = (
    1e-7  # squared, over the target's variance: it is no sign of a change or a misfit
)
PROBE_EVERY = 8  # rows: on one of so many even an idle learner answers, and so may earn a weight
MOST_LAGS = 24  # that learners may add: each is stored with every row that waits for its label


class Scale(State):
    """The scaler's summary of each column, features or targets, without its outliers."""

    count: Array = array("columns")
    mean: Array = array("columns")
    variance: Array = array("columns")
    low: Array = array("columns")
    high: Array = array("columns")
    streak: Array = array("columns")  # successive values above the mean; negative for below it
    has_fractions: Array = array("columns")  # kept up for targets only
    is_warm: Array = array("columns")  # 1 once it has had enough values to tell an outlier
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
    """The row in hand and the stream so far, in the data's units."""

    cells: Array = scratch("features")  # as checked: NaN where missing
    bags: PackedBags = part(PackedBags, kept=False)  # of some of those cells
    x: Array = scratch("features")  # never missing, and never an outlier
    y: Array = scratch("targets")  # NaN where missing
    weight: float = real(kept=False)

    # From the head.
    base: Array = scratch("targets")  # the smooth learners' blend, which local ones correct
    value: Array = scratch("targets")  # the blend of all learners
    prediction: Array = scratch("targets")  # for `update`: that with the level
    last_label: Array = scratch("targets")  # when a late row was asked about; else NaN

    # The only fields that learners may write.
    made: Array = scratch("features")  # in `transform`: the features, which the scaler then reads
    lags: Array = scratch("targets", MOST_LAGS)  # in `find_lags`, from entry `n_lags` on
    n_lags: int = whole(kept=False)
    # In `predict`, where the stack is not to be trusted: a plain answer; how far to move a
    # regressor's towards it; and the most that it may then differ, or 0 for no limit.
    anchor: Array = scratch("targets")
    anchor_weight: Array = scratch("targets")
    leeway: Array = scratch("targets")
    relevance: Array = scratch("features")  # in `update`: ratios, or all 0 if none has said

    rows: int = whole()
    mean_weight: float = real()
    role: Array = array("features", dtype=np.int64)  # these two are each cell's `Cell`
    salt: Array = array("features", dtype=np.int64)
    features: Scale = part(Scale, columns="features")
    targets: Scale = part(Scale, columns="targets")
    window: Window = part(Window, kept=False)  # empty, unless a `WindowLearner` reads it
    forgetting: float = real(1.0)
    detects_change: int = whole(at_most=1)
    tracks_level: int = whole(at_most=1)


@inlined
def is_probe(example: Example) -> bool:
    return example.rows % PROBE_EVERY == PROBE_EVERY - 1


class LearnerState(State):
    """What a learner has learned goes in a subclass. These are its answers for the row in hand."""

    estimate: Array = scratch("targets")
    second_estimate: Array = scratch("targets")  # if a local learner has two to be weighed
    variance: Array = scratch("targets")
    trend: Array = scratch("targets")  # how recent rows have moved the estimate here
    stack_weight: Array = scratch("targets")  # given for `update`: that of `estimate` in the value
    # Given for `predict`: the square of what it has lately added to the value, over the error's.
    contribution: float = real(1.0, kept=False)
    is_familiar: int = whole(kept=False)  # whether it knew this place: else an error is no change
    needs_upkeep: int = whole(kept=False)


class Steps(NamedTuple):
    """A learner's compiled entry points. Each takes its state and the `Example`."""

    predict: Step  # fills `estimate`
    # After `predict`: fills `variance`, of the label about the estimate. Smooth learners need it.
    find_variance: Step | None
    update: Step  # after `find_variance`: learns `y`, and sets the state's other answers
    transform: Step | None = None  # before the scaler: makes features of `cells`
    find_lags: Step | None = None  # after `predict`: how recent labels would correct `value`


class Handle(State):
    """A learner as compiled code holds it: its state, and the addresses of its `Steps`.

    Calling by address lets the step and each learner be compiled once, whatever the mix.
    """

    state: LearnerState = part(LearnerState)
    predict: int = whole()
    find_variance: int = whole()
    update: int = whole()
    transform: int = whole()
    find_lags: int = whole()
    n_estimates: int = whole(1)


handle_at = lowering.state_reader(Handle)


@batch_entry_point
def _predict_rows(learner: Handle, example: Example, x: Array, answers: Array) -> None:
    for index in range(len(x)):
        copy(example.x, x[index])
        lowering.call(learner.predict, learner.state, example)
        if learner.find_variance:
            lowering.call(learner.find_variance, learner.state, example)
        copy(answers[0, index], learner.state.estimate)
        copy(answers[1, index], learner.state.variance)


@batch_entry_point
def _learn_rows(learner: Handle, example: Example, x: Array, y: Array, w: Array) -> int:
    """Learn rows until the learner needs upkeep. Return how many."""
    for index in range(len(w)):
        copy(example.x, x[index])
        copy(example.y, y[index])
        example.weight = w[index]
        lowering.call(learner.predict, learner.state, example)
        if learner.find_variance:
            lowering.call(learner.find_variance, learner.state, example)
        example.rows += 1
        lowering.call(learner.update, learner.state, example)
        if learner.state.needs_upkeep:
            return index + 1
    return len(w)


def predict_rows(
    steps: Sequence[Step | None], state: LearnerState, example: Example, x: Array
) -> tuple[Array, Array]:
    """A learner's own estimates and variances for clean rows, each (rows, targets)."""
    handle, answers = Handle(targets=0), np.empty((2, len(x), len(example.y)))
    handle.state = state
    link(handle, Steps(*steps), state, example)  # type: ignore[arg-type]
    _predict_rows(handle, example.borrow(), np.ascontiguousarray(x), answers)
    return answers[0], answers[1]


Learned = TypeVar("Learned", bound=LearnerState)


class Learner(Part[Learned]):
    """Its `settings` come before the model's parameters. `prior` is its first weight in a stack."""

    name: ClassVar[str]  # under which it is stored and shown
    steps: ClassVar[Steps]
    n_estimates: ClassVar[int] = 1
    is_local: ClassVar[bool] = False  # it corrects the base, of which the others are blended
    # If so, it is fitted after the others, and its option `base` gives that for clean features.
    reads_base: ClassVar[bool] = False

    def __init__(self, **settings: Any) -> None:
        self.settings, self.handle = settings, Handle(targets=0)

    def join(self, parameters: Mapping[str, Any], example: Example) -> Self:
        """Become part of a model, and know nothing."""
        self.parameters: Mapping[str, Any] = ChainMap(self.settings, parameters)  # type: ignore[arg-type]
        self.example = example
        self.start()
        return self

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
    def maintain(self) -> Callable[[], None] | None:
        """Do what `update` asked for. A step that makes the function jump is returned undone."""

    @abc.abstractmethod
    def fit(self, data: Dataset, **options: Any) -> Array:
        """Fit clean rows. Return errors over own deviations, as on rows that were not learned."""

    # What a learner may change.

    @property
    def n_lags(self) -> int:
        """How many `find_lags` adds for each target."""
        return 0

    def merge(self, shards: Sequence[Self]) -> Array | None:
        """Take what others know, over the same columns. Return as `fit` does, if it refitted.

        Only a learner that is used alone is asked: a stack is fitted again to its last rows.
        """
        raise TypeError(f"models that hold only {self.name} cannot be merged")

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
        """Start to learn a target that is known to have been 0 in all earlier rows."""
        self.place_target(target, 0.0)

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
        if not self.handle.predict:
            link(self.handle, self.steps, self.state, self.example)
            self.handle.n_estimates = self.n_estimates
        return self.handle

    def predict_rows(self, x: Array) -> tuple[Array, Array]:
        return predict_rows(self.steps, self.state, self.example, x)

    def learn_rows(self, rows: Rows) -> None:
        while rows.size:
            self.make_ready(rows.size)
            rows = rows.take(slice(_learn_rows(self.link(), self.example, *rows), None))
            if self.state.needs_upkeep and (replace := self.maintain()):
                replace()


class SparseLearner(Learner[Learned]):
    """It reads a row's cells and bags as well as its features, so a fit streams it by itself."""

    is_local = True
    budget = 0  # bytes, which its pipeline sets before it starts, widens or loads

    @property
    @abc.abstractmethod
    def is_used(self) -> bool:
        """Whether the columns give it anything to learn."""

    @abc.abstractmethod
    def learn_cells(self, rows: Rows, x: Array, base: Array) -> None:
        """Learn rows of cells, given each one's clean features and base."""

    @staticmethod
    @abc.abstractmethod
    def pooled(states: Sequence[Learned]) -> Learned:
        """All that several states know, of different rows."""

    @abc.abstractmethod
    def take(self, state: Learned) -> None:
        """Carry on from a state, which may be larger than its share of memory."""

    @abc.abstractmethod
    def entry_effects(self, cell: int) -> Array:
        """(entries, estimates, targets): what each entry of this cell's bag adds to the estimates
        last made or, for classes, to their logs."""

    def fit(self, data: Dataset, **options: Any) -> Array:
        raise TypeError(f"{self.name} is fitted by `learn_cells`")

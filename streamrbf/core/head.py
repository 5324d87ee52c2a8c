"""What a head is given, and what it must do: it turns the learners' estimates into an answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from streamrbf.core.health import Health
from streamrbf.core.learner import Example, Learner
from streamrbf.core.part import Part, Step, link
from streamrbf.numerics.state import Array, State, part, real, scratch, whole

# What a question can ask for, as bits.
LEVEL, DEVIATION, REMEMBER, AS_ASKED, IN_BATCH = 1, 2, 4, 8, 16

# How far a row lies from the last label. After `NEXT`, each horizon is twice as long as the last.
PAST, SAME_TIME, NEXT, N_HORIZONS = -1, 0, 1, 13

# The first entries of a row's `predictions`: one for each stage, and the last label known by then.
# The inputs of the stages follow, one for each estimate and each lag.
START, BASE, VALUE, PREDICTION, LAST_KNOWN, N_STAGES = range(6)

# A row's `scales`: the median's distance from the prediction, and the deviations about the median.
SHIFT, BELOW, ABOVE, N_SCALES = range(4)
CALIBRATOR = N_SCALES  # an answer's have one more: which calibrator they are for; -1 for the plain


class Answer(State):
    """All that passes between the step and the head."""

    example: Example = part(Example)
    health: Health = part(Health)

    # From the step.
    wanted: int = whole(kept=False)
    horizon: int = whole(kept=False)
    estimates: Array = scratch("estimates", "targets")  # the smooth learners' come first
    is_fresh: int = whole(
        kept=False
    )  # whether they or the horizon are new since the head's `predict`
    deviation: Array = scratch("targets")  # these three are of the smooth learners together
    trend: Array = scratch("targets")
    is_familiar: int = whole(kept=False)
    rise: Array = scratch("targets")  # what trends add to the estimates, beyond the rows learned
    doubt: Array = scratch("targets")  # a deviation, for features that are missing or far out
    influence: float = real(kept=False)  # the row's weight over the average, and at most 1
    is_news: int = whole(kept=False)  # whether it is neither the first row nor a copy of the last
    is_unmatched: int = whole(kept=False)  # whether it found no question, though some wait

    # From the head. The last two wait for the row's label.
    prediction: Array = scratch("targets")
    scales: Array = scratch("targets", N_SCALES + 1)  # of its error, before calibration
    predictions: Array = scratch("targets", "entries")
    given_scales: Array = scratch("targets", N_SCALES)  # after calibration; 0 where there are none

    # Those two as they were when the row was asked about, if rows have been learned since.
    delay: int = whole(kept=False)  # how many
    asked_horizon: int = whole(kept=False)
    asked: Array = scratch("targets", "entries")
    asked_scales: Array = scratch("targets", N_SCALES)

    # From the head's `learn` and `watch`.
    labels: Array = scratch("targets")  # as it took them
    contributions: Array = scratch("estimates")  # see `LearnerState.contribution`
    stack_weights: Array = scratch("estimates", "targets")  # that of each estimate in the value
    needs_upkeep: int = whole(kept=False)  # to have `maintain` called
    fade: float = real(1.0, kept=False)  # under 1 at a change: what the earlier rows are worth,
    fresh_rows: int = whole(kept=False)  # all but so many

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"entries": N_STAGES + sizes["inputs"]}


class HeadSteps(NamedTuple):
    """A head's compiled entry points. Each takes its state and the `Answer`."""

    predict: Step  # fills `prediction`, and `scales` if a deviation is wanted
    learn: Step  # after `predict`, and before the learners learn `example.y`
    blend: Step | None = None  # after the smooth learners' estimates: fills `example.base`
    correct: Step | None = None  # after the local learners' too: fills `example.value`
    watch: Step | None = None  # once the learners have learned: sets `fade` at a change
    review: Step | None = None  # after `learn`: learns from another answer that the row was given


class HeadState(State):
    """What a head has learned goes in a subclass."""


class HeadHandle(State):
    """A head as compiled code holds it: its state, and the addresses of its `HeadSteps`."""

    state: HeadState = part(HeadState)
    predict: int = whole()
    learn: int = whole()
    blend: int = whole()
    correct: int = whole()
    watch: int = whole()
    review: int = whole()


Weighed = TypeVar("Weighed", bound=HeadState)


class Head(Part[Weighed]):
    """Its state's axes may be `features`, `targets`, `smooth`, `corrections` and `lags`."""

    steps: ClassVar[HeadSteps]
    n_lags: ClassVar[int] = 0  # its own, beside the learners'
    bytes_per_target: ClassVar[int] = 0  # about, at most
    targets_are_indicators: ClassVar[bool] = False  # so that a missing label is 0
    weighs_learners: ClassVar[bool] = True  # so a fit must show it rows that they have not seen

    # A fit changes these while it rehearses.
    longest_level = N_HORIZONS  # the last horizon at which a level is learned
    is_rehearsing = False  # so that it learns only what goes by horizon

    def __init__(self, **settings: Any) -> None:
        self.settings, self.handle = settings, HeadHandle()

    def join(self, parameters: Mapping[str, Any], learners: Sequence[Learner[Any]]) -> None:
        self.parameters, self.learners = parameters, learners

    def link(self, answer: Answer) -> HeadHandle:
        if not self.handle.predict:
            link(self.handle, self.steps, self.state, answer)
        return self.handle

    # The rest is for a head to change if it needs to.

    def start(self, sizes: Mapping[str, int]) -> None:
        """Take a state that knows nothing."""
        self.state = self.state_type(**self.all_sizes(sizes))

    def resize(self, sizes: Mapping[str, int]) -> None:
        self.state = self.state.resized(**self.all_sizes(sizes))

    def load_arrays(self, arrays: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
        self.state = self.state_type.from_arrays(arrays, self.all_sizes(sizes), "head.")

    def all_sizes(self, sizes: Mapping[str, int]) -> Mapping[str, int]:
        """These, and the lengths of the state's other axes."""
        return sizes

    def configure(self) -> None:
        """Write the state's settings from the parameters, which may have changed."""

    @property
    def reads_local(self) -> bool:
        """Whether the local learners must run."""
        return True

    @property
    def has_horizons(self) -> bool:
        """Whether an answer may depend on how far its row lies from the last label."""
        return True

    @property
    def most_bytes(self) -> int:
        """What it may grow to with the present columns and lags."""
        return self.state.nbytes

    def maintain(self) -> None:
        """Do what a step has asked for."""

    def follow_change(self) -> None:
        """The stream has changed abruptly."""

    def errors_have_doubled(self) -> bool:
        """Lately. Only then is a column whose steps have changed in size taken for a new unit."""
        return False

    def rebase(self, rise: Array) -> None:
        """The learners' value at the last row has just risen by so much for each target."""

    def pool(self, shards: Sequence[Self], weights: Sequence[float]) -> None:
        """Take what the heads of merged models know that does not depend on the rows' order."""

    def base_weights(self) -> Array:
        """(smooth learners, targets): the weights of their estimates in the base."""
        n_smooth = sum(not learner.is_local for learner in self.learners)
        return np.full((n_smooth, 1), 1 / n_smooth)

    def expect(self, labels: Array, weights: Array) -> None:
        """Before a fit, which will show it only some of these rows."""

    def calibrate(self, scaled_errors: Array) -> None:
        """Take the errors, over the learners' own deviations, of rows that they had not seen."""

    def calibrate_scales(self, errors: Array, scales: Array) -> None:
        """Take the errors of rows that were not seen, and the scales that they were given."""

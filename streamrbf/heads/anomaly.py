"""The head that turns the learners' measures of novelty into a score, and into alarms.

Each measure is ranked among those of recent rows, which gives a surprise: minus the logarithm of
the share of rows that are as unusual. The harmonic mean of those shares is the joint surprise. It
raises the alarms, and its own rank is the score.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.head import Answer, Head, HeadState, HeadSteps
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, State, array, derived, part, real, scratch, whole

ALARMS_KEPT = 1000
WARM_UP = 100  # rows judged before the first alarm
QUIET = 75  # ordinary rows that end an episode
MARGIN = 2.0  # the rate of alarms that is aimed at is so many times below the one allowed
# The threshold rises ever faster with the alarms beyond that rate, and sinks while there are fewer.
RISE, GROWTH, LEAST_EXCESS = 3.0, 1.15, -4.0
# Anomalies are not ranked, or they would soon be usual. But more than so many are a change.
MOST_WITHHELD, WITHHELD_SHARE = 400.0, 0.01
_SLOWED = 12.0  # beyond this surprise the score nears 1 slowly, or rounding would leave no ranks


class Ranks(State):
    """The last values of each measure."""

    seen: NDArray[np.int64] = array("measures", dtype=np.int64)
    ring: Array = array("measures", "ranked")
    ordered: Array = derived("measures", "ranked")

    def check(self) -> None:
        if np.any((self.seen < 0) | (self.seen > 2**62)):
            raise ValueError("a number of ranked rows is out of range")

    def restore(self) -> None:
        for seen, ring, ordered in zip(self.seen, self.ring, self.ordered, strict=True):
            ordered[:seen] = np.sort(ring[:seen])


class Episodes(HeadState):
    ranks: Ranks = part(Ranks, measures="estimates", ranked="long")
    joint_ranks: Ranks = part(Ranks, measures="one", ranked="short")
    n_alarms: int = whole()
    alarms: NDArray[np.int64] = array(ALARMS_KEPT, dtype=np.int64)  # a ring of positions
    open_for: int = whole(at_most=QUIET)  # ordinary rows that would end the present episode
    excess: float = real()  # alarms, beyond those aimed at
    withheld: float = real()  # anomalies, less `WITHHELD_SHARE` of the rows since

    alarm_rate: Array = derived(1)
    comes_in_runs: Array = derived("estimates")
    surprise: Array = scratch("estimates")
    would_raise_alarm: int = whole(kept=False)  # the row last scored, if it were learned


@inlined
def _count_below(ordered: Array, count: int, value: float) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@compiled
def _surprise(ranks: Ranks, measure: int, value: float, comes_in_runs: bool) -> float:
    """By rank up to the 99th percentile. An exponential tail through it and the 90th goes on.

    Values that come in long runs are too few to show their tail. It starts at their median, and
    only half of their width is believed.
    """
    ordered = ranks.ordered[measure]
    count = min(ranks.seen[measure], len(ordered))
    if count < 2:
        return 0.0
    top, wide = count // (2 if comes_in_runs else 100) + 1, count // 10 + 2  # from the highest
    edge = ordered[count - top]
    if value <= edge:
        return math.log((count + 1) / (count + 1 - _count_below(ordered, count, value)))
    scale = (edge - ordered[count - wide]) / math.log(wide / top) if wide != top else 1.0
    scale *= 0.5 if comes_in_runs else 1.0
    return math.log((count + 1) / top) + (value - edge) / max(scale, 1.0)


@compiled
def _rank(ranks: Ranks, measure: int, value: float) -> None:
    """Put a value in the place of the oldest, and move it to where it belongs in order."""
    if math.isnan(value):
        return
    ring, ordered, seen = ranks.ring[measure], ranks.ordered[measure], ranks.seen[measure]
    count, slot = min(seen, len(ring)), seen % len(ring)
    place = _count_below(ordered, count, ring[slot]) if seen >= len(ring) else count
    goal = _count_below(ordered, count, value)
    goal -= goal > place
    between, one = ordered[min(place, goal) : max(place, goal) + 1], np.uint64(1)
    last = np.uint64(len(between) - 1)  # with unsigned indices, each loop is one block move
    if goal > place:
        for index in range(last):
            between[index] = between[index + one]
    else:
        for index in range(last):
            between[last - index] = between[last - index - one]
    ordered[goal], ring[slot], ranks.seen[measure] = value, value, seen + 1


@compiled
def _combine(state: Episodes, answer: Answer) -> float:
    """Fill `surprise` for each estimate, and return their joint one. It is NaN if all are."""
    surprises, most, total, n_judged = state.surprise, 0.0, 0.0, 0
    for index in range(len(surprises)):
        value, surprises[index] = answer.estimates[index, 0], math.nan
        if not math.isnan(value):
            surprises[index] = _surprise(state.ranks, index, value, state.comes_in_runs[index] > 0)
            most = max(most, surprises[index])
    for surprise in surprises:
        if not math.isnan(surprise):
            total, n_judged = total + math.exp(surprise - most), n_judged + 1
    return most + math.log(total / n_judged)


@compiled
def _is_anomaly(state: Episodes, joint: float) -> bool:
    # An episode goes on below the threshold that its alarm has set for the next.
    excess = min(state.excess - 1.0, 0.0) if state.open_for else state.excess
    threshold = math.log(MARGIN / state.alarm_rate[0]) + RISE * (GROWTH**excess - 1.0)
    return joint > threshold and state.joint_ranks.seen[0] >= WARM_UP


@entry_point
def predict(state: Episodes, answer: Answer) -> None:
    joint = _combine(state, answer) if len(answer.prediction) else math.nan
    answer.prediction[:] = 0.0
    state.would_raise_alarm = _is_anomaly(state, joint) and not state.open_for
    if not math.isnan(joint):
        surprise = _surprise(state.joint_ranks, 0, joint, False)
        share = math.exp(-min(surprise, _SLOWED)) / (1.0 + max(surprise - _SLOWED, 0.0))
        answer.prediction[:] = 1.0 - share


@entry_point
def learn(state: Episodes, answer: Answer) -> None:
    joint, answer.labels[:] = _combine(state, answer), 0.0
    is_anomaly = _is_anomaly(state, joint)
    if is_anomaly and not state.open_for:
        state.alarms[state.n_alarms % ALARMS_KEPT] = answer.example.rows
        state.n_alarms, state.excess = state.n_alarms + 1, state.excess + 1.0
    state.open_for = QUIET if is_anomaly else max(state.open_for - 1, 0)
    state.excess = max(state.excess - state.alarm_rate[0] / MARGIN, LEAST_EXCESS)
    state.withheld = max(state.withheld - WITHHELD_SHARE, 0.0)
    if is_anomaly and state.withheld + 1.0 <= MOST_WITHHELD:
        state.withheld += 1.0
        return
    for index in range(len(state.surprise)):
        _rank(state.ranks, index, answer.estimates[index, 0])
    _rank(state.joint_ranks, 0, joint)


class Anomaly(Head[Episodes]):
    """It has one target, whose label is always 0. Its prediction is the score.

    The setting `comes_in_runs` says of each estimate whether it changes little from row to row.
    """

    state_type = Episodes
    steps = HeadSteps(predict, learn)

    def all_sizes(self, sizes: Mapping[str, int]) -> Mapping[str, int]:
        # The tails need many rows, and the score must soon be true again after a change.
        return {**sizes, "long": 2048, "short": 512, "one": 1}

    def configure(self) -> None:
        self.state.alarm_rate = self.parameters["alarm_rate"]
        self.state.comes_in_runs = self.settings["comes_in_runs"]

    @property
    def alarms(self) -> list[int]:
        numbers = np.arange(max(self.state.n_alarms - ALARMS_KEPT, 0), self.state.n_alarms)
        return self.state.alarms[numbers % ALARMS_KEPT].tolist()

    def shares(self) -> Array:
        """In proportion to each estimate's part in the last score."""
        surprises = np.nan_to_num(self.state.surprise, nan=-np.inf)
        return np.exp(surprises - surprises.max(initial=0.0))

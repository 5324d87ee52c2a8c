"""A question's horizon: how far its row lies from the last label, in time or in questions.

Horizons go by powers of two: `NEXT` is one step, the one after it two or three, then four to seven.
"""

from __future__ import annotations

import math

from streamrbf.core.calendar import TREND
from streamrbf.core.head import N_HORIZONS, NEXT, PAST, SAME_TIME
from streamrbf.core.learner import Example
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, real, setting, whole

_STEP_RATE = 0.05
_USUAL_STEPS = 3.0  # no further is a row that merely comes a little out of order


class Clock(State):
    """Where the last label lies."""

    time: Array = array("features", fill=math.nan)  # in each date and counter
    step: Array = array("features")  # the usual distance between labels that differ in it
    cell: int = whole(at_most="features")  # 1 more than the one that keeps time best, or 0
    heading: Array = array("features")  # the way that each counter or sorted number goes
    has_counter: int = whole(at_most=1)
    has_horizons: int = setting()  # or else every row is the next
    n_questions: int = whole()  # without repeats, since none last waited
    position: float = real()  # the last label's among those
    asked: Array = array(N_HORIZONS)  # the questions since then, by their horizons in time


@inlined
def _of_steps(steps: float) -> int:
    horizon = NEXT
    while horizon < N_HORIZONS - 1 and steps >= (2 << (horizon - NEXT)) - 0.5:
        horizon += 1
    return horizon


@inlined
def lead(clock: Clock, cells: Array) -> float:
    """The row's time less the last label's; 0 if either has none."""
    seconds = cells[clock.cell - 1] - clock.time[clock.cell - 1] if clock.cell else 0.0
    return 0.0 if math.isnan(seconds) else seconds


@inlined
def _is_behind(clock: Clock, cells: Array) -> bool:
    for cell, heading in enumerate(clock.heading):
        if heading * (clock.time[cell] - cells[cell]) > _USUAL_STEPS * clock.step[cell] > 0.0:
            return True
    return False


@compiled
def horizon_of(clock: Clock, cells: Array, n_before: float) -> int:
    """Of a row whose label comes after so many others, whatever its time says."""
    if not clock.has_horizons:
        return NEXT
    horizon = _of_steps(n_before + 1.0)
    if not clock.cell or math.isnan(cells[clock.cell - 1]):
        return PAST if clock.has_counter and _is_behind(clock, cells) else horizon
    steps = lead(clock, cells) / clock.step[clock.cell - 1]
    if steps > 0.0:
        return max(horizon, _of_steps(steps))
    return PAST if steps < -_USUAL_STEPS else SAME_TIME if horizon == NEXT else horizon


@inlined
def backlog(clock: Clock) -> float:
    """The questions that came after the last label's own."""
    return max(clock.n_questions - clock.position, 0.0)


@compiled
def count_before(clock: Clock, cells: Array) -> float:
    """The questions whose labels should come before this row's."""
    if lead(clock, cells) <= 0.0:
        return backlog(clock)
    total = 0.0
    for count in clock.asked[: horizon_of(clock, cells, 0.0) + 1]:
        total += count
    return total


@inlined
def count_question(clock: Clock, cells: Array) -> None:
    clock.n_questions += 1
    horizon = horizon_of(clock, cells, 0.0)
    if horizon != PAST:
        clock.asked[horizon] += 1.0


@compiled
def take_label(clock: Clock, example: Example, headings: Array) -> None:
    """A column keeps time if its steps are small beside its deviation, unlike dates of birth."""
    clock.asked[:], clock.cell, clock.has_counter, finest = 0.0, 0, 0, 0.5
    for cell, time in enumerate(example.cells):
        is_date = example.role[cell] == TREND
        clock.heading[cell] = 0.0 if is_date else headings[cell]
        clock.has_counter |= clock.heading[cell] != 0.0
        if not (is_date or headings[cell]):
            continue
        step, distance = clock.step[cell], abs(time - clock.time[cell])
        if distance > 0.0:
            moved = step + _STEP_RATE * (min(distance, _USUAL_STEPS * step) - step)
            step = clock.step[cell] = moved if step else distance
        if not math.isnan(time):
            clock.time[cell] = time
        fineness = step / math.sqrt(example.features.variance[cell])
        if is_date and 0.0 < fineness < finest:
            clock.cell, finest = cell + 1, fineness

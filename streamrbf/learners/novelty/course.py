"""How unlike its past each number's recent course is. Only rows with a date have one.

A course has four tracks: the value, a quick and a slow running mean, and the running size of its
steps. It is compared with the nearest earlier course, each track over its range. The latest courses
are left out, since any course is near the one before it.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.learner import Example, Steps
from streamrbf.learners.novelty import reference
from streamrbf.learners.novelty.reference import Reference, Standardised
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled, entry_point
from streamrbf.numerics.state import Array, Indices, array, scratch
from streamrbf.numerics.vector import copy

VALUE, QUICK_MEAN, SLOW_MEAN, STEP, N_TRACKS = range(5)
QUICK_RATE, SLOW_RATE, STEP_RATE = 0.1, 0.015, 0.01
LINEAR_REACH = 1.5  # spreads; beyond them a value is compressed, or one spike would fill the range
# The running tracks of noise hardly move, but still wander. So their ranges count as at least this
# share of the value's, or this many mean steps.
LEAST_RANGE, LEAST_STEP_RANGE = 0.3, 1.5
LEFT_OUT = 128  # rows, at a fit
FEWEST_COURSES = 96
YOUTH = 200.0  # values at which a distance counts half, as few courses are known yet
CROWDING = 0.125  # distances are divided by this power of the count of numbers
UNIT = 0.016  # of a range


class Tracks(Standardised):
    courses: Array = array("columns", N_TRACKS, "rows", padded=True)  # times `stretch`
    stretch: Array = array("columns", N_TRACKS)
    last: Array = array("columns", N_TRACKS)
    course: Array = scratch("columns", N_TRACKS)  # with the row in hand
    novelty: Array = scratch("columns")


@compiled
def _advance(tracks: Tracks, column: int, value: float) -> None:
    """Fill `course`. At a gap it stays as it was."""
    last, course = tracks.last[column], tracks.course[column]
    copy(course, last)
    if not math.isnan(value):
        course[VALUE] = math.asinh(reference.standardised(tracks, column, value) / LINEAR_REACH)
        course[QUICK_MEAN] += QUICK_RATE * (course[VALUE] - last[QUICK_MEAN])
        course[SLOW_MEAN] += SLOW_RATE * (course[VALUE] - last[SLOW_MEAN])
        course[STEP] += STEP_RATE * (abs(course[VALUE] - last[VALUE]) - last[STEP])


@compiled
def _distance_to_nearest(tracks: Tracks, column: int) -> float:
    distance, least = tracks.distance, lanes.broadcast(math.inf)
    reference.clear_distances(tracks)
    for track in range(N_TRACKS):
        own = tracks.course[column, track] * tracks.stretch[column, track]
        reference.add_squared_gaps(tracks, tracks.courses[column, track], own)
    for start in range(0, tracks.n_points, lanes.WIDTH):
        least = lanes.minimum(least, lanes.load(distance, start))
    return math.sqrt(-lanes.largest(0.0 - least))


@entry_point
def predict(tracks: Tracks, example: Example) -> None:
    most, n_judged = 0.0, 0
    for column, cell in enumerate(tracks.cell):
        value = tracks.row[column] = reference.bounded(example.cells[cell])
        tracks.novelty[column] = 0.0
        _advance(tracks, column, value)
        if tracks.gain[column] and tracks.n_points and not math.isnan(value):
            tracks.novelty[column] = _distance_to_nearest(tracks, column) / UNIT
            most, n_judged = max(most, tracks.novelty[column]), n_judged + 1
    tracks.estimate[:] = most if n_judged else math.nan


@entry_point
def update(tracks: Tracks, example: Example) -> None:
    for column in range(len(tracks.cell)):
        copy(tracks.last[column], tracks.course[column])
    reference.append(tracks)


@entry_point
def _retrace(tracks: Tracks) -> None:
    """Run `last` through all the rows, and note each course."""
    for column in range(len(tracks.cell)):
        for row in range(tracks.count):
            _advance(tracks, column, tracks.values[column, row])
            for track, position in enumerate(tracks.course[column]):
                tracks.last[column, track] = tracks.courses[column, track, row] = position


class Course(Reference[Tracks]):
    name, state_type = "course", Tracks
    steps = Steps(predict, None, update)
    share, most_rows, longest_wait, cell_bytes = 0.2, 4224, 128, 8 + 8 * N_TRACKS

    def choose_cells(self) -> Indices:
        roles = self.example.role
        return np.flatnonzero((roles == calendar.NUMBER) & (calendar.TREND in roles))

    def survivors(self, n_kept: int) -> Indices:
        return np.arange(self.state.count - n_kept, self.state.count)

    def refit(self, values: Array) -> None:
        tracks, count = self.state, self.state.count
        compressed = np.arcsinh(tracks.standardise(reference.without_gaps(values)) / LINEAR_REACH)
        tracks.n_points, is_present = count - min(LEFT_OUT, count // 4), ~np.isnan(values)
        tracks.gain[is_present[:, : tracks.n_points].sum(axis=1) < FEWEST_COURSES] = 0.0
        tracks.last[:] = 0.0
        tracks.last[:, VALUE] = compressed[:, 0]
        tracks.last[:, STEP] = mean_step = np.abs(np.diff(compressed)).mean(axis=1)
        _retrace(tracks)
        ranges = np.ptp(tracks.courses[..., : tracks.n_points], axis=2)
        least = np.repeat(LEAST_RANGE * ranges[:, [VALUE]], N_TRACKS, axis=1)
        least[:, STEP] = LEAST_STEP_RANGE * mean_step
        # Of many numbers, one is always somewhat novel.
        n_values = is_present.sum(axis=1, keepdims=True)
        trust = n_values / (n_values + YOUTH) / len(values) ** CROWDING
        tracks.stretch = trust / np.maximum(np.maximum(ranges, least), 1e-3)
        tracks.courses[..., :count] *= tracks.stretch[..., None]

    def blame(self) -> Array:
        novelty = self.state.novelty
        return np.where(novelty > 0, np.exp(novelty - novelty.max(initial=0)), 0)[None]

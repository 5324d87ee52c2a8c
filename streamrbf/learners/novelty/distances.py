"""How far a row's numbers and clock lie from its nearest neighbours, and from a trimmed Gaussian.

The neighbours follow any shape, but take a cluster of anomalies for normal. The Gaussian leaves out
its least likely rows (concentration steps: Rousseeuw and Van Driessen 1999), and sees a broken
correlation. It is fitted to what is left of each number after its usual value at that hour.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import calendar
from streamrbf.core.learner import Example, Steps
from streamrbf.learners.novelty import reference
from streamrbf.learners.novelty.reference import FEWEST_ROWS, Reference, Standardised
from streamrbf.numerics import lanes, threads
from streamrbf.numerics.compile.jit import compiled, entry_point
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array, Indices, array, real, scratch, whole
from streamrbf.numerics.vector import add_scaled, dot

NEIGHBOURS = 16
KEPT_SHARE = 0.85  # of the rows, by the Gaussian
AXES = 64  # the Gaussian's principal ones; all other directions share one variance
RIDGE = 1e-3  # added to each variance, in squared spreads
DESCENTS = 3  # the first is exact for one gap
NEAR = 0.1  # spreads: any nearer counts little more
NEIGHBOURS_UNIT, GAUSSIAN_UNIT = 0.3, 0.06  # of the logarithm of a distance
CLOCK_GAIN = 2.0  # two hours then count as one spread of a number
FEWEST_DAYS = 0.2  # the share of rows that weekdays and weekends each need, to be told apart
_NO_SPAN = np.full(2, math.nan)
_ROLES = calendar.NUMBER, calendar.DAY_SINE, calendar.DAY_COSINE, calendar.WEEKEND
_HOURS = 24
_EARNED = 0.8  # the share of its squared error that a number may keep, for its profile to be used


class Cloud(Standardised):
    points: Array = array("columns", "rows", padded=True)
    profile: Array = array(2 * _HOURS, "columns")  # by the hour of a weekday, then of a weekend
    has_profile: int = whole(at_most=1)
    mean: Array = array("columns")
    axes: Array = array(AXES, "columns", padded=True)  # orthonormal, and then zeros
    precision: Array = array(AXES)  # along each
    other_precision: float = real()

    point: Array = scratch("columns")
    nearest: NDArray[np.int64] = scratch(NEIGHBOURS, dtype=np.int64)
    offset: Array = scratch("columns", padded=True)  # of the point, from the mean
    pull: Array = scratch("columns", padded=True)  # the inverse covariance times that
    slope: Array = scratch("columns", padded=True)  # its part along the missing columns
    bend: Array = scratch("columns", padded=True)  # the inverse covariance times that


@compiled
def _find_nearest(cloud: Cloud) -> int:
    """Fill `nearest`, nearest first, and return how many it holds."""
    nearest, distance, found, limit = cloud.nearest, cloud.distance, 0, math.inf
    for start in range(0, cloud.n_points, WIDTH):
        if lanes.largest(limit - lanes.load(distance, start)) <= 0.0:
            continue
        for row in range(start, min(start + WIDTH, cloud.n_points)):
            if distance[row] < limit:
                place = min(found, NEIGHBOURS - 1)
                while place and distance[nearest[place - 1]] > distance[row]:
                    nearest[place], place = nearest[place - 1], place - 1
                nearest[place], found = row, min(found + 1, NEIGHBOURS)
                limit = distance[nearest[found - 1]] if found == NEIGHBOURS else limit
    return found


@compiled
def _times_precision(cloud: Cloud, vector: Array, product: Array) -> None:
    length = len(cloud.point)
    product[:] = 0.0
    add_scaled(product, cloud.other_precision, vector, length)
    for index in range(min(AXES, length)):
        axis, precision = cloud.axes[index], cloud.precision[index] - cloud.other_precision
        add_scaled(product, precision * dot(axis, vector, length), axis, length)


@compiled
def _mahalanobis(cloud: Cloud, example: Example, hour: int) -> float:
    """Missing numbers first move to likelier values, by steepest descent."""
    offset, pull, slope, length = cloud.offset, cloud.pull, cloud.slope, len(cloud.point)
    for column, cell in enumerate(cloud.cell):
        usual, is_number = cloud.profile[hour, column], example.role[cell] == calendar.NUMBER
        offset[column] = cloud.point[column] - usual - cloud.mean[column] if is_number else 0.0
    _times_precision(cloud, offset, pull)
    for _ in range(DESCENTS):
        for column, cell in enumerate(cloud.cell):
            slope[column] = pull[column] if math.isnan(example.cells[cell]) else 0.0
        steepness = dot(slope, slope, length)
        if steepness < 1e-12:
            break
        _times_precision(cloud, slope, cloud.bend)
        step = -steepness / max(dot(slope, cloud.bend, length), 1e-100)
        add_scaled(offset, step, slope, length)
        add_scaled(pull, step, cloud.bend, length)
    return math.sqrt(max(dot(pull, offset, length), 0.0))


@entry_point
def predict(cloud: Cloud, example: Example) -> None:
    cloud.point[:], n_judged, hour = 0.0, 0, -1
    reference.clear_distances(cloud)
    for column, cell in enumerate(cloud.cell):
        value, role = reference.bounded(example.cells[cell]), example.role[cell]
        if role == calendar.NUMBER or math.isnan(value):
            cloud.row[column] = value
        elif role == calendar.TREND:
            cloud.row[column] = hour = calendar.group(calendar.DAY_TYPE_HOUR, value)
        else:
            cloud.row[column] = calendar.feature(role, value, _NO_SPAN)
        if cloud.gain[column] and not math.isnan(value):
            cloud.point[column] = reference.standardised(cloud, column, cloud.row[column])
            n_judged += 1
            reference.add_squared_gaps(cloud, cloud.points[column], cloud.point[column])
    cloud.estimate[:] = cloud.second_estimate[:] = math.nan
    if n_judged and cloud.n_points:
        found, total = _find_nearest(cloud), 0.0
        for row in cloud.nearest[:found]:
            total += math.sqrt(cloud.distance[row])
        for column, gain in enumerate(cloud.gain):
            if gain and math.isnan(cloud.row[column]):  # the nearest row fills a gap
                cloud.point[column] = cloud.points[column, cloud.nearest[0]]
                cloud.row[column] = cloud.centre[column] + cloud.point[column] / gain
        cloud.estimate[:] = math.log(total / found + NEAR) / NEIGHBOURS_UNIT
        if hour >= 0 or not cloud.has_profile:
            distance = _mahalanobis(cloud, example, max(hour, 0))
            cloud.second_estimate[:] = math.log1p(distance) / GAUSSIAN_UNIT


class Distances(Reference[Cloud]):
    name, state_type, n_estimates = "distances", Cloud, 2
    steps = Steps(predict, None, reference.update)
    share, most_rows, column_bytes = 0.15, 1280, 128 + 8 * (AXES + 2 * _HOURS)

    def choose_cells(self) -> Indices:
        """The first date's trend gives the hours of the profile."""
        is_trend = self.example.role == calendar.TREND
        return np.flatnonzero(
            np.isin(self.example.role, _ROLES) | is_trend & (is_trend.cumsum() == 1)
        )

    def refit(self, values: Array) -> None:
        cloud, roles = self.state, self.example.role[self.state.cell]
        is_used = np.sum(~np.isnan(values), axis=1) >= FEWEST_ROWS
        values, is_used = reference.without_gaps(values), is_used & (roles != calendar.TREND)
        is_used &= (roles != calendar.WEEKEND) | (np.abs(values.mean(1) - 0.5) <= 0.5 - FEWEST_DAYS)
        points, is_clock = cloud.standardise(values), roles != calendar.NUMBER
        cloud.centre[is_clock], cloud.gain[is_clock] = 0.0, CLOCK_GAIN
        points[is_clock] = CLOCK_GAIN * values[is_clock]
        cloud.gain[~is_used], points[~is_used] = 0.0, 0.0
        cloud.n_points = points.shape[1]
        cloud.points[:, : cloud.n_points] = points
        numbers = np.multiply(points.T, ~is_clock, order="C")
        with threads.serial_blas:
            for hours in values[roles == calendar.TREND].astype(np.intp) % (2 * _HOURS):
                cloud.profile = _earned_profile(numbers, hours)
                numbers, cloud.has_profile = (
                    numbers - cloud.profile[hours],
                    int(cloud.profile.any()),
                )
            self._fit_gaussian(numbers)

    def _fit_gaussian(self, points: Array) -> None:
        """To the rows nearest the centre, and again to those that this fit finds likeliest."""
        cloud, n_kept = self.state, math.ceil(KEPT_SHARE * len(points))
        self._fit_to(points[np.argsort(_squares(points))[:n_kept]])
        offsets, n_axes = points - cloud.mean, min(AXES, points.shape[1])
        extra = cloud.precision[:n_axes] - cloud.other_precision
        sizes = (offsets @ cloud.axes[:n_axes].T) ** 2 @ extra
        self._fit_to(points[np.argsort(sizes + cloud.other_precision * _squares(offsets))[:n_kept]])

    def _fit_to(self, points: Array) -> None:
        cloud = self.state
        cloud.mean = points.mean(axis=0)
        variances, axes = _principal_axes(offsets := points - cloud.mean)
        n_others = points.shape[1] - len(axes)
        rest = max(_squares(offsets).mean() - variances.sum(), 0.0)
        cloud.axes[:], cloud.other_precision = 0.0, n_others and 1 / (rest / n_others + RIDGE)
        cloud.axes[: len(axes)], cloud.precision[: len(axes)] = axes, 1 / (variances + RIDGE)

    def blame(self) -> Array:
        cloud = self.state
        gaps = cloud.points[:, cloud.nearest[: cloud.n_points]] - cloud.point[:, None]
        parts = np.sum(gaps**2, axis=1), np.maximum(cloud.pull * cloud.offset, 0)
        return np.array(parts) * ~np.isnan(self.example.cells[cloud.cell])


def _squares(rows: Array) -> Array:
    return np.einsum("rc,rc->r", rows, rows)


def _earned_profile(numbers: Array, hours: Indices) -> Array:
    """It is 0 unless the profile of the older half of the rows foretells the newer half."""
    half, ordered, n_wild = len(hours) // 2, np.sort(numbers, axis=0), len(hours) // 50
    numbers = np.clip(numbers, ordered[n_wild], ordered[-1 - n_wild])
    errors = numbers[half:] - _profile(numbers[:half], hours[:half])[hours[half:]]
    is_earned = np.mean(errors**2, axis=0) < _EARNED * numbers[half:].var(axis=0)
    return _profile(numbers, hours) * is_earned if is_earned.any() else np.zeros(1)


def _profile(numbers: Array, hours: Indices) -> Array:
    """Means by hour and type of day. The hour's mean on all days counts as one more row."""
    members = np.eye(2 * _HOURS)[:, hours]
    sums, counts = members @ numbers, members.sum(axis=1, keepdims=True)
    both = (sums + np.roll(sums, _HOURS, 0)) / np.maximum(counts + np.roll(counts, _HOURS, 0), 1)
    return (sums + both) / (counts + 1)


def _principal_axes(offsets: Array) -> tuple[Array, Array]:
    """The variances along as many axes as these rows can show, and those axes."""
    n_rows, n_columns = offsets.shape
    is_wide = n_columns > n_rows  # then the rows' own products are the smaller matrix
    squares, vectors = np.linalg.eigh(offsets @ offsets.T if is_wide else offsets.T @ offsets)
    largest = np.argsort(-squares)[: min(AXES, n_rows // 4)]
    axes = np.linalg.qr(offsets.T @ vectors[:, largest])[0] if is_wide else vectors[:, largest]
    return np.maximum(squares[largest], 0.0) / n_rows, axes.T

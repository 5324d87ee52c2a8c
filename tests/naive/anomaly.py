"""The detector's measures and its score, from their definitions. Rows have no gaps."""

import itertools
import math
from collections import Counter

import numpy as np


def last_fit(n_rows, longest_wait=256):
    """How many rows had been learned at the last fit, while none has been dropped."""
    fitted, due = 0, 8
    while due <= n_rows:
        fitted, due = due, due + min(max(due // 4, 8), longest_wait)
    return fitted


def standardised(values, n_fitted):
    centre = sorted(values[:n_fitted])[n_fitted // 2]
    sizes = sorted(abs(values[:n_fitted] - centre))
    return (values - centre) / np.minimum(sizes, sizes[int(0.98 * (n_fitted - 1))]).mean()


def usual_by_hour(values, hours, n):
    """For each row. There are only weekdays."""
    ordered, hours = sorted(values[:n]), hours.astype(int) % 24
    values = np.clip(values, ordered[n // 50], ordered[-1 - n // 50])

    def from_first(count):
        groups = [values[:count][hours[:count] == hour] for hour in range(24)]
        return np.array([group.mean() if len(group) else 0 for group in groups])[hours]

    errors = (values - from_first(n // 2))[n // 2 : n]
    return from_first(n) * (np.mean(errors**2) < 0.8 * values[n // 2 : n].var())


def distances(numbers, hours):
    """Of the last row, from its neighbours and from the trimmed Gaussian."""
    n = last_fit(len(numbers) - 1)
    z = np.transpose([standardised(column, n) for column in numbers.T])
    points = np.c_[z, 2 * np.sin(hours * np.pi / 12), 2 * np.cos(hours * np.pi / 12)]
    near = np.sort(np.linalg.norm(points[:n] - points[-1], axis=1))[:16].mean()
    z = np.transpose([column - usual_by_hour(column, hours, n) for column in z.T])
    sizes = (z**2).sum(axis=1)
    for _ in range(2):
        kept = z[np.argsort(sizes[:n])[: math.ceil(0.85 * n)]]
        covariance = np.cov(kept.T, bias=True) + 1e-3 * np.eye(z.shape[1])
        sizes = np.array([each @ np.linalg.solve(covariance, each) for each in z - kept.mean(0)])
    return math.log(near + 0.1) / 0.3, math.log(1 + math.sqrt(sizes[-1])) / 0.06


def extreme(numbers):
    n, found = last_fit(len(numbers) - 1), []
    for column in numbers.T:
        sizes = np.abs(standardised(column, n))
        found.append(2.33 * sizes[-1] / max(sorted(sizes[:n])[int(0.98 * (n - 1))], 1))
    return math.log(1 + max(found) / 6) / 0.03


def rarity(rows):
    *earlier, row = rows
    n, found = last_fit(len(earlier)), []

    def count(*columns):
        return sum(all(other[c] == row[c] for c in columns) for other in earlier)

    for column in range(len(row)):
        sizes = Counter(other[column] for other in earlier[:n]).values()
        found.append((n + 1) / (1 + sum(size for size in sizes if size - 1 <= count(column))))
    for a, b in itertools.combinations(range(len(row)), 2):
        found.append((count(a) * count(b) / len(earlier) + 0.5) / (count(a, b) + 0.5))
    return math.log(max(found)) / 0.7


def course(numbers):
    n, found = last_fit(len(numbers) - 1, 128), []
    for column in numbers.T:
        values = np.arcsinh(standardised(column, n) / 1.5)
        mean_step = np.abs(np.diff(values[:n])).mean()
        last, quick, slow, step, tracks = values[0], 0, 0, mean_step, []
        for value in values:
            quick, slow = 0.9 * quick + 0.1 * value, 0.985 * slow + 0.015 * value
            step, last = 0.99 * step + 0.01 * abs(value - last), value
            tracks.append([value, quick, slow, step])
        known = np.array(tracks[: n - min(128, n // 4)])
        ranges = np.ptp(known, axis=0)
        ranges = np.maximum(ranges, [0, 0.3 * ranges[0], 0.3 * ranges[0], 1.5 * mean_step])
        found.append(np.linalg.norm((known - tracks[-1]) / ranges, axis=1).min())
    return max(found) * n / (n + 200) / len(found) ** 0.125 / 0.016


def surprise(earlier, value, comes_in_runs=False):
    n, falling = len(earlier), np.sort(earlier)[::-1]
    if n < 2:
        return 0.0
    top, wide = n // (2 if comes_in_runs else 100) + 1, n // 10 + 2
    if value <= falling[top - 1]:
        return -math.log((1 + np.sum(falling >= value)) / (n + 1))
    scale = (falling[top - 1] - falling[wide - 1]) / math.log(wide / top) if wide != top else 1
    scale /= 2 if comes_in_runs else 1
    return -math.log(top / (n + 1)) + (value - falling[top - 1]) / max(scale, 1)


def scores_and_alarms(measures, rate):
    """From each row's five measures, of which NaN are lacking."""
    ranked, joints, scores, alarms = [[] for _ in range(5)], [], [], []
    excess, withheld, last_anomaly = 0.0, 0.0, -math.inf
    for position, row in enumerate(measures):
        judged = [i for i in range(5) if not math.isnan(row[i])]
        each = [surprise(ranked[i][-2048:], row[i], i == 4) for i in judged]
        joint = (
            max(each) + math.log(np.mean(np.exp(np.subtract(each, max(each)))))
            if each
            else math.nan
        )
        final = surprise(joints[-512:], joint) if each else 0.0
        scores.append(1 - (math.exp(-final) if final < 12 else math.exp(-12) / (final - 11)))
        is_open = position - last_anomaly <= 75
        threshold = math.log(2 / rate) + 3 * (
            1.15 ** (min(excess - 1, 0) if is_open else excess) - 1
        )
        withheld = max(withheld - 0.01, 0)
        if joint > threshold and len(joints) >= 100:
            last_anomaly = position
            if not is_open:
                alarms.append(position)
                excess += 1
        excess = max(excess - rate / 2, -4)
        if last_anomaly == position and withheld <= 399:
            withheld += 1
        elif each:
            joints.append(joint)
            for i in judged:
                ranked[i].append(row[i])
    return scores, alarms

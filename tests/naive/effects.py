"""Target encoding, additive effects and recent labels from their equations, for one target."""

import itertools
import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np


def groups_of(row):
    """The group of each main effect, for a row of a datetime and categories."""
    when, *categories = row
    day_type = when.weekday() >= 5
    return [
        (day_type, when.hour),
        (when.weekday(), when.hour),
        when.weekday(),
        when.hour,
        *categories,
    ]


class Effects:
    def __init__(self, n_categories, mean, deviation):
        self.mean, self.deviation = mean, deviation
        self.n_mains = 4 + n_categories
        self.pairs = list(itertools.combinations(range(2, self.n_mains), 2))[1:]
        self.seen, self.last, self.squared_errors = {}, None, []
        self.prior = defaultdict(lambda: np.full(3, 50.0))
        self.squares = defaultdict(lambda: np.zeros(3))

    def keys(self, row):
        keys = {f: (f, group) for f, group in enumerate(groups_of(row)) if group is not None}
        for a, b in self.pairs:
            if keys.get(a) in self.seen and keys.get(b) in self.seen:
                keys[a, b] = keys[a], keys[b]
        return keys

    def sums(self, row):
        known = [(f, self.seen[key]) for f, key in self.keys(row).items() if key in self.seen]
        terms = [own.partial * len(own.y) / (len(own.y) + self.prior[f]) for f, own in known]
        return sum(terms, np.zeros(3))

    def size(self):
        return 0.0 if self.last is None else abs(self.last) + 0.1 * self.deviation

    def own(self, row, main):
        return self.seen.get(self.keys(row).get(main))

    def category_means(self, row):
        return [self.encoded(self.own(row, main)) for main in range(4, self.n_mains)]

    def encoded(self, own):
        if not own:
            return 0.0
        n, variance = len(own.y), 0.0
        for count in range(1, n):
            variance += min(3 / count, 1) * (
                (own.y[count] - np.mean(own.y[:count])) ** 2 - variance
            )
        limit = 2 * math.sqrt(variance / n + self.deviation**2 / n**3)
        distance = np.mean(own.y) - self.mean
        return (distance - np.clip(2 * distance / (n + 2), -limit, limit)) / self.deviation

    def inputs(self, row, base):
        last = base if self.last is None else self.last
        inputs = [last - base, last + self.sums(row)[2] * self.size() - base]
        for main in 0, 1:
            own = self.own(row, main)
            inputs.append(own.fast - base if own else 0.0)
        for main in range(4, self.n_mains):
            own = self.own(row, main)
            inputs += [own.y[-1] - base, own.fast - base, own.residual] if own else [0.0] * 3
        return inputs

    def learn(self, row, y, estimate):
        keys, factor = self.keys(row), np.array([1.0, 1.0, self.size()])
        starts = np.array([estimate, self.mean, y if self.last is None else self.last])
        errors = y - starts - factor * self.sums(row)
        self.squared_errors.append(errors**2)
        variance = np.mean(self.squared_errors, axis=0)
        clipped = np.clip(errors, -3 * np.sqrt(variance), 3 * np.sqrt(variance))
        for key in keys.values():
            blank = SimpleNamespace(y=[], sizes=[], partial=np.zeros(3), fast=0.0, residual=0.0)
            self.seen.setdefault(key, blank)
        variances = {f: 1 / (len(self.seen[key].y) + self.prior[f]) for f, key in keys.items()}
        for term, key in keys.items():
            own = self.seen[key]
            n = len(own.y)
            share = n / (n + self.prior[term])
            own.sizes.append(factor**2)
            for m in np.flatnonzero(variance):
                slope = clipped[m] * factor[m] * own.partial[m] * share[m] * (1 - share[m])
                if slope := slope / variance[m]:
                    self.squares[term][m] = 0.999 * self.squares[term][m] + slope**2
                    step = slope / math.sqrt(self.squares[term][m] + 0.1)
                    prior = self.prior[term][m] * (2 - step) / (2 + step)
                    self.prior[term][m] = np.clip(prior, 15 if term in range(4) else 0.3, 2000)
                error = clipped[m] * (1 + variances[term][m]) / (1 + sum(variances.values())[m])
                error -= (1 - share[m]) * own.partial[m] * factor[m]
                own.partial[m] += error * factor[m] / sum(own.sizes)[m]
            own.y.append(y)
            own.fast += max(0.2, 1 / (n + 1)) * (y - own.fast)
            own.residual += 0.2 * (errors[0] - own.residual)
        self.last = y

"""Key means, additive effects and recent labels from their equations, in dicts, for one target."""

import itertools
import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np


def families_of(row):
    """The group of each factor, for a row of a datetime and categories."""
    when, *categories = row
    day_type = when.weekday() >= 5
    return [
        (day_type, when.hour),
        (when.weekday(), when.hour),
        when.weekday(),
        when.hour,
        *categories,
    ]


class Keys:
    def __init__(self, n_categories, mean, deviation):
        self.mean, self.deviation = mean, deviation
        self.n_factors = 4 + n_categories
        self.pairs = list(itertools.combinations(range(2, self.n_factors), 2))[1:]
        self.seen, self.last, self.squared_errors = {}, None, []
        self.prior = defaultdict(lambda: np.full(3, 50.0))
        self.squares = defaultdict(lambda: np.zeros(3))

    def keys(self, row):
        keys = {f: (f, group) for f, group in enumerate(families_of(row)) if group is not None}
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

    def own(self, row, factor):
        return self.seen.get(self.keys(row).get(factor))

    def category_means(self, row):
        labels = [getattr(self.own(row, f), "y", []) for f in range(4, self.n_factors)]
        return [sum(y - self.mean for y in ys) / (len(ys) + 2) / self.deviation for ys in labels]

    def inputs(self, row, base):
        last = base if self.last is None else self.last
        inputs = [last - base, last + self.sums(row)[2] * self.size() - base]
        for factor in 0, 1:
            own = self.own(row, factor)
            inputs.append(own.fast - base if own else 0.0)
        for factor in range(4, self.n_factors):
            own = self.own(row, factor)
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
        for family, key in keys.items():
            own = self.seen[key]
            n = len(own.y)
            share = n / (n + self.prior[family])
            own.sizes.append(factor**2)
            for m in np.flatnonzero(variance):
                slope = clipped[m] * factor[m] * own.partial[m] * share[m] * (1 - share[m])
                if slope := slope / variance[m]:
                    self.squares[family][m] = 0.999 * self.squares[family][m] + slope**2
                    step = slope / math.sqrt(self.squares[family][m] + 0.1)
                    prior = self.prior[family][m] * (2 - step) / (2 + step)
                    self.prior[family][m] = np.clip(prior, 15 if family in range(4) else 0.3, 2000)
                error = clipped[m] * (1 + variances[family][m]) / (1 + sum(variances.values())[m])
                error -= (1 - share[m]) * own.partial[m] * factor[m]
                own.partial[m] += error * factor[m] / sum(own.sizes)[m]
            own.y.append(y)
            own.fast += max(0.2, 1 / (n + 1)) * (y - own.fast)
            own.residual += 0.2 * (errors[0] - own.residual)
        self.last = y

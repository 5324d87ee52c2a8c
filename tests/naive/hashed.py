"""The hashed linear model on one column of words, with dicts and no hashes."""

import collections

import numpy as np


class Words:
    """`shares` are those of the classes. Without them, one target has mean 0 and variance 1."""

    def __init__(self, shares=None):
        self.shares, size = shares, 1 if shares is None else len(shares)
        self.weight = collections.defaultdict(lambda: np.zeros(size))
        self.second = collections.defaultdict(lambda: np.zeros(size))
        self.variance = collections.defaultdict(lambda: np.ones(size))
        self.count, self.class_terms = collections.Counter(), np.zeros(size)
        self.recurrence = 1.0
        self.rows, self.usual, self.gain, self.squares, self.noise = 0, 0.0, 1.0, 0.0, 1.0

    def terms(self, words):
        rarity = {w: 1 + np.log((self.rows + 1) / (self.count[w] + 1)) for w in words}
        full = sum(r * r for r in rarity.values())
        usual = self.usual or full
        size = max(sum(rarity[w] ** 2 for w in words if self.count[w]), usual / 4)
        bias, prior = (1.0, 1.0) if self.shares is None else (0.2, 10.0)
        scale = self.gain * self.recurrence * np.sqrt(prior / np.sqrt(size * usual))
        terms = {None: np.sqrt(bias)} | {w: scale * rarity[w] for w in words}
        return terms, usual + (full - usual) / min(self.rows + 2, 200)

    def predict(self, words, base):
        terms = self.terms(words)[0]
        score = sum(x * self.weight[w] for w, x in terms.items())
        if self.shares is None:
            return base + sum(x * self.second[w] for w, x in terms.items()), score
        known = [w for w in words if self.count[w]]
        share_of_terms = (self.class_terms + 1) / np.sum(self.class_terms + 1)
        smoothing = 0.1 * len(self.shares) * share_of_terms
        bayes = sum(np.log(self.second[w] + smoothing) - np.log(smoothing) for w in known)
        odds = (self.shares + 1e-4) * np.exp(
            [score, 0 * score + bayes / 2 / max(len(known), 1) ** 0.5]
        )
        return odds / odds.sum(axis=1, keepdims=True)

    def learn(self, words, base, y, weight):
        first, second = self.predict(words, base)
        terms, self.usual = self.terms(words)
        self.recurrence += (np.mean([self.count[w] > 0 for w in words]) - self.recurrence) / 100
        if self.shares is None:
            new = [w for w in terms if not self.count[w]]
            most = np.clip((y - second) ** 2, self.noise, 16 * self.noise)
            for w in new:
                self.variance[w] = np.minimum(most / sum(terms[v] ** 2 for v in new), 1)
        uncertainty = sum(x * x * self.variance[w] for w, x in terms.items())
        if self.shares is None:
            error = np.clip(y - second, -4 * self.noise**0.5, 4 * self.noise**0.5)
            curvature = weight / (0.7 * self.noise)
            gradient, damping = curvature * error, 1 / (1 + curvature * uncertainty)
            self.noise += min(weight, 1) * (error**2 - self.noise) / min(self.rows + 10, 500)
        else:
            gradient = weight * (y - first)
            curvature = weight * (0.9 * first * (1 - first) + 0.1 * (y - first) ** 2)
            damping = 1 / (1 + 2 * curvature * uncertainty)
        pull = sum(terms[w] * gradient @ self.weight[w] for w in words)
        for w, x in terms.items():
            reach = self.variance[w] * x
            if self.shares is None:
                self.second[w] += reach * curvature * np.clip(y - first, -4, 4) * damping
            elif w is not None:
                self.second[w] += weight * y
                self.class_terms += weight * y
            self.weight[w] += reach * gradient * damping
            self.variance[w] -= reach**2 * curvature * damping
            self.variance[w] += 3e-5 * (1 - self.variance[w])
            self.count[w] += 1
        if pull:
            self.squares = 0.999 * self.squares + pull**2
            self.gain = np.clip(
                self.gain * np.exp(0.06 * pull / np.sqrt(self.squares + 2)), 0.05, 7
            )
        self.rows += 1

"""Stream a long, troubled history through each model, and check that it comes out whole.

    python scripts/soak.py [--rows 10000000] [--family rbf]

The rows are shared between three models, one for each kind of forgetting. Each model meets every
trouble in turn, with steady rows after each. The table gives the RMSE against the clean function,
whose deviation is 0.8, after those steady rows. The exit status is 1 if a prediction was ever not
finite, a model kept growing, or it did not learn again.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np

import streamrbf

FAMILIES = {
    "auto": "Regressor",
    "ngnet": "NGnetRegressor",
    "rbf": "RBFRegressor",
    "kernel": "KernelRegressor",
}
FORGETTING = ("auto", 0.99, 1.0)
NOISE = 0.1
LARGEST_ERROR = 0.25
LARGEST_GROWTH = 2.0  # a rebuild under way holds a second copy of the learner
BLOCK_ROWS = 20_000
RECOVERY_ROWS = 30_000


def truth(x):
    return 1.5 * np.sin(2 * x[:, 0]) * np.cos(1.5 * x[:, 1]) + 0.3 * x[:, 2]


class Source:
    """Each method named in `TROUBLES` makes the next `n` rows of that kind."""

    def __init__(self, forgets):
        self.random, self.forgets = np.random.default_rng(0), forgets
        self.clock = None

    def _features(self, n):
        return self.random.uniform(-1.5, 1.5, (n, 3))

    def _rows(self, x, noise=NOISE, unit=1.0):
        y = truth(x) + noise * self.random.normal(size=len(x))
        x = unit * x
        if self.clock is not None:
            self.clock += len(x)
            x = np.column_stack([x, self.clock - np.arange(len(x))[::-1]])
        return x, y

    def steady(self, n):
        return self._rows(self._features(n))

    def stuck(self, n):
        return self._rows(np.tile([0.5, -0.5, 1.0], (n, 1)), noise=0.0)

    def trembling(self, n):
        return self._rows([0.5, -0.5, 1.0] + 1e-6 * self._features(n))

    def zeros(self, n):
        return self._rows(np.zeros((n, 3)), noise=0.0)

    def collinear(self, n):
        return self._rows(self._features(n)[:, :1] * [1.0, 1.0, -0.5])

    def larger(self, n):
        x, y = self._rows(self._features(n), unit=1e6)
        # A model that never forgets would rightly keep the larger targets for ever.
        return x, y * (1e6 if self.forgets else 1.0)

    def smaller(self, n):
        return self._rows(self._features(n), unit=1e-6)

    def timestamp(self, n):
        """Unix time joins as a feature, and stays."""
        self.clock = self.clock or 1.8e9
        return self.steady(n)


TROUBLES = ("steady", "stuck", "trembling", "zeros", "collinear", "smaller", "larger", "timestamp")


class Outcome(NamedTuple):
    errors: list[float]  # after each trouble
    is_finite: bool
    sizes: list[int]  # the most bytes during each trouble

    @property
    def passed(self):
        is_flat = max(self.sizes) <= LARGEST_GROWTH * self.sizes[0]
        return self.is_finite and is_flat and max(self.errors) <= LARGEST_ERROR


def soak(model, rows_for_each, recovery_rows=RECOVERY_ROWS, troubles=TROUBLES):
    source = Source(forgets=model.forgetting_factor != 1)
    errors, sizes, is_finite = [], [], True
    for trouble in troubles:
        sizes.append(0)
        for make, total in (
            (getattr(source, trouble), rows_for_each),
            (source.steady, recovery_rows),
        ):
            for done in range(0, total, BLOCK_ROWS):
                x, y = make(min(BLOCK_ROWS, total - done))
                model.learn_many(x, y)
                probes = np.vstack([x[-50:], source.steady(50)[0]])
                is_finite &= bool(np.isfinite(model.predict_interval_many(probes)).all())
                sizes[-1] = max(sizes[-1], model._nbytes)
        x = source.steady(500)[0]
        errors.append(float(np.sqrt(np.mean((model.predict_many(x) - truth(x)) ** 2))))
    return Outcome(errors, is_finite, sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000, help="for each family")
    parser.add_argument("--family", choices=FAMILIES, action="append")
    arguments = parser.parse_args()
    share = arguments.rows // (len(FORGETTING) * len(TROUBLES))
    print("| family | forgetting |", " | ".join(TROUBLES), "| kB, first | kB, most | passed |")
    print("|---" * (len(TROUBLES) + 5) + "|")
    all_passed = True
    for family in arguments.family or FAMILIES:
        for forgetting in FORGETTING:
            model = getattr(streamrbf, FAMILIES[family])(forgetting_factor=forgetting)
            outcome = soak(model, max(share - RECOVERY_ROWS, 1000))
            cells = [family, forgetting, *(f"{error:.3f}" for error in outcome.errors)]
            cells += [outcome.sizes[0] // 1000, max(outcome.sizes) // 1000]
            print(
                "|",
                " | ".join(map(str, cells)),
                "| yes |" if outcome.passed else "| NO |",
                flush=True,
            )
            all_passed &= outcome.passed
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())

"""Stream a long, troubled history through each model, and check that it comes out whole.

    python scripts/soak.py [--rows 10000000] [--family rbf]

A family has a model for each kind of forgetting, and each gets a third of the rows. It meets every
trouble in turn, with steady rows after each, and the table gives its error after those. The
exit status is 1 if an answer was ever not finite, a model kept growing, or it did not learn again.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd

import streamrbf

FORGETTING = ("auto", 0.99, 1.0)
NOISE = 0.1
LARGEST_GROWTH = 2.0  # a rebuild under way holds a second copy of the learner
BLOCK_ROWS = 20_000
RECOVERY_ROWS = 30_000
SEASON = 24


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


class SeasonalSource(Source):
    """Its features repeat with the season, in step with the rows that the model has learned."""

    def __init__(self, model):
        super().__init__(forgets=True)
        self.model = model

    def _features(self, n):
        angle = 2 * np.pi / SEASON * (self.model.n_rows + np.arange(n))
        return 1.5 * np.column_stack([np.sin(angle), np.cos(angle), np.sin(2 * angle)])


TROUBLES = ("steady", "stuck", "trembling", "zeros", "collinear", "smaller", "larger", "timestamp")


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


class Regression:
    """How a model is taught and judged. Its error is the RMSE against the clean function."""

    troubles, forgetting, largest_error = TROUBLES, FORGETTING, 0.25

    def __init__(self, name, **parameters):
        self.model = getattr(streamrbf, name)(**parameters)
        self.source = Source(forgets=parameters.get("forgetting_factor") != 1)

    def learn(self, x, y):
        self.model.learn_many(x, y)

    def answers(self, x, y):
        return self.asked(self.model.predict_interval_many, x)

    def error(self, x, y):
        return rms(self.asked(self.model.predict_many, x) - truth(x))

    def asked(self, method, x):
        """Labels of no weight end the questions, which would rightly pile up to their limit."""
        answer = method(x)
        self.model.learn_many(x, np.zeros(len(x)), np.zeros(len(x)))
        return answer

    @property
    def size(self):
        return self.model._nbytes


class Classification(Regression):
    """The class is the target's sign. Its error is the share that the clean function disowns."""

    largest_error = 0.1

    def learn(self, x, y):
        self.model.learn_many(x, y > 0)

    def answers(self, x, y):
        return self.model.predict_proba_many(x)

    def error(self, x, y):
        return np.mean(self.model.predict_many(x) != (truth(x) > 0))


class Forecasting(Regression):
    """The targets are one series, and the features its regressors. None can join later."""

    troubles, forgetting = TROUBLES[:-1], ()

    def __init__(self, name):
        super().__init__(name, horizon=SEASON, season=SEASON)
        self.source = SeasonalSource(self.model)

    def learn(self, x, y):
        self.model.learn_many(pd.DataFrame(x), y)

    def answers(self, x, y):
        return self.model.forecast_interval(len(x), pd.DataFrame(x).to_dict("records"))

    def error(self, x, y):
        future = pd.DataFrame(x[:SEASON]).to_dict("records")
        return rms(self.model.forecast(SEASON, future) - truth(x[:SEASON]))


class Detection(Regression):
    """The target is one more feature. Its error is 1 − AUC, on rows whose target is 4 too far."""

    forgetting, largest_error = (), 0.1

    def learn(self, x, y):
        self.model.learn_many(np.column_stack([y, x]))

    def answers(self, x, y):
        return self.model.score_many(np.column_stack([y, x]))

    def error(self, x, y):
        return np.mean(self.answers(x, y)[:, None] >= self.answers(x, y + 4 * np.sign(y)))


class Interpolation(Regression):
    """It keeps every point, in one space. So its size is that of 1,000 rows, and units stay."""

    troubles, forgetting = TROUBLES[:5], ()

    def answers(self, x, y):
        return np.column_stack([self.model.predict_many(x), self.model.gradient_many(x)])

    @property
    def size(self):
        return 1000 * self.model._nbytes // self.model.n_rows


FAMILIES = {
    "auto": (Regression, "Regressor"),
    "ngnet": (Regression, "NGnetRegressor"),
    "rbf": (Regression, "RBFRegressor"),
    "kernel": (Regression, "KernelRegressor"),
    "classify": (Classification, "Classifier"),
    "forecast": (Forecasting, "Forecaster"),
    "detect": (Detection, "AnomalyDetector"),
    "interpolate": (Interpolation, "Interpolator"),
}


def tasks_of(family):
    """A new model for each kind of forgetting, or one if it has no choice."""
    task, name = FAMILIES[family]
    return {each: task(name, forgetting_factor=each) for each in task.forgetting} or {
        "": task(name)
    }


class Outcome(NamedTuple):
    errors: list[float]  # after each trouble
    largest_error: float
    is_finite: bool
    sizes: list[int]  # the most bytes during each trouble

    @property
    def passed(self):
        is_flat = max(self.sizes) <= LARGEST_GROWTH * self.sizes[0]
        return self.is_finite and is_flat and np.max(self.errors) <= self.largest_error


def soak(task, rows_for_each, recovery_rows=RECOVERY_ROWS):
    source, errors, sizes, is_finite = task.source, [], [], True
    for trouble in task.troubles:
        sizes.append(0)
        for make, total in (
            (getattr(source, trouble), rows_for_each),
            (source.steady, recovery_rows),
        ):
            for done in range(0, total, BLOCK_ROWS):
                rows = make(min(BLOCK_ROWS, total - done))
                task.learn(*rows)
                pairs = zip(rows, source.steady(50), strict=True)
                probes = [np.concatenate([last[-50:], fresh]) for last, fresh in pairs]
                is_finite &= bool(np.isfinite(task.answers(*probes)).all())
                sizes[-1] = max(sizes[-1], task.size)
        errors.append(float(task.error(*source.steady(500))))
        sizes[-1] = max(sizes[-1], task.size)
    return Outcome(errors, task.largest_error, is_finite, sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000, help="for three models")
    parser.add_argument("--family", choices=FAMILIES, action="append")
    arguments = parser.parse_args()
    share = arguments.rows // (len(FORGETTING) * len(TROUBLES))
    print("| family | forgetting |", " | ".join(TROUBLES), "| kB, first | kB, most | passed |")
    print("|---" * (len(TROUBLES) + 5) + "|")
    all_passed = True
    for family in arguments.family or FAMILIES:
        for forgetting, task in tasks_of(family).items():
            outcome = soak(task, max(share - RECOVERY_ROWS, 1000))
            cells = [family, forgetting, *(f"{error:.3f}" for error in outcome.errors)]
            cells += [""] * (len(TROUBLES) - len(task.troubles))
            cells += [outcome.sizes[0] // 1000, max(outcome.sizes) // 1000]
            cells += ["yes" if outcome.passed else "NO"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            all_passed &= outcome.passed
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())

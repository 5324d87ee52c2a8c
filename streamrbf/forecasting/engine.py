"""`Engine`: the smoothers, the correction and the backtest at work on numbered series."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.core import progress
from streamrbf.forecasting import backtest, step
from streamrbf.forecasting.backtest import Backtest
from streamrbf.forecasting.grid import Grid
from streamrbf.forecasting.panel import DUE, Panel
from streamrbf.forecasting.step import FEATURES, KNOWN, TEACHES, UNIT, Trials
from streamrbf.numerics.state import Array

_COMMON_SEASONS = 7, 12, 24, 52  # they compete where the times show none
# The backtest and the correction learn in blocks, from a sample of each block's values.
_LEAST_BLOCK, _SAMPLE, _LEAST_SHARE = 16, 256, 1 / 64
_RESTING_SHARE = 0.25  # of that sample, while the correction has earned no weight
_CHUNK = 65_536  # rows that are learned or forecast at once


class Engine:
    def __init__(self, panel: Panel, correction: Any) -> None:
        self.panel, self.correction = panel, correction  # a regressor, or None if there is no room
        if correction:  # its labels are our own errors, of which no user need be warned
            correction._pipeline.stream.set_aside.is_said = 1
        self.trials = Trials(trials=0, columns=self._n_columns)
        self.backtest = Backtest(horizons=len(panel.horizons))

    @classmethod
    def on_grid(cls, grid: Grid, horizon: int, season: Any, correction: Any) -> Engine:
        is_unknown = season == "auto" and not grid.is_dated
        given = (_COMMON_SEASONS if is_unknown else grid.seasons) if season == "auto" else season
        panel = Panel.empty(horizon, sorted(set(np.ravel(given or 1).tolist()) - {1}))
        panel.step_length, panel.bank.is_nested = grid.step * grid.is_dated, not is_unknown
        return cls(panel, correction)

    @property
    def _n_columns(self) -> int:
        return KNOWN + 2 * self.panel.n_regressors

    @property
    def capacity(self) -> int:
        return len(self.panel.count)

    @property
    def nbytes(self) -> int:
        own = self.panel.nbytes + self.trials.nbytes + self.backtest.nbytes
        return own + (self.correction._nbytes if self.correction else 0)

    def most_bytes(self, n_regressors: int) -> tuple[float, float]:
        """What the engine may come to take: whatever the series, and for each of them."""
        none, one = (self.panel.resized(series=n, regressors=n_regressors).nbytes for n in (0, 1))
        value = 8 * len(self.panel.horizons) * (KNOWN + 2 * n_regressors)  # the trials of one
        fixed = none + self.backtest.nbytes + (_SAMPLE + _LEAST_BLOCK) * value
        fixed += self.correction.max_size * 2**20 if self.correction else 0
        return fixed, one - none + 2 * int(self.panel.horizons[-1]) * _LEAST_SHARE * value

    def resize(self, capacity: int, n_regressors: int) -> None:
        if (self.capacity, self.panel.n_regressors) != (capacity, n_regressors):
            self.panel = self.panel.resized(series=capacity, regressors=n_regressors)
            self.trials = self.trials.resized(columns=self._n_columns)

    def learn(self, series: np.ndarray, steps: np.ndarray, rows: Array) -> None:
        at, panel = 0, self.panel
        while at < len(rows):
            chunk = slice(at, stop := min(at + _CHUNK, len(rows)))
            at += step.learn(panel, self.trials, series[chunk], steps[chunk], rows[chunk])
            if at < stop and self.trials.countdown:  # the series' first value was wild
                for state, axis in panel.layers:
                    state.reset(axis, series[at])
                panel.n_series, panel.n_outliers = max(panel.n_series - 1, 0), panel.n_outliers + 1
            elif at < stop:
                self.finish_block()
            if at < len(rows):
                progress.report(f"{at / len(rows):.0%}")

    def finish_block(self) -> None:
        """Judge the correction on the block's trials, teach it those, and start another block."""
        panel, trials = self.panel, self.trials.table[: self.trials.count]
        self._judge(self.backtest)
        # In their own order, neighbours in time would make the regressor seem better than it is.
        shuffled = np.random.default_rng(panel.n_values).permutation(trials)
        lessons = shuffled[(shuffled[:, TEACHES] > 0) & (shuffled[:, UNIT] > 0)]
        if len(lessons) and self.correction:
            self.correction.learn_many(self._features(lessons), backtest.residuals(lessons))
            self.backtest.taught_until = trials[-1, DUE]

        # Over two horizons, at least half of the trials start after the last lesson, and are fair.
        usual = max(2 * int(panel.horizons[-1]) * panel.n_series, min(panel.n_values // 8, _SAMPLE))
        size = max(_LEAST_BLOCK, min(panel.n_values // 2, usual))
        share = min(max(_SAMPLE / size, _LEAST_SHARE), 1.0)
        has_promise = panel.n_values < 2 * _SAMPLE or self._n_columns > KNOWN
        if not (has_promise or self.backtest.stacker.weights.any()):
            share *= _RESTING_SHARE
        room = len(panel.horizons) * (int(share * size) + _LEAST_BLOCK)
        self.trials = Trials(trials=room, columns=self._n_columns)
        self.trials.countdown, self.trials.share = size, share

    def _judge(self, learner: Backtest) -> None:
        if len(trials := self.trials.table[: self.trials.count]):
            learner.learn(trials, self._corrections(trials))

    def _corrections(self, table: Array) -> Array:
        if not (self.correction and self.correction.n_rows):
            return np.zeros(len(table))
        return self.correction.predict_many(self._features(table))

    def _features(self, table: Array) -> np.ndarray:
        text = np.flatnonzero(self.panel.slopes.is_text).tolist()
        features = table[:, FEATURES:].astype(object if text else float)
        for regressor in text:
            at = KNOWN - FEATURES + 2 * regressor
            features[:, at] = [f"c{code:.0f}" if code == code else None for code in features[:, at]]
            features[:, at + 1] = math.nan
        return features

    def forecast(
        self, series: np.ndarray, steps: np.ndarray, rows: Array, levels: Sequence[float]
    ) -> Array:
        """For each row, the forecast and then its quantiles."""
        out = np.empty((len(rows), 1 + len(levels)))
        for start in range(0, len(rows), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            table = np.full((len(rows[chunk]), self._n_columns), math.nan)
            step.forecast(self.panel, series[chunk], steps[chunk], rows[chunk], table)
            is_used = self.backtest.stacker.weights.any()
            corrections = self._corrections(table) if is_used else np.zeros(len(table))
            out[chunk, 0] = self.backtest.corrected(table, corrections)
            out[chunk, 1:] = self.backtest.quantiles(table, out[chunk, 0], levels)
        return out

    def health(self) -> dict[str, dict[int, float]]:
        self._judge(latest := self.backtest.copy())
        count, *sums = latest.totals.T
        with np.errstate(invalid="ignore"):
            columns = [*(np.array(sums) / count), count.round()]
        return {
            name: dict(zip(self.panel.horizons.tolist(), column.tolist(), strict=True))
            for name, column in zip(
                ("error", "naive_error", "coverage", "forecasts"), columns, strict=True
            )
        }

    def to_arrays(self) -> dict[str, Any]:
        return {
            **self.panel.to_arrays("panel."),
            **self.trials.to_arrays("trials."),
            **self.backtest.to_arrays("backtest."),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], n_regressors: int, correction: Any) -> Engine:
        engine = cls(Panel.from_arrays(arrays, {"regressors": n_regressors}, "panel."), correction)
        engine.trials = Trials.from_arrays(arrays, {"columns": engine._n_columns}, "trials.")
        sizes = {"horizons": len(engine.panel.horizons)}
        engine.backtest = Backtest.from_arrays(arrays, sizes, "backtest.")
        return engine

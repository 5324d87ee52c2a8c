"""`Forecaster`: many series, many steps ahead, updated by each observation."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from river.time_series import base

from streamrbf.core import progress
from streamrbf.estimators.base import Base
from streamrbf.estimators.default import Regressor
from streamrbf.estimators.uncertainty import SHARE, interval_ends
from streamrbf.forecasting import futures, merging, strays, tables
from streamrbf.forecasting.engine import Engine
from streamrbf.forecasting.grid import Grid
from streamrbf.forecasting.room import capacity_for
from streamrbf.forecasting.schema import TIME, SeriesRows, SeriesSchema
from streamrbf.forecasting.tables import RawTable
from streamrbf.forecasting.timeline import Clocks, OffGridError, Timeline
from streamrbf.inputs import frames, parameters
from streamrbf.inputs.columns import Name, Record
from streamrbf.numerics.state import Array

MAX_HORIZON, MAX_SEASON, MAX_SEASONS = 10_000, 100_000, 4
MAX_FORECASTS = 10**8
_CORRECTION_SIZE = 32  # MiB, or half of `max_size` if that is less
_CORRECTION = "correction."  # starts the names of its arrays

_LENGTH = parameters.integer(1, MAX_SEASON)
_LENGTHS = parameters.Domain(
    f"a tuple of up to {MAX_SEASONS} of those",
    lambda lengths: tuple(parameters.check("season", n, (_LENGTH,)) for n in lengths),
    lambda lengths: 0 < len(lengths) <= MAX_SEASONS,
)
_NAME = parameters.Domain(
    "a column's name", lambda name: name, lambda name: isinstance(name, str | int)
)
_DAY_AND_CLOCK = parameters.Domain(
    "a tuple of two, for the day and the time of day",
    lambda names: tuple(names) if isinstance(names, tuple | list) else (),
    lambda names: len(set(names)) == len(names) == 2 and all(map(_NAME.accepts, names)),
)


class Forecaster(Base, base.Forecaster):
    """Forecasts any number of series, with quantiles, and learns each value as it comes.

    Each series has a bank of exponential smoothers, weighed by their errors at each horizon. One
    `Regressor` for all series corrects them from lags, the calendar and regressors, as far as it
    has proved to help. A value costs the same however many came before it.

    Parameters
    ----------
    horizon
        The most steps ahead at which forecasts are tested. You may ask for more.
    season
        The steps in a season, a tuple of those, or 1 for none. "auto" takes them from the dates;
        where there are none, 7, 12, 24 and 52 compete.
    time, series
        The entries of a row that hold its time and the name of its series. Rows may lack both. If
        no entry is called "time", the only one that holds dates is the time. `time` may be a pair,
        such as `("date", "hour")`. Other entries are regressors, whose values must be known ahead.
    max_size
        The MiB that the model may grow to. A series that would not fit is refused.

    Examples
    --------
    >>> import pandas as pd
    >>> from streamrbf import Forecaster
    >>> X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=70)})
    >>> y = [10, 10, 10, 10, 10, 30, 30] * 10
    >>> model = Forecaster(horizon=7).fit(X[:60], y[:60])
    >>> model.learn_many(X[60:], y[60:])
    >>> model.learn_one(10, {"time": pd.Timestamp("2024-03-11")})
    >>> [round(value) for value in model.forecast(7)]
    [10, 10, 10, 10, 30, 30, 10]
    >>> lower, upper = model.forecast_interval(7, coverage=0.8)
    >>> list(model.forecast_many(7, quantiles=[0.9]).columns)
    ['time', 'forecast', 'q0.9']
    """

    _rules: ClassVar = {
        "horizon": (parameters.integer(1, MAX_HORIZON),),
        "season": ("auto", None, _LENGTH, _LENGTHS),
        "time": (_NAME, _DAY_AND_CLOCK),
        "series": (_NAME,),
        "max_size": Regressor._rules["max_size"],
    }
    _mutable = ("max_size",)
    _own_attributes = "_schema", "_timeline", "_engine", "_held"

    horizon: int
    season: int | tuple[int, ...] | str | None
    time: Name
    series: Name
    max_size: float

    def __init__(
        self,
        horizon: int = 12,
        *,
        season: int | tuple[int, ...] | str | None = "auto",
        time: Name = "time",
        series: Name = "series",
        max_size: float = 4096,
    ) -> None:
        self._take_arguments(locals())

    def _check_together(self) -> None:
        if self.series in (self.time if isinstance(self.time, tuple) else [self.time]):
            raise ValueError(f"time and series cannot both be {self.series!r}")

    def _configure(self, **given: Any) -> None:
        super()._configure(**given)
        time, clock = self.time if isinstance(self.time, tuple) else (self.time, None)
        self._schema, self._timeline = (
            SeriesSchema(time, self.series, clock=clock),
            Timeline(Grid()),
        )
        self._engine = Engine.on_grid(Grid(), self.horizon, self.season, None)
        self._held: strays.Held = {}

    def _obey(self, name: str, value: Any) -> None:
        if self._nbytes > value * 2**20:
            raise ValueError(
                f"the model already takes {self._nbytes / 2**20:.1f} MiB, over {value}"
            )

    # What was learned.

    @property
    def n_rows(self) -> int:
        """The number of values learned."""
        return self._engine.panel.n_values

    @property
    def n_outliers(self) -> int:
        """How many of them were so wild that the smoothers took them as missing."""
        return self._engine.panel.n_outliers

    @property
    def series_names(self) -> tuple[Hashable, ...]:
        """The series, in the order in which they came. Rows that name none make one, `None`."""
        return tuple(self._timeline.ids)

    @property
    def regressors(self) -> tuple[Name, ...]:
        """The entries whose values the future must give."""
        return tuple(each.name for each in self._schema.regressors if each.kind)

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths of the seasons in use."""
        return tuple(self._engine.panel.bank.periods.tolist())

    @property
    def health(self) -> dict[str, dict[int, float]]:
        """A backtest of the forecasts so far, as `{measure: {horizon: value}}`.

        `error` is the mean absolute error, and `naive_error` that of repeating the last season.
        `coverage` is that of the 90% interval, and `forecasts` counts those that were tested. On
        many rows, all four are estimated from a sample.
        """
        with self._lock:
            return self._engine.health()

    @property
    def _nbytes(self) -> int:
        return self._engine.nbytes + self._timeline.clocks.nbytes

    # Learning.

    def learn_one(self, y: float | None, x: Record | None = None) -> None:
        """Learn a series' next value, which may be missing. A call that raises changes nothing.

        See `Forecaster` for an example.
        """
        x = {} if x is None else x
        with self._lock:
            is_plain = type(x) is dict and x.get(self.series) not in self._held
            row = self._schema.read_usual(x, y) if is_plain else None
            if row is not None and (placed := self._timeline.advance_one(x.get(self.series), row)):
                self._engine.learn(*placed, row)
            else:
                self._learn(RawTable.of_dicts([x]), tables.to_numbers("target", "y", [y])[0])

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn a long frame, in any order, as `learn_one` would learn it in order of time.

        `X` may be `None` for one series that has no times, or has them in the index of `y`.

        See `Forecaster` for an example.
        """
        table, values = self._read(X, y)
        if table.n_rows:
            self._learn(table, values)

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and then `learn_many`. See `Forecaster` for an example."""
        fresh = self.clone()
        with progress.shown():
            fresh.learn_many(X, y)
        return self._become(fresh)

    def _become(self, other: Forecaster) -> Self:
        with self._lock:
            self._adopt(other._schema, other._timeline, other._engine)
            self._held = other._held
        return self

    def _table(self, argument: str, frame: Any) -> RawTable:
        return RawTable.of_frame(argument, frame, (self._schema.time, self.series))

    def _read(self, X: Any, y: Any) -> tuple[RawTable, Array]:
        if X is None and hasattr(getattr(y, "index", None), "names"):
            X = y.to_frame().iloc[:, :0]
        table = RawTable({}, len(y)) if X is None else self._table("X", X)
        name, column = frames.one_column("target", "y", y, table.n_rows)
        if name in table.columns:
            raise ValueError(f"X holds the target, {name!r}: drop that column")
        name = "y" if name is None else name
        return table, tables.to_numbers("target", name, tables.to_column(column))[0]

    def _learn(self, table: RawTable, y: Array) -> None:
        with self._lock:
            known = self._timeline.ids
            schema = self._schema if known else self._schema.starting_with(table)
            schema, rows = schema.read_past(table, y)
            if known and (None in known) != (rows.names == [None]):
                raise ValueError(
                    f"either every row names its series in {self.series!r}, or none does"
                )
            if not schema.time_type.unit:
                self._timeline.fill_times(rows, schema.time_type)
            rows = rows.in_time_order()
            try:
                aside = self._learn_sound(schema, joined := strays.with_held(self._held, rows))
            except OffGridError:  # a held row must not keep others from being learned
                if joined is rows:
                    raise
                aside = self._learn_sound(schema, rows)
            strays.hold(self._held, rows.names, aside, self._schema.width, schema.time_type)

    def _learn_sound(self, schema: SeriesSchema, rows: SeriesRows) -> SeriesRows:
        """Learn the rows but for those whose times are astray, which are returned."""
        line, sound, aside = strays.screen(self._timeline, rows, schema.time_type)
        if sound.names:
            self._learn_rows(schema, line, sound)
        return aside

    def _learn_rows(self, schema: SeriesSchema, line: Timeline, rows: SeriesRows) -> None:
        engine, grid = self._engine, line.grid_for(rows, schema.time_type)
        if not (line.ids and grid.agrees_with(line.grid)):
            rows, line = line.with_early_rows(rows), Timeline(grid)
            engine = Engine.on_grid(grid, self.horizon, self.season, self._new_correction())
        steps = line.steps(rows, schema.time_type)
        capacity = capacity_for(engine, line, rows.names, schema.width, self.max_size)
        # Nothing has changed so far, and nothing is refused from here on.
        line.grid = line.grid._replace(last_day=grid.last_day)
        engine.resize(capacity, len(schema.regressors))
        self._adopt(schema, line, engine)
        engine.learn(line.advance(rows, steps, capacity), steps, rows.values)

    def _adopt(self, schema: SeriesSchema, line: Timeline, engine: Engine) -> None:
        engine.panel.slopes.is_text = np.array([each.kind == "text" for each in schema.regressors])
        self._schema, self._timeline, self._engine = schema, line, engine

    def _new_correction(self) -> Regressor | None:
        if self.max_size < 2:
            return None
        size = min(_CORRECTION_SIZE, self.max_size / 2)
        return Regressor(max_size=size, forgetting_factor=1, track_level=False, late_labels=False)

    # Forecasting.

    def forecast(
        self, horizon: int, xs: Sequence[Record] | None = None, *, series: Hashable = None
    ) -> list[float]:
        """The next `horizon` values of a series; zeros before any learning. Nothing changes.

        `xs` holds a row for each step, with its regressors. Times in it decide the steps.

        See `Forecaster` for an example.
        """
        return self._forecast_one(horizon, xs, series, ())[:, 0].tolist()

    def forecast_interval(
        self,
        horizon: int,
        xs: Sequence[Record] | None = None,
        coverage: float = 0.9,
        *,
        series: Hashable = None,
    ) -> tuple[list[float], list[float]]:
        """`(lower, upper)`: for each step, the bounds that should hold this share of values.

        See `Forecaster` for an example.
        """
        _, lower, upper = self._forecast_one(
            horizon, xs, series, interval_ends(coverage)
        ).T.tolist()
        return lower, upper

    def _forecast_one(
        self, horizon: int, xs: Sequence[Record] | None, series: Hashable, levels: Sequence[float]
    ) -> Array:
        horizon = _checked_horizon(horizon, 1)
        table = None if xs is None else RawTable.of_dicts(list(xs)[:horizon])
        with self._lock:
            if not self._timeline.ids and series is None:
                return np.tile([0.0, -math.inf, math.inf], (horizon, 1))
            rows = self._schema.read_future(table or RawTable({}, horizon))
            futures.name_rows(self._timeline, rows, series, horizon)
            return self._forecast(rows, table, levels)

    def forecast_many(
        self,
        horizon: int,
        future: Any = None,
        quantiles: Sequence[float] = (),
        *,
        series: Sequence[Hashable] | None = None,
    ) -> Any:
        """A long frame of each series' next steps: series, time, `forecast`, `q0.1` and so on.

        `future` holds the regressors, and its times decide the steps. If it has no column of
        series, it holds for them all. It may leave out a series that has stopped. `series` lists
        the only ones to forecast. The result is a frame of the same library as `future`, or else
        as the last one learned. See `Forecaster` for an example.
        """
        return tables.to_frame(*self._forecast_columns(horizon, future, quantiles, series))

    def _forecast_columns(
        self, horizon: int, future: Any, quantiles: Sequence[float], series: Any
    ) -> tuple[dict[Any, pa.Array], str | None]:
        """The columns of `forecast_many`, and the library whose frame they should go in."""
        levels = [parameters.check("a quantile", q, SHARE) for q in np.ravel(quantiles).tolist()]
        series = [series] if isinstance(series, str | int) else series
        with self._lock:
            schema, line = self._schema, self._timeline
            if not line.ids:
                raise ValueError("there is no series to forecast: learn some rows first")
            names = list(dict.fromkeys(line.ids if series is None else series))
            horizon = _checked_horizon(horizon, len(names))
            table = None if future is None else self._table("future", future)
            given = schema.read_future(table or RawTable({}, horizon))
            rows = futures.next_rows(line, given, names, horizon, series is None)
            answers = self._forecast(rows, table, levels).T
        named = {} if names == [None] else {self.series: tables.names_at(rows.names, rows.series)}
        named[schema.time] = schema.time_type.to_arrow(rows.values[:, TIME])
        named |= zip(["forecast", *(f"q{q}" for q in levels)], map(pa.array, answers), strict=True)
        return named, (table and table.backend) or schema.backend

    def _forecast(self, rows: SeriesRows, table: RawTable | None, levels: Sequence[float]) -> Array:
        line, time_type = self._timeline, self._schema.time_type
        ids = line.find(rows.names)[rows.series]
        self._schema.require_regressors(rows, table)
        steps = line.clocks.step[ids].astype(np.int64) + 1 + tables.rank_within(ids)
        if np.isnan(rows.values[:, TIME]).all():
            line.fill_times(rows, time_type)
        elif line.grid.size:
            steps = line.steps(rows, time_type)
        return self._engine.forecast(ids, steps, rows.values, levels)

    # Merging.

    def _take_over(self, shards: Sequence[Forecaster], merge: Callable[[list[Any]], Any]) -> None:
        """Fill a new model from copies of others, which are used up. `merge` merges regressors."""
        if not (shards := [shard for shard in shards if shard.series_names]):
            return
        merging.check_series([name for shard in shards for name in shard.series_names])
        schema = merging.schemas([shard._schema for shard in shards])
        if settled := [shard for shard in shards if shard._timeline.is_settled]:
            line = merging.timelines([shard._timeline for shard in settled])
            parts, counts = [s._engine for s in settled], [len(s.series_names) for s in settled]
            capacity_for(parts[0], Timeline(line.grid), list(line.ids), schema.width, self.max_size)
            self._adopt(schema, line, merging.engines(parts, counts, merge))
        # A shard of short series may have mistaken the step, but it still has all its rows.
        if early := [s._timeline.early_rows(schema.width) for s in shards if s not in settled]:
            self._learn_rows(schema, self._timeline, SeriesRows.join(early).in_time_order())
        self._held = {name: rows for shard in shards for name, rows in shard._held.items()}

    # Storing.

    def _contents(self) -> dict[str, Any]:
        engine, line = self._engine, self._timeline
        correction = engine.correction._state() if engine.correction else {"arrays": {}}
        arrays = {_CORRECTION + name: each for name, each in correction.pop("arrays").items()}
        return {
            "schema": _unnamed(self._schema),
            "grid": _unnamed(line.grid),
            "series": list(line.ids),
            "held": {name: rows.tolist() for name, rows in self._held.items()},
            "correction": correction,
            "arrays": {**engine.to_arrays(), **line.clocks.to_arrays("clocks."), **arrays},
        }

    def _restore(self, contents: Mapping[str, Any]) -> None:
        schema, arrays = SeriesSchema.restored(*contents["schema"]), contents["arrays"]
        own = {n.removeprefix(_CORRECTION): arrays[n] for n in arrays if n.startswith(_CORRECTION)}
        stored = contents["correction"]
        correction = Regressor._from_state({**stored, "arrays": own}) if stored else None
        engine = Engine.from_arrays(arrays, len(schema.regressors), correction)
        sizes = {"series": engine.capacity, "columns": schema.width}
        clocks = Clocks.from_arrays(arrays, sizes, "clocks.")
        line = Timeline(Grid.restored(*contents["grid"]), contents["series"], clocks)
        line.check(len(contents["series"]))
        self._held = {name: np.array(rows, float) for name, rows in contents["held"].items()}
        self._adopt(schema, line, engine)


def _unnamed(value: Any) -> Any:
    """Plain tuples for named ones, so that a pickle names none of our classes."""
    return tuple(map(_unnamed, value)) if isinstance(value, tuple) else value


def _checked_horizon(horizon: Any, n_series: int) -> int:
    horizon = parameters.check("horizon", horizon, (parameters.integer(1, 100 * MAX_HORIZON),))
    if horizon * n_series > MAX_FORECASTS:
        raise ValueError(
            f"{n_series:,} series × {horizon:,} steps is past {MAX_FORECASTS:,} forecasts"
        )
    return horizon

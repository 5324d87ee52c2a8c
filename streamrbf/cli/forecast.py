"""`streamrbf forecast`."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc

import streamrbf
from streamrbf.cli import options, panels
from streamrbf.cli.command import Command
from streamrbf.cli.matching import recall_spelling, remember_spelling
from streamrbf.cli.models import announce_saved, load_only
from streamrbf.cli.output import write_row
from streamrbf.cli.paths import check_checkpoint, expand
from streamrbf.cli.pictures import check_picture, drawing
from streamrbf.cli.tables.names import matches
from streamrbf.cli.tables.rows import BLOCK_ROWS
from streamrbf.cli.tables.table import open_table
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice, show_table, working

MOST_SERIES_DRAWN = 6


@click.command(cls=Command)
@options.data
@click.option("--target", metavar="COL", help="The column to forecast.")
@click.option("--horizon", type=click.IntRange(min=1), metavar="N", help="How many steps ahead.")
@click.option(
    "--time", metavar="COL", help="The times, or DAY,CLOCK. By default 'time', or the only dates."
)
@click.option("--series", metavar="COL", help="Each row's series. By default 'series', if any.")
@click.option(
    "--future", metavar="FILE", help="The steps ahead. The columns it shares are regressors."
)
@click.option(
    "--quantile",
    type=options.COVERAGE,
    multiple=True,
    metavar="Q",
    help="Add qQ, which this share of the values stay below. Repeat it for several.",
)
@click.option(
    "--season",
    type=click.IntRange(min=1),
    multiple=True,
    metavar="STEPS",
    help="The length of a season, if not the calendar's. Repeat it for several.",
)
@options.max_size
@click.option(
    "--plot", type=options.NEW_FILE, metavar="PICTURE", help="Draw the first series here."
)
@options.out()
@options.resume
@options.overwrite
@options.defuse
@options.spelling
def forecast(
    data: tuple[str, ...],
    horizon: int | None,
    future: str | None,
    quantile: tuple[float, ...],
    season: tuple[int, ...],
    max_size: float | None,
    plot: Path | None,
    out: Path | None,
    resume: Path | None,
    overwrite: bool,
    defuse: bool,
    spelling: Spelling,
    **named: str | None,
) -> None:
    """Forecast each series in DATA, and report how well that has worked so far.

    DATA has a row for each series and time. It is files, a quoted pattern, or - for standard input.
    Writes CSV: the series, the time, the forecast and any quantiles.
    """
    if not (resume or (named["target"] and horizon)):
        raise click.UsageError("Give --target and --horizon, or a model with --resume.")
    paths, ahead = expand(data), expand([future]) if future else []
    check_checkpoint(out, [*paths, *ahead], resume, overwrite)
    if plot:
        check_picture("--plot", plot, [*paths, *ahead, resume], out)
    model = _resumed(resume, named, season) if resume else None
    if model:
        spelling = recall_spelling(model, spelling)

    wanted = [name for name in named.values() if name]
    with open_table(paths, spelling, wanted) as table, working("Reading"):
        roles = panels.find_roles(table, named, model)
        keys = roles["series"] + roles["time"] + roles["clock"]
        offered = panels.offered_by(ahead, spelling, keys) if ahead else []
        regressors = panels.find_regressors(table, roles, offered, model)
        rows = panels.collect(table, keys + regressors + roles["target"])
    target = str(roles["target"][0].name)
    if not (model or len(rows) > rows[target].null_count):
        raise ValueError(f"No row of {table.source} has a value of {target!r}.")
    known = panels.read_future(ahead, table, keys, regressors) if ahead else None

    if not model:
        names = {role: column.name for role in ("time", "series") for column in roles[role]}
        if roles["clock"]:
            names["time"] = names["time"], roles["clock"][0].name
        model = streamrbf.Forecaster(horizon, season=season or "auto", **names)  # type: ignore[arg-type]
    if max_size is not None:
        model.max_size = max_size
    n_outliers, horizon = model.n_outliers, horizon or model.horizon
    X, y = rows.drop_columns(target) if rows.num_columns > 1 else None, rows[target]
    with working(f"Learning {len(rows):,} rows"):
        model.learn_many(X, y)
    with working(f"Forecasting {len(model.series_names):,} series"):
        columns = model._forecast_columns(horizon, known, list(dict.fromkeys(quantile)), None)[0]
    _show_backtest(model, model.n_outliers - n_outliers)

    if plot:
        drawn = columns[model.series].unique().to_pylist() if roles["series"] else [None]
        draw = partial(streamrbf.plot.forecast, model, X, y, horizon=horizon, future=known)
        _draw(plot, draw, drawn, target)
    if out:
        remember_spelling(model, table.reader)
        model._notes["target"] = target
        model.save(out)
        announce_saved(model, out)
    _write(columns, defuse)


def _resumed(path: Path, named: dict[str, str | None], season: tuple[int, ...]) -> Any:
    """Load a model, and fill in `named` with its columns."""
    model = load_only(path, streamrbf.Forecaster, "a Forecaster")
    if season and set(season) - {1} != set(model.seasons):
        raise ValueError(
            f"The saved model has the seasons {model.seasons}, and cannot change them."
        )
    target = model._notes.get("target")
    if target and named["target"] and not matches(named["target"], [target]):
        raise ValueError(f"The saved model forecasts {target!r}, not {named['target']!r}.")
    if not (named["target"] or target):
        raise click.UsageError("Name the column to forecast with --target.")
    named["target"] = named["target"] or target
    if model._schema.time_type.unit:
        named["time"] = named["time"] or str(model._schema.time)
    if any(name is not None for name in model.series_names):
        named["series"] = named["series"] or str(model.series)
    return model


def _show_backtest(model: Any, n_outliers: int) -> None:
    if n_outliers:
        notice(f"Values set aside as outliers: {n_outliers:,}.")
    health = model.health
    errors, naive, coverage = health["error"], health["naive_error"], health["coverage"]
    tested = {h: n for h, n in health["forecasts"].items() if n}
    rows = [(h, errors[h], naive[h], f"{coverage[h]:.0%}", f"{n:,.0f}") for h, n in tested.items()]
    if not rows:
        return notice("The series are too short for a backtest.")
    notice(f"Backtest of {len(model.series_names):,} series, in {model._timeline.grid}:")
    header = ["horizon", "MAE", "seasonal naive MAE", "in 90% interval", "forecasts"]
    return show_table(header, rows, stderr=True)


def _draw(path: Path, draw: Callable[..., Any], names: list[Any], target: str) -> None:
    shown = names[:MOST_SERIES_DRAWN]
    n_across = 1 if len(shown) < 3 else 2
    n_down = math.ceil(len(shown) / n_across)
    some = f", with the first {len(shown)} of {len(names):,} series" * (len(shown) < len(names))
    with drawing(path, (4 + 4 * n_across, 1.2 + 3 * n_down), some) as figure:
        for number, name in enumerate(shown, 1):
            ax = draw(series=name, ax=figure.add_subplot(n_down, n_across, number))
            ax.set_ylabel(streamrbf.plot._style.label(target))
            if number < len(shown):
                ax.get_legend().remove()


def _write(columns: dict[Any, pa.Array], defuse: bool) -> None:
    table = pa.table({str(name): _as_written(column) for name, column in columns.items()})
    write_row(table.column_names, defuse)
    for batch in table.to_batches(BLOCK_ROWS):
        for row in zip(*(column.to_pylist() for column in batch), strict=True):
            write_row(row, defuse)


def _as_written(column: pa.Array) -> pa.Array:
    """Days lose their midnight, and a forecast that could not be made is left empty."""
    if pa.types.is_timestamp(column.type) and not column.type.tz:
        days = column.cast(pa.date32())
        return days if pc.all(pc.equal(days.cast(column.type), column)).as_py() else column
    return pc.if_else(pc.is_nan(column), None, column) if column.type == "double" else column

"""`streamrbf forecast`."""

import csv
import math
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc

import streamrbf
from streamrbf.cli import panels
from streamrbf.cli.command import Command
from streamrbf.cli.matching import recall_spelling, remember_spelling
from streamrbf.cli.models import announce_saved
from streamrbf.cli.options import (
    COVERAGE,
    NEW_FILE,
    overwrite_option,
    resume_option,
    spelling_options,
    spreadsheet_option,
)
from streamrbf.cli.output import defused
from streamrbf.cli.paths import check_checkpoint, expand
from streamrbf.cli.plot import DOTS_PER_INCH, check_picture
from streamrbf.cli.tables.names import matches
from streamrbf.cli.tables.rows import BLOCK_ROWS
from streamrbf.cli.tables.table import open_table
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice, show_table, working

MOST_SERIES_DRAWN = 6


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@click.option("--target", metavar="COL", help="The column to forecast.")
@click.option("--horizon", type=click.IntRange(min=1), metavar="N", help="How many steps ahead.")
@click.option("--time", metavar="COL", help="The times. By default 'time', or the only dates.")
@click.option("--series", metavar="COL", help="Each row's series. By default 'series', if any.")
@click.option(
    "--future", metavar="FILE", help="The steps ahead. The columns it shares are regressors."
)
@click.option(
    "--quantile",
    type=COVERAGE,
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
@click.option("--max-size", type=float, metavar="MIB", help="The size that the model may grow to.")
@click.option("--plot", type=NEW_FILE, metavar="PICTURE", help="Draw the first series here.")
@click.option("--out", type=NEW_FILE, metavar="MODEL", help="Save the model here.")
@resume_option
@overwrite_option
@spreadsheet_option
@spelling_options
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
        check_picture(plot, out, [*paths, *ahead, *([resume] if resume else [])])
    model = _resumed(resume, named, season) if resume else None
    if model:
        spelling = recall_spelling(model, spelling)

    wanted = [name for name in named.values() if name]
    with open_table(paths, spelling, wanted) as table, working("Reading"):
        roles = panels.find_roles(table, named, model)
        keys = roles["series"] + roles["time"]
        offered = panels.offered_by(ahead, spelling, keys) if ahead else []
        regressors = panels.find_regressors(table, roles, offered, model)
        rows = panels.collect(table, keys + regressors + roles["target"])
    target = str(roles["target"][0].name)
    if not (model or len(rows) > rows[target].null_count):
        raise ValueError(f"No row of {table.source} has a value of {target!r}.")
    known = panels.read_future(ahead, table, keys, regressors) if ahead else None

    if not model:
        names = {role: column.name for role in ("time", "series") for column in roles[role]}
        model = streamrbf.Forecaster(horizon, season=season or "auto", **names)  # type: ignore[arg-type]
    if max_size is not None:
        model.max_size = max_size
    n_outliers, horizon = model.n_outliers, horizon or model.horizon
    X, y = rows.drop_columns(target), rows[target]
    with working(f"Learning {len(rows):,} rows"):
        model.learn_many(X if X.num_columns else None, y)
    with working(f"Forecasting {len(model.series_names):,} series"):
        columns = model._forecast_columns(horizon, known, list(dict.fromkeys(quantile)), None)[0]
    _show_backtest(model, model.n_outliers - n_outliers)

    if plot:
        drawn = columns[model.series].unique().to_pylist() if roles["series"] else [None]
        _draw(plot, model, X if X.num_columns else None, y, target, horizon, known, drawn)
    if out:
        remember_spelling(model, table.reader)
        model._notes["target"] = target
        model.save(out)
        announce_saved(model, out)
    _write(columns, defuse)


def _resumed(path: Path, named: dict[str, str | None], season: tuple[int, ...]) -> Any:
    """Load a model, and fill in `named` with its columns."""
    model = streamrbf.load(path)
    if not isinstance(model, streamrbf.Forecaster):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a Forecaster.")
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
    rows = [
        (
            h,
            health["error"][h],
            health["naive_error"][h],
            f"{health['coverage'][h]:.0%}",
            f"{n:,.0f}",
        )
        for h, n in health["forecasts"].items()
        if n
    ]
    if not rows:
        return notice("The series are too short for a backtest.")
    notice(f"Backtest of {len(model.series_names):,} series, in {model._timeline.grid}:")
    header = ["horizon", "MAE", "seasonal naive MAE", "in 90% interval", "forecasts"]
    return show_table(header, rows, stderr=True)


def _draw(
    path: Path,
    model: Any,
    X: pa.Table | None,
    y: Any,
    target: str,
    horizon: int,
    future: pa.Table | None,
    names: list[Any],
) -> None:
    from matplotlib.figure import Figure

    from streamrbf.plot._style import label
    from streamrbf.storage.file import write_whole  # `--help` needs no Numba.

    shown = names[:MOST_SERIES_DRAWN]
    n_across = 1 if len(shown) < 3 else 2
    n_down = math.ceil(len(shown) / n_across)
    figure = Figure(figsize=(4 + 4 * n_across, 1.2 + 3 * n_down), layout="constrained")
    with working("Drawing"):
        for number, name in enumerate(shown, 1):
            ax = figure.add_subplot(n_down, n_across, number)
            streamrbf.plot.forecast(model, X, y, horizon=horizon, future=future, series=name, ax=ax)
            ax.set_ylabel(label(target))
            if number < len(shown):
                ax.get_legend().remove()  # type: ignore[union-attr]
        write_whole(path, partial(figure.savefig, format=path.suffix[1:], dpi=DOTS_PER_INCH))
    some = f", with the first {len(shown)} of {len(names):,} series" * (len(shown) < len(names))
    notice(f"Saved {path}{some}.")


def _write(columns: dict[Any, pa.Array], defuse: bool) -> None:
    safe = defused if defuse else str
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(safe(str(name)) for name in columns)
    table = pa.table({str(name): _plain(column) for name, column in columns.items()})
    for batch in table.to_batches(BLOCK_ROWS):
        for row in zip(*(column.to_pylist() for column in batch), strict=True):
            writer.writerow(safe(cell) if type(cell) is str else cell for cell in row)


def _plain(column: pa.Array) -> pa.Array:
    """Days lose their midnight, and a forecast that could not be made is left empty."""
    if pa.types.is_timestamp(column.type) and not column.type.tz:
        days = column.cast(pa.date32())
        return days if pc.all(pc.equal(days.cast(column.type), column)).as_py() else column
    return pc.if_else(pc.is_nan(column), None, column) if column.type == "double" else column

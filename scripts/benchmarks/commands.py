"""The benchmark's commands and their options."""

from pathlib import Path
from typing import Any

import click

from benchmarks import (
    forecasting,
    growth,
    interpolation,
    merging,
    overheads,
    parts,
    reading,
    report,
    sources,
    stalls,
    startup,
    streams,
    text,
    threads,
    vectors,
    wide,
)
from benchmarks.models import PEERS
from benchmarks.workloads import Stream
from streamrbf.cli.command import Command
from streamrbf.cli.extras import import_extra
from streamrbf.cli.options import NEW_FILE, spelling
from streamrbf.cli.paths import PICTURE, check_output
from streamrbf.cli.tables.values import Spelling


def _size(flag: str, default: int, least: int, description: str) -> Any:
    return click.option(flag, type=click.IntRange(min=least), default=default, help=description)


def _repeats(default: int) -> Any:
    return _size("--repeats", default, 1, "Keep the best of this many runs.")


def _peer_list(context: click.Context, option: click.Parameter, names: str) -> list[str]:
    choice = click.Choice(list(PEERS))
    return [choice.convert(name.strip(), option, context) for name in names.split(",")]


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Measure streamrbf beside its peers, and print Markdown tables. Use an idle machine."""


main.command_class = Command


@main.result_callback()
def _name_machine(result: None) -> None:
    report.machine()


def _stream_options(command: Any) -> Any:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    for option in (
        spelling,
        _size("--rows", 5000, streams.UNSCORED_ROWS + 2, "The most rows to take from each stream."),
        click.option(
            "--target",
            metavar="COL",
            help="The column to predict; by default, the last column of numbers.",
        ),
        click.argument("folder", required=False, type=folder),
    ):
        command = option(command)
    return command


def _read_streams(
    folder: Path | None, target: str | None, rows: int, spelling: Spelling
) -> dict[str, Stream]:
    if folder:
        return sources.folder_streams(folder, target, spelling, rows)
    if target:
        raise click.UsageError("--target needs a FOLDER of files.")
    return sources.river_streams(rows)


@main.command("streams")
@_stream_options
@click.option(
    "--peers",
    default=", ".join(PEERS),
    callback=_peer_list,
    metavar="NAMES",
    help="The peers to run, between commas. The linear model always runs.",
)
@click.option("--picture", type=NEW_FILE, help="Draw error against time per row here.")
def _streams(peers: list[str], picture: Path | None, **source: Any) -> None:
    """Error, time per row and coverage.

    On River's bundled and synthetic streams, or on each .csv and .csv.gz file in FOLDER.
    """
    if picture:
        check_output(picture, PICTURE, [])
        import_extra("benchmarks.picture", "plot", "--picture")  # fails before the long run
    streams.run(_read_streams(**source), peers, picture)


@main.command("parts")
@_stream_options
def _parts(**source: Any) -> None:
    """Regressor's error and time without each of its parts, on the same streams."""
    parts.run(_read_streams(**source))


@main.command("overheads")
@_size("--rows", 10_000, 10, "The streams' length.")
@_repeats(3)
def _overheads(rows: int, repeats: int) -> None:
    """Time per row without noise, and without late_labels."""
    overheads.run(rows, repeats)


@main.command("wide")
@_size("--rows", 10_000, 10, "The streams' length.")
def _wide(rows: int) -> None:
    """Time per row with 500 features, and with 300 labels."""
    wide.run(rows)


@main.command("text")
@_size("--rows", 10_000, 10, "The stream's length.")
def _text(rows: int) -> None:
    """Error and time per row on text."""
    text.run(rows)


@main.command("predicting")
@_size("--rows", 200_000, 10, "Rows to predict.")
@_repeats(3)
def _predicting(rows: int, repeats: int) -> None:
    """predict_many beside LightGBM."""
    import_extra("benchmarks.predicting", "peers", "This comparison").run(rows, repeats)


@main.command("reading")
@_size("--rows", 300_000, 10, "Rows in the file.")
@_repeats(3)
def _reading(rows: int, repeats: int) -> None:
    """streamrbf score beside pyarrow.csv and predict_many."""
    reading.run(rows, repeats)


@main.command("stalls")
@_size("--rows", 100_000, 10, "The stream's length.")
def _stalls(rows: int) -> None:
    """The usual and the longest calls of learn_one."""
    stalls.run(rows)


@main.command("batch")
@_size("--rows", 50_000, 100, "Rows for EM, and rows to predict.")
@_size("--centers", 4000, 10, "Rows of the exact fits.")
@_repeats(2)
def _batch(rows: int, centers: int, repeats: int) -> None:
    """EM and exact fits, beside scikit-learn and SciPy."""
    import_extra("benchmarks.batch", "dev", "This comparison").run(rows, centers, repeats)


@main.command("interpolation")
@_size("--points", 1_000_000, 6000, "The most points; a tenth and a hundredth are also run.")
def _interpolation(points: int) -> None:
    """Interpolator's error, time and memory, beside SciPy."""
    interpolation.run(points)


@main.command("startup")
@_repeats(5)
@click.option("--cold", is_flag=True, help="Also time each model's first compilation.")
@click.option("--wheel", is_flag=True, help="Also build a wheel, and time what it installs.")
def _startup(repeats: int, cold: bool, wheel: bool) -> None:
    """A new process's time to its first prediction."""
    startup.run(repeats, cold, wheel)


@main.command("threads")
@_size("--rows", 1_000_000, 10, "Rows to fit and to predict.")
@_repeats(1)
def _threads(rows: int, repeats: int) -> None:
    """fit and predict_many on one thread and on two."""
    threads.run(rows, repeats)


@main.command("growth")
@_size("--rows", 5000, 10, f"Base rows; {growth.QUERIES_PER_ROW} times as many are predicted.")
def _growth(rows: int) -> None:
    """Time and memory at ten times each size."""
    growth.run(rows)


@main.command("forecast")
@_size("--series", 100_000, 1, "Series in the largest panel.")
@_size("--months", 60, forecasting.HORIZON, "The length of each.")
def _forecast(series: int, months: int) -> None:
    """Forecaster's time and memory on many monthly series."""
    forecasting.run(series, months)


@main.command("merging")
@_size("--rows", 5000, merging.YOUNG, "Rows in each of four shards.")
def _merging(rows: int) -> None:
    """The error of merged models."""
    merging.run(rows)


@main.command("vectors")
@_size("--calls", 50_000, 1, "Calls of each loop in one timing.")
def _vectors(calls: int) -> None:
    """Vector instructions and speed of the hot loops."""
    vectors.run(calls)

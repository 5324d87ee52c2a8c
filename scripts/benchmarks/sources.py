"""The streams that models are scored on: River's, or a folder of the user's files."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from river import datasets
from river.datasets import synth

from benchmarks.workloads import Stream
from streamrbf.cli.tables.contents import Content, content_of
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.rows import rows_of
from streamrbf.cli.tables.table import Table, open_table
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice


def river_streams(n_rows: int) -> dict[str, Stream]:
    """Streams that need no download. The drifts are spread evenly over `n_rows`."""

    def drifting(kind: str, n_changes: int) -> Any:
        positions = tuple(n_rows * (i + 1) // (n_changes + 1) for i in range(n_changes))
        return synth.FriedmanDrift(drift_type=kind, position=positions, seed=0)

    hourly = (({"hour": x["Time"].hour}, y) for x, y in datasets.WaterFlow())
    sources: dict[str, Any] = {
        "ChickWeights": datasets.ChickWeights(),
        "TrumpApproval": datasets.TrumpApproval(),
        "SP500Stocks": datasets.SP500Stocks(),
        "WaterFlow": hourly,
        "Friedman": synth.Friedman(seed=0),
        "Friedman, abrupt drift": drifting("gra", 2),
        "Friedman, local drift": drifting("lea", 3),
        "Planes2D": synth.Planes2D(seed=0),
        "Mv": synth.Mv(seed=0),
    }
    return {name: _as_numbers(islice(rows, n_rows)) for name, rows in sources.items()}


def folder_streams(
    folder: Path, target: str | None, spelling: Spelling, n_rows: int
) -> dict[str, Stream]:
    visible = sorted(folder.glob("[!.]*"))  # macOS leaves a ._NAME beside each file it copies.
    paths = [path for path in visible if path.name.lower().endswith((".csv", ".csv.gz"))]
    if not paths:
        raise ValueError(f"{folder} holds no .csv or .csv.gz file.")
    return {path.name: _read(path, target, spelling, n_rows) for path in paths}


def _read(path: Path, target: str | None, spelling: Spelling, n_rows: int) -> Stream:
    """The first rows that have a target."""
    with open_table([str(path)], spelling, [target] if target else []) as table:
        target = target or _last_numbers(table)
        notice(f"{path.name}: predicting {target!r}.")
        schema = choose_schema(table, Choice(targets=[target]))
        schema.announce()
        sound = filter(None, map(schema.split, rows_of(table.parts)))
        rows = ((x, y[schema.target_names[0]]) for x, y in sound)
        return _as_numbers(islice(((x, y) for x, y in rows if y is not None), n_rows))


def _last_numbers(table: Table) -> str:
    """Spreadsheets often end in remarks, or in columns that are empty."""
    for name in reversed(table.header):
        if content_of(name, table.sampled(name)) is Content.NUMBER:
            return name
    raise ValueError(f"{table.source} has no column with numbers to predict.")


def _as_numbers(rows: Iterable[tuple[dict[Any, Any], Any]]) -> Stream:
    """Give every model the same floats: an indicator for each label, and no key for a gap."""
    rows = list(rows)
    labels = dict.fromkeys(pair for x, _ in rows for pair in x.items() if isinstance(pair[1], str))

    def encoded(x: dict[Any, Any]) -> dict[Any, float]:
        numbers = {str(name): float(v) for name, v in x.items() if isinstance(v, int | float)}
        return numbers | {f"{name}={label}": float(x.get(name) == label) for name, label in labels}

    return [(encoded(x), float(y)) for x, y in rows]

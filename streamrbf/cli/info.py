"""`streamrbf info`."""

from pathlib import Path
from typing import Any

import click

import streamrbf
from streamrbf.cli import models, options
from streamrbf.cli.command import Command
from streamrbf.cli.matching import feature_kinds
from streamrbf.cli.tables.contents import Content
from streamrbf.cli.terminal import show_table

MOST_CHANGES_SHOWN = 10


@click.command(cls=Command)
@options.model_path
def info(model_path: Path) -> None:
    """Describe a saved model: its columns, size and parameters."""
    model = streamrbf.load(model_path)
    n_waiting = len(model._notes.get("waiting", ()))
    facts = {
        "model": type(model).__name__,
        "rows learned": f"{model.n_rows:,}",
        **({"rows held back by --delay": f"{n_waiting:,}"} if n_waiting else {}),
        **(_series(model) if hasattr(model, "series_names") else _columns(model)),
        "file size": f"{model_path.stat().st_size:,} bytes",
    }
    show_table(["", ""], facts.items(), stderr=False)
    print()
    parameters = ((name, _setting(value)) for name, value in model._parameters.items())
    show_table(["parameter", "value"], parameters, stderr=False)


def _series(model: Any) -> dict[str, str]:
    return {
        "series": f"{len(model.series_names):,}, in {model._timeline.grid}",
        "seasons": ", ".join(map(str, model.seasons)) or "none",
        "regressors": ", ".join(map(str, model.regressors)) or "none",
    }


def _columns(model: Any) -> dict[str, str]:
    features = {"features": ", ".join(map(str, model.features)) or "none", **_contents(model)}
    if models.is_detector(model):
        return {**features, "alarms": _changes(model.alarms)}
    changes = {} if models.is_interpolator(model) else {"changes detected": _changes(model.changes)}
    return {"targets": ", ".join(map(str, model.targets)), **features, **changes}


def _contents(model: Any) -> dict[str, str]:
    if models.is_interpolator(model):
        return {"distinct points": f"{model.n_points:,}"}
    if not models.takes_raw_rows(model):
        noun, parts = models.parts_of(model)
        return {noun: f"{len(parts.centers):,}"}
    names: dict[str, list[object]] = {}
    for name, kind in feature_kinds(model).items():
        if kind is not Content.NUMBER:
            names.setdefault(f"read as {kind.value}", []).append(name)
    if models.is_classifier(model):
        names["classes"] = list(model.classes)
    return {fact: ", ".join(map(str, listed)) for fact, listed in names.items()}


def _changes(rows: list[int]) -> str:
    if not rows:
        return "none"
    latest = ", ".join(map(str, rows[-MOST_CHANGES_SHOWN:]))
    return f"{len(rows):,}, the latest at row {latest}"


def _setting(value: Any) -> str:
    if shape := getattr(value, "shape", ()):
        return f"an array of {' × '.join(map(str, shape))}"
    return repr(value)

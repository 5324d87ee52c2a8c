"""`streamrbf plot`."""

import inspect
from pathlib import Path
from typing import Any

import click

import streamrbf
from streamrbf.cli import options
from streamrbf.cli.command import Command
from streamrbf.cli.matching import match_schema, open_for
from streamrbf.cli.models import load_trained
from streamrbf.cli.paths import expand
from streamrbf.cli.pictures import check_picture, drawing
from streamrbf.cli.tables.names import find, split_lists
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import working

# Each kind of plot, and the most features that it can be told to show.
KINDS = {"overview": 2, "fit": 1, "units": 2, "residuals": 1, "learning-curve": 0, "field": 0}
KINDS |= {"importances": 0, "effect": 1, "stream": 0}
KINDS_WITHOUT_LABELS = "units", "importances", "effect"


@click.command(cls=Command)
@options.model_path
@options.data
@click.option(
    "--out", type=options.NEW_FILE, required=True, metavar="PICTURE", help="PNG, SVG, PDF or JPEG."
)
@click.option("--kind", type=click.Choice(list(KINDS)), default="overview", help="What to draw.")
@click.option("--feature", multiple=True, metavar="COL", help="The feature, or two, on the axes.")
@click.option("--target", metavar="COL", help="Which of a model's several targets to draw.")
@click.option(
    "--interval",
    type=options.COVERAGE,
    default=0.9,
    metavar="COVERAGE",
    help="The band around the fit.",
)
@options.spelling
def plot(
    model_path: Path,
    data: tuple[str, ...],
    out: Path,
    kind: str,
    feature: tuple[str, ...],
    target: str | None,
    interval: float,
    spelling: Spelling,
) -> None:
    """Draw a saved model over the rows of DATA."""
    check_picture("--out", out, [model_path, *(paths := expand(data))])
    model = load_trained(model_path)
    names = split_lists(feature, [str(name) for name in model.features])
    if len(names) > KINDS[kind]:
        room = f"at most {KINDS[kind]}" if KINDS[kind] else "no"
        raise click.UsageError(f"--kind {kind} takes {room} --feature, not {len(names)}.")
    features = [_own_name(name, model.features, "feature") for name in names] or None
    drawn = None if target is None else _own_name(target, model.targets, "target")

    with open_for(model, paths, spelling) as table, working("Reading"):
        schema = match_schema(table, model, () if kind in KINDS_WITHOUT_LABELS else model.targets)
        rows = schema.collect(table.parts)
    targets = [str(name) for name in schema.target_names]
    arguments = {"X": rows.drop_columns(targets), "y": rows.select(targets), "coverage": interval}
    arguments |= {"features": features, "feature": features and features[0], "target": drawn}
    draw = getattr(streamrbf.plot, kind.replace("-", "_"))
    with drawing(out, (12, 9) if kind == "overview" else (7.5, 5.5)) as figure:
        arguments |= {"figure": figure} if kind == "overview" else {"ax": figure.add_subplot()}
        wanted = arguments.keys() & inspect.signature(draw).parameters
        draw(model, **{name: arguments[name] for name in wanted})


def _own_name(name: str, known: tuple[Any, ...], noun: str) -> Any:
    own = {str(each): each for each in known}
    return own[find(name, own, "The model", noun)]

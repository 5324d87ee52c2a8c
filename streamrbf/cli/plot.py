"""`streamrbf plot`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.command import Command
from streamrbf.cli.extras import import_extra
from streamrbf.cli.matching import match_schema, open_for
from streamrbf.cli.models import load_trained
from streamrbf.cli.options import COVERAGE, EXISTING_FILE, NEW_FILE, spelling_options
from streamrbf.cli.paths import PICTURE, check_output, expand
from streamrbf.cli.tables.names import find, split_lists
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice, working

# Each kind of plot, and the most features that it can be told to show.
KINDS = {"overview": 2, "fit": 1, "units": 2, "residuals": 1, "learning-curve": 0, "field": 0}
KINDS |= {"importances": 0, "effect": 1, "stream": 0}
KINDS_WITHOUT_LABELS = "units", "importances", "effect"
PICTURE_SUFFIXES = [".png", ".svg", ".pdf", ".jpg", ".jpeg"]
DOTS_PER_INCH = 130


def check_picture(plot: Path, out: Path | None, inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work is done, a --plot that another command could not write."""
    if plot.suffix.lower() not in PICTURE_SUFFIXES:
        raise click.UsageError(f"--plot must end in one of {', '.join(PICTURE_SUFFIXES)}.")
    if out and out.resolve() == plot.resolve():
        raise click.UsageError("--plot and --out name the same file.")
    import_extra("streamrbf.plot", "plot", "--plot")
    check_output(plot, PICTURE, inputs)


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--out", type=NEW_FILE, required=True, metavar="PICTURE", help="PNG, SVG, PDF or JPEG."
)
@click.option("--kind", type=click.Choice(list(KINDS)), default="overview", help="What to draw.")
@click.option("--feature", multiple=True, metavar="COL", help="The feature, or two, on the axes.")
@click.option("--target", metavar="COL", help="Which of a model's several targets to draw.")
@click.option(
    "--interval", type=COVERAGE, default=0.9, metavar="COVERAGE", help="The band around the fit."
)
@spelling_options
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
    if out.suffix.lower() not in PICTURE_SUFFIXES:
        raise click.UsageError(f"--out must end in one of {', '.join(PICTURE_SUFFIXES)}.")
    plots = import_extra("streamrbf.plot", "plot", "Plotting")
    from matplotlib.figure import Figure

    from streamrbf.storage.file import write_whole  # `--help` needs no Numba.

    paths = expand(data)
    check_output(out, PICTURE, [model_path, *paths])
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
    X, y = rows.drop_columns(targets), rows.select(targets)

    figure = Figure(figsize=(12, 9) if kind == "overview" else (7.5, 5.5), layout="constrained")
    along = features[0] if features else None
    with working("Drawing"):
        match kind:
            case "overview":
                plots.overview(
                    model, X, y, features=features, target=drawn, coverage=interval, figure=figure
                )
            case "fit":
                ax = figure.add_subplot()
                plots.fit(model, X, y, feature=along, target=drawn, coverage=interval, ax=ax)
            case "units":
                plots.units(model, X, features=features, ax=figure.add_subplot())
            case "residuals":
                plots.residuals(model, X, y, feature=along, target=drawn, ax=figure.add_subplot())
            case "learning-curve":
                plots.learning_curve(model, X, y, target=drawn, ax=figure.add_subplot())
            case "field":
                plots.field(model, X, y, ax=figure.add_subplot())
            case "importances":
                plots.importances(model, ax=figure.add_subplot())
            case "effect":
                plots.effect(model, X, along, target=drawn, ax=figure.add_subplot())
            case "stream":
                plots.stream(model, X, y, target=drawn, coverage=interval, ax=figure.add_subplot())
        write_whole(out, partial(figure.savefig, format=out.suffix[1:], dpi=DOTS_PER_INCH))
    notice(f"Saved {out}.")


def _own_name(name: str, known: tuple[Any, ...], noun: str) -> Any:
    own = {str(each): each for each in known}
    return own[find(name, own, "The model", noun)]

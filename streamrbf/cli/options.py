"""Arguments and options that several commands share."""

import inspect
import io
import re
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.models import FAMILIES, ModelSpec, parse_settings
from streamrbf.cli.passes import Checkpoints
from streamrbf.cli.predictors import IntervalOptions
from streamrbf.cli.tables.roles import Choice
from streamrbf.cli.tables.values import DEFAULT_ENCODING, Spelling

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]
Texts = tuple[str, ...]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
COVERAGE = click.FloatRange(0, 1, min_open=True, max_open=True)
DECIMAL_MARKS = {"point": ".", "comma": ","}

data = click.argument("data", nargs=-1, required=True)
model_path = click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
out = partial(click.option, "--out", type=NEW_FILE, metavar="MODEL", help="Save the model here.")
column = partial(click.option, multiple=True, metavar="COL")
categorical = column(
    "--categorical", help="Read these columns as categories, whatever they look like."
)
ignore = column("--ignore", help="Leave these columns out.")
max_size = click.option(
    "--max-size", type=float, metavar="MIB", help="The size that the model may grow to."
)
resume = click.option(
    "--resume", type=EXISTING_FILE, metavar="MODEL", help="Go on from a saved model."
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Let --out replace a model that is not resumed."
)
defuse = click.option(
    "--spreadsheet-safe/--exact-text",
    "defuse",
    default=True,
    help="Put ' before text that a spreadsheet would run as a formula, or copy it exactly.",
)


def _group(name: str, build: Callable[..., Any], *options: Decorator) -> Decorator:
    """Options that a command takes as one argument, `name`, which `build` makes of them."""

    def add_to(command: Callback) -> Callback:
        @wraps(command)
        def grouped(**given: Any) -> None:
            own = {key: given.pop(key) for key in inspect.signature(build).parameters}
            command(**given, **{name: build(**own)})

        for option in reversed(options):
            option(grouped)
        return grouped

    return add_to


checkpoints = _group(
    "checkpoints",
    Checkpoints,
    click.option(
        "--skip",
        type=click.IntRange(min=0),
        default=0,
        metavar="ROWS",
        help="Pass over the first rows, which an earlier run has read.",
    ),
    out(),
    click.option(
        "--checkpoint-every",
        "every",
        type=click.IntRange(min=1),
        default=10_000,
        metavar="ROWS",
        help="Save to --out after this many learned rows, or a minute if that is sooner.",
    ),
)

uncertainty = _group(
    "uncertainty",
    lambda interval, quantile: IntervalOptions(interval, list(dict.fromkeys(quantile))),
    click.option(
        "--interval",
        type=COVERAGE,
        metavar="COVERAGE",
        help="Add COL_lower and COL_upper, which hold this share of the targets, such as 0.9.",
    ),
    click.option(
        "--quantile",
        type=COVERAGE,
        multiple=True,
        metavar="Q",
        help="Add COL_qQ, which this share of the targets stay below. Repeat it for several.",
    ),
)


def _spelling(
    encoding: str, decimal: str, missing: Texts, date_format: Texts, on_bad_row: str
) -> Spelling:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise click.UsageError(f"--encoding {encoding} is not a text encoding.") from None
    if any(re.search("%[HIMSTXcfpz]", form) for form in date_format):
        raise click.UsageError("--date-format describes the day alone: leave the time out.")
    mark = DECIMAL_MARKS.get(decimal)
    return Spelling(encoding, mark, missing, date_format, on_bad_row == "skip")


spelling = _group(
    "spelling",
    _spelling,
    click.option(
        "--encoding", default=DEFAULT_ENCODING, metavar="NAME", help="The text's encoding."
    ),
    click.option(
        "--decimal",
        type=click.Choice(list(DECIMAL_MARKS)),
        help="The decimal mark, if the numbers do not show it.",
    ),
    click.option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help="A cell that means no value, such as -999. Repeat it for several.",
    ),
    click.option(
        "--date-format",
        multiple=True,
        metavar="FORMAT",
        help="How days are written, such as %d/%m/%Y, if the dates do not show it.",
    ),
    click.option(
        "--on-bad-row",
        type=click.Choice(["stop", "skip"]),
        default="stop",
        help="Stop at a row that cannot be read, or report it and go on.",
    ),
)


def _spec(
    target: Texts,
    columns: Texts,
    ignore: Texts,
    categorical: Texts,
    family: str | None,
    classify: bool,
    settings: Texts,
) -> ModelSpec:
    raw, coordinates = family in (None, "auto"), family == "interpolate"
    if classify and not raw:
        raise click.UsageError(f"--model {family} predicts numbers, so it cannot --classify.")
    parameters = parse_settings(settings)
    ignore += _as_names(parameters.pop("ignore", None))
    categorical += _as_names(parameters.pop("categorical", None))
    if coordinates and categorical:
        raise click.UsageError("--model interpolate takes only numbers, so no --categorical.")
    choice = Choice(target, columns, ignore, categorical, raw, classify, coordinates)
    return ModelSpec(family, parameters, choice)


def _as_names(value: object) -> Texts:
    if value is None:
        return ()
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)


spec = _group(
    "spec",
    _spec,
    column("--target", help="A column to predict. Repeat it for several."),
    column("--columns", help="Predict from these columns only. Repeat it, or use commas."),
    ignore,
    categorical,
    click.option(
        "--model",
        "family",
        type=click.Choice(list(FAMILIES), case_sensitive=False),
        help="The default, auto, is the most accurate, and alone uses dates and any text.",
    ),
    click.option("--classify", is_flag=True, help="The target holds classes, not numbers."),
    click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Set a model parameter."
    ),
)

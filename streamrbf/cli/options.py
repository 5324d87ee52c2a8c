"""Arguments and options that several commands share."""

import io
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.models import FAMILIES, ModelSpec, parse_settings
from streamrbf.cli.passes import Checkpoints
from streamrbf.cli.predictors import Uncertainty
from streamrbf.cli.tables.roles import Choice
from streamrbf.cli.tables.values import DEFAULT_ENCODING, Spelling

Callback = Callable[..., None]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
COVERAGE = click.FloatRange(0, 1, min_open=True, max_open=True)
DECIMAL_MARKS = {"point": ".", "comma": ","}

spreadsheet_option = click.option(
    "--spreadsheet-safe/--exact-text",
    "defuse",
    default=True,
    help="Put ' before text that a spreadsheet would run as a formula, or copy it exactly.",
)
resume_option = click.option(
    "--resume", type=EXISTING_FILE, metavar="MODEL", help="Go on from a saved model."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Let --out replace a model that is not resumed."
)


def column_option(flag: str, description: str) -> Callable[[Callback], Callback]:
    return click.option(flag, multiple=True, metavar="COL", help=description)


def checkpoint_options(command: Callback) -> Callback:
    """Add the options by which a pass is saved and taken up, and pass them on as `checkpoints`."""

    @click.option(
        "--skip",
        type=click.IntRange(min=0),
        default=0,
        metavar="ROWS",
        help="Pass over the first rows, which an earlier run has read.",
    )
    @click.option("--out", type=NEW_FILE, metavar="MODEL", help="Save the model here.")
    @click.option(
        "--checkpoint-every",
        type=click.IntRange(min=1),
        default=10_000,
        metavar="ROWS",
        help="Save to --out after this many learned rows, or a minute if that is sooner.",
    )
    @wraps(command)
    def with_checkpoints(out: Path | None, checkpoint_every: int, skip: int, **others: Any) -> None:
        command(checkpoints=Checkpoints(out, checkpoint_every, skip), **others)

    return with_checkpoints


def uncertainty_options(command: Callback) -> Callback:
    """Add the options that ask for more than a prediction, and pass them on as `uncertainty`."""

    @click.option(
        "--interval",
        type=COVERAGE,
        metavar="COVERAGE",
        help="Add COL_lower and COL_upper, which hold this share of the targets, such as 0.9.",
    )
    @click.option(
        "--quantile",
        type=COVERAGE,
        multiple=True,
        metavar="Q",
        help="Add COL_qQ, which this share of the targets stay below. Repeat it for several.",
    )
    @wraps(command)
    def with_uncertainty(
        interval: float | None, quantile: tuple[float, ...], **others: Any
    ) -> None:
        command(uncertainty=Uncertainty(interval, list(dict.fromkeys(quantile))), **others)

    return with_uncertainty


def spelling_options(command: Callback) -> Callback:
    """Add the options that say how files are written, and pass them on as `spelling`."""

    @click.option(
        "--encoding", default=DEFAULT_ENCODING, metavar="NAME", help="The text's encoding."
    )
    @click.option(
        "--decimal",
        type=click.Choice(list(DECIMAL_MARKS)),
        help="The decimal mark, if the numbers do not show it.",
    )
    @click.option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help="A cell that means no value, such as -999. Repeat it for several.",
    )
    @click.option(
        "--date-format",
        multiple=True,
        metavar="FORMAT",
        help="How days are written, such as %d/%m/%Y, if the dates do not show it.",
    )
    @click.option(
        "--on-bad-row",
        type=click.Choice(["stop", "skip"]),
        default="stop",
        help="Stop at a row that cannot be read, or report it and go on.",
    )
    @wraps(command)
    def with_spelling(
        encoding: str,
        decimal: str | None,
        missing: tuple[str, ...],
        date_format: tuple[str, ...],
        on_bad_row: str,
        **others: Any,
    ) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise click.UsageError(f"--encoding {encoding} is not a text encoding.") from None
        if any(re.search("%[HIMSTXcfpz]", form) for form in date_format):
            raise click.UsageError("--date-format describes the day alone: leave the time out.")
        mark = DECIMAL_MARKS.get(decimal or "")
        command(
            spelling=Spelling(encoding, mark, missing, date_format, on_bad_row == "skip"), **others
        )

    return with_spelling


def model_options(command: Callback) -> Callback:
    """Add the options that describe a new model, and pass them on as `choice` and `spec`."""

    @column_option("--target", "A column to predict. Repeat it for several.")
    @column_option("--columns", "Predict from these columns only. Repeat it, or use commas.")
    @column_option("--ignore", "Leave these columns out.")
    @column_option("--categorical", "Read these columns as categories, whatever they look like.")
    @click.option(
        "--model",
        "family",
        type=click.Choice(list(FAMILIES), case_sensitive=False),
        help="The default, auto, is the most accurate, and alone uses dates and any text.",
    )
    @click.option("--classify", is_flag=True, help="The target holds classes, not numbers.")
    @click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Set a model parameter."
    )
    @wraps(command)
    def with_model(
        target: tuple[str, ...],
        columns: tuple[str, ...],
        family: str | None,
        classify: bool,
        settings: tuple[str, ...],
        **others: Any,
    ) -> None:
        if classify and family not in (None, "auto"):
            raise click.UsageError(f"--model {family} predicts numbers, so it cannot --classify.")
        parameters = parse_settings(settings)
        ignore, categorical = (
            others.pop(name) + _as_names(parameters.pop(name, None))
            for name in ("ignore", "categorical")
        )
        raw, coordinates = family in (None, "auto"), family == "interpolate"
        if coordinates and categorical:
            raise click.UsageError("--model interpolate takes only numbers, so no --categorical.")
        choice = Choice(target, columns, ignore, categorical, raw, classify, coordinates)
        command(choice=choice, spec=ModelSpec(family, parameters, classify), **others)

    return with_model


def _as_names(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)

"""Arguments and options that several commands share."""

import io
import os
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.models import DEFAULT_FAMILY, FAMILIES, Recipe, parse_settings
from streamrbf.cli.tables.roles import Choice
from streamrbf.cli.tables.table import DEFAULT_ENCODING, Spelling

Callback = Callable[..., None]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
COVERAGE = click.FloatRange(0, 1, min_open=True, max_open=True)
DECIMAL_MARKS = {"point": ".", "comma": ","}

interval_option = click.option(
    "--interval",
    type=COVERAGE,
    metavar="COVERAGE",
    help="Add COL_lower and COL_upper, which hold this share of the targets, such as 0.9.",
)
spreadsheet_option = click.option(
    "--spreadsheet-safe",
    is_flag=True,
    help="Put ' before text that a spreadsheet would run as a formula.",
)
bad_row_option = click.option(
    "--on-bad-row",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    help="Stop at a row that cannot be read, or report it and go on.",
)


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
    @wraps(command)
    def with_spelling(
        encoding: str, decimal: str | None, missing: tuple[str, ...], **others: Any
    ) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise click.UsageError(f"--encoding {encoding} is not a text encoding.") from None
        command(spelling=Spelling(encoding, DECIMAL_MARKS.get(decimal or ""), missing), **others)

    return with_spelling


def model_options(command: Callback) -> Callback:
    """Add the options that describe a new model, and pass them on as `choice` and `recipe`."""

    def names(flag: str, description: str) -> Callable[[Callback], Callback]:
        return click.option(flag, multiple=True, metavar="COL", help=description)

    @names("--target", "A column to predict. Repeat it for several.")
    @names("--columns", "Predict from these columns only. Repeat it, or use commas.")
    @names("--ignore", "Leave these columns out.")
    @names("--categorical", "Give each value of these columns an indicator.")
    @click.option(
        "--model",
        "family",
        type=click.Choice(list(FAMILIES), case_sensitive=False),
        help=f"The family of model.  [default: {DEFAULT_FAMILY}]",
    )
    @click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Set a model parameter."
    )
    @wraps(command)
    def with_model(
        target: tuple[str, ...],
        columns: tuple[str, ...],
        family: str | None,
        settings: tuple[str, ...],
        **others: Any,
    ) -> None:
        parameters = parse_settings(settings)
        ignore, categorical = (
            others.pop(name) + _as_names(parameters.pop(name, None))
            for name in ("ignore", "categorical")
        )
        choice = Choice(target, columns, ignore, categorical)
        command(choice=choice, recipe=Recipe(family, parameters), **others)

    return with_model


def _as_names(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)


def check_destination(out: Path, inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is an input."""
    if out.exists() and not out.is_file():  # Saving would put a file in the place of a device.
        raise ValueError(f"Cannot write {out}: it is not an ordinary file.")
    if not out.parent.is_dir():
        raise ValueError(f"Cannot write {out}: there is no folder {out.parent}.")
    if not os.access(out.parent, os.W_OK):
        raise ValueError(f"Cannot write {out}: the folder {out.parent} is read-only.")
    if out.exists() and any(Path(path).exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"--out {out} would overwrite an input.")

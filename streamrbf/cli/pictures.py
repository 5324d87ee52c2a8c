"""The pictures that commands write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.extras import import_extra
from streamrbf.cli.paths import PICTURE, check_output
from streamrbf.cli.terminal import notice, working

SUFFIXES = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
DOTS_PER_INCH = 130


def check_picture(flag: str, path: Path, inputs: Sequence[Any], out: Path | None = None) -> None:
    """Refuse, before any work is done, a picture that could not be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise click.UsageError(f"{flag} must end in one of {', '.join(SUFFIXES)}.")
    if out and out.resolve() == path.resolve():
        raise click.UsageError(f"{flag} and --out name the same file.")
    import_extra("streamrbf.plot", "plot", "Plotting")
    check_output(path, PICTURE, list(filter(None, inputs)))


@contextmanager
def drawing(path: Path, inches: tuple[float, float], remark: str = "") -> Iterator[Any]:
    """Give a figure to draw on, and then save it."""
    from matplotlib.figure import Figure

    from streamrbf.storage.file import write_whole  # `--help` needs no Numba.

    with working("Drawing"):
        yield (figure := Figure(figsize=inches, layout="constrained"))
        write_whole(path, partial(figure.savefig, format=path.suffix[1:], dpi=DOTS_PER_INCH))
    notice(f"Saved {path}{remark}.")

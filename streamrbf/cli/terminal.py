"""What people read: notices, progress and small tables. Their text is never taken as markup."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

UNLIMITED_WIDTH = 10_000


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def row_count(n: int) -> str:
    return "1 row" if n == 1 else f"{n:,} rows"


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, stderr: bool) -> None:
    """Print rows, with columns of floats to four significant digits and to the right."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(header))
    for i, name in enumerate(header):
        is_numeric = any(isinstance(row[i], float) for row in rows)
        table.add_column(Text(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_spelled(cell)) for cell in row))
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    Console(stderr=stderr, width=None if is_terminal else UNLIMITED_WIDTH).print(table)


def _spelled(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1000 <= abs(cell) < 1e12 else f"{cell:.4g}"
    return str(cell) if str(cell).isprintable() else repr(cell)


@contextmanager
def working(label: str, *, beside_output: bool = False) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal, and the stage that the block or any fit in it reports.

    Nothing is shown `beside_output` that is already scrolling there.
    """
    fits, stages = logging.getLogger("streamrbf.fit"), logging.Handler()
    with _progress(beside_output) as progress:
        task, level = progress.add_task(label, total=None), fits.level

        def report(stage: str, at_once: bool = False) -> None:
            progress.update(task, description=f"{label}: {stage}", refresh=at_once)

        stages.emit = lambda record: report(record.getMessage(), True)  # type: ignore[method-assign]
        fits.setLevel(logging.INFO)
        fits.addHandler(stages)
        try:
            yield report
        finally:
            fits.removeHandler(stages)
            fits.setLevel(level)


def _progress(beside_output: bool) -> Progress:
    is_off = (beside_output and sys.stdout.isatty()) or not sys.stderr.isatty()
    return Progress(
        SpinnerColumn(),
        "{task.description}",
        TimeElapsedColumn(),
        console=Console(stderr=True, quiet=is_off),  # some versions end even that with a newline
        transient=True,
        redirect_stdout=False,
        disable=is_off,
    )

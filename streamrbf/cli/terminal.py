"""What people read: notices, progress and small tables. Their text is never taken as markup."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

Item = TypeVar("Item")

ROWS_PER_UPDATE = 64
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


class _Stages(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


@contextmanager
def working(label: str, *, beside_output: bool = False) -> Iterator[None]:
    """Show a spinner on a terminal, and the stage of any fit, until the block ends."""
    fits = logging.getLogger("streamrbf.fit")
    with _progress(beside_output) as progress:
        task, level = progress.add_task(label, total=None), fits.level
        stages = _Stages(
            lambda stage: progress.update(task, description=f"{label}: {stage}", refresh=True)
        )
        fits.setLevel(logging.INFO)
        fits.addHandler(stages)
        try:
            yield
        finally:
            fits.removeHandler(stages)
            fits.setLevel(level)


@contextmanager
def counting(label: str, rows: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Count rows on a terminal, unless the command's output is already scrolling there."""
    with _progress(beside_output=True) as progress:
        task = progress.add_task(label, total=None)

        def counted() -> Iterator[Item]:
            for n, row in enumerate(rows):
                if n < ROWS_PER_UPDATE or n % ROWS_PER_UPDATE == 0:
                    progress.update(task, description=f"{label}: {n:,} rows")
                yield row

        yield iter(rows) if progress.disable else counted()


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

"""What a long fit is doing: for the logger `streamrbf.fit`, and for whoever is watching."""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar

QUIET_SECONDS = 2.0  # a shorter fit shows nothing
_TICK_SECONDS = 0.25

_logger = logging.getLogger("streamrbf.fit")
_stage = ContextVar[list[str]]("stage")  # of the fit that is being shown


def report(stage: str) -> None:
    """Name the stage that starts now."""
    _logger.info(stage)
    _stage.get([])[:] = [stage]


def _is_watched() -> bool:
    """A handler on the logger takes over. Workers keep quiet, or they would share one line."""
    is_worker = threading.current_thread() is not threading.main_thread()
    if _logger.handlers or is_worker or multiprocessing.parent_process():
        return False
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _draw(stage: list[str], done: threading.Event) -> None:
    start, width, pause = time.monotonic(), 0, QUIET_SECONDS
    while not done.wait(pause):
        line = ": ".join([f"Fitting, {time.monotonic() - start:.0f} s", *stage])
        line = line.ljust(width)[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
        width, pause = len(line), _TICK_SECONDS
    if width:
        print(f"\r{' ' * width}\r", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """On a terminal or in a notebook, keep a line with the time and the stage until the end."""
    if not _is_watched():
        yield
        return
    done, token = threading.Event(), _stage.set([])
    drawing = threading.Thread(target=_draw, args=(_stage.get(), done))
    drawing.start()
    try:
        yield
    finally:
        done.set()
        drawing.join()
        _stage.reset(token)

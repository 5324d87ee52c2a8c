"""Stopping on Ctrl-C or SIGTERM between rows, never in the middle of one."""

import io
import os
import select
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = signal.SIGINT, signal.SIGTERM


class Shield:
    """A signal raises `SystemExit` once: at once outside `with shield:`, and at its end inside."""

    def __init__(self) -> None:
        self._raised = False
        self._is_up = False
        self._pending: int | None = None

    def __enter__(self) -> None:
        self._is_up = True

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._is_up = False
        if self._pending is not None and error_type is None:
            self.receive(self._pending)

    def keep_up(self) -> None:
        """Ignore signals from now on, as the run is ending anyway."""
        self._is_up = True

    def receive(self, signal_number: int, _frame: object = None) -> None:
        if self._is_up:
            self._pending = signal_number
        elif not self._raised:
            self._raised = True
            raise SystemExit(128 + signal_number)


@contextmanager
def catching_signals() -> Iterator[Shield]:
    shield = Shield()
    previous = {number: signal.signal(number, shield.receive) for number in SIGNALS}
    try:
        yield shield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def output_can_stall() -> bool:
    try:
        return os.name == "posix" and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except io.UnsupportedOperation:
        return False


def wait_for_reader() -> None:
    """Wait for room in the output, so that a stalled reader never holds the shield up."""
    select.select([], [sys.stdout], [])

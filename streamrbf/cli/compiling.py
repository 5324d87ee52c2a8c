"""Explaining the pause while Numba compiles."""

from contextlib import AbstractContextManager

from numba.core import event

from streamrbf.cli.terminal import notice


class _CompilationNotice(event.Listener):
    def __init__(self) -> None:
        self._given = False

    def on_start(self, event: event.Event) -> None:
        if not self._given:
            self._given = True
            notice("Compiling for this machine. It can take a minute, the first time only.")

    def on_end(self, event: event.Event) -> None:
        pass


def announcing_compilation() -> AbstractContextManager[object]:
    """Give one notice if anything is compiled. Code that comes from the cache gives none."""
    return event.install_listener("numba:compile", _CompilationNotice())

"""What surrounds every command: its output's encoding, and how it fails."""

import io
import os
import sys
import warnings

import click

from streamrbf.cli.terminal import notice


class Command(click.Command):
    """Turns a user's mistake into a message and a non-zero status."""

    def invoke(self, ctx: click.Context) -> None:
        _prepare_output()
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: notice(f"Warning: {message}")
                super().invoke(ctx)
                sys.stdout.flush()
        except BrokenPipeError:
            pass
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except (ValueError, TypeError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}") from error
        finally:
            _flush_or_discard_output()


def _prepare_output() -> None:
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if isinstance(sys.stdout.buffer, io.RawIOBase):
        # Unbuffered, as under `python -u`, text drops whatever a full disk does not take.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer), line_buffering=True)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")


def _flush_or_discard_output() -> None:
    """Drop output that cannot be written, or Python complains about it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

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
        from streamrbf.cli.compiling import announcing_compilation  # `--help` needs no Numba.

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        try:
            with announcing_compilation(), warnings.catch_warnings():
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


def _flush_or_discard_output() -> None:
    """Drop output that cannot be written, or Python complains about it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

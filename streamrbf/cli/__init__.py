"""The `streamrbf` command. Its flags are public; the modules behind it are not."""

import io
import os
import sys
import warnings

import click

from streamrbf.cli import demo, fit, info, merge, plot, predict, stream
from streamrbf.cli.terminal import announcing_compilation, notice

__all__ = ["main"]


class Commands(click.Group):
    """Turns a user's mistake in any command into a message and a non-zero status."""

    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        try:
            with announcing_compilation(), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: notice(f"Warning: {message}")
                super().invoke(ctx)
                sys.stdout.flush()
        except BrokenPipeError:
            _discard_output()
            ctx.exit(0)
        except OSError as error:
            _discard_output()
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except (ValueError, TypeError) as error:
            raise click.ClickException(str(error)) from error


def _discard_output() -> None:
    """Drop output that cannot be written, or Python complains about it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    "streamrbf",
    cls=Commands,
    commands=[
        demo.demo,
        fit.fit,
        predict.predict,
        stream.stream,
        info.info,
        plot.plot,
        merge.merge,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="streamrbf")
def main() -> None:
    """Nonlinear regression on tables and streams. Start with `streamrbf demo`."""

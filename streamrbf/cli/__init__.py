"""The `streamrbf` command. Its flags are public; the modules behind it are not."""

import click

from streamrbf.cli import (
    compile,
    demo,
    detect,
    fit,
    forecast,
    info,
    merge,
    plot,
    predict,
    score,
    stream,
)

__all__ = ["main"]

COMMANDS = [
    demo.demo,
    fit.fit,
    predict.predict,
    stream.stream,
    forecast.forecast,
    detect.detect,
    score.score,
    info.info,
    plot.plot,
    merge.merge,
    compile.compile_all,
]


@click.group(
    "streamrbf",
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="streamrbf")
def main() -> None:
    """Learn from tables and streams, and forecast them. Start with `streamrbf demo`."""

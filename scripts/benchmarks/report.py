"""Printing results as Markdown."""

import os
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version

from llvmlite import binding


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a captioned table. Columns after the first are set to the right."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in (header, rule, *rows)]
    print(caption, "", *lines, "", sep="\n", flush=True)


def machine() -> None:
    packages = ("streamrbf", "river", "numba", "numpy", "scipy")
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores "
        f"({binding.get_host_cpu_name()}); Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in packages)
        + ".\n"
    )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"
    return " ".join(str(value).split()).replace("|", r"\|")

"""What the names of files say: their order, their format and their partition columns."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from streamrbf.cli.terminal import notice

STANDARD_INPUT = "-"
EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def expand(patterns: Sequence[str]) -> list[str]:
    """Return the files that the patterns name, each pattern's with part.2 before part.10."""
    paths = []
    for pattern in patterns:
        if Path(pattern).is_dir():
            raise ValueError(f"{pattern} is a folder. Name its files: '{pattern}/**/*.parquet'.")
        if pattern == STANDARD_INPUT or Path(pattern).exists():
            paths.append(pattern)
        elif found := glob.glob(pattern, recursive=True):  # noqa: PTH207 (may be absolute)
            paths += sorted(found, key=_by_number)
        else:
            raise ValueError(f"No file is named {pattern}.")
    are_parts = len({re.sub(r"\d+", "", pattern) for pattern in patterns}) == 1
    if are_parts and list(patterns) != sorted(patterns, key=_by_number):
        notice("The files are read as listed, not by number. For that, quote their pattern.")
    return paths


def _by_number(path: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path


def is_pipe(path: str) -> bool:
    return path == STANDARD_INPUT or not Path(path).is_file()


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() in {".parquet", ".parq", ".pq"}


def partition(path: str) -> dict[str, str]:
    """Return the cells that folders such as shop=007 hold. Arrow would make that one 7."""
    pairs = (folder.split("=", 1) for folder in Path(path).parent.parts if "=" in folder)
    return {unquote(name): "" if cell == EMPTY_PARTITION else unquote(cell) for name, cell in pairs}

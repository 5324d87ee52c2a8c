"""Files by name: the inputs' order and partition columns, and what an output may replace."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from streamrbf.cli.terminal import notice

STANDARD_INPUT = "-"
EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileKind(NamedTuple):
    """Something that a command writes, and a pattern for the first bytes of such a file."""

    noun: str
    start: bytes


MODEL = FileKind("a model", rb"(?s)PK\x03\x04.{26}streamrbf\.npy")
PICTURE = FileKind("a picture", rb"(?s)\x89PNG|\xff\xd8\xff|%PDF|.{0,400}<svg")


def check_output(out: Path, kind: FileKind, inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work is done, to replace an input or a file of another kind.

    Every file that a command writes passes through here.
    """
    if out.exists() and not out.is_file():  # Saving would put a file in the place of a device.
        raise ValueError(f"Cannot write {out}: it is not an ordinary file.")
    if not out.parent.is_dir():
        raise ValueError(f"Cannot write {out}: there is no folder {out.parent}.")
    if not os.access(out.parent, os.W_OK):
        raise ValueError(f"Cannot write {out}: the folder {out.parent} is read-only.")
    if not has_content(out):
        return
    if any(Path(path).exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"Writing {out} would overwrite an input. Choose another name.")
    with out.open("rb") as file:
        if not re.match(kind.start, file.read(512)):
            raise ValueError(f"{out} exists and is not {kind.noun}. Choose another name.")


def check_checkpoint(
    out: Path | None, inputs: Sequence[str | Path], resume: Path | None, overwrite: bool
) -> None:
    """As `check_output`, for a command that learns on: it replaces only the model it resumes."""
    if out:
        check_output(out, MODEL, inputs)
        if has_content(out) and not (overwrite or (resume and out.samefile(resume))):
            raise ValueError(
                f"{out} holds a model. Go on from it with --resume {out}, or replace it with "
                "--overwrite."
            )


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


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
    with suppress(OSError):  # not every output has a descriptor
        output = os.fstat(sys.stdout.fileno())
        if clash := [
            p for p in paths if not is_pipe(p) and os.path.samestat(output, Path(p).stat())
        ]:
            raise ValueError(f"The output goes to {clash[0]}, which is an input. Choose another.")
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

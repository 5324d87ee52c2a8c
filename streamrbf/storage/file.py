"""The model file: a NumPy `.npz` archive of a JSON header and plain arrays. It holds no code."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import glob
import json
import os
import secrets
import shutil
import sys
import uuid
import zipfile
import zoneinfo
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streamrbf.storage.records import Category, Points, Reading

FORMAT = 3

_HEADER = "streamrbf"
_MOST_BYTES = 16 * 2**30

# Values that are stored as text, by their tags: the type, and the ways there and back.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}
_CONTAINERS = {"tuple": tuple, "list": list, "frozenset": frozenset, "set": set}


def check_format(version: Any) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"the format version, {version!r}, is not valid")
    if version > FORMAT:
        raise ValueError(
            f"the model is in format {version}, newer than this streamrbf reads ({FORMAT}): "
            "upgrade streamrbf"
        )


def encode(value: Any) -> Any:
    """JSON for a name or a parameter. Containers are tagged, so that each keeps its type."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    clock = value.tzinfo if isinstance(value, datetime.datetime) else None
    if zone := getattr(clock, "key", None) or getattr(clock, "zone", None):
        return {"zoned": [str(value), zone]}
    for tag, (kind, to_text, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    for tag, kind in {"category": Category, "reading": Reading, **_CONTAINERS}.items():
        if isinstance(value, kind):
            return {tag: list(map(encode, value))}  # type: ignore[call-overload]
    if hasattr(value, "columns"):  # a frame; Arrow's keeps its names apart
        names = list(getattr(value, "column_names", value.columns))
        return {"points": [encode(names), encode(np.asarray(value, float))]}
    raise TypeError(
        f"cannot save {value!r}: in a file, names and classes must be text, numbers, dates or "
        "tuples of those. A pickle can hold any"
    )


def decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, items),) = value.items()
    if tag == "array":
        return np.array(items)
    if tag == "dict":
        return {decode(key): decode(item) for key, item in items}
    if tag == "timedelta":
        return datetime.timedelta(*items)
    if tag == "zoned":
        return datetime.datetime.fromisoformat(items[0]).astimezone(zoneinfo.ZoneInfo(items[1]))
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][2](items)
    items = list(map(decode, items))
    if record := {"category": Category, "reading": Reading, "points": Points}.get(tag):
        return record(*items)
    return _CONTAINERS[tag](items)


def write(path: str | os.PathLike[str], state: Mapping[str, Any]) -> None:
    header = {key: encode(value) for key, value in state.items() if key != "arrays"}
    arrays = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **state["arrays"]}
    write_whole(path, lambda file: np.savez(file, **arrays))


def write_whole(path: str | os.PathLike[str], fill: Callable[[BinaryIO], object]) -> None:
    """Let `fill` write a draft beside `path`, then rename it, so that `path` is always whole."""
    target = Path(path).resolve()
    _remove_abandoned_drafts(target)
    try:
        while not _replace_by_draft(target, fill):
            pass
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _replace_by_draft(target: Path, fill: Callable[[BinaryIO], object]) -> bool:
    """False if another save removed the draft, in the instant before or after it was locked."""
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(OSError):  # where nothing can lock, nothing removes drafts
                _lock(file)
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        with contextlib.suppress(FileNotFoundError):
            draft.replace(target)
            return True
        return False
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _remove_abandoned_drafts(target: Path) -> None:
    """A lock dies with its process, so a draft that can be locked is one that a kill left."""
    with contextlib.suppress(OSError):
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            with contextlib.suppress(OSError):
                with draft.open("r+b") as file:
                    _lock(file)
                draft.unlink()


def _lock(file: BinaryIO) -> None:
    """Hold the file until it is closed, or raise `OSError`. Windows removes no open file anyway."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _read(file: Any) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if f"{_HEADER}.npy" not in archive.namelist():
            raise ValueError("it is an archive of something else")
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError("it unpacks to more than any model holds")
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} is corrupt")
    file.seek(0)
    with np.load(file, allow_pickle=False) as archive:
        header = json.loads(archive[_HEADER].tobytes())
        check_format(header["format"])
        arrays = {name: archive[name] for name in archive.files if name != _HEADER}
    return {**{key: decode(value) for key, value in header.items()}, "arrays": arrays}


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], Any]) -> Any:
    """What `build` makes of the state in a file. Any damage is a `ValueError` that names it."""
    with Path(path).open("rb") as file:
        try:
            return build(_read(file))
        except zipfile.BadZipFile as error:
            raise ValueError(
                f"cannot load {path}: it is truncated, corrupt or not a streamrbf model ({error})"
            ) from error
        except ValueError as error:
            raise ValueError(f"cannot load {path} as a streamrbf model: {error}") from error
        except Exception as error:  # damage can surface as almost any error in zip, JSON or NumPy
            raise ValueError(f"cannot load {path}: it is corrupt ({error!r})") from error

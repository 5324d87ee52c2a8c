"""The cache of machine code, in place of Numba's own.

Numba's checks only a function's own file, so an edited callee leaves it stale. It also numbers its
files through an index that processes race for, trusts a damaged file, and never reads a folder
that it cannot write. Here a file is named after all that it depends on, and starts with a checksum.
So a folder of them can be put anywhere, and a wheel ships one.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import logging
import operator
import os
import pickle
import sys
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, serialize
from numba.core.runtime import rtsys
from numba.misc import appdirs

from streamrbf.numerics.compile.processor import portable_target

_PACKAGE = resources.files("streamrbf")
_CHECKSUM_BYTES = hashlib.sha256().digest_size

SHIPPED = _PACKAGE / "machine_code"  # only in a wheel
failed_writes: list[OSError] = []  # each costs the next process a compilation


class Cache:
    """The machine code of one function. Numba's dispatcher calls the public methods."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._source = Path(function.__code__.co_filename)
        self._sources = _fingerprint(self._source)  # now, as imported

    @property
    def cache_path(self) -> str:
        return str(writable_folder())

    def load_overload(self, signature: Any, context: Any) -> Any:
        names = [self._file_name(signature, target) for target in _targets(context.codegen())]
        for name, folder in itertools.product(names, [SHIPPED, *_folders()]):
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, code):
                    # Numba's own cache would first import all that the compiler needs.
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__qualname__} holds an address, so cannot be cached")
        name = self._file_name(signature, result.codegen.magic_tuple())
        code = serialize.dumps(result._reduce())
        try:
            Path(self.cache_path, name).write_bytes(_checksum(name, code) + code)
        except OSError as error:
            failed_writes.append(error.with_traceback(None))

    def _file_name(self, signature: Any, target: tuple[str, ...]) -> str:
        function = self._function
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        tools = numba.__version__, int(numba.config.OPT), sys.implementation.cache_tag
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        key = repr((place, signature, target, tools, self._sources)).encode()
        digest = hashlib.sha256(key + serialize.dumps(enclosed)).hexdigest()
        return f"{self._source.stem}.{function.__name__.strip('<>')}.{digest[:20]}.nbc"


def writable_folder() -> Path:
    """Where new code goes. If no folder can be written, the last that was tried."""
    return [*_folders()][-1]


def _folders() -> Iterator[Path]:
    """The folders that Numba would choose from, up to the first that can be written."""
    chosen = numba.config.CACHE_DIR
    for folder in (
        *([Path(chosen, "streamrbf")] if chosen else []),
        Path(str(_PACKAGE), "__pycache__"),
        Path(appdirs.user_cache_dir("numba", appauthor=False), "streamrbf"),
    ):
        yield folder
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return


def _targets(codegen: Any) -> Iterator[tuple[str, ...]]:
    """The system, processor and features of code that may run here, the closest fit first."""
    system, name, features = codegen.magic_tuple()
    yield system, name, features
    if numba.config.CPU_NAME is None:  # whoever names a processor gets code for that one
        yield system, *portable_target(features)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@functools.cache
def _fingerprint(own_file: Path) -> str:
    """Digest of all that compiled code in this file could depend on."""
    own = own_file.read_bytes() if own_file.is_file() else b""
    settings = repr(bool(numba.config.BOUNDSCHECK)).encode()
    return hashlib.sha256(settings + _package_digest() + own).hexdigest()


@functools.cache
def _package_digest() -> bytes:
    return hashlib.sha256(b"".join(_digests(_PACKAGE))).digest()


def _digests(folder: Traversable) -> Iterator[bytes]:
    """Of every source file under a folder, which may be in a zip file."""
    for entry in sorted(folder.iterdir(), key=operator.attrgetter("name")):
        if entry.name.endswith((".py", ".pyc")) and entry.is_file():
            yield _checksum(entry.name, entry.read_bytes())
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _digests(entry)


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("streamrbf").warning(
        "streamrbf is compiling for this machine. It can take a minute, the first time only."
    )

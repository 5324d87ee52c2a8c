"""The cache of machine code, in place of Numba's own.

Numba's checks only a function's own file, so an edited callee leaves it stale. It also numbers its
files through an index that processes race for, trusts a damaged file, and never reads a folder
that it cannot write. Here a file is named after all that it depends on, and starts with a checksum.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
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
from numba.misc import appdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Cache:
    """The machine code of one function. Numba's dispatcher calls the public methods."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._source = Path(function.__code__.co_filename)
        self._sources = _fingerprint(self._source)  # now, as imported

    @property
    def cache_path(self) -> str:
        return str([*self._folders()][-1])

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in self._folders():
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__qualname__} holds an address, so cannot be cached")
        code = serialize.dumps(result._reduce())
        path = Path(self.cache_path, self._file_name(signature, result.codegen))
        with contextlib.suppress(OSError):  # a full disk costs the next process a compilation
            path.write_bytes(hashlib.sha256(code).digest() + code)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        machine = codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        key = repr((place, signature, machine, self._sources)).encode() + serialize.dumps(enclosed)
        name = function.__name__.strip("<>")
        return f"{self._source.stem}.{name}.{hashlib.sha256(key).hexdigest()[:20]}.nbc"

    def _folders(self) -> Iterator[Path]:
        """The folders that Numba would choose from, up to the first that can be written."""
        chosen = numba.config.CACHE_DIR
        for folder in (
            *([Path(chosen, "streamrbf")] if chosen else []),
            self._source.parent / "__pycache__",
            Path(appdirs.user_cache_dir("numba", appauthor=False), "streamrbf"),
        ):
            yield folder
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return


@functools.cache
def _fingerprint(own_file: Path) -> str:
    """Digest of all that compiled code in this file could depend on."""
    own = own_file.read_bytes() if own_file.is_file() else b""
    settings = repr(numba.config.BOUNDSCHECK).encode()
    return hashlib.sha256(settings + _package_digest() + own).hexdigest()


@functools.cache
def _package_digest() -> bytes:
    return _digest(resources.files("streamrbf"))


def _digest(folder: Traversable) -> bytes:
    """Of every source file under a folder, which may be in a zip file."""
    digest = hashlib.sha256()
    for entry in sorted(folder.iterdir(), key=operator.attrgetter("name")):
        if entry.name.endswith((".py", ".pyc")):
            digest.update(entry.read_bytes())
        elif entry.is_dir() and entry.name != "__pycache__":
            digest.update(_digest(entry))
    return digest.digest()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("streamrbf").warning(
        "streamrbf is compiling for this machine. It can take a minute, the first time only."
    )

"""How functions are compiled and cached."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

# Besides its own folder, compiled code may use these alone.
_SHARED_SOURCES = ("numerics/*.py", "learners/protocol.py")


class _CacheFiles(IndexDataCacheFile):
    """Names each file of machine code after what it was compiled for.

    Numba numbers them through an index, so two processes that compile different signatures at
    once can take the same number, and one signature then runs the other's code.
    """

    def _name_for(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, self._source_stamp, self._version)).encode())
        return self._data_name(int.from_bytes(digest.digest()[:6]))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._load_data(self._name_for(key))

    def save(self, key: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next process a compilation
            self._save_data(self._name_for(key), data)


@functools.cache
def _fingerprint(module: str) -> str:
    """Digest of every source file that this module's compiled code could depend on."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for pattern in *_SHARED_SOURCES, "/".join([*module.split(".")[1:-1], "*.py"]):
        for source in sorted(package.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:10]


def _compile(function: Any, cache: bool, **options: bool) -> Any:
    # There is no fast-math, so a result never depends on how a function was inlined.
    # Without Numba's runtime (`_nrt`), code that would allocate fails to compile.
    jitted = numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)(function)
    # Left alone, Numba compiles a callee again for each constant that it is called with.
    resolve = jitted.get_call_template
    jitted.get_call_template = lambda args, kw: resolve(tuple(map(numba.types.unliteral, args)), kw)
    if cache:
        # Numba names a cache file after the function, and checks only that function's own file.
        function.__qualname__ += f"_{_fingerprint(function.__module__)}"
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            jitted.enable_caching()
            jitted._cache._cache_file.__class__ = _CacheFiles
    return jitted


def compiled(function: Function) -> Function:
    """Compile a function that only compiled code may call."""
    return _compile(function, cache=False, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """As `compiled`, for a small function in a hot loop."""
    return _compile(function, cache=False, no_cpython_wrapper=True, forceinline=True)


def entry_point(function: Function) -> Function:
    """Compile and cache a short function that Python calls."""
    return _compile(function, cache=True)


def batch_entry_point(function: Function) -> Function:
    """Compile and cache a long function that Python calls, and release the GIL while it runs."""
    return _compile(function, cache=True, nogil=True)


def prepare(function: Any, *examples: Any) -> Callable[..., Any]:
    """Compile an entry point now, for arguments like `examples`, and return its bare machine code.

    That skips Numba's dispatch, which costs more than most rows do. It checks no types, and takes
    a state's address, `int(state)`, in place of the state.
    """
    return function.compile(tuple(map(numba.typeof, examples)))


def address_of(function: Any, *examples: Any) -> int:
    """Compile an entry point that returns nothing, and find it for `lowering.call`."""
    prepare(function, *examples)
    result = function.overloads[tuple(map(numba.typeof, examples))]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

"""How functions are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba

from streamrbf.numerics.compile.cache import Cache
from streamrbf.numerics.compile.compiler import CalleeCompiler, EntryCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_addresses: dict[tuple[Any, ...], int] = {}


def _compile(function: Any, cache: bool, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        raise ValueError("streamrbf runs only as compiled code: unset NUMBA_DISABLE_JIT")
    # There is no fast-math, so a result never depends on how a function was inlined.
    # Without Numba's runtime (`_nrt`), code that would allocate fails to compile.
    jitted = numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)(function)
    # Left alone, Numba compiles a callee again for each constant that it is called with.
    resolve = jitted.get_call_template
    jitted.get_call_template = lambda args, kw: resolve(tuple(map(numba.types.unliteral, args)), kw)
    if cache:
        jitted._cache = Cache(function)
    return jitted


def compiled(function: Function) -> Function:
    """Compile a function that only compiled code may call."""
    return _compile(function, cache=False, no_cpython_wrapper=True, pipeline_class=CalleeCompiler)


def inlined(function: Function) -> Function:
    """As `compiled`, for a small function in a hot loop."""
    return _compile(
        function,
        cache=False,
        no_cpython_wrapper=True,
        pipeline_class=CalleeCompiler,
        forceinline=True,
    )


def entry_point(function: Function) -> Function:
    """Compile and cache a short function that Python calls."""
    return _compile(function, cache=True, pipeline_class=EntryCompiler)


def batch_entry_point(function: Function) -> Function:
    """Compile and cache a long function that Python calls, and release the GIL while it runs."""
    return _compile(function, cache=True, pipeline_class=EntryCompiler, nogil=True)


def prepare(function: Any, *examples: Any) -> Callable[..., Any]:
    """Compile an entry point now, for arguments like `examples`, and return its bare machine code.

    That skips Numba's dispatch, which costs more than most rows do. It checks no types, and takes
    a state's address, `int(state)`, in place of the state.
    """
    return _compiled_for(function, examples).entry_point


def address_of(function: Any, *states: Any) -> int:
    """Compile an entry point that returns nothing, and find it for `lowering.call`."""
    key = function, *map(type, states)
    if key not in _addresses:
        result = _compiled_for(function, states)
        _addresses[key] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return _addresses[key]


def _compiled_for(function: Any, examples: tuple[Any, ...]) -> Any:
    signature = tuple(map(numba.typeof, examples))
    if signature not in function.overloads:  # `compile` takes long even to find that it is
        function.compile(signature)
    return function.overloads[signature]

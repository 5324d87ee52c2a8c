"""BLAS and LAPACK through their C interface, which works in place and lets other threads run.

The Python wrappers of SciPy and NumPy copy their arguments, and most of them hold the GIL.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from streamrbf.numerics.compile.lowering import cython_address
from streamrbf.numerics.state import Array

Argument = np.ndarray | bytes | int | float

_PANEL = 32  # the columns that a QR factorisation takes at a time


def _pointer(value: Argument) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, bytes):
        return value
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value))


@functools.cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = cython_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(library: str, name: str, *arguments: Argument) -> None:
    """Call a Fortran routine, which takes every argument by reference."""
    _routine(library, name, len(arguments))(*map(_pointer, arguments))


blas = functools.partial(_call, "blas")
lapack = functools.partial(_call, "lapack")


def triangle(matrix: Array) -> Array:
    """The R of a QR factorisation."""
    factored, rank = np.array(matrix, float, order="F"), min(matrix.shape)
    if rank:
        (n_rows, n_columns), panel = matrix.shape, min(rank, _PANEL)
        (reflectors, work), status = np.empty((2, n_columns, panel)), np.zeros(1, np.intc)
        shape = n_rows, n_columns, panel
        lapack("dgeqrt", *shape, factored, n_rows, reflectors, panel, work, status)
    return np.triu(factored[:rank])

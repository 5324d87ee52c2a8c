"""Cholesky factorisation of a large matrix, tile by tile on several threads.

The tiles do not depend on the number of threads, so neither does the result. A threaded BLAS
promises no such thing. SciPy's Python wrappers copy a tile and hold the GIL, so BLAS is called
through its C interface.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

_TILE = 256


@functools.cache
def _routine(name: str, n_arguments: int) -> Any:
    module = "scipy.linalg.cython_lapack" if name == "dpotrf" else "scipy.linalg.cython_blas"
    address = get_cython_function_address(module, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _pointer(value: np.ndarray | bytes | int | float) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, bytes):
        return value
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value))


def _call(name: str, *arguments: np.ndarray | bytes | int | float) -> None:
    """Call a Fortran routine, which takes every argument by reference."""
    _routine(name, len(arguments))(*map(_pointer, arguments))


def cholesky(matrix: Array) -> bool:
    """Overwrite the upper triangle of a C-ordered matrix with R, where RᵀR = matrix.

    Returns whether the matrix was positive definite. BLAS sees the transpose: a lower triangle.
    """
    n, status = len(matrix), np.zeros(1, np.intc)
    tiles = threads.blocks(n, _TILE)
    for index, pivot in enumerate(tiles):
        size, panel = pivot.stop - pivot.start, matrix[pivot]
        _call("dpotrf", b"L", size, panel[:, pivot], n, status)
        if status[0]:
            return False
        later = tiles[index + 1 :]
        threads.for_each(functools.partial(_solve_tile, panel, pivot), later)
        threads.for_each(functools.partial(_update_rows, matrix, panel), later)
    return True


def _solve_tile(panel: Array, pivot: slice, tile: slice) -> None:
    """Finish one tile of the rows of R that the pivot tile heads."""
    (size, n), width = panel.shape, tile.stop - tile.start
    _call("dtrsm", b"R", b"L", b"T", b"N", width, size, 1.0, panel[:, pivot], n, panel[:, tile], n)


def _update_rows(matrix: Array, panel: Array, tile: slice) -> None:
    """Take the finished rows' share out of a later band of rows, from the diagonal on."""
    (size, n), height = panel.shape, tile.stop - tile.start
    own, rest = panel[:, tile], slice(tile.stop, n)
    _call("dsyrk", b"L", b"N", height, size, -1.0, own, n, 1.0, matrix[tile, tile], n)
    if tile.stop < n:
        product = (n - tile.stop, height, size, -1.0, panel[:, rest], n, own, n)
        _call("dgemm", b"N", b"T", *product, 1.0, matrix[tile, rest], n)


def subtract_product(rows: Array, left: Array, right: Array) -> None:
    """rows −= left @ right, in place, for C-ordered arrays."""
    (height, n), depth = rows.shape, len(right)
    if depth:
        _call("dgemm", b"N", b"N", n, height, depth, -1.0, right, n, left, depth, 1.0, rows, n)
